"""Compiling a query's options into the arrays that the ranking kernel applies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels.lists import Caps, NewItemQuota, RankingPolicy
from howdah.compute.kernels.ranking import BROWSED, DISLIKED, SEEN
from howdah.compute.sparse_ops import group_by_key, transpose_matrix
from howdah.compute.top_products import argsort_scores
from howdah.core.ids import cast_ids_to_text
from howdah.core.options import ListOptions
from howdah.core.sparse import NO_COLUMNS, NO_ROWS, NO_VALUES, Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.times import mix_hashes
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.constraints import (
    Cap,
    Constraints,
    UserExclusions,
    evaluate_rules,
    get_standing_constraints,
    multiply_factors,
)
from howdah.models.ranking.scoring import get_scoring
from howdah.models.rule_set import NO_RULES, read_rule_set

_MIN_CATEGORY_SIZE = 10
_MAX_CATEGORY_FILL = 1000  # a cap can make a list skip them all


class CompiledRules(NamedTuple):
    """Validated options, reusable for any number of histories."""

    n: int
    offset: int
    policy: RankingPolicy
    signal_table: Array | None  # None scores the histories by W alone
    only_seen: bool
    explain: bool
    unknown_items: dict[str, list[str]]  # the ids that the model lacks, by option name
    preferred_fill: SparseMatrix = NO_ROWS  # for each item's list of similar items
    user_exclusions: UserExclusions | None = None
    is_averaged: bool = False  # Mahout's weighted mean instead of the sum

    def select_exclusions(self, user_ids: pl.Series) -> SparseMatrix:
        """Return the items that are excluded for each user alone."""
        if self.user_exclusions is None:
            return NO_ROWS
        return self.user_exclusions.select_users(cast_ids_to_text(user_ids))


def compile_rules(
    parameters: ModelParameters,
    options: ListOptions,
    *,
    explain: bool = False,
    for_items: bool = False,
) -> CompiledRules:
    """Apply `options` within the standing rules. `for_items` is for lists of similar items."""
    requested = read_rule_set(options, parameters.items.texts)
    if requested != NO_RULES:
        constraints, unknown_items = evaluate_rules(parameters, requested)
        constraints = get_standing_constraints(parameters).combine(constraints)
        rules = _compile_constraints(parameters, constraints, options, explain, for_items)
        return rules._replace(unknown_items=unknown_items)
    key, (last_key, rules) = (
        (options, explain),
        parameters.cache.get((CompiledRules, for_items), (0, 0)),
    )
    if key != last_key:  # one list takes less time than this would
        constraints = get_standing_constraints(parameters)
        rules = _compile_constraints(parameters, constraints, options, explain, for_items)
        parameters.cache[CompiledRules, for_items] = key, rules
    return rules


def _compile_constraints(
    parameters: ModelParameters,
    constraints: Constraints,
    options: ListOptions,
    explain: bool,
    for_items: bool,
) -> CompiledRules:
    scoring = get_scoring(parameters, None if for_items else options.mode)
    factors, base_scores, fill_items = constraints.factors, scoring.base_scores, scoring.fill_items
    multipliers = multiply_factors(scoring.prior, factors)
    if options.only_seen or not (options.fill or parameters.ranks_by_popularity):
        fill_items = NO_COLUMNS
    elif len(factors):
        if len(base_scores) and ((factors != 0) & (factors != 1)).any():
            fill_items = argsort_scores(base_scores * multipliers)
        fill_items = fill_items.compress((multipliers > 0).take(fill_items))
    item_count, first_new_item = len(parameters.items), parameters.first_new_item
    offset = min(options.offset, item_count)
    n, quota = min(options.n, item_count - offset), NewItemQuota()
    if constraints.min_new:
        page_size, new_items = min(options.n, item_count), fill_items[fill_items >= first_new_item]
        quota = NewItemQuota(
            min(constraints.min_new, page_size), page_size, first_new_item, new_items
        )
    excluded_state = BROWSED if options.only_seen else DISLIKED if options.keep_seen else SEEN
    policy = RankingPolicy(
        multipliers,
        base_scores,
        fill_items,
        1 << DISLIKED | 1 << excluded_state,
        options.only_seen,
        _compile_caps(constraints.caps, fill_items),
        quota,
    )
    rules = CompiledRules(n, offset, policy, scoring.signal_table, options.only_seen, explain, {})
    catalog = parameters.catalog
    if for_items and catalog and catalog.category_names and not len(base_scores):
        return rules._replace(preferred_fill=_find_category_fill(catalog, fill_items))
    if constraints.excluded_pairs and not for_items:
        return rules._replace(user_exclusions=UserExclusions.from_pairs(constraints.excluded_pairs))
    return rules


def _find_category_fill(catalog: Catalog, fill_items: Array) -> SparseMatrix:
    """Return for each item the fill items of its narrowest category that is not tiny."""
    categories = catalog.categories.to_contiguous()
    sizes = np.bincount(categories.columns, minlength=len(catalog.category_names))
    priorities = np.where(sizes >= _MIN_CATEGORY_SIZE, sizes, 2**30 - sizes)
    keys = (priorities << 32 | np.arange(len(sizes)))[categories.columns]
    rows, has_category = np.full(categories.row_count, -1), categories.lengths > 0
    rows[has_category] = np.minimum.reduceat(keys, categories.starts[has_category]) & 0xFFFFFFFF
    members = transpose_matrix(categories.select_rows(fill_items), len(sizes))
    members = members._replace(columns=fill_items[members.columns])
    return members.truncate_rows(_MAX_CATEGORY_FILL).select_known_rows(rows)


def _compile_caps(caps: Sequence[Cap], fill_items: Array) -> Caps:
    if not caps:
        return Caps()
    parts = [cap.groups.to_contiguous() for cap in caps]
    counts = [int(part.columns.max(initial=0)) + 1 for part in parts]
    groups = parts[0]
    if len(parts) > 1:
        firsts = np.cumsum([0, *counts[:-1]], dtype=np.uint32)
        columns = np.concatenate(
            [p.columns + first for p, first in zip(parts, firsts, strict=True)]
        )
        items = np.concatenate([part.get_row_indices() for part in parts])
        groups = group_by_key(items, groups.row_count, columns, NO_VALUES)
    # Items with the same groups have the same sum of the groups' hashes.
    hashes = np.append(np.uint64(0), mix_hashes(np.ones(1, np.uint64), groups.columns).cumsum())
    sums = pl.Series((hashes[groups.stops] - hashes[groups.starts])[fill_items])
    rows = sums.rank("dense").cast(pl.UInt32).to_numpy() - np.uint32(1)
    indices = np.arange(len(fill_items), dtype=np.uint32)
    fill_indices = group_by_key(rows, sums.n_unique(), indices, NO_VALUES)
    return Caps(np.repeat([cap.limit for cap in caps], counts), groups, fill_indices)
