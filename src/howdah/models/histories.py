"""Users' histories: building them from a log, selecting them, and adding fresh rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.ranking import ALL_SEEN, BROWSED, DISLIKED, SEEN
from howdah.compute.kernels.sequences import TARGET_KIND, Sequences
from howdah.compute.sequence_ops import interleave_sequences, sort_sequences
from howdah.core.ids import IdMap
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.interactions import Interactions, LogMetadata
from howdah.data.repeats import merge_values
from howdah.models.weighting import Weighting

# Later than any timestamp or position, for fresh rows that have neither.
FRESH_TIME = 2.0**70
_FRESH_STEP = 2.0**20


class HistoryRows(NamedTuple):
    """A row for each user, with each item once, sorted."""

    matrix: SparseMatrix  # its values are the weights used in scoring
    values: Array = NO_VALUES  # of each entry, as in the log; empty if it had none
    states: Array = ALL_SEEN  # of each entry; empty if all are seen
    sequences: Sequences | None = None  # without dislikes; only for `blend`'s signals

    @classmethod
    def from_items(cls, items: Sequence[int], row_count: int = 1) -> HistoryRows:
        """Every row has these items, as target events, the last one newest."""

        def repeat_row(columns: Sequence[int]) -> SparseMatrix:
            starts, ones = np.zeros(row_count, np.int64), np.ones(len(columns), np.float32)
            return SparseMatrix(starts, starts + len(columns), np.array(columns, np.uint32), ones)

        times = FRESH_TIME + _FRESH_STEP * np.arange(1.0, len(items) + 1)
        sequences = Sequences(repeat_row(items), times, np.zeros(len(items), np.uint8))
        return cls(repeat_row(sorted(set(items))), sequences=sequences)

    def select_rows(self, rows: Array | slice) -> HistoryRows:
        sequences = self.sequences and self.sequences.select_rows(rows)
        return HistoryRows(self.matrix.select_rows(rows), self.values, self.states, sequences)

    def select_known_rows(self, rows: Array) -> HistoryRows:
        """Like `select_rows`, with an empty row for each negative index."""
        sequences = self.sequences
        if sequences:
            sequences = sequences._replace(matrix=sequences.matrix.select_known_rows(rows))
        return HistoryRows(self.matrix.select_known_rows(rows), self.values, self.states, sequences)


class Histories(NamedTuple):
    """The users of one partition."""

    users: IdMap
    rows: HistoryRows


def build_history_rows(log: Interactions, weighting: Weighting) -> HistoryRows:
    weights, states = np.ones(len(log), np.float32), ALL_SEEN
    if weighting.event_kinds:
        is_signal = _get_kinds(log, weighting) != TARGET_KIND
        starts = np.flatnonzero(log.rows.by_user.mark_first_occurrences())
        states = np.where(np.logical_and.reduceat(is_signal, starts), np.uint8(BROWSED), SEEN)
    values = log.by_user.values
    if not log.has_values and weighting.method != "binary":  # fresh rows, all without a value
        values = np.full(len(log), np.nan, np.float32)
    elif log.has_values:
        weights, is_disliked = weighting.weigh_values(values)
        if is_disliked.any():
            states = np.maximum(states if len(states) else SEEN, is_disliked * np.uint8(DISLIKED))
    return HistoryRows(log.by_user.with_values(weights), values, states)


def _get_kinds(log: Interactions, weighting: Weighting) -> Array:
    """Of each of the log's rows."""
    if log.rows.events is None or not weighting.event_kinds:
        return np.zeros(len(log.rows), np.uint8)
    return weighting.get_kinds(log.metadata.event_names).take(log.rows.events)


