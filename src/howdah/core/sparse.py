"""The one sparse matrix type, shared by the kernels and every layer above them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

NO_VALUES = np.empty(0, np.float32)
NO_COLUMNS = np.empty(0, np.uint32)


class SparseMatrix(NamedTuple):
    """Row r holds `columns[starts[r]:stops[r]]`, and the same slice of `values`.

    Separate starts and stops let one type represent CSR, padded rows, and a selection of rows or of
    their first entries, all without a copy. Offsets are int64 and columns uint32. `values` is empty
    where only the sparsity pattern matters.
    """

    starts: Array
    stops: Array
    columns: Array
    values: Array = NO_VALUES

    @classmethod
    def from_lengths(
        cls, lengths: Array, columns: Array, values: Array = NO_VALUES
    ) -> SparseMatrix:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(offsets[:-1], offsets[1:], columns, values)

    @classmethod
    def from_padded(cls, lengths: Array, columns: Array, values: Array) -> SparseMatrix:
        """Row r is the first `lengths[r]` cells of row r in two 2-D arrays of one shape."""
        starts = np.arange(len(lengths)) * columns.shape[1]
        return cls(starts, starts + lengths, columns.ravel(), values.ravel())

    @classmethod
    def from_single_entries(cls, columns: Array) -> SparseMatrix:
        """Row r has the value 1 in `columns[r]`."""
        ones = np.ones(len(columns), np.int64)
        return cls.from_lengths(ones, columns.astype(np.uint32), ones.astype(np.float32))

    @classmethod
    def stack_rows(cls, matrices: Sequence[SparseMatrix]) -> SparseMatrix:
        if len(matrices) == 1:
            return matrices[0]
        parts = [matrix.to_contiguous() for matrix in matrices]
        arrays = zip(*((part.lengths, part.columns, part.values) for part in parts), strict=True)
        return cls.from_lengths(*map(np.concatenate, arrays))

    @classmethod
    def create_empty(cls, row_count: int) -> SparseMatrix:
        return cls.from_lengths(np.zeros(row_count, np.int64), NO_COLUMNS)

    @property
    def row_count(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Array:
        lengths: Array = self.stops - self.starts
        return lengths

    @property
    def is_contiguous(self) -> bool:
        """Whether the rows are adjacent and cover all of `columns`, as in CSR."""
        covers_columns = int(self.lengths.sum()) == len(self.columns)
        return covers_columns and np.array_equal(self.starts[1:], self.stops[:-1])

    def with_values(self, values: Array) -> SparseMatrix:
        return SparseMatrix(self.starts, self.stops, self.columns, values)

    def select_rows(self, rows: Array | slice) -> SparseMatrix:
        """Return a view of the given rows, which shares this matrix's entries."""
        return SparseMatrix(self.starts[rows], self.stops[rows], self.columns, self.values)

    def truncate_rows(self, length: int) -> SparseMatrix:
        """Return a view of each row's first entries."""
        return self._replace(stops=np.minimum(self.stops, self.starts + length))

    def select_known_rows(self, rows: Array) -> SparseMatrix:
        """Like `select_rows`, with an empty row for each negative index."""
        if not self.row_count:
            return SparseMatrix.create_empty(len(rows))
        starts = self.starts[rows]
        stops = np.where(rows < 0, starts, self.stops[rows])
        return SparseMatrix(starts, stops, self.columns, self.values)

    def get_entry_indices(self) -> Array:
        """Return the index of each entry in `columns`, in row order."""
        lengths = self.lengths
        indices: Array = np.arange(lengths.sum()) + np.repeat(
            self.stops - lengths.cumsum(), lengths
        )
        return indices

    def get_row_indices(self) -> Array:
        """Return the row index of each entry, in row order."""
        return np.repeat(np.arange(self.row_count, dtype=np.uint32), self.lengths)

    def rank_entries(self, keys: Array) -> Array:
        """Rank each entry of a contiguous matrix within its row, from 0, by its key in [0, 1)."""
        rows = self.get_row_indices()
        order = np.argsort(rows.astype(np.int64) << 32 | (keys * 2**32).astype(np.int64))
        ranks = np.empty(len(keys), np.int64)
        ranks[order] = np.arange(len(keys)) - self.starts[rows]
        return ranks

    def mark_first_occurrences(self) -> Array:
        """Mark the entries that differ from their predecessor, in contiguous and sorted rows."""
        is_first = np.ones(len(self.columns) + 1, np.bool_)
        np.not_equal(self.columns[:-1], self.columns[1:], out=is_first[1:-1])
        is_first[self.starts] = True
        return is_first[:-1]

    def to_contiguous(self) -> SparseMatrix:
        if self.is_contiguous:
            return self
        lengths, gaps = self.lengths, self.starts - np.append(0, self.stops[:-1])
        if (gaps >= 0).all() and len(self.columns) < 8 * lengths.sum():  # a mask is faster
            runs = np.append(np.column_stack([gaps, lengths]), len(self.columns) - self.stops[-1])
            return self.gather_entries(lengths, np.repeat(np.arange(len(runs)) % 2 == 1, runs))
        return self.gather_entries(lengths, self.get_entry_indices())

    def filter_entries(self, mask: Array) -> SparseMatrix:
        """Return the entries of a contiguous matrix for which `mask` is true."""
        return self if mask.all() else self.gather_entries(self.count_entries(mask), mask)

    def count_entries(self, mask: Array) -> Array:
        """Count the marked entries in each row of a contiguous matrix."""
        unmarked = np.flatnonzero(~mask)
        return self.lengths - np.diff(unmarked.searchsorted(self.stops), prepend=0)

    def gather_entries(self, lengths: Array, entries: Array) -> SparseMatrix:
        """Return a contiguous matrix of `entries`, which are indices or a mask."""
        values = self.values[entries] if len(self.values) else self.values
        return SparseMatrix.from_lengths(lengths, self.columns[entries], values)


NO_ROWS = SparseMatrix.create_empty(0)
