"""Detecting the tables that do not have one interaction on each row: lists and matrices."""

import re
from collections import Counter
from itertools import pairwise
from typing import Literal, NamedTuple

from howdah.core.errors import DataError
from howdah.core.messages import OptionRef, quote_text
from howdah.core.options import ReadOptions
from howdah.io.inference.cell_types import classify_cell, compute_cell_pattern, is_number
from howdah.io.inference.column_content import MAX_RATING, infer_id_role, is_rating_scale
from howdah.io.inference.column_names import is_known_name, match_name, rank_name
from howdah.io.inference.sample import ColumnProfile, TableSample, match_column_names
from howdah.io.numbers import BOOLEAN_VALUES, MISSING_MARKERS

type Row = list[str]
type FirstCell = Literal["item", "user", "ignored"]

MATRIX_CELLS = {**BOOLEAN_VALUES, "x": "1"}
MATRIX_MISSING_CELLS = ["", "?", "-", "nan", *(marker.lower() for marker in MISSING_MARKERS)]
_PAIR = re.compile(r"[^\s:]+:[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")
_NUMBERED_NAME = re.compile(r"(\D*)(\d{1,4})")
_MAX_HEADER_INDEX = 30
_MIN_LIST_COUNT = 3
_MIN_UNIQUE_COUNT = 8  # fewer first cells may be distinct by chance
_MIN_MATRIX_SIZE = 3


class ListLayout(NamedTuple):
    """Each line is a list of items."""

    first_cell: FirstCell  # an ignored one is a count, a class label or a date
    has_header: bool = False
    has_values: bool = False  # each item is written as item:value


class MatrixLayout(NamedTuple):
    """Each row is a user and each column an item, or the reverse if `is_transposed`."""

    id_index: int | None  # None: the line number is the id
    labels: dict[int, str]  # the id of each other column, by index
    is_transposed: bool
    is_binary: bool
    has_zero_values: bool  # otherwise a 0 means no interaction
    header_in_rows: bool  # the labels are the first sampled row


def has_id_names(row: Row) -> bool:
    return all(any(rank_name(role, cell) is not None for cell in row) for role in ("user", "item"))


def is_list_header(row: Row) -> bool:
    """Match `items` and `user, items`."""
    is_plural = rank_name("item", row[-1]) is not None and match_name(".+(?:s|list)", row[-1])
    return is_plural and len(row) <= 2 and all(map(is_known_name, row))


def detect_list_layout(name: str, rows: list[Row], options: ReadOptions) -> ListLayout | None:
    """Return None if `rows`, the first lines of a text file, are not lists."""
    is_forced = options.baskets or options.layout == "adjacency"
    item_start = numbered_start = _find_numbered_names(rows)
    if item_start is None and is_list_header(rows[0]):
        item_start = len(rows[0]) - 1
    has_header = item_start is not None if options.header is None else options.header
    body = [_trim_row(row) for row in rows[has_header:] if any(row)]
    tails = [cell for row in body for cell in row[1:]]
    has_pairs = bool(tails) and all(map(_PAIR.fullmatch, tails))
    if is_forced:
        has_values = has_pairs and not options.baskets
        return ListLayout("item" if options.baskets else "user", has_header, has_values)
    if len(body) < _MIN_LIST_COUNT or (has_header and item_start is None):
        return None
    if has_pairs and max(map(len, body)) > 2:
        return ListLayout(_classify_first_label(name, body), has_header, has_values=True)
    if not _are_lists(body, has_header and numbered_start is not None):
        return None
    if has_header and item_start == 0:
        return ListLayout("item", has_header)
    first_cell = _classify_first_cell(body)
    if has_header and first_cell != "ignored":
        first_cell = "user"
    is_ragged = has_header or len(set(map(len, body))) > 1
    if first_cell is None or not is_ragged:
        raise TableSample(name, None, rows, max(map(len, rows))).create_error(
            t"{name}: its lines resemble lists of items, but the layout is ambiguous. "
            t"Set {OptionRef('baskets', True)} if every cell is an item, "
            t"{OptionRef('layout', 'adjacency')} if each line is a user followed by items, "
            t"or {OptionRef('layout', 'rows')} if each line is one interaction."
        )
    return ListLayout(first_cell, has_header)