def build_sequences(
    log: Interactions,
    weights: Array,
    weighting: Weighting,
    users: Array | None = None,
    missing_time: float = -np.inf,
) -> Sequences:
    """Return the rows whose entries have positive `weights`, without returned purchases."""
    rows, row_weights = log.rows, log.spread_to_rows(weights)
    if log.unmerged is not None and rows.has_values and log.metadata.value_kind == "amount":
        row_weights = row_weights * ~(rows.by_user.values < 0)
    times = np.full(len(rows), missing_time) if rows.times is None else rows.times
    sequences = Sequences(rows.by_user.with_values(row_weights), times, _get_kinds(log, weighting))
    if users is not None:
        sequences = sequences.select_rows(users).to_contiguous()
    sequences = sequences.filter_entries(sequences.matrix.values > 0)
    if np.isnan(sequences.times).any():
        times = np.where(np.isnan(sequences.times), missing_time, sequences.times)
        sequences = sequences._replace(times=times)
    return sort_sequences(sequences)


def merge_history_rows(
    stored: HistoryRows, fresh: HistoryRows, weighting: Weighting, metadata: LogMetadata
) -> HistoryRows:
    """Add each row of `fresh` to the same row of `stored`.

    A fresh entry merges with a stored one as a later row of the log would. If `fresh` has no values
    at all, its items weigh at least 1, unless they are disliked.
    """
    if not fresh.matrix.lengths.any():
        return stored
    if not stored.matrix.lengths.any():
        return fresh
    parts = [_gather_entries(rows) for rows in (stored, fresh)]
    keys, weights, values, states = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys, kind="stable")
    keys, weights, values, states = keys[order], weights[order], values[order], states[order]
    is_first = np.append(True, keys[1:] != keys[:-1])
    later = np.flatnonzero(~is_first)
    if len(later):
        earlier = later - 1
        values[earlier] = _merge_pairs(values[earlier], values[later], metadata)
        if len(fresh.values):
            weights[earlier], is_disliked = weighting.weigh_values(values[earlier])
        else:
            is_disliked = states[earlier] == DISLIKED
            weights[earlier] = np.maximum(weights[earlier], weights[later]) * ~is_disliked
        is_browsed = (states[earlier] == BROWSED) & (states[later] == BROWSED)
        states[earlier] = np.where(is_disliked, DISLIKED, np.where(is_browsed, BROWSED, SEEN))
        keys, weights, values, states = (a[is_first] for a in (keys, weights, values, states))
    offsets = keys.searchsorted(np.arange(stored.matrix.row_count + 1) << 32)
    matrix = SparseMatrix(offsets[:-1], offsets[1:], keys.astype(np.uint32), weights)
    sequences = None
    if stored.sequences and fresh.sequences:
        sequences = interleave_sequences(stored.sequences, fresh.sequences)
        if len(later):  # every row of an item has its merged weight
            new_weights = weights[keys.searchsorted(_get_keys(sequences.matrix))]
            sequences = sequences._replace(matrix=sequences.matrix.with_values(new_weights))
            sequences = sequences.filter_entries(new_weights > 0)
    return HistoryRows(matrix, values, states, sequences)


def _merge_pairs(earlier: Array, later: Array, metadata: LogMetadata) -> Array:
    is_first = np.tile([True, False], len(earlier))
    return merge_values(
        is_first, np.column_stack([earlier, later]).ravel(), 1.0 - is_first, metadata
    )


def _get_keys(matrix: SparseMatrix, entries: Array | slice = slice(None)) -> Array:
    keys: Array = np.repeat(np.arange(matrix.row_count) << 32, matrix.lengths)
    keys |= matrix.columns[entries]
    return keys


def _gather_entries(rows: HistoryRows) -> tuple[Array, Array, Array, Array]:
    """Return each entry's row and item as one key, and its weight, value and state."""
    entries = rows.matrix.get_entry_indices()
    return (
        _get_keys(rows.matrix, entries),
        rows.matrix.values[entries],
        rows.values[entries] if len(rows.values) else np.full(len(entries), np.nan, np.float32),
        rows.states[entries] if len(rows.states) else np.full(len(entries), SEEN, np.uint8),
    )
