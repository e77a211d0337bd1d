"""Splitting a log into training and test parts. Each part is indexed as if it were the whole."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import hash_pairs_to_uniform
from howdah.core.messages import MessageText, OptionRef
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.indexer import index_rows, select_entries
from howdah.data.interactions import Interactions
from howdah.data.log_rows import LogRows

_TEST_DIVISOR = 5
_NEW_ITEM_DIVISOR = 10


class Split(NamedTuple):
    train: Interactions
    test: Interactions


def choose_split_times(times: Array, fold_count: int) -> list[float]:
    """Return the first time of each fold. One has the last fifth of `times`; more share two fifths.

    Tied times can leave fewer folds.
    """
    times = times[~np.isnan(times)]
    if not len(times) or (first := times.min()) == times.max():
        raise DataError(
            t"A time split needs more than one distinct timestamp. "
            t"Set {OptionRef('split', 'random')}."
        )
    test_count = min(fold_count, 2) * len(times) // _TEST_DIVISOR
    offsets = np.maximum(test_count * np.arange(1, fold_count + 1) // fold_count, 1)
    starts = np.partition(times, len(times) - offsets)[len(times) - offsets]
    return list(map(float, np.unique(np.maximum(starts, times[times > first].min()))))


def split_by_time(log: Interactions, times: Array, starts: list[float]) -> Iterator[Split]:
    """Train before each of `starts`, and test until the next. `times` are those of `log.rows`.

    A row whose time is NaN is always trained on. Repeats merge afterwards, so no test row leaks.
    """
    for start, stop in pairwise([*starts, np.inf]):
        yield _split_rows(log, ~(times >= start), (times >= start) & (times < stop))


def _split_rows(log: Interactions, is_train: Array, is_test: Array) -> Split:
    rows = LogRows.from_interactions(log)
    return Split(*(index_rows(rows.select_rows(mask)) for mask in (is_train, is_test)))


def split_by_last_step(
    log: Interactions, seed: int, max_users: int | None, is_target: Array
) -> Split:
    """Hold out each user's last step that has a row in `is_target`, unless it is their first.

    Their later rows are in neither part.
    """
    times, last_times = _find_last_times(log, is_target, t"{OptionRef('split', 'last-step')}")
    matrix = log.rows.by_user
    is_tested = np.logical_or.reduceat(times < last_times, matrix.starts)
    if not is_tested.any():
        raise DataError(
            t"No user has two distinct times or positions, so there is no last step to hold out. "
            t"Set {OptionRef('split', 'random')}."
        )
    _limit_users(is_tested, seed, max_users)
    is_tested = np.repeat(is_tested, matrix.lengths)
    return _split_rows(log, ~is_tested | (times < last_times), is_tested & (times == last_times))


def _find_last_times(
    log: Interactions, is_target: Array, feature: MessageText
) -> tuple[Array, Array]:
    """Return each row's time, and the last time of its user's targets. -inf stands for none."""
    log.require_times(feature)
    assert log.rows.times is not None
    matrix, times = log.rows.by_user, np.fmax(log.rows.times, -np.inf)
    last_times = np.maximum.reduceat(np.where(is_target, times, -np.inf), matrix.starts)
    return times, np.repeat(last_times, matrix.lengths)


def _limit_users(test_counts: Array, seed: int, max_users: int | None) -> None:
    if max_users:
        shuffled_users = np.random.default_rng(seed).permutation(np.flatnonzero(test_counts))
        test_counts[shuffled_users[max_users:]] = 0


def split_by_item(log: Interactions, seed: int) -> Split:
    """Hold out all rows of a random tenth of the items."""
    item_count = len(log.items)
    if item_count < _NEW_ITEM_DIVISOR:
        raise DataError(t"{OptionRef('split', 'new-items')} needs {_NEW_ITEM_DIVISOR} items.")
    all_items = SparseMatrix.from_lengths(np.array([item_count]), np.arange(item_count))
    keys = hash_pairs_to_uniform(pl.Series([""]), log.items.texts, all_items, seed)
    is_test = (keys < np.sort(keys)[item_count // _NEW_ITEM_DIVISOR])[log.by_user.columns]
    return Split(*(select_entries(log, mask) for mask in (~is_test, is_test)))


def split_by_user(
    log: Interactions,
    method: Literal["random", "last"],
    seed: int,
    max_users: int | None = None,
    is_target: Array | None = None,
    *,
    allows_repeats: bool = False,
) -> Split:
    """Hold out a random fifth of each user's items, or the last. Ties in time break at random.

    Only the rows marked in `is_target` are held out. If `allows_repeats`, the earlier rows of a
    last item stay in the training part.
    """
    is_random = method == "random"
    is_target = np.ones(len(log.rows), np.bool_) if is_target is None else is_target
    is_eligible = reduce_rows(log, np.logical_or, is_target)
    matrix = log.by_user
    target_counts = matrix.count_entries(is_eligible)
    test_counts = np.minimum(target_counts, matrix.lengths // _TEST_DIVISOR if is_random else 1)
    test_counts *= matrix.lengths > 1
    if not test_counts.any():
        min_length = _TEST_DIVISOR if is_random else 2
        raise DataError(f"No user has {min_length} items or more, so there is nothing to hold out.")
    if is_random:
        test_counts = np.minimum(test_counts, np.maximum(target_counts // _TEST_DIVISOR, 1))
    _limit_users(test_counts, seed, max_users)
    keys = hash_pairs_to_uniform(log.users.texts, log.items.texts, matrix, seed)
    if not is_random:
        times, last_times = _find_last_times(log, is_target, t"{OptionRef('split', 'last')}")
        keys += ~reduce_rows(log, np.logical_or, is_target & (times == last_times))
    is_eligible = is_eligible & np.repeat(test_counts > 0, matrix.lengths)
    eligible = matrix.filter_entries(is_eligible)
    is_test = np.zeros(len(log), np.bool_)
    ranks = eligible.rank_entries(keys[is_eligible] / 2)
    is_test[is_eligible] = ranks < np.repeat(test_counts, eligible.lengths)
    is_test = log.spread_to_rows(is_test) & is_target
    if is_random:
        return _split_rows(log, ~is_test, is_test)
    if allows_repeats:
        is_test &= times == last_times
    is_tested = np.repeat(test_counts > 0, log.rows.by_user.lengths)
    is_later = is_tested & ~is_target & (times >= last_times)
    return _split_rows(log, ~is_test & ~is_later, is_test)


def reduce_rows(log: Interactions, function: np.ufunc, values: Array) -> Array:
    """Reduce the `values` of `log.rows` to one for each entry."""
    if log.unmerged is None:
        return values
    starts = np.flatnonzero(log.unmerged.by_user.mark_first_occurrences())
    reduced: Array = function.reduceat(values, starts)
    return reduced
