"""Sorting, merging and weighing users' sequences."""

import numpy as np

from howdah.compute.kernels.sequences import Sequences, argsort_times
from howdah.compute.kernels.signals import SignalScratch, stack_histories
from howdah.compute.sparse_ops import take_values
from howdah.core.parallel import map_row_slices
from howdah.core.sparse import Array, SparseMatrix


def sort_sequences(sequences: Sequences) -> Sequences:
    """Sort each row of contiguous `sequences` by time, keeping the order of equal times."""
    matrix, times, kinds = sequences
    order = np.empty(len(times), np.uint32)

    def sort_slice(span: slice) -> None:
        rows = matrix.select_rows(span)
        argsort_times(rows, times, np.empty(rows.lengths.max(initial=0), np.uint32), order)

    map_row_slices(sort_slice, matrix)
    columns, weights = take_values(matrix.columns, order), take_values(matrix.values, order)
    return Sequences(
        SparseMatrix(matrix.starts, matrix.stops, columns, weights),
        take_values(times, order),
        kinds[order] if kinds.any() else kinds,
    )


def concatenate_sequences(first: Sequences, second: Sequences) -> Sequences:
    """Return the rows of `first`, followed by those of `second`."""
    first, second = first.to_contiguous(), second.to_contiguous()
    return Sequences(
        SparseMatrix.stack_rows([first.matrix, second.matrix]),
        np.concatenate([first.times, second.times]),
        np.concatenate([first.kinds, second.kinds]),
    )


def interleave_sequences(first: Sequences, second: Sequences) -> Sequences:
    """Merge each row of `first` with the same row of `second`."""
    row_count = first.matrix.row_count
    both = concatenate_sequences(first, second)
    if row_count > 1:
        pairs = np.arange(2 * row_count).reshape(2, row_count).T.ravel()
        both = both.select_rows(pairs).to_contiguous()
    matrix = both.matrix._replace(
        starts=both.matrix.starts[::2].copy(), stops=both.matrix.stops[1::2].copy()
    )
    return sort_sequences(both._replace(matrix=matrix))


def stack_sequences(sequences: Sequences, table: Array, scratch: SignalScratch) -> SparseMatrix:
    """Return each user's row of the stacked product. `table[basis, matrix]` weighs the signals."""
    capacity = table.shape[1] * int(sequences.matrix.lengths.sum())  # untouched pages are free
    starts, stops = np.empty((2, sequences.matrix.row_count), np.int64)
    out = SparseMatrix(starts, stops, np.empty(capacity, np.uint32), np.empty(capacity, np.float32))
    count = stack_histories(sequences, table, scratch, out)
    return SparseMatrix(starts, stops, out.columns[:count], out.values[:count])
