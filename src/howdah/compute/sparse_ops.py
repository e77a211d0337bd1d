"""Building and transposing sparse matrices, by a stable counting sort on all threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.scatter import count_columns, gather_values, scatter_entries
from howdah.core.parallel import get_thread_count, map_ordered, map_row_slices, map_slices
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix

_MAX_CHUNK_COUNT = 8  # each chunk has a counter for every key
_MIN_CHUNK_ENTRIES = 1 << 18
_KEYS_PER_ROW = 1 << 14
_NO_LABELS = np.empty(0, np.uint32)


class _Chunk(NamedTuple):
    """The consecutive rows that one thread sorts."""

    first_row: int
    matrix: SparseMatrix


def take_values(source: Array, indices: Array, out: Array | None = None) -> Array:
    """Return `source[indices]` for uint32 `indices`. `out` may be `indices` itself."""
    result = np.empty(len(indices), source.dtype) if out is None else out
    # Unsigned views let all dtypes of one size share a compiled kernel.
    source_bits, result_bits = (array.view(f"u{source.itemsize}") for array in (source, result))
    map_slices(
        lambda span: gather_values(source_bits, indices[span], result_bits[span]), len(result)
    )
    return result


def count_keys(keys: Array, key_count: int) -> Array:
    """Return the number of occurrences of each key from 0 to `key_count - 1`."""
    first, *others = _count_chunk_columns(_split_into_chunks(_wrap_keys(keys)), key_count)
    return sum(others, first)


def sum_by_key(keys: Array, key_count: int, values: Array, power: int = 1) -> Array:
    """Return the float64 sum of `values ** power` for each key."""

    def sum_slice(span: slice) -> Array:
        return np.bincount(keys[span], values[span].astype(np.float64) ** power, key_count)

    sums: Array = np.sum(map_slices(sum_slice, len(keys), max(1 << 20, 8 * key_count)), axis=0)
    return sums


def filter_columns(matrix: SparseMatrix, is_kept: Array) -> SparseMatrix:
    """Return the entries whose column is marked in `is_kept`."""

    def filter_rows(rows: slice) -> SparseMatrix:
        part = matrix.select_rows(rows)
        span = slice(part.starts.min(), part.stops.max())
        shifted = part.starts - span.start, part.stops - span.start
        part = SparseMatrix(*shifted, part.columns[span], part.values[span]).to_contiguous()
        entries = np.flatnonzero(is_kept.take(part.columns))
        return part.gather_entries(np.diff(entries.searchsorted(part.stops), prepend=0), entries)

    return SparseMatrix.stack_rows(map_row_slices(filter_rows, matrix))


def group_by_key(keys: Array, key_count: int, columns: Array, values: Array) -> SparseMatrix:
    """Return a matrix whose row r has the `columns` and `values` with key r, in input order."""
    return _sort_by_column(_wrap_keys(keys, values), key_count, columns)


def transpose_matrix(matrix: SparseMatrix, column_count: int) -> SparseMatrix:
    """Return the transpose, whose rows are sorted by column."""
    return _sort_by_column(matrix, column_count, _NO_LABELS)


def _sort_by_column(matrix: SparseMatrix, column_count: int, labels: Array) -> SparseMatrix:
    """Return a row for each column, with its entries' `labels` or, if none, their row indices."""
    values = matrix.values
    if values.itemsize != 4:
        entries = matrix.with_values(np.arange(len(values), dtype=np.uint32))
        sorted_entries = _sort_by_column(entries, column_count, labels)
        return sorted_entries.with_values(take_values(values, sorted_entries.values))
    chunks = _split_into_chunks(matrix)
    chunk_counts = _count_chunk_columns(chunks, column_count)
    lengths = np.sum(chunk_counts, 0)
    entry_count = int(lengths.sum())
    out_labels = np.empty(entry_count, np.uint32)
    out_values = np.empty(entry_count if len(values) else 0, values.dtype)
    result = SparseMatrix.from_lengths(lengths, out_labels, out_values)
    cursors = np.cumsum([result.starts, *chunk_counts[:-1]], axis=0)

    def scatter_chunk(index: int) -> None:
        first_row, rows = chunks[index]
        scatter_entries(
            rows, first_row, labels, cursors[index], out_labels, out_values.view(np.uint32)
        )

    _map_indices(scatter_chunk, len(chunks))
    return result


def _wrap_keys(keys: Array, values: Array = NO_VALUES) -> SparseMatrix:
    """View `keys` as the columns of a matrix with short rows, which can be split into chunks."""
    starts = np.arange(0, len(keys), _KEYS_PER_ROW)
    return SparseMatrix(starts, np.minimum(starts + _KEYS_PER_ROW, len(keys)), keys, values)


def _split_into_chunks(matrix: SparseMatrix) -> list[_Chunk]:
    """Return a chunk for each thread, with similar entry counts and values viewed as uint32."""
    cumulative = np.cumsum(matrix.lengths)
    entry_count = int(cumulative[-1]) if len(cumulative) else 0
    chunk_count = min(get_thread_count(), _MAX_CHUNK_COUNT, entry_count // _MIN_CHUNK_ENTRIES + 1)
    boundaries = cumulative.searchsorted(np.arange(1, chunk_count) * entry_count // chunk_count)
    unsigned = matrix.with_values(matrix.values.view(np.uint32))
    return [
        _Chunk(start, unsigned.select_rows(slice(start, stop)))
        for start, stop in pairwise([0, *boundaries.tolist(), matrix.row_count])
    ]


def _count_chunk_columns(chunks: list[_Chunk], column_count: int) -> list[Array]:
    def count_chunk(index: int) -> Array:
        counts = np.zeros(column_count, np.int64)
        count_columns(chunks[index].matrix, counts)
        return counts

    return _map_indices(count_chunk, len(chunks))


def _map_indices[R](function: Callable[[int], R], count: int) -> list[R]:
    return [function(0)] if count == 1 else list(map_ordered(function, range(count)))