def _trim_row(row: Row) -> Row:
    end = len(row)
    while end and row[end - 1] in ("", "NA", "NaN", "nan"):
        end -= 1
    return row[:end] or row[:1]


def _find_numbered_names(rows: list[Row]) -> int | None:
    """Return the index of the first item in a header such as `order, item 1, item 2`."""
    for start in (0, 1) if len(rows) > 1 else ():
        matches = [match for cell in rows[0][start:] if (match := _NUMBERED_NAME.fullmatch(cell))]
        if not len(rows[0]) - start == len(matches) >= _MIN_MATRIX_SIZE:
            continue
        first, later_cells = matches[0], {cell for row in rows[1:] for cell in row}
        expected = [(first[1], int(first[2]) + offset) for offset in range(len(matches))]
        is_numbered = [(match[1], int(match[2])) for match in matches] == expected
        # The ids i1, i2, i3 are numbered too, but they have the pattern of the later cells.
        is_distinct = compute_cell_pattern(first[0]) not in map(compute_cell_pattern, later_cells)
        is_named = is_known_name(first[1]) and not any(c.startswith(first[1]) for c in later_cells)
        if is_numbered and int(first[2]) <= 1 and (is_distinct or is_named):
            return start
    return None


def _are_lists(rows: list[Row], has_numbered_header: bool) -> bool:
    """The cells of a list have no gaps, and all come from one set of ids."""
    widths = Counter(map(len, rows))
    if max(widths) < 3 or sum("" in row for row in rows) > len(rows) / 20:
        return False
    second, later = [row[1] for row in rows if len(row) > 1], [c for row in rows for c in row[2:]]
    is_ragged = len(widths) >= 3 and max(widths.values()) <= 0.8 * len(rows)
    if all(cell.isdecimal() and len(cell) < 20 for cell in (*second, *later)):
        largest_second, largest_later = max(map(int, second)), max(map(int, later))
        largest_third = max(int(row[2]) for row in rows if len(row) > 2)
        # In a log, a value is much smaller than an item id, and a time is much larger.
        is_uniform = largest_second / 4 <= largest_third and largest_later <= 1e3 * largest_second
        has_evidence = has_numbered_header or (is_ragged and len(rows) >= 5)
        return is_uniform and has_evidence and largest_later > MAX_RATING
    if sum(classify_cell(cell) != "text" for cell in later[:100]) > len(later[:100]) / 2:
        return False
    if sum(len(set(row)) for row in rows) < 0.7 * sum(map(len, rows)):  # the flags of a matrix
        return False
    if any(map(has_id_names, rows[:_MAX_HEADER_INDEX])):
        return False
    later_cells = set(later)
    shared_count = sum(cell in later_cells for cell in second)
    patterns = {compute_cell_pattern(cell) for cell in (*second, *later)}
    has_one_format = len(patterns) == 1 and "9" in patterns.pop()
    if has_numbered_header or (is_ragged and has_one_format):
        return True
    is_third_a_copy = sum(row[1] == row[2] for row in rows if len(row) > 2) > len(rows) / 5
    return shared_count > len(second) * (0.2 if is_ragged else 0.5) and not is_third_a_copy


def _classify_first_cell(rows: list[Row]) -> FirstCell | None:
    """Return None if the evidence is inconclusive."""
    firsts, others = [row[0] for row in rows], {cell for row in rows for cell in row[1:]}
    if all(row[0] == str(len(row) - 1) or classify_cell(row[0]) == "date" for row in rows):
        return "ignored"
    is_unique = len(set(firsts)) == len(firsts)
    shared_ratio = sum(cell in others for cell in firsts) / len(firsts)
    if all(cell.isdecimal() and len(cell) < 20 for cell in firsts):
        is_ascending = all(a < b for a, b in pairwise(map(int, firsts)))
        if is_ascending and (len(firsts) >= _MIN_UNIQUE_COUNT or not shared_ratio):
            return "user"
        if is_unique or (all(a <= b for a, b in pairwise(map(int, firsts))) and shared_ratio):
            return None
    if is_unique and not shared_ratio:
        has_item_format = compute_cell_pattern(firsts[0]) == compute_cell_pattern(rows[0][-1])
        return None if has_item_format and firsts[0][0] == rows[0][-1][0] else "user"
    return "item" if shared_ratio >= 0.2 else None


