"""Building one list from scored items and fill items, under caps and a quota of new items."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import subroutine
from howdah.compute.kernels.products import ProductScratch
from howdah.compute.kernels.selection import (
    MIN_SCORE,
    pack_key,
    select_top_keys,
    sort_keys,
    unpack_column,
    unpack_score,
)
from howdah.compute.kernels.sizes import LANES
from howdah.core.sparse import NO_COLUMNS, NO_ROWS, NO_VALUES, Array, SparseMatrix

_NO_LIMITS = np.empty(0, np.int64)
_NO_KEY = -1
_ALL_LAPS, _DEMOTED_LAP = 3, 2


class Caps(NamedTuple):
    """A list holds at most `limits[g]` items of group g."""

    limits: Array = _NO_LIMITS
    groups: SparseMatrix = NO_ROWS  # of each item
    # A row for each distinct set of groups, with the sorted indices of its items in `fill_items`.
    fill_indices: SparseMatrix = NO_ROWS


class NewItemQuota(NamedTuple):
    """Each page of a list gives `count` entries to the items from `first_item` on."""

    count: int = 0
    page_size: int = 0
    first_item: int = 0
    fill_items: Array = NO_COLUMNS


class RankingPolicy(NamedTuple):
    """The rules, as arrays. An empty array disables its rule.

    An item's score is (its positive total + its base score) times its multiplier.
    """

    multipliers: Array = NO_VALUES  # 0 excludes the item
    base_scores: Array = NO_VALUES  # these need `multipliers`
    fill_items: Array = NO_COLUMNS  # by descending fill score; none has a multiplier of 0
    excluded_states: int = 0  # bit s excludes the known items in state s
    lists_all_candidates: bool = False  # also those without a positive total
    caps: Caps = Caps()
    quota: NewItemQuota = NewItemQuota()


class RankingScratch(NamedTuple):
    """One thread's buffers."""

    product: ProductScratch
    is_blocked: Array  # marks the items that are excluded or already listed
    demotion_stamps: Array  # equal to `list_stamp[0]` for the close neighbors of a dislike
    list_stamp: Array
    group_counts: Array  # the number of listed items in each group
    new_columns: Array
    new_scores: Array

    @classmethod
    def create(cls, item_count: int, group_count: int = 0) -> RankingScratch:
        return cls(
            product=ProductScratch.create(item_count, np.float32),
            is_blocked=np.zeros(item_count, np.uint8),
            demotion_stamps=np.zeros(item_count, np.int64),
            list_stamp=np.zeros(1, np.int64),
            group_counts=np.zeros(group_count, np.int64),
            new_columns=np.empty(item_count, np.uint32),
            new_scores=np.empty(item_count + LANES, np.float32),
        )


@subroutine
def get_fill_score(item: int, policy: RankingPolicy) -> float:
    if len(policy.base_scores):
        return np.float32(policy.base_scores[item] * policy.multipliers[item])
    return np.float32(0)


@subroutine
def _is_capped(item: int, caps: Caps, group_counts: Array) -> bool:
    if len(caps.limits):
        for entry in range(caps.groups.starts[item], caps.groups.stops[item]):
            if group_counts[caps.groups.columns[entry]] >= caps.limits[caps.groups.columns[entry]]:
                return True
    return False


@subroutine
def _update_group_counts(item: int, caps: Caps, group_counts: Array, increment: int) -> None:
    if len(caps.limits):
        for entry in range(caps.groups.starts[item], caps.groups.stops[item]):
            group_counts[caps.groups.columns[entry]] += increment


@subroutine
def _skip_capped_fill(index: int, policy: RankingPolicy, group_counts: Array) -> int:
    """Return the first index from `index` on whose fill item is in no full group."""
    rows, result = policy.caps.fill_indices, len(policy.fill_items)
    for row in range(len(rows.starts)):
        low, high = rows.starts[row], rows.stops[row]
        if not _is_capped(policy.fill_items[rows.columns[low]], policy.caps, group_counts):
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if rows.columns[middle] < index else (low, middle)
            if low < rows.stops[row]:
                result = min(result, np.int64(rows.columns[low]))
    return result


