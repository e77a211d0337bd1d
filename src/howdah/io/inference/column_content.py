"""What the sampled cells of a column say about its role.

A sample is a table's first rows, which are often sorted. So few distinct users or no repeated item
is no evidence, and each statistical test is false on fewer than MIN_EVIDENCE_ROWS rows.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import median
from typing import Literal

from howdah.io.inference import vocabulary
from howdah.io.inference.column_names import match_name
from howdah.io.inference.sample import ColumnProfile
from howdah.io.timestamps import GROUPED_UNIX_TIME_PATTERN, infer_numeric_time_format

MIN_EVIDENCE_ROWS = 20
MAX_CATEGORY_COUNT = 12
MAX_RATING = 10
_MIN_REPEAT_COUNT = 10
_UNIX_TIME = re.compile(rf"[1-9]\d{{8,18}}(?:\.\d*)?|(?=.{{11}}){GROUPED_UNIX_TIME_PATTERN}")
_RECENT_UNIX_TIME = re.compile(r"(?:[89]\d{8}|1\d{9})(?:\d{3}){0,3}(?:\.\d*)?")  # 1995 to 2033
_ID_FORMATS: dict[Literal["user", "item"], re.Pattern[str]] = {
    "user": re.compile(
        r"(?i:u|usr|user|cust(?:omer)?|member|visitor)[-_ ]?\d+|[^@\s]+@[^@\s]+\.\w+|"
        r"A[0-9A-Z]{11,20}"  # an Amazon reviewer
    ),
    "item": re.compile(
        r"(?i:i|item|sku|prod(?:uct)?|movie|book|song|tt)[-_ ]?\d+|https?://.+|.+ \(\d{4}\)|"
        r"B0[0-9A-Z]{8}|0\d{9}|\d{9}X|97[89]\d{10}"  # an ASIN or ISBN
    ),
}


def is_unique(column: ColumnProfile) -> bool:
    return len(column.distinct_cells) == len(column.cells) >= MIN_EVIDENCE_ROWS


def is_row_number(column: ColumnProfile) -> bool:
    """Match distinct integers in ascending order, with gaps where rows were deleted."""
    numbers = column.numbers
    if not (numbers and is_unique(column)):
        return False
    return all(a < b for a, b in pairwise(numbers)) and numbers[-1] - numbers[0] < 2 * len(numbers)


def has_fractions(column: ColumnProfile) -> bool:
    return sum(not number.is_integer() for number in column.numbers) > len(column.cells) / 5


def is_rating_scale(column: ColumnProfile) -> bool:
    return bool(column.numbers) and max(map(abs, column.numbers)) <= MAX_RATING


def is_category(column: ColumnProfile) -> bool:
    """Match a few words or small numbers that alternate, unlike the first ids of a sorted log."""
    cells, distinct = column.cells, column.distinct_cells
    if len(cells) < MIN_EVIDENCE_ROWS or len(distinct) > MAX_CATEGORY_COUNT:
        return False
    is_small = (
        max(column.numbers) <= 5 if column.numbers else not re.search(r"\d", "".join(distinct))
    )
    return is_small and sum(a != b for a, b in pairwise(cells)) > 2 * len(distinct)


def has_event_types(column: ColumnProfile) -> bool:
    distinct = column.distinct_cells
    if column.cell_type != "text" or len(distinct) > MAX_CATEGORY_COUNT:
        return False
    pattern = f"(?:{vocabulary.EVENT_TYPES})(?:e?d|s)?"
    return sum(match_name(pattern, cell) for cell in distinct) > len(distinct) / 2


def has_times(column: ColumnProfile, *, is_named: bool = False) -> bool:
    """Match dates and Unix times. If `is_named` as a time, also match a spreadsheet's days."""
    if column.cell_type != "number":
        return column.cell_type == "date"
    if sum(bool(_UNIX_TIME.fullmatch(cell)) for cell in column.cells) > len(column.cells) / 2:
        return True
    time_format = infer_numeric_time_format(column.cells)
    return time_format != "unix" and (is_named or time_format != "excel_serial")


def has_recent_times(column: ColumnProfile) -> bool:
    """Like `has_times`, but exclude the long numbers that are more likely ids."""
    if column.cell_type != "number":
        return column.cell_type == "date"
    is_recent = all(map(_RECENT_UNIX_TIME.fullmatch, column.cells))
    return is_recent or infer_numeric_time_format(column.cells).startswith("yyyy")


def is_key_attribute(column: ColumnProfile, key: ColumnProfile | None) -> bool:
    """Return whether `column` varies, but never between rows with the same `key`."""
    if key is None or len(column.distinct_cells) <= 2:
        return False
    pairs = [(row[key.index], row[column.index]) for row in key.rows if row[key.index]]
    pairs = [pair for pair in pairs if pair[1]]
    key_count = len(dict(pairs))
    return len(pairs) - key_count >= _MIN_REPEAT_COUNT and len(set(pairs)) == key_count


def is_position_in(column: ColumnProfile, key: ColumnProfile | None) -> bool:
    """Return whether `column` numbers the rows of each `key`, from 0 or 1."""
    if key is None or not len(column.numbers) == len(column.rows) >= MIN_EVIDENCE_ROWS:
        return False
    counts, first = Counter[str](), column.numbers[0]
    for row, number in zip(column.rows, column.numbers, strict=True):
        if number != first + counts[row[key.index]]:
            return False
        counts[row[key.index]] += 1
    return first in (0, 1) and len(set(counts.values())) > 2


def has_codes(column: ColumnProfile) -> bool:
    """Match integers that are too far from 0 to be ratings or counts: sizes, years and ids."""
    numbers = column.numbers
    if len(numbers) < MIN_EVIDENCE_ROWS or has_fractions(column) or len(set(numbers)) == 1:
        return False
    return MAX_RATING < min(numbers) > max(numbers) / 2 or median(numbers) > 1e5


def infer_id_role(column: ColumnProfile) -> Literal["user", "item"] | None:
    """Return the role whose typical format nearly all ids have, such as an email or an ISBN."""
    distinct = column.distinct_cells
    for role, pattern in _ID_FORMATS.items():
        if sum(bool(pattern.fullmatch(cell)) for cell in distinct) > 0.7 * len(distinct):
            return role
    return None


def infer_list_separator(column: ColumnProfile, has_list_evidence: bool) -> str | None:
    """Return the separator within the cells, if each is a list of ids.

    Brackets are sufficient evidence. Titles contain separators too, so other lists need varying
    lengths, and `has_list_evidence` or parts that recur in different lists.
    """
    cells = column.cells
    if cells and all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells):
        return " " if " " in (text := "".join(cells)) and "," not in text else ","
    if not has_list_evidence and not any("|" in cell for cell in cells):
        return None
    for separator in "|;, " if has_list_evidence else "|":
        lists = [[part.strip() for part in cell.split(separator)] for cell in column.distinct_cells]
        parts = [part for parts in lists for part in parts]
        if separator == " " and not all(re.search(r"\d", part) for part in parts):
            continue
        is_common = sum(len(parts) > 1 for parts in lists) > len(lists) / 2
        is_conclusive = has_list_evidence and separator in "| "
        has_recurring_parts = len(set(parts)) < 0.6 * len(parts) or is_conclusive
        if is_common and has_recurring_parts and len(set(map(len, lists))) > 1:
            return separator
    return None
