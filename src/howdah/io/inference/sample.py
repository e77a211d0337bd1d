"""The first rows of a table and a profile of each column: the input of all column inference."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

from howdah.core.errors import DataError
from howdah.core.messages import MessageText, OptionRef, format_names
from howdah.io.inference.cell_types import CellType, classify_column
from howdah.io.inference.column_names import NamedRole, Role, normalize_name, rank_name
from howdah.io.numbers import BOOLEAN_VALUES, MISSING_MARKERS

SAMPLE_ROW_COUNT = 500
MAX_LISTED_COLUMNS = 30
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(?:\.[0-9]*)?")
_CLASSIFIED_CELL_COUNT = 100
_PREVIEW_ROW_COUNT, _PREVIEW_COLUMN_COUNT, _PREVIEW_CELL_LENGTH = 3, 12, 24


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """One column of a sample. Each statistic is computed on first use."""

    index: int
    name: str  # empty if the header has no name for the column
    rows: list[list[str]] = field(repr=False)

    @property
    def label(self) -> str:
        return self.name or f"column {self.index + 1}"

    @cached_property
    def cells(self) -> list[str]:
        """The non-empty cells."""
        return [row[self.index] for row in self.rows if row[self.index]]

    @cached_property
    def cell_type(self) -> CellType:
        return classify_column(self.cells[:_CLASSIFIED_CELL_COUNT])

    @cached_property
    def distinct_cells(self) -> frozenset[str]:
        return frozenset(self.cells)

    @property
    def distinct_ratio(self) -> float:
        return len(self.distinct_cells) / max(len(self.rows), 1)

    @cached_property
    def numbers(self) -> list[float]:
        """The cells that are plain numbers, if the column is numeric."""
        if self.cell_type != "number":
            return []
        numbers = (cell.replace(",", ".") for cell in self.cells)
        return [float(number) for number in numbers if _PLAIN_NUMBER.fullmatch(number)]

    @cached_property
    def is_boolean(self) -> bool:
        cells = {cell.lower() for cell in self.distinct_cells.difference(MISSING_MARKERS)}
        return bool(cells) and cells <= BOOLEAN_VALUES.keys()

    @cached_property
    def is_mostly_urls(self) -> bool:
        url_count = sum(cell.startswith(("http://", "https://")) for cell in self.cells)
        return url_count > len(self.cells) / 2


@dataclass(frozen=True, eq=False)
class TableSample:
    """The header and first rows of a table, as text. It is picklable."""

    name: str
    header: list[str] | None
    rows: list[list[str]] = field(repr=False)  # each has `column_count` cells; "" is a null
    column_count: int
    separator: str | None = None  # None unless the table is delimited text
    layout: str = "rows"  # of the source; the sample itself always has one interaction on each row
    layout_columns: dict[Role, int] = field(default_factory=dict)  # the roles that `layout` implies

    @cached_property
    def columns(self) -> list[ColumnProfile]:
        names = dict(enumerate(self.header or []))
        return [
            ColumnProfile(index, names.get(index, ""), self.rows)
            for index in range(self.column_count)
        ]

    def create_error(self, message: MessageText, *notes: str) -> DataError:
        """Return an error whose notes show the first rows, and then `notes`."""
        error = DataError(message, source=self.name)
        for note in (f"First rows of {self.name}:", *_format_rows(self.header, self.rows), *notes):
            error.add_note(note)
        return error

    def resolve_column(self, option: str, reference: str | int | None) -> ColumnProfile | None:
        """Return the column that `reference`, the value of `option`, names or numbers from 1."""
        if reference is None:
            return None
        header = self.header or []
        for normalize in (str.strip, normalize_name):
            names = [normalize(name) for name in header]
            if isinstance(reference, str) and (key := normalize(reference)) and key in names:
                return self.columns[names.index(key)]
        if str(reference).isdecimal() and 1 <= int(reference) <= self.column_count:
            return self.columns[int(reference) - 1]
        listing = format_names(header, MAX_LISTED_COLUMNS)
        available = f"Its columns are {listing}" if header else "It has no header"
        raise DataError(
            t'{self.name} has no column "{reference}" for {OptionRef(option)}. {available}; '
            t"column numbers are from 1 to {self.column_count}.",
            source=self.name,
            value=reference,
        )


def _format_rows(header: list[str] | None, rows: list[list[str]]) -> list[str]:
    """Align the first rows under `header`, or under column numbers."""
    rows = rows[:_PREVIEW_ROW_COUNT]
    column_count = max(map(len, [header or [], *rows]))
    names = header or [f"column {index + 1}" for index in range(column_count)]
    table = [list(map(_shorten_cell, row[:_PREVIEW_COLUMN_COUNT])) for row in (names, *rows)]
    widths = [max(map(len, cells)) for cells in zip_longest(*table, fillvalue="")]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in table]
    if omitted := names[_PREVIEW_COLUMN_COUNT:]:
        lines.append(f"  Other columns: {format_names(omitted, MAX_LISTED_COLUMNS)}")
    return lines


def _shorten_cell(cell: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in cell[:_PREVIEW_CELL_LENGTH])
    return text + "…" * (len(cell) > _PREVIEW_CELL_LENGTH)


def match_column_names(role: NamedRole, columns: Iterable[ColumnProfile]) -> list[ColumnProfile]:
    """Return the `columns` whose names have the best rank for `role`."""
    ranks = {column: rank_name(role, column.name) for column in columns if column.name}
    best_rank = min((rank for rank in ranks.values() if rank is not None), default=-1)
    return [column for column, rank in ranks.items() if rank == best_rank]
