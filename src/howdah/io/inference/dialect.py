"""The separator and quoting of delimited text: inferring them, and splitting records by them."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from howdah.io.inference.cell_types import classify_cell, is_number
from howdah.io.inference.column_names import is_known_name

WHITESPACE, TAB_OR_COMMA = " ", "tab or comma"
MAX_RECORD_LINES = 200
_CANDIDATE_SEPARATORS = ("<SEP>", "::", "\t", ";", "|", ",", WHITESPACE)
_BASKET_SEPARATORS = ("\t", ";", "|", ",")
_SEPARATORS_BY_NAME = {
    "tab": "\t",
    "\\t": "\t",
    "space": WHITESPACE,
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_SEPARATOR_PATTERNS = {WHITESPACE: "[ \t]+", TAB_OR_COMMA: "[\t,]"}
_SCORED_RECORD_COUNT = 100
_MAX_SCORED_LINE_LENGTH = 10_000
_MAX_COINCIDENTAL_ROWS = 4  # more lines of prose are unlikely to all have a row's field count
_WRAPPED_LINE = re.compile(r'"(?:[^"]|"")*"')
_QUOTED_FIELD = re.compile(r'(?<![^,;|\t\n])"(?:[^"\\]|""|\\.){0,5000}+"(?![^,;|\t\n])')
_NUMERIC_LINE = re.compile(r"[-+.\deEfF \t,]*")


@dataclass(frozen=True)
class Dialect:
    separator: str
    # Each line is one quoted cell, as a spreadsheet saves it when it misreads the separator.
    is_wrapped: bool = False

    @property
    def supports_quoting(self) -> bool:
        """A format with a multi-character separator needs no quoting, so its quotes are text."""
        return len(self.separator) == 1

    @property
    def separator_name(self) -> str:
        names = (name for name, value in _SEPARATORS_BY_NAME.items() if value == self.separator)
        return next(names, self.separator)

    @cached_property
    def _separator_pattern(self) -> str:
        return _SEPARATOR_PATTERNS.get(self.separator, re.escape(self.separator))

    @cached_property
    def _field_pattern(self) -> re.Pattern[str]:
        """Groups: a field with doubled quotes, with backslash escapes or unquoted; a separator."""
        end = f"(?={self._separator_pattern}|\\Z)"
        padding = "" if self.separator == WHITESPACE else " *+"
        doubled = f'{padding}"((?:[^"]++|"")*+)"{padding}{end}'
        escaped = f'{padding}"((?:[^"\\\\]++|\\\\.)*+)"{padding}{end}'
        field = f"(?:{doubled}|{escaped}|(.*?){end})"
        return re.compile(f"{field}({self._separator_pattern})?", re.DOTALL)

    def split_record(self, record: str) -> list[str]:
        """Return the stripped fields. A quote that does not enclose a whole field is text."""
        if self.separator == WHITESPACE:
            record = record.strip()
        if '"' not in record or not self.supports_quoting:
            return [cell.strip() for cell in re.split(self._separator_pattern, record)]
        cells = []
        for match in self._field_pattern.finditer(record):
            doubled, escaped, cell, separator = match.groups()
            if doubled is not None:
                cell = doubled.replace('""', '"')
            elif escaped is not None:
                cell = re.sub(r'\\(["\\])', r"\1", escaped)
            cells.append(cell.strip())
            if separator is None:
                break
        return cells

    def has_unclosed_quote(self, record: str) -> bool:
        if not self.supports_quoting or '"' not in record:
            return False
        return any(
            match[3]
            and re.match(r' *"(?:[^"\\]++|""|\\.?)*+\Z', record[match.start() :], re.DOTALL)
            for match in self._field_pattern.finditer(record)
        )

    def find_record_end(self, lines: list[str], start: int, column_count: int) -> int | None:
        """Return the index after the record that begins at `start`, or None if `lines` end first.

        A quoted field spans lines only if it closes correctly and those lines are not complete
        rows. Thus two unmatched quotes never merge the rows between them.
        """
        record = lines[start]
        if not self.has_unclosed_quote(record):
            return start + 1
        for last in range(start + 1, min(len(lines), start + MAX_RECORD_LINES)):
            record += "\n" + lines[last]
            if '"' in lines[last] and not self.has_unclosed_quote(record):
                cells = self.split_record(record)
                line_cells = list(map(self.split_record, lines[start : last + 1]))
                is_closed = any("\n" in cell for cell in cells) and not any(
                    cell.startswith('"') and "\n" in cell and cell in record for cell in cells
                )
                is_one_record = (is_closed or '\n"' in record) and not _are_separate_rows(
                    line_cells, cells, column_count
                )
                return last + 1 if is_one_record else start + 1
        return start + 1 if len(lines) - start >= MAX_RECORD_LINES else None


def _are_separate_rows(
    line_cells: list[list[str]], record_cells: list[str], column_count: int
) -> bool:
    """A few lines of prose may have a row's field count, but not its numeric fields."""
    if any(len(cells) != column_count for cells in line_cells):
        return False
    if len(line_cells) > _MAX_COINCIDENTAL_ROWS or len(record_cells) != column_count:
        return True
    numeric_indices = [index for index, cell in enumerate(record_cells) if is_number(cell)]
    return all(any(map(str.isdigit, cells[i])) for cells in line_cells for i in numeric_indices)


