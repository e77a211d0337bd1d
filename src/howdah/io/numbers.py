"""Parsing numbers in locale-specific formats: `3.5`, `3,5`, `1,234`, `1 234,5`."""

import re

import polars as pl

from howdah.core import limits
from howdah.core.options import DecimalSeparator

MISSING_MARKERS = ["NA", "N/A", "n/a", "#N/A", "null", "None"]
BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "0"),
}
_AMBIGUOUS_NUMBER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED_NUMBER_TEMPLATE = r"^[-+]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+(?:[{decimal}]\d*)?$"
_THOUSANDS_SEPARATORS = "'’ \xa0\u202f"  # noqa: RUF001
_DECIMAL_SEPARATORS = {"point": ".", "comma": ","}


def is_ambiguous_number(cell: str) -> bool:
    return bool(re.fullmatch(_AMBIGUOUS_NUMBER, cell))


def infer_decimal(cells: pl.Series, field_separator: str | None) -> DecimalSeparator | None:
    """Return "point" or "comma", or None if `cells` leave a value such as `1,234` ambiguous."""
    is_ambiguous = cells.str.contains(_AMBIGUOUS_NUMBER)
    unambiguous = cells.filter(~is_ambiguous)
    comma_count = int(unambiguous.str.contains(r"^[^,]*,\d+$|\.\d{3}\.\d{3}$").sum())
    point_count = int(unambiguous.str.contains(r"^[^.]*\.\d+$|,\d{3},\d{3}$").sum())
    if comma_count or point_count:
        return "comma" if comma_count > point_count else "point"
    separators = set(cells.filter(is_ambiguous).str.head(-3).str.tail(1))
    if not separators or field_separator == "," or (separators == {"."} and field_separator != ";"):
        return "point"
    return None


def replace_booleans(cells: pl.Series) -> pl.Series:
    """Replace true and false, in any spelling of BOOLEAN_VALUES, with "1" and "0"."""
    texts = cells.cast(pl.String)
    return texts.str.to_lowercase().replace_strict(BOOLEAN_VALUES, default=None).fill_null(texts)


def parse_positions(cells: pl.Series) -> pl.Series:
    """Convert `cells` to Float64. A missing or invalid position is null."""
    if cells.dtype == pl.String:
        cells = cells.str.replace(",", ".", literal=True)
    positions = cells.cast(pl.Float64, strict=False)
    return positions.set(~positions.is_finite().fill_null(True), None)


def parse_numbers(
    cells: pl.Series, decimal: str | None, dtype: type[pl.DataType] = pl.Float32
) -> pl.Series:
    """Convert `cells` to `dtype`. A missing, ambiguous, invalid or too large value is null."""
    numbers = None
    if cells.dtype != pl.String or decimal == "point":
        numbers = cells.cast(dtype, strict=False)
    if numbers is None or (cells.dtype == pl.String and numbers.null_count() > cells.null_count()):
        distinct = cells.drop_nulls().unique()
        parsed = _parse_formatted_numbers(distinct, decimal, dtype)
        numbers = cells.replace_strict(distinct, parsed, default=None, return_dtype=dtype)
    is_in_range = (numbers.abs() <= limits.MAX_VALUE).fill_null(True)
    return numbers if is_in_range.all() else numbers.set(~is_in_range, None)


def _parse_formatted_numbers(
    cells: pl.Series, decimal: str | None, dtype: type[pl.DataType]
) -> pl.Series:
    decimal_separator = _DECIMAL_SEPARATORS[decimal or "point"]
    thousands = _THOUSANDS_SEPARATORS + ("," if decimal_separator == "." else ".")
    cell = pl.first().str.normalize("NFKC").str.replace("−", "-").str.replace(r"(\d)[fF]$", "${1}")  # noqa: RUF001
    is_grouped = cell.str.contains(
        _GROUPED_NUMBER_TEMPLATE.format(thousands=thousands, decimal=decimal_separator)
    )
    ungrouped = pl.when(is_grouped).then(cell.str.replace_all(f"[{thousands}]", "")).otherwise(cell)
    # Once thousands separators are removed, a comma can only be a decimal separator.
    number = ungrouped.str.replace(",", ".").cast(dtype, strict=False)
    if decimal is None:
        number = pl.when(~cell.str.contains(_AMBIGUOUS_NUMBER)).then(number)
    return cells.to_frame().select(number).to_series()
