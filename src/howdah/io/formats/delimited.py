"""Delimited text files: inferring the dialect, header and column count from the first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.options import ReadOptions
from howdah.io.formats.delimited_parser import NULL_MARKERS, DelimitedParser
from howdah.io.inference.cell_types import is_number
from howdah.io.inference.dialect import Dialect, estimate_records, infer_dialect, unwrap_line
from howdah.io.inference.header import Row, detect_header
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample
from howdah.io.tables import BatchTask, ColumnSelection, FormatDescription, Table
from howdah.io.text_blocks import TextBlock, TextBlockReader

_CANONICAL_INTEGER = re.compile("0|[1-9][0-9]{0,9}")
_MIN_NUMBERED_ROWS = 10


class _Layout(NamedTuple):
    prefix: bytes  # the preamble and the header
    parser: DelimitedParser
    sample: TableSample


class DelimitedTable(Table):
    def __init__(
        self,
        reader: TextBlockReader,
        first_block: TextBlock,
        later_blocks: Iterator[TextBlock],
        options: ReadOptions,
        *,
        previous_table: Table | None = None,
        allow_single_column: bool = False,
    ) -> None:
        """A file that starts with the header of `previous_table` reuses its layout and sample."""
        self.name, self._reader = reader.name, reader
        layout = previous_table._layout if isinstance(previous_table, DelimitedTable) else None
        is_reusable = layout and layout.prefix and layout.sample.rows
        if not (layout and is_reusable and first_block.data.startswith(layout.prefix)):
            layout = _infer_layout(self.name, first_block, options, allow_single_column)
        self._layout: _Layout = layout
        self.parser, self.sample = layout.parser, layout.sample
        self.first_data_line = first_block.first_line + layout.prefix.count(b"\n")
        body = first_block.data[len(layout.prefix) :]
        self._has_body = bool(body) and not body.isspace()
        self._blocks = chain([TextBlock(body, self.first_data_line)] if body else [], later_blocks)

    @property
    def has_rows(self) -> bool:
        is_reused = self.sample.name != self.name  # then it describes another file's rows
        return self._has_body if is_reused else bool(self.sample.rows)

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        return self.parser.create_tasks(self._blocks, selection)

    def describe_format(self) -> FormatDescription:
        has_header = self.sample.header is not None
        return {
            "format": "text",
            "separator": self.parser.dialect.separator_name,
            "encoding": self._reader.encoding or "ascii",
            "header": has_header,
            "lines_above": self._layout.prefix.count(b"\n") - has_header,
        }


def _infer_layout(
    name: str, block: TextBlock, options: ReadOptions, allow_single_column: bool
) -> _Layout:
    lines = block.decode_first_lines(SAMPLE_ROW_COUNT)
    dialect = infer_dialect(lines, options.separator, allow_single_column=allow_single_column)
    rows, line_indices = _split_records(lines, dialect)
    header, first_data_index = detect_header(
        rows, options.header, allow_single_column=allow_single_column
    )
    line_ends = islice(re.finditer(b"\n", block.data), line_indices[first_data_index])
    prefix = block.data[: max((match.end() for match in line_ends), default=0)]

    rows = [row for row in rows[first_data_index:] if any(row)]
    first_line = lines[line_indices[first_data_index]] if rows else ""
    if header and _has_row_names(header, rows, first_line):
        header = ["", *header]
    is_numeric = not header and all(is_number(cell) for row in rows for cell in row if cell)
    column_count = _infer_column_count(header, rows, is_numeric, allow_single_column)
    if column_count > limits.MAX_COLUMNS:
        raise DataError(
            f"{name} has {column_count:,} columns; the limit is {limits.MAX_COLUMNS:,}.",
            source=name,
            value=column_count,
        )
    rows = [(row + [""] * column_count)[:column_count] for row in rows]
    sample = TableSample(name, header, rows, column_count, dialect.separator)
    parser = DelimitedParser(
        dialect,
        column_count,
        may_mix_separators=is_numeric and dialect.separator in ("\t", ","),
        integer_columns=frozenset(c.index for c in sample.columns if _are_uint32(c.cells)),
    )
    return _Layout(prefix, parser, sample)


def _split_records(lines: list[str], dialect: Dialect) -> tuple[list[Row], list[int]]:
    """Return the cells of each record, and each record's first line index followed by the end."""
    if dialect.is_wrapped:
        lines = [unwrap_line(line) for line in lines]
    widths = Counter(len(dialect.split_record(record)) for record in estimate_records(lines))
    modal_width = max(widths, key=widths.__getitem__, default=1)
    rows, line_indices = [], [0]
    while (start := line_indices[-1]) < len(lines):
        stop = dialect.find_record_end(lines, start, modal_width) or start + 1
        line_indices.append(stop)
        cells = dialect.split_record("\n".join(lines[start:stop]))
        rows.append(["" if cell in NULL_MARKERS else cell for cell in cells])
    return rows, line_indices


def _has_row_names(header: Row, rows: list[Row], first_line: str) -> bool:
    """R's write.table starts each row with a unique name, for which the header has no field."""
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    is_numbered = len(rows) >= _MIN_NUMBERED_ROWS and all(map(str.isdecimal, names))
    return len(set(names)) == len(names) and (first_line.startswith('"') or is_numbered)


def _infer_column_count(
    header: Row | None, rows: list[Row], is_numeric: bool, allow_single_column: bool
) -> int:
    row_counts = Counter(map(len, rows))
    modal_width = max(row_counts, key=lambda width: (row_counts[width], -width), default=0)
    if header:
        has_unnamed_cells = any(any(row[len(header) :]) for row in rows if len(row) == modal_width)
        return len(header) if has_unnamed_cells else max(modal_width, len(header))
    frequent_widths = [width for width in row_counts if row_counts[width] > max(1, len(rows) / 10)]
    column_count = max([1, modal_width, *frequent_widths])
    if column_count == 2 and not allow_single_column:  # a later row may have a value
        return 4 if is_numeric and max(row_counts) > 3 else 3
    return column_count


def _are_uint32(cells: list[str]) -> bool:
    return bool(cells) and all(
        _CANONICAL_INTEGER.fullmatch(cell) and int(cell) < 1 << 32 for cell in cells
    )