@subroutine
def _find_fill(
    index: int,
    fill_items: Array,
    is_whole_fill: bool,
    lap: int,
    policy: RankingPolicy,
    scratch: RankingScratch,
) -> int:
    """Return the index of the next available fill item, or `len(fill_items)`."""
    capped_count = 0
    while index < len(fill_items):
        item = fill_items[index]
        if _is_capped(item, policy.caps, scratch.group_counts):
            capped_count += 1
        elif not scratch.is_blocked[item] and (
            lap == _DEMOTED_LAP or scratch.demotion_stamps[item] != scratch.list_stamp[0]
        ):
            break
        index += 1
        # A skip costs about as much as the scan before it, so neither can dominate.
        if is_whole_fill and capped_count > len(policy.caps.fill_indices.starts):
            index, capped_count = _skip_capped_fill(index, policy, scratch.group_counts), 0
    return index


@subroutine
def _append_items(
    columns: Array,
    scores: Array,
    fill_items: Array,
    is_whole_fill: bool,
    lap: int,
    policy: RankingPolicy,
    scratch: RankingScratch,
    length: int,
    out_items: Array,
    out_scores: Array,
) -> int:
    """Merge scored and fill items into the outputs from `length` on, and return the new length."""
    product, is_blocked, caps = scratch.product, scratch.is_blocked, policy.caps
    index = key_count = fill_index = k = np.int64(0)
    while length < len(out_items):
        if index == key_count == k:  # at the start, or after caps have rejected items
            for entry in range(len(columns) if length else 0):
                if scores[entry] > 0 and (
                    is_blocked[columns[entry]]
                    or _is_capped(columns[entry], caps, scratch.group_counts)
                ):
                    scores[entry] = product.empty_total[0]
            index, k = 0, max(2 * k, (len(out_items) - length) * (4 if len(caps.limits) else 1))
            key_count = select_top_keys(scores, columns, k, MIN_SCORE, product.maxima, product.keys)
            sort_keys(product.keys[:key_count])
        key, fill_key = product.keys[index] if index < key_count else _NO_KEY, _NO_KEY
        if key == _NO_KEY or len(policy.base_scores):
            fill_index = _find_fill(fill_index, fill_items, is_whole_fill, lap, policy, scratch)
            if fill_index < len(fill_items):
                item = fill_items[fill_index]
                score = np.float32(0) if lap == _DEMOTED_LAP else get_fill_score(item, policy)
                fill_key = pack_key(score, item)
        if key == fill_key == _NO_KEY:
            break
        index += key >= fill_key
        item, score = unpack_column(max(key, fill_key)), unpack_score(max(key, fill_key))
        if not is_blocked[item] and not _is_capped(item, caps, scratch.group_counts):
            out_items[length], out_scores[length], is_blocked[item] = item, score, 1
            _update_group_counts(item, caps, scratch.group_counts, np.int64(1))
            length += 1
    return length


@subroutine
def build_list(
    columns: Array,
    scores: Array,
    preferred_fill: Array,
    policy: RankingPolicy,
    scratch: RankingScratch,
    out_items: Array,
    out_scores: Array,
) -> int:
    """Write one list and return its length. Under a quota, each page has its new items first.

    Fill comes in laps: `preferred_fill`, then the policy's, and last the demoted items.
    """
    quota, length, new_count = policy.quota, np.int64(0), 0
    for entry in range(len(columns) if quota.count else 0):
        if columns[entry] >= quota.first_item and scores[entry] > 0:
            scratch.new_columns[new_count] = columns[entry]
            scratch.new_scores[new_count] = scores[entry]
            new_count += 1
    page_size = quota.page_size if quota.count else len(out_items)
    for page_start in range(0, len(out_items), page_size):
        for lap in range(-1 if quota.count else 0, _ALL_LAPS):
            stop, scored, values = (
                page_start + page_size,
                columns if lap == 0 else columns[:0],
                scores,
            )
            fill_items, is_whole_fill = policy.fill_items, lap > 0 or not len(preferred_fill)
            if lap < 0:
                stop, fill_items = page_start + quota.count, quota.fill_items
                scored, values = scratch.new_columns[:new_count], scratch.new_scores
            elif not is_whole_fill:
                fill_items = preferred_fill
            if length < stop:
                is_whole_fill &= lap >= 0
                length = _append_items(
                    scored, values, fill_items, is_whole_fill, lap, policy, scratch, length,
                    out_items[:stop], out_scores,
                )  # fmt: skip
        if length < page_start + page_size:
            break
    for index in range(length):
        scratch.is_blocked[out_items[index]] = 0
        _update_group_counts(out_items[index], policy.caps, scratch.group_counts, np.int64(-1))
    return length
