"""Detecting a table's preamble and header, by comparing each first row with the rows after it."""

import re
from collections import Counter
from typing import NamedTuple

from howdah.io.inference.cell_types import classify_cell, classify_column, compute_cell_pattern
from howdah.io.inference.column_names import is_known_name

type Row = list[str]

_MAX_PREAMBLE_ROWS = 30
_COMPARED_ROW_COUNT = 100
_MIN_PATTERN_ROWS = 5
_BOOLEAN_WORDS = {"true", "false", "yes", "no", "t", "f", "x", "?"}
_COMMENT_MARKER = r"(?:#+|%+|//)\s*(?:(?i:fields|columns|format):\s*)?"


class HeaderDetection(NamedTuple):
    header: Row | None
    first_data_index: int


def detect_header(
    rows: list[Row], has_header: bool | None, *, allow_single_column: bool = False
) -> HeaderDetection:
    """`rows` may include blank rows. A `has_header` of None is inferred."""
    non_blank_indices = [index for index, row in enumerate(rows) if any(row)]
    for next_start, index in enumerate(non_blank_indices[:_MAX_PREAMBLE_ROWS], 1):
        row = rows[index]
        later_rows = [rows[i] for i in non_blank_indices[next_start:][:_COMPARED_ROW_COUNT]]
        if has_header is not False and (names := _parse_commented_header(row, later_rows)):
            return HeaderDetection(names, index + 1)
        known_count = _count_known_names(row)
        has_only_known_names = known_count >= _measure_width(row) > 1
        if not has_only_known_names and _is_preamble(row, later_rows, allow_single_column):
            continue
        if has_header is None and known_count < 2 and _precedes_header(row, later_rows):
            continue
        if _is_header(row, later_rows) if has_header is None else has_header:
            return HeaderDetection(row, index + 1)
        return HeaderDetection(None, index)
    return HeaderDetection(None, 0)


def _parse_commented_header(row: Row, later_rows: list[Row]) -> Row | None:
    """Return the names in a comment such as `# item user rating`, if each column has one."""
    marker = re.match(_COMMENT_MARKER, row[0])
    if not marker or not later_rows or re.match(_COMMENT_MARKER, later_rows[0][0]):
        return None
    names = [name for name in (row[0][marker.end() :], *row[1:]) if name]
    if len(names) == 1:
        names = re.split(r"[\s,;|]+", names[0])
    width = Counter(map(_measure_width, later_rows)).most_common(1)[0][0]
    return names if len(names) == width and _count_known_names(names) >= 2 else None


def _measure_width(row: Row) -> int:
    """Count the cells up to the last non-empty one."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _count_known_names(row: Row) -> int:
    return sum(map(is_known_name, row))


def _precedes_header(row: Row, later_rows: list[Row]) -> bool:
    """A row such as `Exported, 2024-01-31` resembles data, unless a header follows it."""
    return any(
        _count_known_names(candidate) >= 2
        and _is_all_text(candidate)
        and not _has_recurring_id(candidate, later_rows[index + 1 :])
        for index, candidate in enumerate(later_rows[:_MAX_PREAMBLE_ROWS])
    ) and not _has_recurring_id(row, later_rows)


def _is_all_text(row: Row) -> bool:
    return all(classify_cell(cell) in ("text", "empty") for cell in row)


def _get_column(rows: list[Row], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]


def _has_recurring_id(row: Row, later_rows: list[Row]) -> bool:
    """Return whether one of the first two cells recurs in its column, in a different row."""
    other_rows = [other for other in later_rows if other != row]
    return any(cell and cell in _get_column(other_rows, i) for i, cell in enumerate(row[:2]))


def _is_preamble(row: Row, later_rows: list[Row], allow_single_column: bool) -> bool:
    """Match a title or comment row."""
    if not later_rows or _has_recurring_id(row, later_rows):
        return False
    modal_width = Counter(map(_measure_width, later_rows)).most_common(1)[0][0]
    resembles_data = all(
        compute_cell_pattern(cell) in map(compute_cell_pattern, _get_column(later_rows, index))
        for index, cell in enumerate(row)
        if cell
    )
    if resembles_data and (allow_single_column or _measure_width(row) > 1 or not _is_all_text(row)):
        return False
    if allow_single_column and modal_width == 1:
        return not is_known_name(row[0]) and is_known_name(later_rows[0][0])
    is_comment = bool(re.match(_COMMENT_MARKER, row[0])) and not (
        _measure_width(row) == modal_width and _count_known_names(row) >= 2
    )
    is_narrower = _measure_width(row) < modal_width and _count_known_names(row) < 2
    return is_comment or (is_narrower and classify_cell(row[0]) != "number")


def _has_default_names(row: Row, later_rows: list[Row]) -> bool:
    """Match the names 0, 1, 2 that pandas writes, unless they can be the ids of a first row."""
    names = row[not row[0] :]
    if len(names) < 2 or names != list(map(str, range(len(names)))) or not later_rows:
        return False
    has_similar_user = not {"0", "1", "2"}.isdisjoint(_get_column(later_rows, 0))
    return not row[0] or (len(later_rows) >= _MIN_PATTERN_ROWS and not has_similar_user)


def _labels_column(name: str, cells: list[str]) -> bool:
    """Return whether `cells` are numbers, dates or booleans, which the text `name` is not."""
    words = {cell.lower() for cell in cells if cell}
    is_boolean = len(cells) > 1 and bool(words) and words <= _BOOLEAN_WORDS
    is_name = name.lower() not in _BOOLEAN_WORDS
    return (is_boolean and is_name) or classify_column(cells) in ("number", "date")


def _is_header(row: Row, later_rows: list[Row]) -> bool:
    if _has_default_names(row, later_rows):
        return True
    if _has_recurring_id(row, later_rows):  # as does `like` in `like,UserId,ItemId`
        unique_cells = [c for i, c in enumerate(row) if c not in _get_column(later_rows, i)]
        return _is_all_text(row) and _count_known_names(unique_cells) >= 2
    known_count = _count_known_names(row)
    if not _is_all_text(row):
        return known_count >= 2
    if known_count:
        return True
    labels_non_text_column = any(
        cell and _labels_column(cell, _get_column(later_rows, index))
        for index, cell in enumerate(row)
    )
    labels_codes = len(later_rows) >= _MIN_PATTERN_ROWS and all(
        re.search(r"\d", cell) for other in later_rows for cell in other[:2]
    )
    is_placeholder_row = len(row) > 1 and all(
        re.fullmatch(rf"(?i:v|x|_c|col(?:umn)?[_ ]?){index + ('0' not in row[0])}", cell)
        for index, cell in enumerate(row)
    )
    if is_placeholder_row:
        return True
    # `u1,i1,good` before `u2,i2,4` has a bad value, and `034545104X` before `0155061224` is an id.
    return (labels_non_text_column or labels_codes) and not any(
        re.search(r"\d", cell) for cell in row[:2]
    )
