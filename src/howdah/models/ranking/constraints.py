"""Evaluating rule sets against a model's items and their attributes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import group_by_key
from howdah.core.errors import UsageError
from howdah.core.ids import UNKNOWN_INDEX, IdMap
from howdah.core.messages import OptionRef
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.io.id_lists import resolve_spellings
from howdah.models.parameters import ModelParameters
from howdah.models.rule_set import RuleSet
lazy from howdah.data.conditions import evaluate_condition

_MAX_FACTOR = 1e12  # so that no product of boosts overflows a score


class Cap(NamedTuple):
    groups: SparseMatrix  # of each item
    limit: int


class Constraints(NamedTuple):
    factors: Array = NO_VALUES  # of each item's score, where 0 excludes it; empty for 1
    caps: tuple[Cap, ...] = ()
    min_new: int = 0
    excluded_pairs: tuple[pl.DataFrame, ...] = ()  # of a user's id and an item's index

    def combine(self, other: Constraints) -> Constraints:
        """Both hold, so neither can lift the other."""
        return Constraints(
            multiply_factors(self.factors, other.factors),
            self.caps + other.caps,
            max(self.min_new, other.min_new),
            self.excluded_pairs + other.excluded_pairs,
        )


class UserExclusions(NamedTuple):
    users: IdMap
    items: SparseMatrix  # a row for each of `users`

    @classmethod
    def from_pairs(cls, frames: Sequence[pl.DataFrame]) -> UserExclusions:
        pairs = pl.concat(frames)
        users = IdMap(pairs["user"].unique())
        rows = users.get_indices(pairs["user"]).astype(np.uint32)
        items = pairs["item"].to_numpy().astype(np.uint32)
        return cls(users, group_by_key(rows, len(users), items, NO_VALUES))

    def select_users(self, ids: pl.Series) -> SparseMatrix:
        return self.items.select_known_rows(resolve_spellings(ids.fill_null(""), self.users))


def multiply_factors(first: Array, second: Array) -> Array:
    if not (len(first) and len(second)):
        return first if len(first) else second
    product: Array = np.minimum(first * second, _MAX_FACTOR)
    return product


def get_standing_constraints(parameters: ModelParameters) -> Constraints:
    """Those of the rules that hold for every list."""
    if Constraints not in parameters.cache:
        combined = Constraints()
        for rules in parameters.standing_rules:
            combined = combined.combine(evaluate_rules(parameters, rules)[0])
        parameters.cache[Constraints] = combined
    constraints: Constraints = parameters.cache[Constraints]
    return constraints


def evaluate_rules(
    parameters: ModelParameters, rules: RuleSet
) -> tuple[Constraints, dict[str, list[str]]]:
    """Also return the ids that the model lacks, by option name."""
    items, catalog = parameters.items, parameters.catalog
    _check_catalog(catalog, rules)
    factors, pairs, unknown_items = NO_VALUES, [], {}

    def apply_factors(values: Array) -> None:
        nonlocal factors
        factors = multiply_factors(factors, values.astype(np.float32))

    def resolve_ids(texts: Sequence[str], option_name: str) -> Array:
        ids = pl.Series(texts, dtype=pl.String)
        indices = resolve_spellings(ids, items)
        unknown = ids.filter(indices == UNKNOWN_INDEX)
        unknown_items[option_name] = unknown.unique(maintain_order=True).to_list()
        return indices

    def mark_items(indices: Array) -> Array:
        mask = np.zeros(len(items) + 1, np.bool_)  # UNKNOWN_INDEX selects the last element
        mask[indices] = True
        return mask[:-1]

    if rules.novelty:
        apply_factors(np.maximum(parameters.popularity, 1) ** -rules.novelty)
    if rules.only is not None:
        apply_factors(mark_items(resolve_ids(rules.only, "only")))
    if rules.excluded_items:
        indices = resolve_ids(rules.excluded_items, "exclude")
        users = pl.Series(rules.excluded_users, dtype=pl.String)
        apply_factors(~mark_items(indices[users.is_null().to_numpy()]))
        if users.count():
            frame = pl.DataFrame({"user": users, "item": indices}).drop_nulls()
            pairs.append(frame.filter(pl.col("item") != UNKNOWN_INDEX))
    caps = []
    if catalog:
        if rules.categories:
            apply_factors(catalog.mark_category_items(rules.categories))
        for condition in rules.conditions:
            apply_factors(evaluate_condition(catalog, condition, "where"))
        for factor, condition in rules.boosts:
            matches = evaluate_condition(catalog, condition, "boost")
            apply_factors(np.array([1, factor], np.float32)[matches.view(np.uint8)])
        caps = [Cap(catalog.group_items(column), int(limit)) for column, limit in rules.caps]
        if rules.max_per_category:
            caps.append(Cap(catalog.categories, int(rules.max_per_category)))
    return Constraints(factors, tuple(caps), int(rules.min_new), tuple(pairs)), unknown_items


def _check_catalog(catalog: Catalog | None, rules: RuleSet) -> None:
    if (rules.categories or rules.max_per_category) and not (catalog and catalog.category_names):
        raise UsageError(
            t"{OptionRef('category' if rules.categories else 'max_per_category')} needs a "
            t"catalogue with categories. Set {OptionRef('catalog')}, and "
            t"{OptionRef('catalog_category')} if its column is not found."
        )
    for name, values in (
        ("where", rules.conditions),
        ("boost", rules.boosts),
        ("max_per", rules.caps),
    ):
        if values and not catalog:
            raise UsageError(t"{OptionRef(name)} needs attributes. Set {OptionRef('catalog')}.")
    if rules.min_new and not (catalog and catalog.text_columns):
        raise UsageError(
            t"{OptionRef('min_new')} needs a model fitted with {OptionRef('catalog_text')}."
        )
