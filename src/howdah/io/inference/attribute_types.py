"""Inferring the type of a catalog column. A type is chosen only if every cell has it."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core import limits
from howdah.core.ids import cast_ids_to_text
from howdah.core.options import DecimalSeparator
from howdah.io.inference.column_names import rank_name
from howdah.io.numbers import BOOLEAN_VALUES, MISSING_MARKERS, infer_decimal, parse_numbers
from howdah.io.timestamps import DATE_PATTERN, parse_timestamps

LIST_SEPARATOR = "|"
_MISSING_VALUES = [*MISSING_MARKERS, "-", "NaN", "nan"]
_MISSING_ELEMENTS = ["", "(no genres listed)"]
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|円|元"
)
_NUMBER = r"^[-+−]?(?:\d[\d.,'’\s]*|[.,]\d+)(?:[eE][-+]?\d+)?$"  # noqa: RUF001
_CODE = r"^0\d|^\d{16,}$"  # a number would lose leading zeros or precision
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|sku|isbn\d*|ean|upc|gtin|zip|code))$|[a-z]I[dD]$")
_BRACKETED = r"(?s)^\[.*\]$"
_PROBE_CELL_COUNT = 200
_MAX_MEAN_ELEMENT_LENGTH = 40
_MIN_TEXT_EMBEDDING_DIMENSION = 3


class CellFormat(NamedTuple):
    """What settles an ambiguous number or date."""

    separator: str | None = None  # of the fields
    decimal: DecimalSeparator | None = None
    date_order: str | None = None


def infer_attribute(column: pl.Series, cell_format: CellFormat) -> pl.Series:
    """Convert `column`, whose name is its header, to one of the types that Catalog lists."""
    if isinstance(column.dtype, pl.List | pl.Array):
        column = _convert_nested(column)
    elif _ID_NAME.search(column.name):
        column = cast_ids_to_text(column)
    elif column.dtype == pl.String:
        column = _parse_texts(column, cell_format).alias(column.name)
    else:
        column = _convert_scalars(column)
    return column if column.count() else pl.Series(column.name, [None] * len(column), pl.Null)


def split_lists(cells: pl.Series) -> pl.Series:
    """Split at `|`, inside brackets, or at commas or semicolons if the parts are reused."""
    distinct = cells.drop_nulls().unique()
    if len(distinct) and distinct.str.contains(_BRACKETED).all():
        quoted_or_bare = r""""[^"]*"|'[^']*'|[^\[\],\s][^\[\],]*"""
        parts = distinct.str.extract_all(quoted_or_bare)
        parts = parts.list.eval(pl.element().str.strip_chars("'\" "))
    else:
        parts = distinct.str.split(_infer_list_separator(distinct))
    lists = pl.DataFrame({"cell": distinct, "list": _clean_lists(parts)})
    joined = cells.to_frame("cell").join(lists, "cell", "left", maintain_order="left")
    return joined["list"].alias(cells.name)


def _infer_list_separator(distinct: pl.Series) -> str:
    """A name such as "Home, Garden" is one value, because its parts occur in no other cell."""
    if distinct.str.contains(LIST_SEPARATOR, literal=True).any():
        return LIST_SEPARATOR
    for separator in ";,":
        is_split = distinct.str.contains(separator, literal=True)
        if is_split.any():
            parts = pl.DataFrame({"part": distinct.str.split(separator), "is_split": is_split})
            parts = parts.explode("part").with_columns(pl.col("part").str.strip_chars())
            is_reused = parts["part"].is_duplicated().filter(parts["is_split"])
            if 2 * is_reused.sum() >= len(is_reused):
                return separator
    return LIST_SEPARATOR


def _clean_lists(lists: pl.Series) -> pl.Series:
    element = pl.element().str.strip_chars()
    return lists.list.eval(element.filter(~element.is_in(_MISSING_ELEMENTS)))


def _parse_texts(cells: pl.Series, cell_format: CellFormat) -> pl.Series:
    present = cells.set(cells.is_in(_MISSING_VALUES).fill_null(False), None)
    probe = present.drop_nulls().head(_PROBE_CELL_COUNT)
    if probe.is_empty():
        return cells
    for parse in (_parse_booleans, _parse_numbers, _parse_dates, _parse_embeddings):
        # The probe rejects most columns without a scan of all their cells.
        for candidate in (probe, present):
            parsed = parse(candidate, cell_format, candidate is probe)
            if parsed is None or parsed.null_count() > candidate.null_count():
                break
        else:
            return parsed  # type: ignore[return-value]
    return split_lists(cells) if _is_list_column(cells) else cells


def _parse_booleans(cells: pl.Series, cell_format: CellFormat, is_probe: bool) -> pl.Series:
    digits = cells.str.to_lowercase().replace_strict(BOOLEAN_VALUES, default=None)
    return digits == "1"


