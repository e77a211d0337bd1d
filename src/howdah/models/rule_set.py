"""Rules with their files read, in a form that a model can store."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import polars as pl

from howdah.core.ids import to_collection
from howdah.core.options import RuleOptions
from howdah.io.id_lists import load_ids, read_exclusions


class RuleSet(NamedTuple):
    """Every field can be written as JSON. The file format fixes their names."""

    only: Sequence[str] | None = None
    excluded_items: Sequence[str] = ()
    excluded_users: Sequence[str | None] = ()  # of each excluded item; None for everyone
    categories: Sequence[str] = ()
    conditions: Sequence[str] = ()
    boosts: Sequence[tuple[float, str]] = ()
    caps: Sequence[tuple[str, int]] = ()
    max_per_category: int | None = None
    min_new: int = 0
    novelty: float = 0.0


NO_RULES = RuleSet()


def read_rule_set(options: RuleOptions, item_ids: pl.Series) -> RuleSet:
    """`item_ids` tell which column of a file holds the items."""
    rules = RuleSet(
        categories=() if options.category is None else tuple(to_collection(options.category)),
        conditions=tuple(options.where or ()),
        boosts=cast(Sequence[tuple[float, str]], options.boost or ()),
        caps=cast(Sequence[tuple[str, int]], options.max_per or ()),
        max_per_category=options.max_per_category,
        min_new=options.min_new,
        novelty=float(options.novelty),
    )
    if options.only is not None:
        rules = rules._replace(only=load_ids(options.only, "item", item_ids).to_list())
    if options.exclude is not None:
        rows = read_exclusions(options.exclude, item_ids)
        users = rows["user"].to_list() if "user" in rows.columns else [None] * rows.height
        rules = rules._replace(excluded_items=rows["item"].to_list(), excluded_users=users)
    return rules
