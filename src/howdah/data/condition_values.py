"""The operands of a condition, and their conversion to a common type."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import polars as pl

from howdah.core.messages import quote_text
from howdah.data.condition_parser import ConditionError
from howdah.io.numbers import BOOLEAN_VALUES

type Kind = Literal["null", "boolean", "number", "text", "date", "list", "embedding"]

_KINDS: dict[type[pl.DataType], Kind] = {
    pl.Null: "null",
    pl.Boolean: "boolean",
    pl.Int64: "number",
    pl.Float64: "number",
    pl.String: "text",
    pl.Date: "date",
    pl.Datetime: "date",
    pl.List: "list",
    pl.Array: "embedding",
}
_DESCRIPTIONS: dict[Kind, str] = {
    "null": "null",
    "boolean": "true or false",
    "number": "a number",
    "text": "text",
    "date": "a date",
    "list": "a list",
    "embedding": "an embedding",
}
_DATE_HINT = "write a date as '2024-01-31' or '2024-01-31 18:30'"


class Operand(NamedTuple):
    values: pl.Series  # one for each item, or the constants
    label: str  # for messages
    spellings: tuple[str, ...] | None = None  # of the constants, as typed
    ignores_case: bool = False

    @property
    def kind(self) -> Kind:
        return _KINDS[self.values.dtype.base_type()]


def create_literal(value: str | float | bool | None, spelling: str) -> Operand:
    return Operand(pl.Series([value]), quote_text(spelling), (spelling,))


def parse_number(text: str) -> int | float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ConditionError(f"{quote_text(text)} is not a number")
    is_integer = text.removeprefix("-").isdecimal() and len(text) < 19
    return int(text) if is_integer else number


def require_kind(operand: Operand, kind: Kind) -> pl.Series:
    """Return the values of `operand`, which must be null or of `kind`."""
    if operand.kind not in (kind, "null"):
        raise ConditionError(
            f"{operand.label} is {_DESCRIPTIONS[operand.kind]}, where "
            f"{_DESCRIPTIONS[kind]} is expected"
        )
    return operand.values


def convert_operands(
    left: Operand, right: Operand, is_equality: bool, count_text_scan: Callable[[], None]
) -> tuple[pl.Series, pl.Series]:
    """Return the values of both operands in one type. A constant takes the other's if it can."""
    if left.spellings is not None and right.spellings is None:
        second, first = convert_operands(right, left, is_equality, count_text_scan)
        return first, second
    spellings = right.spellings or ()
    match left.kind, right.kind:
        case ("list" | "embedding", _) | (_, "list" | "embedding"):
            raise _create_mismatch_error(left, right)
        case ("null", _) | (_, "null"):
            dtype = next((o.values.dtype for o in (left, right) if o.kind != "null"), pl.Boolean())
            return left.values.cast(dtype), right.values.cast(dtype)
        case "text", "text" if is_equality or not spellings or not _is_typed_text(spellings[0]):
            return _convert_texts(left, right.values)
        case "text", "text" if _parse_dates(right.values) is not None:
            raise ConditionError(
                f"{left.label} is text, because not all of its values are unambiguous dates"
            )
        case "text", "number" | "boolean" if is_equality and _are_words(spellings):
            return _convert_texts(left, pl.Series(spellings))  # as in item = 7, or zip = 01234
        case "boolean", "boolean":
            return left.values, right.values
        case "boolean", "text" if spellings:
            digits = [BOOLEAN_VALUES.get(spelling.lower()) for spelling in spellings]
            if None in digits:
                raise _create_mismatch_error(left, right)
            return left.values, pl.Series(digits) == "1"
        case "date", "date":
            return left.values.cast(pl.Datetime("us")), right.values.cast(pl.Datetime("us"))
        case "date", "text" if spellings and (dates := _parse_dates(right.values)) is not None:
            return left.values.cast(dates.dtype), dates  # a day matches any time of that day
        case ("date", _) | (_, "date"):
            raise ConditionError(f"{_create_mismatch_error(left, right)}; {_DATE_HINT}")
    first, second = (_convert_to_numbers(operand, count_text_scan) for operand in (left, right))
    if first.dtype == second.dtype:
        return first, second
    return first.cast(pl.Float64), second.cast(pl.Float64)


def _convert_texts(operand: Operand, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    if operand.ignores_case:
        return operand.values.str.to_lowercase(), texts.str.to_lowercase()
    return operand.values, texts


def _are_words(spellings: tuple[str, ...]) -> bool:
    return bool(spellings) and all(map(str.isalnum, spellings))


def _is_typed_text(text: str) -> bool:
    """Match a number or a date, whose order differs from that of its text."""
    values = pl.Series([text])
    return text[:1] in tuple("-.0123456789") and (
        not values.cast(pl.Float64, strict=False).has_nulls() or _parse_dates(values) is not None
    )


def _parse_dates(texts: pl.Series) -> pl.Series | None:
    """Parse ISO 8601 only, so that a condition has one meaning everywhere."""
    try:
        times = [datetime.fromisoformat(text.strip()) for text in texts]
        times = [t.astimezone(UTC).replace(tzinfo=None) if t.tzinfo else t for t in times]
    except ValueError, OverflowError:
        return None
    has_times = any(":" in text for text in texts)
    return pl.Series(times).cast(pl.Datetime("us") if has_times else pl.Date())


def _convert_to_numbers(operand: Operand, count_text_scan: Callable[[], None]) -> pl.Series:
    values = operand.values
    if operand.kind != "text":
        return values.cast(pl.Int64) if operand.kind == "boolean" else values
    if operand.spellings is not None:
        numbers = [parse_number(spelling.strip()) for spelling in operand.spellings]
        return pl.Series(numbers, strict=False)
    count_text_scan()
    floats = values.cast(pl.Float64, strict=False)
    invalid = values.filter(~floats.is_finite().fill_null(False)).drop_nulls()
    if len(invalid):
        raise ConditionError(
            f"{operand.label} is text, because its value {quote_text(invalid[0])} is not an "
            "unambiguous number"
        )
    return floats


def _create_mismatch_error(left: Operand, right: Operand) -> ConditionError:
    return ConditionError(
        f"{left.label} is {_DESCRIPTIONS[left.kind]}, but {right.label} is "
        f"{_DESCRIPTIONS[right.kind]}"
    )
