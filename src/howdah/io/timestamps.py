"""Parsing dates and times in common formats to Unix seconds. The default time zone is UTC."""

import re
from collections.abc import Sequence
from typing import Literal

import polars as pl

from howdah.core.ids import cast_ids_to_text

type NumericTimeFormat = Literal["unix", "yyyymmdd", "yyyymmddhhmmss", "excel_serial"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_FIELD = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]*"
DATE_PATTERN = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>{_DATE_FIELD})(?:st|nd|rd|th)?(?P<separator>[-/.]|[.,]? +)"
    rf"(?P<second>{_DATE_FIELD})(?:st|nd|rd|th)?(?:[-/.]|[.,]? +)(?P<third>\d{{4}}|\d\d?)"
    r"(?:(?:t|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"\s?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?)?"
)
_DATE = re.compile(DATE_PATTERN)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
# Abbreviations that have one meaning; CST, IST and BST have several.
_ZONE_OFFSETS = {
    "est": "-05",
    "edt": "-04",
    "cdt": "-05",
    "mst": "-07",
    "mdt": "-06",
    "pst": "-08",
    "pdt": "-07",
    "cet": "+01",
    "cest": "+02",
    "eet": "+02",
    "eest": "+03",
    "jst": "+09",
}
# Substitutions that convert other spellings to DATE_PATTERN, in the syntax of both re and Polars.
_DATE_REWRITES = (
    (r" ?(?:\([^()]*\)|\[[a-z_/]+\])$", ""),  # the zone names of JavaScript and Java
    (r"( [-+]\d{4}) (?:[a-z]+|[-+]\d+)(?: m=\S+)?$", "${1}"),  # Go
    (rf"^((?:[a-z]+ )?[a-z]+ +\d\d?) ({_CLOCK}(?: \S+)?) (\d{{4}})$", "${1} ${3} ${2}"),  # ctime
    (r"^\[?(\d\d/[a-z]+/\d{4}):([^\]]+)\]?$", "${1} ${2}"),  # web server logs
    (r"^(\d{4})(\d\d)(\d\d)[t ](\d\d):?(\d\d):?(\d\d)", "${1}-${2}-${3}t${4}:${5}:${6}"),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", "${1}-${2}-${3}"),
    (rf"(?: at | - |_)({_CLOCK})", " ${1}"),
    *((f" {zone}$", offset) for zone, offset in _ZONE_OFFSETS.items()),
)
_MAX_DATE_LENGTH = 100
# A Unix time with thousands separators, as a spreadsheet exports it.
GROUPED_UNIX_TIME_PATTERN = "[0-9]{1,3}(?:[,.' \xa0][0-9]{3}){2,}"
_ISO_FORMATS_BY_LENGTH = {10: "%Y-%m-%d", 19: "%Y-%m-%d_%H:%M:%S", 20: "%Y-%m-%d_%H:%M:%SZ"}
_SECONDS_PER_DAY = 86400
_EXCEL_SERIAL_1970, _EXCEL_SERIAL_2100 = 25569, 73050
_MAX_UNIX_SECONDS = 1e11  # the year 5138; a larger number is in a smaller unit


def is_date(cell: str) -> bool:
    if _DATE.fullmatch(text := cell.lower()):
        return True
    if not (8 < len(text) < _MAX_DATE_LENGTH and re.search(r"\d{4}", text)) or text.isdecimal():
        return False
    for pattern, replacement in _DATE_REWRITES:
        text = re.sub(pattern, re.sub(r"\$\{(\d)\}", r"\\g<\1>", replacement), text)
    return bool(_DATE.fullmatch(text))


def combine_time_parts(parts: dict[str, pl.Series]) -> pl.Series:
    """Join a date and a clock, or a year, month, day and any smaller units, into text."""
    texts = {part: cast_ids_to_text(cells) for part, cells in parts.items()}
    if "clock" in texts:
        return (texts["date"] + " " + texts["clock"]).fill_null(texts["date"])
    date = (
        texts["year"].str.replace(r"^(\d\d)$", "20${1}") + "-" + texts["month"] + "-" + texts["day"]
    )
    units = (texts.get(unit, date.clear(len(date))) for unit in ("hour", "minute", "second"))
    hour, minute, second = (cells.fill_null("0").str.zfill(2) for cells in units)
    return date + " " + hour + ":" + minute + ":" + second


