"""The interface of every table format: a sample, and tasks that read batches of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import cast_ids_to_text
from howdah.core.messages import OptionRef, format_count
from howdah.core.progress import logger
from howdah.io.inference.sample import TableSample

type ColumnSelection = Mapping[str, int]  # output column name -> index in the table
type BatchTask = Callable[[], Batch]
type FormatDescription = dict[str, str | int | bool]


class BadRow(NamedTuple):
    line: int
    cause: str
    value: str | None = None
    role: str = ""  # of the invalid cell; empty if the row as a whole is invalid


class Batch(NamedTuple):
    """The selected columns and `line`. Text is stripped, "" is null, and blank rows are dropped.

    A column of a text file may have an integer type, if casting it to text restores its cells.
    """

    frame: pl.DataFrame
    bad_rows: tuple[BadRow, ...] = ()


class Table(ABC):
    """One table of a source. An implementation need not read from a byte stream."""

    name: str
    sample: TableSample  # consecutive files with identical headers share one
    row_noun = "line"

    @property
    def has_rows(self) -> bool:
        return bool(self.sample.rows)

    @abstractmethod
    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        """Return tasks, in row order, that can run on any thread. Call it at most once."""

    @abstractmethod
    def describe_format(self) -> FormatDescription:
        """Return the format and dialect. A text encoding is final only after the last task."""

    def locate_error(self, error: DataError) -> DataError:
        """Return an error about one of this table's lines, with the file and line of that row."""
        return error


def build_batch(
    cells: pl.DataFrame, selection: ColumnSelection, first_line: int, *, strip: bool = True
) -> Batch:
    """Select from `cells`, which has one row for each line, and drop the blank rows."""
    columns = [
        (_strip_cells(cells[:, index]) if strip else cells[:, index]).alias(name)
        for name, index in selection.items()
    ]
    lines = pl.int_range(first_line, first_line + cells.height, eager=True).alias("line")
    frame = pl.DataFrame([*columns, lines])
    if all(column.has_nulls() for column in columns):
        is_present = pl.DataFrame([_strip_cells(column).is_not_null() for column in cells])
        frame = frame.filter(is_present.select(pl.any_horizontal(pl.all())).to_series())
    return Batch(frame)


def _strip_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    cells = cells.str.strip_chars()
    is_empty = (cells == "").fill_null(False)
    return cells.set(is_empty, None) if is_empty.any() else cells


def reject_nul_cells(task: BatchTask, data: bytes) -> BatchTask:
    """Make a row bad if a selected cell has a NUL byte. `data` is the text that `task` parses."""

    def read_batch() -> Batch:
        frame, bad_rows = task()
        if b"\0" not in data or pl.String not in frame.dtypes:
            return Batch(frame, bad_rows)
        has_nul = pl.any_horizontal(pl.col(pl.String).str.contains("\0")).fill_null(False)
        lines = frame.filter(has_nul)["line"]
        nul_rows = (BadRow(line, "a cell contains a NUL byte") for line in lines)
        return Batch(frame.filter(~has_nul), (*bad_rows, *nul_rows))

    return read_batch


def create_bad_row_error(name: str, row_noun: str, bad_rows: Iterable[BadRow]) -> DataError:
    line, cause, value, _ = min(bad_rows, key=lambda row: row.line)
    return DataError(
        t"{name} {row_noun} {line}: {cause}. "
        t"Set {OptionRef('skip_bad_rows', True)} to skip such rows.",
        source=name,
        line=line,
        value=value,
    )


def read_text_columns(
    table: Table, selection: ColumnSelection, *, skip_bad_rows: bool = False
) -> pl.DataFrame:
    """Read the selected columns of a small table, such as a catalog, into one frame of text."""
    frames = [pl.DataFrame(schema=dict.fromkeys(selection, pl.String))]
    for task in table.create_tasks(selection):
        frame, bad_rows = task()
        if bad_rows and not skip_bad_rows:
            raise create_bad_row_error(table.name, table.row_noun, bad_rows)
        if bad_rows:
            logger.info(f"{table.name}: skipped {format_count(len(bad_rows), 'bad row')}.")
        frames.append(pl.DataFrame({name: _cast_to_text(frame[name]) for name in selection}))
    return pl.concat(frames)


def _cast_to_text(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.String else cast_ids_to_text(column)