def _classify_first_label(name: str, rows: list[Row]) -> FirstCell:
    """Classify the first cell of lines of item:value pairs."""
    firsts = [row[0] for row in rows]
    if all(map(_PAIR.fullmatch, firsts)):
        return "item"
    if len(set(firsts)) == len(firsts):
        return "user"
    indices = {tuple(cell.partition(":")[0] for cell in row[1:]) for row in rows}
    has_only_flags = all(cell.endswith(":1") for row in rows for cell in row[1:3])
    if len(indices) == 1 or (has_only_flags and len(set(map(len, rows))) == 1):
        raise DataError(
            f"{name} has libsvm or libFM lines whose index:value pairs are features instead of "
            "the items of one user. Convert it to rows of user, item and value.",
            source=name,
        )
    return "ignored" if all(map(is_number, firsts)) else "user"


def detect_matrix_layout(sample: TableSample, options: ReadOptions) -> MatrixLayout | None:
    """Return None unless all columns but an id have values of one kind."""
    is_forced = options.layout == "matrix"
    if not is_forced and min(sample.column_count, len(sample.rows)) < _MIN_MATRIX_SIZE:
        return None
    header, rows = sample.header, sample.rows
    if not is_forced and header and (has_id_names(header[:2]) or _has_id_columns(sample)):
        return None
    header_in_rows = not header and options.header is not False and _has_label_row(rows)
    if header_in_rows:
        header, rows = rows[0], rows[1:]
    if not (is_forced or header or sample.column_count > 2 * _MIN_MATRIX_SIZE):
        return None
    sample = TableSample(sample.name, header, rows, sample.column_count)
    id_column = _find_matrix_id(sample, options)
    if id_column is None:  # a user may have several rows
        users = match_column_names("user", sample.columns[:_MIN_MATRIX_SIZE])
        id_column = next((c for c in users if not (c.is_boolean or is_rating_scale(c))), None)
    columns = [c for c in sample.columns if c is not id_column and (c.name or not header)]
    if len(columns) > 2 * _MIN_MATRIX_SIZE:  # a form's export starts with a time or an email
        columns = [c for c in columns if c.index >= _MIN_MATRIX_SIZE or _may_have_values(c)]
    cells = [[row[column.index].lower() for row in rows] for column in columns]
    counts = Counter(MATRIX_CELLS.get(cell, cell) for column in cells for cell in column)
    missing_count = sum(counts.pop(cell, 0) for cell in MATRIX_MISSING_CELLS)
    if not is_forced:
        if not _is_matrix(id_column, columns, cells, counts, missing_count):
            return None
        if not header:
            raise sample.create_error(
                t"{sample.name} resembles a matrix, but has no header of item ids. "
                t"Set {OptionRef('layout', 'matrix')} if each row is a user and each column an "
                t"item, or {OptionRef('layout', 'rows')} if each row is one interaction."
            )
    labels = {column.index: column.name or str(column.index + 1) for column in columns}
    is_transposed = _is_transposed(sample, id_column, list(labels.values()), options)
    for label, count in Counter(labels.values()).most_common(1):
        if count > 1:
            raise sample.create_error(
                f"{sample.name} is a matrix with {count} columns named {quote_text(label)}. "
                "Give each column a distinct id."
            )
    return MatrixLayout(
        id_index=id_column.index if id_column else None,
        labels=labels,
        is_transposed=is_transposed,
        is_binary=counts.keys() <= {"0", "1"} and not missing_count > counts["0"] > 0,
        has_zero_values=missing_count > counts["0"],
        header_in_rows=header_in_rows,
    )


