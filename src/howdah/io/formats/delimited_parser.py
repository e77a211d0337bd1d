"""Parsing blocks of delimited text with Polars, after normalizing records that it would misread."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from howdah.io.byte_scans import BlockScan, scan_quoted, scan_unquoted
from howdah.io.inference.dialect import (
    MAX_RECORD_LINES,
    TAB_OR_COMMA,
    WHITESPACE,
    Dialect,
    has_mixed_separators,
    unwrap_line,
)
from howdah.io.inference.sample import SAMPLE_ROW_COUNT
from howdah.io.tables import (
    BadRow,
    Batch,
    BatchTask,
    ColumnSelection,
    build_batch,
    reject_nul_cells,
)
from howdah.io.text_blocks import TextBlock

type _Scanner = Callable[[bytes, bytes, frozenset[int]], BlockScan | None]

NULL_MARKERS = ["NULL", "\\N"]  # as databases export them
_SUBSTITUTE_SEPARATOR = "\x1f"  # replaces a multi-byte separator, which Polars does not accept
_PROBE_BYTES = 1 << 16


class _NormalizedBlock(NamedTuple):
    block: TextBlock  # standard CSV, with one row for each line of the input
    bad_rows: tuple[BadRow, ...] = ()
    remainder: TextBlock | None = None  # the lines of an incomplete last record


@dataclass(frozen=True)
class DelimitedParser:
    """Converts the blocks of one file to batches. It is picklable."""

    dialect: Dialect
    column_count: int
    may_mix_separators: bool = False  # the sample has only numbers, separated by tabs or commas
    integer_columns: frozenset[int] = frozenset()  # in the sample, only canonical integers

    @property
    def _polars_separator(self) -> str:
        separator = self.dialect.separator
        if separator == TAB_OR_COMMA:
            return "\t"
        return separator if len(separator.encode()) == 1 else _SUBSTITUTE_SEPARATOR

    @property
    def _regular_line_pattern(self) -> str:
        """Matches the lines that Polars parses correctly without normalization."""
        if self.dialect.separator != self._polars_separator:
            return "^$"
        separator = f"\\x{ord(self._polars_separator):02x}"
        quantifier = "+" if self._polars_separator == WHITESPACE else "*"
        field = f'(?:"(?:[^"]|"")*"|[^"{separator}]{quantifier})'
        return f"^(?:{field}(?:{separator}{field}){{0,{self.column_count - 1}}})?$"

    def create_tasks(
        self, blocks: Iterable[TextBlock], selection: ColumnSelection
    ) -> Iterator[BatchTask]:
        remainder = None
        for block in blocks:
            if remainder:
                block = TextBlock(remainder.data + block.data, remainder.first_line)
                remainder = None
            if not (self.dialect.supports_quoting and b'"' in block.data):
                task = partial(self._parse_unquoted, block, selection)
            elif self._ends_with_regular_lines(block):
                task = partial(self._parse_quoted, block, selection)
            else:  # a field may continue in the next block, so this one is normalized serially
                normalized = self._normalize_records(block, is_final=False)
                remainder = normalized.remainder
                task = partial(self._parse_normalized, normalized, selection)
            yield reject_nul_cells(task, block.data)
        if remainder:
            yield reject_nul_cells(
                partial(self._parse_irregular, remainder, selection), remainder.data
            )

    def _ends_with_regular_lines(self, block: TextBlock) -> bool:
        end = len(block.data)
        for _ in range(MAX_RECORD_LINES + 1):
            end = block.data.rfind(b"\n", 0, max(end, 0))
        lines = block._replace(data=block.data[end + 1 :]).split_lines()
        return not self.dialect.is_wrapped and lines.str.contains(self._regular_line_pattern).all()

    def _parse_unquoted(self, block: TextBlock, selection: ColumnSelection) -> Batch:
        if self.may_mix_separators and self._has_mixed_separators(block):
            parser = DelimitedParser(Dialect(TAB_OR_COMMA), self.column_count)
            return parser._parse_unquoted(block, selection)
        has_collision = (
            self._polars_separator == _SUBSTITUTE_SEPARATOR
            and _SUBSTITUTE_SEPARATOR.encode() in block.data
        )
        if has_collision or self.dialect.is_wrapped:
            return self._parse_irregular(block, selection)
        batch = self._parse_regular(self._replace_separators(block), selection, scan_unquoted)
        return batch or self._parse_irregular(block, selection)

    def _parse_quoted(self, block: TextBlock, selection: ColumnSelection) -> Batch:
        is_csv = self.dialect.separator == self._polars_separator != WHITESPACE
        batch = self._parse_regular(block, selection, scan_quoted) if is_csv else None
        return batch or self._parse_irregular(block, selection)

    def _parse_regular(
        self, block: TextBlock, selection: ColumnSelection, scan_block: _Scanner
    ) -> Batch | None:
        """The fast path. Return None if `block` needs normalization."""
        integer_columns = self.integer_columns & set(selection.values())
        scan = scan_block(block.data, self._polars_separator.encode(), integer_columns)
        if scan is None:
            return None
        if scan.has_canonical_integers:
            with suppress(pl.exceptions.PolarsError):  # a cell is not an integer
                return self._read_csv(block, selection, scan, integer_columns)
        with suppress(pl.exceptions.PolarsError):  # a row is too long, and Polars gives no line
            return self._read_csv(block, selection, scan)
        return None

    def _parse_irregular(self, block: TextBlock, selection: ColumnSelection) -> Batch:
        return self._parse_normalized(self._normalize_records(block), selection)

    def _parse_normalized(self, normalized: _NormalizedBlock, selection: ColumnSelection) -> Batch:
        return Batch(self._read_csv(normalized.block, selection, None).frame, normalized.bad_rows)

    def _has_mixed_separators(self, block: TextBlock) -> bool:
        other_separator = "," if self.dialect.separator == "\t" else "\t"
        if other_separator.encode() not in block.data:
            return False
        lines = block.split_lines()
        lines = lines.filter(lines.str.contains(other_separator, literal=True))
        return has_mixed_separators([f"0{self.dialect.separator}0", *lines.head(SAMPLE_ROW_COUNT)])

    def _replace_separators(self, block: TextBlock) -> TextBlock:
        """Replace each separator with the one byte that Polars is given."""
        data, separator = block.data, self.dialect.separator
        if separator == WHITESPACE:
            irregular_spacing = (b"  ", b"\t", b"\n ", b" \n", b" \r")
            if data.startswith(b" ") or any(spacing in data for spacing in irregular_spacing):
                lines = block.split_lines().str.strip_chars()
                data = _join_lines(lines.str.replace_all("[ \t]+", " "))
        elif separator != self._polars_separator:
            replaced = "," if separator == TAB_OR_COMMA else separator
            text = pl.Series([data]).cast(pl.String)  # unlike bytes.replace, this releases the GIL
            text = text.str.replace_all(replaced, self._polars_separator, literal=True)
            data = text.cast(pl.Binary).item()
        return TextBlock(data, block.first_line)

    def _read_csv(
        self,
        block: TextBlock,
        selection: ColumnSelection,
        scan: BlockScan | None,
        integer_columns: frozenset[int] = frozenset(),
    ) -> Batch:
        """`scan` is None for a normalized block."""
        data, separator = block.data, self._polars_separator.encode()
        is_normalized, is_quoted = scan is None, scan is None or scan.is_quoted
        last_index = self.column_count - 1
        has_text = not integer_columns.issuperset(selection.values())
        # Polars takes the column count from the first line, so a short one gets a row before it.
        first_record = data[: data.find(b"\n")]
        if is_quoted:
            first_width = len(self.dialect.split_record(first_record.decode()))
        else:
            first_width = first_record.count(separator) + 1
        is_padded = is_normalized or first_width != self.column_count or data[0] in b"\r\n"
        read_csv = partial(
            pl.read_csv,
            b"0" + separator * last_index + b"\n" + data if is_padded else data,
            separator=self._polars_separator,
            has_header=False,
            quote_char='"' if is_quoted else None,
            schema={
                str(index): pl.UInt32 if index in integer_columns else pl.String
                for index in range(self.column_count)
            },
            null_values=NULL_MARKERS if has_text and b"N" in data else None,
            truncate_ragged_lines=self.dialect.separator == TAB_OR_COMMA,  # as Mahout does
        )

        def select_columns(cells: pl.DataFrame, indices: ColumnSelection) -> Batch:
            columns = (cells[:, index] for index in indices.values())
            strip = has_text and (is_quoted or _may_have_padding(data, separator, columns))
            return build_batch(cells, indices, block.first_line, strip=strip)

        # With a projection, Polars does not report rows that are too long. A normalized block has
        # none, and neither has one with the expected separator count and no short row.
        projection = sorted({*selection.values(), *([] if is_normalized else [last_index])})
        has_empty_last_cell = any(separator + end in data[:_PROBE_BYTES] for end in (b"\n", b"\r"))
        can_project = is_normalized or not (is_padded or has_empty_last_cell)
        if can_project and len(projection) < self.column_count:
            cells = read_csv(columns=projection)[int(is_padded) :]
            if scan is None or (
                not cells[:, -1].has_nulls() and scan.separator_count == cells.height * last_index
            ):
                indices = {name: projection.index(index) for name, index in selection.items()}
                if (batch := select_columns(cells, indices)).frame.height == cells.height:
                    return batch
        return select_columns(read_csv()[int(is_padded) :], selection)

    def _normalize_records(self, block: TextBlock, *, is_final: bool = True) -> _NormalizedBlock:
        """Rewrite the irregular records. Unless `is_final`, the last may be left incomplete."""
        lines = block.split_lines()
        if self.dialect.is_wrapped:
            lines = pl.Series([unwrap_line(line) for line in lines], dtype=pl.String)
        is_regular = lines.str.contains(self._regular_line_pattern)
        if is_regular.all() and not self.dialect.is_wrapped:
            return _NormalizedBlock(self._replace_separators(block))
        texts, bad_rows, remainder, stop = lines.to_list(), [], None, 0
        for start in (~is_regular).arg_true():
            if start < stop:
                continue
            record_end = self.dialect.find_record_end(texts, start, self.column_count)
            if record_end is None and not is_final and len(texts) - start < MAX_RECORD_LINES:
                data = _join_lines(block.split_lines()[start:])
                remainder = TextBlock(data, block.first_line + start)
                del texts[start:]
                break
            stop = record_end or start + 1
            cells = self.dialect.split_record("\n".join(texts[start:stop]))
            texts[start:stop] = [""] * (stop - start)
            if any(cells[self.column_count :]) and self.dialect.separator != TAB_OR_COMMA:
                cause = f"the row has {len(cells)} fields where the others have {self.column_count}"
                bad_rows.append(BadRow(block.first_line + start, cause))
            else:
                escaped = (cell.replace('"', '""') for cell in cells[: self.column_count])
                texts[start] = self._polars_separator.join(f'"{cell}"' for cell in escaped)
        normalized = TextBlock("\n".join([*texts, ""]).encode(), block.first_line)
        return _NormalizedBlock(normalized, tuple(bad_rows), remainder)


def _join_lines(lines: pl.Series) -> bytes:
    return f"{lines.str.join('\n').item()}\n".encode()


def _may_have_padding(data: bytes, separator: bytes, columns: Iterable[pl.Series]) -> bool:
    if not data.isascii() or (separator != b"\t" and b"\t" in data):
        return True
    texts = (column.str for column in columns if column.dtype == pl.String)
    has_spaces = separator != b" " and b" " in data
    return has_spaces and any((text.starts_with(" ") | text.ends_with(" ")).any() for text in texts)
