"""Classifying the text of cells."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from howdah.io.timestamps import is_date

type CellType = Literal["empty", "date", "number", "text"]

_NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,'’ \xa0\u202f]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+|[fF])?")  # noqa: RUF001


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def classify_cell(cell: str) -> CellType:
    if not cell:
        return "empty"
    if is_date(cell):
        return "date"
    return "number" if is_number(cell) else "text"


def compute_cell_pattern(cell: str) -> str:
    """Replace each run of letters with "a", and each run of digits with "9"."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell))


def classify_column(cells: Iterable[str]) -> CellType:
    """Return the most frequent type of the non-empty `cells`. In a tie, text ranks last."""
    counts = Counter(classify_cell(cell) for cell in cells if cell)
    if not counts:
        return "empty"
    return max(counts, key=lambda cell_type: (counts[cell_type], cell_type != "text"))