def infer_numeric_time_format(cells: Sequence[str]) -> NumericTimeFormat:
    numbers = pl.Series(cells, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    if numbers.is_empty():
        return "unix"
    if numbers.is_between(19000101, 21001231).all() and not _parse_yyyymmdd(numbers).has_nulls():
        return "yyyymmdd"
    if numbers.is_between(19000101e6, 21001232e6).all():
        return "yyyymmddhhmmss"
    is_serial = numbers.is_between(_EXCEL_SERIAL_1970, _EXCEL_SERIAL_2100).all()
    return "excel_serial" if is_serial else "unix"


def parse_timestamps(
    cells: pl.Series, numeric_format: NumericTimeFormat
) -> tuple[pl.Series, pl.Series]:
    """Return Unix seconds parsed day first and month first, null where that order is invalid.

    The two are the same object unless the order matters for some cell, as for 01/02/2024.
    """
    if cells.dtype.is_temporal():
        seconds = cells.cast(pl.Datetime("us")).dt.epoch("us") / 1e6
        return seconds, seconds
    seconds = _parse_numeric_times(cells, numeric_format)
    if cells.dtype != pl.String or seconds.null_count() == cells.null_count():
        return seconds, seconds
    example = cells.filter(seconds.is_null()).drop_nulls()[0]
    if re.fullmatch(GROUPED_UNIX_TIME_PATTERN, example):
        is_grouped = cells.str.contains(f"^{GROUPED_UNIX_TIME_PATTERN}$").fill_null(False)
        ungrouped = cells.str.replace_all(r"\D", "").zip_with(is_grouped, cells)
        return parse_timestamps(ungrouped, numeric_format)
    if len(example) in _ISO_FORMATS_BY_LENGTH and example[4] == "-":
        iso_format = _ISO_FORMATS_BY_LENGTH[len(example)].replace(
            "_", "T" if "T" in example else " "
        )
        datetimes = cells.str.to_datetime(iso_format, strict=False, time_unit="us", cache=False)
        seconds = seconds.fill_null(datetimes.dt.epoch("us") / 1e6)
    unparsed = cells.filter(seconds.is_null()).drop_nulls().unique()
    if unparsed.is_empty():
        return seconds, seconds
    day_first, month_first = (
        seconds.fill_null(
            cells.replace_strict(unparsed, parsed, default=None, return_dtype=pl.Float64)
        )
        for parsed in _parse_formatted_dates(unparsed)
    )
    return day_first, day_first if day_first.equals(month_first) else month_first


def _parse_yyyymmdd(numbers: pl.Series) -> pl.Series:
    dates = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    return dates.dt.epoch("s").cast(pl.Float64)


def _parse_numeric_times(cells: pl.Series, numeric_format: NumericTimeFormat) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    if not numbers.is_finite().all():
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    if numeric_format == "yyyymmdd":
        return _parse_yyyymmdd(numbers)
    if numeric_format == "yyyymmddhhmmss":
        texts = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        return texts.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("s").cast(pl.Float64)
    if numeric_format == "excel_serial":
        return (numbers - _EXCEL_SERIAL_1970) * _SECONDS_PER_DAY
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if not (is_too_large := numbers > _MAX_UNIX_SECONDS).any():
            break
        numbers = (numbers / 1000).zip_with(is_too_large.fill_null(False), numbers)
    return numbers


def _parse_integer(field: str) -> pl.Expr:
    return pl.col(field).cast(pl.Int64, strict=False)


def _parse_month(field: str) -> pl.Expr:
    from_name = pl.col(field).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
    return pl.coalesce(_parse_integer(field), from_name)


def _parse_formatted_dates(cells: pl.Series) -> list[pl.Series]:
    """Return the Unix seconds of `cells`, day first and month first."""
    texts = cells.str.to_lowercase()
    if not texts.str.contains(f"^{DATE_PATTERN}$").all():
        for pattern, replacement in _DATE_REWRITES:
            texts = texts.str.replace(pattern, replacement)
    fields = texts.str.extract_groups(f"^{DATE_PATTERN}$").struct.unnest()
    first, second, third = map(_parse_integer, ("first", "second", "third"))
    is_year_first = (pl.col("first").str.len_bytes() == 4) & first.is_not_null()
    year = third + pl.when(third < 70).then(2000).when(third < 100).then(1900).otherwise(0)
    meridiem_hour = _parse_integer("hour") % 12 + 12 * (pl.col("meridiem") == "pm")
    hour = pl.coalesce(meridiem_hour, _parse_integer("hour"), 0)
    seconds = pl.col("seconds").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    offset = _parse_integer("offset_hours") * 60 + _parse_integer("offset_minutes").fill_null(0)
    offset = pl.when(pl.col("offset_sign") == "-").then(-offset).otherwise(offset).fill_null(0)
    time_of_day = (hour * 60 + _parse_integer("minute").fill_null(0) - offset) * 60 + seconds
    is_always_day_first = second.is_null() | (pl.col("separator") == ".")  # 1 Feb 2024, 1.2.2024

    def build_timestamp(prefer_day_first: bool) -> pl.Expr:
        is_month_first = first.is_null() | ~(is_always_day_first | prefer_day_first)
        iso_date = (
            pl.when(is_year_first)
            .then(pl.format("{}-{}-{}", "first", _parse_month("second"), "third"))
            .when(is_month_first)
            .then(pl.format("{}-{}-{}", year, _parse_month("first"), "second"))
            .otherwise(pl.format("{}-{}-{}", year, _parse_month("second"), "first"))
        )
        timestamp = iso_date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s") + time_of_day
        return pl.when(hour <= 24).then(timestamp)

    return fields.select(dmy=build_timestamp(True), mdy=build_timestamp(False)).get_columns()