def _parse_numbers(cells: pl.Series, cell_format: CellFormat, is_probe: bool) -> pl.Series | None:
    if cells.str.contains(_CURRENCY).any():
        if cells.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() > 1:
            return None  # amounts in different currencies are not comparable
        cells = cells.str.replace(rf"^(-?)(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY})$", "${1}")
    if not cells.str.contains(_NUMBER).all() or cells.str.contains(_CODE).any():
        return None
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() == cells.null_count():
        return integers
    decimal = infer_decimal(cells.drop_nulls().unique(), cell_format.separator)
    fallback = "point" if is_probe else cell_format.decimal  # later cells may settle it
    return parse_numbers(cells, decimal or fallback, pl.Float64)


def _parse_dates(cells: pl.Series, cell_format: CellFormat, is_probe: bool) -> pl.Series | None:
    if not cells.drop_nulls().unique().str.to_lowercase().str.contains(f"^{DATE_PATTERN}$").all():
        return None
    if cells.str.contains(r"^\d\d?\.\d\d?\.\d$").any():  # a version number
        return None
    orders = dict(zip(("dmy", "mdy"), parse_timestamps(cells, "unix"), strict=True))
    valid = [seconds for seconds in orders.values() if seconds.null_count() == cells.null_count()]
    if len(valid) == 2 and not valid[0].equals(valid[1]) and not is_probe:
        valid = [orders[cell_format.date_order]] if cell_format.date_order else []
    if not valid:
        return None
    times = (valid[0] * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return _convert_scalars(times.cast(pl.Date) if (valid[0] % 86400 == 0).all() else times)


def _parse_embeddings(
    cells: pl.Series, cell_format: CellFormat, is_probe: bool
) -> pl.Series | None:
    if not cells.str.contains(r"^\[?\s*-?\d[-+\d.eE,|\s]*\]?$").all():
        return None
    parts = cells.str.extract_all(r"[-+\d.eE]+")
    is_long = (parts.list.len() >= _MIN_TEXT_EMBEDDING_DIMENSION).all()
    if not is_long or not cells.str.contains(".", literal=True).any():
        return None
    return _convert_embeddings(parts.cast(pl.List(pl.Float32), strict=False))


def _convert_embeddings(lists: pl.Series) -> pl.Series | None:
    """Return None unless the non-empty lists have one length. A non-finite element becomes 0."""
    lengths = lists.list.len().fill_null(0)
    dimensions = lengths.filter(lengths > 0).unique()
    if len(dimensions) != 1 or not 2 <= dimensions[0] <= limits.MAX_EMBEDDING_DIMENSION:
        return None
    elements = lists.filter(lengths > 0).explode().cast(pl.Float32).to_numpy(writable=True)
    np.nan_to_num(elements, copy=False, posinf=0, neginf=0)
    vectors = pl.Series(lists.name, elements.reshape(-1, dimensions[0]))
    if len(vectors) == len(lists):
        return vectors
    return vectors.gather(((lengths > 0).cum_sum() - 1).set(lengths == 0, None))


def _is_list_column(cells: pl.Series) -> bool:
    """Tell lists from prose that has an occasional separator."""
    texts = cells.drop_nulls()
    if rank_name("tag", cells.name) is not None or texts.str.contains(_BRACKETED).all():
        return True
    split_count = texts.str.contains(LIST_SEPARATOR, literal=True).sum()
    if not split_count:
        return False
    elements = texts.str.split(LIST_SEPARATOR).explode()
    is_short = elements.str.len_chars().sum() <= _MAX_MEAN_ELEMENT_LENGTH * len(elements)
    return is_short and (10 * split_count >= len(texts) or 2 * elements.n_unique() <= len(texts))


def _convert_nested(column: pl.Series) -> pl.Series:
    is_fixed_size = isinstance(column.dtype, pl.Array)
    lists = column.arr.to_list() if is_fixed_size else column
    inner = lists.dtype.inner  # type: ignore[attr-defined]
    is_vector = inner.is_float() or (is_fixed_size and inner.is_numeric())
    if is_vector and (embeddings := _convert_embeddings(lists)) is not None:
        return embeddings
    return _clean_lists(lists.cast(pl.List(pl.String)))


def _convert_scalars(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_integer():
        integers = column.cast(pl.Int64, strict=False)
        return integers if integers.count() == column.count() else column.cast(pl.String)
    if dtype.is_numeric():
        # Widening the float32 19.99 directly would give 19.9899997.
        numbers = (column if dtype == pl.Float64 else column.cast(pl.String)).cast(pl.Float64)
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if dtype in (pl.Date, pl.Datetime):
        if dtype == pl.Datetime:
            column = column.dt.epoch("us").cast(pl.Datetime("us"))
        return column.set(~column.dt.year().is_between(1, 9999).fill_null(False), None)
    return column
