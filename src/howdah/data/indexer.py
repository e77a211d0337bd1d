"""From LogRows to Interactions: ordering the ids, sorting the rows and merging repeats."""

from dataclasses import replace

import numpy as np

from howdah.compute.sparse_ops import count_keys, group_by_key, take_values, transpose_matrix
from howdah.core.ids import IdMap
from howdah.core.sparse import NO_VALUES, Array
from howdah.data.interactions import Interactions
from howdah.data.log_rows import LogRows
from howdah.data.repeats import merge_values


def index_rows(
    rows: LogRows, *, timed: bool = True, keep_item_indices: bool = False, sorts_items: bool = True
) -> Interactions:
    """Ids with no row are dropped, and the index arrays of `rows` are overwritten.

    Unless `timed`, times only order the repeats. Unless `sorts_items`, a user's items may be in any
    order, with each one's repeats adjacent, which saves one of two sorts.
    """
    counts = None if keep_item_indices else count_keys(rows.item_indices, len(rows.items))
    log = _sort_rows(rows, counts)
    is_first = log.by_user.mark_first_occurrences()
    if is_first.all():
        return log if timed else log.drop_times()
    has_labels = log.events is not None or log.baskets is not None
    keeps_rows = has_labels or (timed and log.times is not None)
    if not keeps_rows:
        log = replace(_merge_repeats(log, is_first), times=None, unmerged=None)
    if counts is not None:  # items are ordered by their users, not by their rows
        columns = log.by_user.columns[is_first] if keeps_rows else log.by_user.columns
        counts = count_keys(columns, len(log.items))
        if sorts_items:
            log = _sort_rows(LogRows.from_interactions(log), counts)
        else:
            order = argsort_by_popularity(log.items, counts)
            _reindex(log.by_user.columns, order, len(counts))
            log = log.with_items(log.items.select_ids(order))
    if keeps_rows:
        log = _merge_repeats(log, log.by_user.mark_first_occurrences())
    return log if timed else log.drop_times()


def _sort_rows(rows: LogRows, item_counts: Array | None) -> Interactions:
    """Sort by user and item, keeping repeats in their order. `item_counts` reorders the items."""
    user_count, item_count = len(rows.users), len(rows.items)
    user_order = rows.users.argsort_ids()
    user_order = user_order[count_keys(rows.user_indices, user_count)[user_order] > 0]
    user_indices = _reindex(rows.user_indices, user_order, user_count)
    positions = np.arange(len(rows) if rows.get_column_names() else 0, dtype=np.uint32)
    item_order = np.arange(item_count)
    if item_counts is not None:
        item_order = argsort_by_popularity(rows.items, item_counts)
    item_indices = _reindex(rows.item_indices, item_order, item_count)
    by_item = group_by_key(item_indices, len(item_order), user_indices, positions)
    del item_indices, user_indices, positions
    by_user = transpose_matrix(by_item, len(user_order))
    del by_item
    values, times, events, baskets = (
        None if column is None else take_values(column, by_user.values)
        for column in (rows.values, rows.times, rows.events, rows.baskets)
    )
    return Interactions(
        rows.users.select_ids(user_order),
        rows.items.select_ids(item_order),
        by_user.with_values(NO_VALUES if values is None else values),
        times,
        rows.metadata,
        events,
        baskets=baskets,
        basket_ids=rows.basket_ids,
    )


def _merge_repeats(log: Interactions, is_first: Array) -> Interactions:
    values = log.by_user.values
    if log.has_values or log.metadata.repeat_rule == "sum":
        values = merge_values(is_first, values, log.times, log.metadata)
    times = None if log.times is None else np.fmax.reduceat(log.times, np.flatnonzero(is_first))
    pairs = log.by_user.with_values(NO_VALUES).filter_entries(is_first)
    return Interactions(
        log.users, log.items, pairs.with_values(values), times, log.metadata, unmerged=log
    )


def select_entries(log: Interactions, mask: Array) -> Interactions:
    """Return the entries for which `mask` is true, with users and items indexed again."""
    return index_rows(LogRows.from_interactions(log).select_rows(log.spread_to_rows(mask)))


def reindex_items(log: Interactions, items: IdMap) -> Interactions:
    """Return `log` with the indices of `items`, which must include all of its own."""
    rows = LogRows.from_interactions(log)
    indices = take_values(items.get_indices(log.items.texts).astype(np.uint32), rows.item_indices)
    rows = replace(rows, items=items, item_indices=indices)
    return index_rows(rows, keep_item_indices=True)


def argsort_by_popularity(items: IdMap, counts: Array) -> Array:
    """Order the items whose count is above 0 by descending count, then by id text."""
    text_order = items.texts.arg_sort().to_numpy()
    keys = (counts.max(initial=0) - counts)[text_order]
    narrow_keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # NumPy radix-sorts these
    order: Array = text_order[np.argsort(narrow_keys, kind="stable")]
    return order[: np.count_nonzero(counts)]


def _reindex(indices: Array, order: Array, count: int) -> Array:
    new_indices = np.zeros(count, np.uint32)
    new_indices[order] = np.arange(len(order))
    return take_values(new_indices, indices, out=indices)