def unwrap_line(line: str) -> str:
    return line[1:-1].replace('""', '"') if _WRAPPED_LINE.fullmatch(line) else line


def estimate_records(lines: list[str]) -> list[str]:
    """Return the first records without knowing the separator, joining multi-line quoted fields."""
    text = "\n".join(line[:_MAX_SCORED_LINE_LENGTH] for line in lines)
    records = _QUOTED_FIELD.sub(lambda field: field[0].replace("\n", " "), text).split("\n")
    return [record for record in records if record.strip()][:_SCORED_RECORD_COUNT]


class _DialectScore(NamedTuple):
    """The fields are compared in order."""

    is_plausible: bool
    coverage: int  # the records that have several fields, in tenths of all records
    consistency: int  # the records that have the modal field count, in tenths
    numeric_cell_count: int


def infer_dialect(
    lines: list[str], separator: str | None, *, allow_single_column: bool = False
) -> Dialect:
    """Unless `separator` is given, select the one that splits the most records most consistently.

    With `allow_single_column`, the file may be one column of ids that contain spaces.
    """
    if separator is not None:
        return Dialect(_SEPARATORS_BY_NAME.get(separator, separator))
    records = estimate_records(lines)
    if not allow_single_column and records and all(map(_WRAPPED_LINE.fullmatch, records)):
        return replace(infer_dialect(list(map(unwrap_line, records)), None), is_wrapped=True)
    if has_mixed_separators(records):
        return Dialect(TAB_OR_COMMA)
    text = "\n".join(records)
    scores = {
        candidate: _score_dialect(Dialect(candidate), records)
        for candidate in _CANDIDATE_SEPARATORS
        if candidate in text
    }
    if allow_single_column:
        scores = {s: score for s, score in scores.items() if score.coverage > 8 and s != WHITESPACE}
    if (score := scores.get(WHITESPACE)) and not score.is_plausible and score.consistency < 8:
        has_header = any(map(is_known_name, records[0].split()))
        if not has_header:
            del scores[WHITESPACE]  # one column of titles
    return Dialect(max(scores, key=scores.__getitem__, default="\t"))


def infer_basket_dialect(lines: list[str], separator: str | None) -> Dialect:
    """Baskets vary in length and many have one item, so only coverage is scored."""
    if separator is not None:
        return infer_dialect(lines, separator)
    is_wrapped = all(_WRAPPED_LINE.fullmatch(line) for line in lines if line)
    coverage = {s: sum(s in line for line in lines) for s in _BASKET_SEPARATORS}
    best_separator = max(coverage, key=coverage.__getitem__)
    return Dialect(best_separator if coverage[best_separator] else WHITESPACE, is_wrapped)


def _score_dialect(dialect: Dialect, records: list[str]) -> _DialectScore:
    rows = [row for row in map(dialect.split_record, records) if len(row) > 1]
    cells = [cell for row in rows[-10:] for cell in row]
    numeric_count = sum(classify_cell(cell) in ("number", "date") for cell in cells)
    modal_row_count = max(Counter(map(len, rows)).values(), default=0)
    coverage = round(10 * len(rows) / len(records))
    # Titles and dates contain spaces, so whitespace is plausible only between numbers.
    is_plausible = coverage >= 3 and (
        dialect.separator != WHITESPACE or numeric_count == len(cells)
    )
    consistency = round(10 * modal_row_count / len(records))
    return _DialectScore(is_plausible, coverage, consistency, numeric_count)


def has_mixed_separators(lines: list[str]) -> bool:
    """Match Mahout's input: numeric fields, with both tabs and commas after the ids."""
    if not all(map(_NUMERIC_LINE.fullmatch, lines)):
        return False
    return len({s for line in lines for s in re.findall("[\t,]", line.strip())[:2]}) == 2
