"""Tables of any format that need reshaping to have one complete interaction on each row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import cast_ids_to_text
from howdah.core.options import ReadOptions
from howdah.io.inference.column_names import Role, match_name, rank_name
from howdah.io.inference.layouts import (
    MATRIX_CELLS,
    MATRIX_MISSING_CELLS,
    MatrixLayout,
    detect_matrix_layout,
)
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample, match_column_names
from howdah.io.tables import Batch, BatchTask, ColumnSelection, FormatDescription, Table


def reshape_table(table: Table, options: ReadOptions, has_multiple_files: bool) -> Table:
    """Return `table` itself unless it is a matrix or an order export."""
    if table.sample.layout != "rows" or options.layout == "rows":
        return table
    has_id_options = options.user_column is not None and options.item_column is not None
    may_be_matrix = options.layout == "matrix" or not has_id_options
    if may_be_matrix and (layout := detect_matrix_layout(table.sample, options)):
        return MatrixTable(table, layout, format_id_prefix(table.name, has_multiple_files))
    if order_layout := _detect_order_layout(table.sample):
        return OrderTable(table, order_layout)
    return table


def format_id_prefix(name: str, has_multiple_files: bool) -> str:
    """Return the prefix that makes line numbers distinct ids. Base names repeat in partitions."""
    return f"{name}:" if has_multiple_files else ""


class _ReshapedTable(Table):
    def __init__(self, table: Table, layout_name: str) -> None:
        self.name, self.row_noun = table.name, table.row_noun
        self._table, self._layout_name = table, layout_name

    def describe_format(self) -> FormatDescription:
        return self._table.describe_format() | {"layout": self._layout_name}

    def locate_error(self, error: DataError) -> DataError:
        return self._table.locate_error(error)


class MatrixTable(_ReshapedTable):
    """A table with one column for each item, as rows of user, item and value."""

    def __init__(self, table: Table, layout: MatrixLayout, id_prefix: str) -> None:
        super().__init__(table, "matrix")
        self._layout, self._id_prefix = layout, id_prefix
        header = ["basket" if layout.id_index is None else "user", "item"]
        header += [] if layout.is_binary else ["value"]
        schema = dict.fromkeys(map(str, range(table.sample.column_count)), pl.String)
        head = pl.DataFrame(table.sample.rows, schema, orient="row").with_row_index("line", 1)
        frame = self._unpivot_cells(head, {name: index for index, name in enumerate(header)})
        rows = frame.select(header).head(SAMPLE_ROW_COUNT).fill_null("").rows()
        sample = TableSample(self.name, header, list(map(list, rows)), len(header))
        self.sample = replace(sample, layout="matrix", layout_columns={"user": 0, "item": 1})

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        indices = [*self._layout.labels, self._layout.id_index]
        tasks = self._table.create_tasks({str(i): i for i in indices if i is not None})
        return (partial(self._read_batch, task, selection) for task in tasks)

    def _read_batch(self, task: BatchTask, selection: ColumnSelection) -> Batch:
        frame, bad_rows = task()
        return Batch(self._unpivot_cells(frame, selection), bad_rows)

    def _unpivot_cells(self, frame: pl.DataFrame, selection: ColumnSelection) -> pl.DataFrame:
        layout = self._layout
        labels = {str(index): label for index, label in layout.labels.items()}
        if layout.id_index is None:
            row_ids = self._id_prefix + frame["line"].cast(pl.String)
        else:
            row_ids = cast_ids_to_text(frame[str(layout.id_index)])
        frame = frame.select("line", pl.col(list(labels)).cast(pl.String), row_id=row_ids)
        if layout.header_in_rows:
            is_label = (pl.col(name).eq_missing(label) for name, label in labels.items())
            frame = frame.filter(~pl.all_horizontal(is_label))
        value = pl.col("value")
        cells = frame.unpivot(index=["line", "row_id"]).drop_nulls("value")
        cells = cells.filter(~value.str.to_lowercase().is_in(MATRIX_MISSING_CELLS))
        flags = value.str.to_lowercase().replace_strict(MATRIX_CELLS, default=None)
        cells = cells.with_columns(flags.fill_null(value))
        if not layout.has_zero_values:
            cells = cells.filter(~value.str.contains(r"^0+(?:[.,]0*)?$"))
        ids = [pl.col("row_id"), pl.col("variable").replace_strict(labels, return_dtype=pl.String)]
        columns = [*(ids[::-1] if layout.is_transposed else ids), value]
        selected = {name: columns[index] for name, index in selection.items()}
        return cells.sort("line", maintain_order=True).select("line", **selected)


class _OrderLayout(NamedTuple):
    key_index: int
    order_indices: frozenset[int]  # the columns that only an order's first row fills


def _detect_order_layout(sample: TableSample) -> _OrderLayout | None:
    """Match a shop's export, in which the customer is only on the first row of each order."""
    users = [
        c for c in match_column_names("user", sample.columns) if len(c.cells) < len(sample.rows)
    ]
    for key in sample.columns if users else ():
        is_named = rank_name("basket", key.name) is not None or match_name(
            "name|id|number", key.name
        )
        if not is_named or len(key.cells) < len(sample.rows):
            continue
        continued = [b for a, b in pairwise(sample.rows) if a[key.index] == b[key.index]]
        indices = frozenset(
            c.index for c in sample.columns if not any(row[c.index] for row in continued)
        )
        # An anonymous order has no customer on its first row either.
        pairs = pairwise(sample.rows)
        has_user = any(a[users[0].index] and a[key.index] == b[key.index] for a, b in pairs)
        if has_user and users[0].index in indices:
            return _OrderLayout(key.index, indices)
    return None


class OrderTable(_ReshapedTable):
    """Copies the cells of each order's first row to its other rows."""

    def __init__(self, table: Table, layout: _OrderLayout) -> None:
        super().__init__(table, "orders")
        self._layout = layout
        rows = [row.copy() for row in table.sample.rows]
        for previous, row in pairwise(rows):
            if previous[layout.key_index] == row[layout.key_index]:
                for index in layout.order_indices:
                    row[index] = previous[index]
        columns: dict[Role, int] = {"basket": layout.key_index}
        self.sample = replace(table.sample, rows=rows, layout_columns=columns)

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        """An order may continue in the next batch, so the batches are parsed serially."""
        names = [name for name, index in selection.items() if index in self._layout.order_indices]
        last_row = None
        for task in self._table.create_tasks({**selection, "order": self._layout.key_index}):
            frame, bad_rows = task()
            carried: list[pl.DataFrame] = [] if last_row is None else [last_row]
            frame = pl.concat([*carried, frame], how="vertical_relaxed")
            frame = frame.with_columns(pl.col(names).forward_fill().over(pl.col("order").rle_id()))
            last_row = frame.tail(1) if frame.height else None
            yield partial(Batch, frame[len(carried) :].drop("order"), bad_rows)