def _is_transposed(
    sample: TableSample, id_column: ColumnProfile | None, labels: list[str], options: ReadOptions
) -> bool:
    """Return whether the rows are items. Without evidence for either orientation, raise."""
    if id_column is None or options.user_column or options.item_column:
        return options.item_column is not None
    for role in ("user", "basket", "item"):
        if rank_name(role, id_column.name) is not None:
            return role == "item"
    label_role = infer_id_role(ColumnProfile(0, "", [[label] for label in labels]))
    row_role = infer_id_role(id_column)
    if label_role != row_role:
        return label_role == "user" or row_role == "item"
    if id_column.numbers and not any(map(is_number, labels)):  # as in the responses to a survey
        return False
    number = id_column.index + 1
    raise sample.create_error(
        t"{sample.name} is a matrix whose rows may be users or items. Set "
        t"{OptionRef('user_column', number)} if each row is a user, or "
        t"{OptionRef('item_column', number)} if each row is an item."
    )


def _has_id_columns(sample: TableSample) -> bool:
    """A one-hot matrix may have columns named book or player, but their cells are flags."""
    named = [column for column in sample.columns if is_known_name(column.name)]
    if sample.column_count > 2 * _MIN_MATRIX_SIZE:
        ids = [column for column in named if not is_rating_scale(column) and column.cells]
        return has_id_names([column.name for column in ids if not column.is_boolean])
    return sum(not column.is_boolean and bool(column.cells) for column in named) >= 2


def _may_have_values(column: ColumnProfile) -> bool:
    if column.cell_type == "date" or (is_known_name(column.name) and column.cell_type == "text"):
        return column.is_boolean
    return True


def _has_label_row(rows: list[Row]) -> bool:
    """Match a first row of distinct numeric ids, which the later rows do not resemble."""
    labels = rows[0][1:] if len(rows) > 1 else []
    if "" in labels or len(set(labels)) < max(len(labels), _MIN_MATRIX_SIZE):
        return False
    later_cells = {cell for row in rows[1:] for cell in row[1:]}
    is_small = all(abs(_parse_cell(cell) or 0) <= MAX_RATING for cell in later_cells)
    is_sparse = all(any(cell in ("", "0") for cell in row) for row in rows[1:])
    has_names = not is_number(rows[0][0]) and (not rows[0][0] or is_known_name(rows[0][0]))
    if has_names or len(rows) <= _MIN_UNIQUE_COUNT:
        return has_names
    is_new = sum(abs(_parse_cell(cell) or 0) > MAX_RATING for cell in labels) > len(labels) / 2
    return (is_small and is_new) or (is_sparse and len(labels) > 2 * _MIN_MATRIX_SIZE)


def _find_matrix_id(sample: TableSample, options: ReadOptions) -> ColumnProfile | None:
    for option in ("user_column", "item_column"):
        if column := sample.resolve_column(option, getattr(options, option)):
            return column
    candidates = [
        column
        for column in sample.columns
        if (column.index == 0 or is_known_name(column.name))
        and len(column.distinct_cells) == len(sample.rows)
        and not column.is_boolean
        and column.cell_type != "date"
    ]
    return min(candidates, key=lambda column: not is_known_name(column.name), default=None)


def _parse_cell(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _is_matrix(
    id_column: ColumnProfile | None,
    columns: list[ColumnProfile],
    cells: list[list[str]],
    counts: Counter[str],
    missing_count: int,
) -> bool:
    """`cells` has the cells of each of `columns`, and `counts` counts the non-missing ones."""
    numbers = [_parse_cell(cell) for cell in counts]
    if len(columns) < _MIN_MATRIX_SIZE or not numbers or None in numbers:
        return False
    absent = {*MATRIX_MISSING_CELLS, *(cell for cell, bit in MATRIX_CELLS.items() if bit == "0")}
    sparse_count = sum(not absent.isdisjoint(column) for column in cells)
    is_sparse = missing_count + counts["0"] >= 0.1 * len(cells) * len(cells[0])
    if max(abs(number or 0) for number in numbers) > MAX_RATING:  # amounts
        return is_sparse and sparse_count == len(columns) and len(cells[0]) >= 5
    is_large = len(columns) > 4 and len(cells[0]) >= 5
    is_binary = counts.keys() <= {"0", "1"}
    is_named = id_column is not None and is_known_name(id_column.name)
    return is_binary or (is_sparse and sparse_count > len(columns) / 2) or is_large or is_named
