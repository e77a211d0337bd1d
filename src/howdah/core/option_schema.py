"""How options are declared and validated.

An option is one annotated field of an `Options` dataclass. Its command-line flag, HTTP parameter,
keyword type and reference entry are all derived from that field.
"""

import dataclasses
from annotationlib import get_annotations
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from numbers import Integral, Real
from typing import (
    Any,
    ClassVar,
    Literal,
    SupportsFloat,
    TypeAliasType,
    Union,
    cast,
    get_args,
    get_origin,
)

from howdah.core import types
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef

_TYPE_DESCRIPTIONS: dict[object, str] = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    Mapping[str, float]: "a mapping of names to numbers",
    Mapping[str, int]: "a mapping of names to integers",
    tuple[float, str]: "a pair of a number and a string",
    tuple[str, int]: "a pair of a string and an integer",
    Iterable[str]: "several strings",
    types.Column: "a column name or number",
    Sequence[types.Column]: "several of those",
    Sequence[types.TableSource]: "several of those",
    types.PathSource: "a path",
    types.TableSource: "a path or a table",
    types.LogSource: "a path or a table",
    types.Ids: "an id or several ids, without values",
    types.IdSource: "ids, a table or a pathlib.Path",
}


@dataclass(frozen=True)
class Option:
    """The metadata of an option."""

    help: str
    metavar: str | None = None
    bounds: tuple[float, float] | None = None  # inclusive
    models: tuple[str, ...] | None = None  # the models that use it, if not all do
    flags: str | None = None  # if they do not follow from the name; the first is used in messages


@dataclass(frozen=True)
class OptionField:
    name: str
    annotation: Any
    default: Any
    option: Option
    heading: str

    @cached_property
    def alternatives(self) -> tuple[Any, ...]:
        """The members of the annotation's union, without None."""
        members = get_args(self.annotation) if get_origin(self.annotation) is Union else ()
        return tuple(member for member in members or [self.annotation] if member is not type(None))

    @cached_property
    def choices(self) -> tuple[str, ...]:
        first = getattr(self.alternatives[0], "__value__", self.alternatives[0])
        return get_args(first) if get_origin(first) is Literal else ()

    @cached_property
    def _matches_type(self) -> Callable[[Any], bool]:
        return _create_type_check(self.annotation)

    def validate_value(self, value: Any) -> None:
        option = OptionRef(self.name)
        if not self._matches_type(value):
            expected = " or ".join(map(self._describe_type, self.alternatives))
            raise UsageError(t"{option} must be {expected}, not {value!r:.80}.", value=value)
        if self.option.bounds and value is not None:
            low, high = self.option.bounds
            for number in _iterate_numbers(value):
                if not low <= number <= high:
                    raise UsageError(
                        t"{option} must be from {low:,.12g} to {high:,.12g}, not {number}.",
                        value=number,
                    )

    def _describe_type(self, annotation: object) -> str:
        if annotation in _TYPE_DESCRIPTIONS:
            return _TYPE_DESCRIPTIONS[annotation]
        return (
            "several of those"
            if get_origin(annotation) is Iterable
            else (f"one of {', '.join(self.choices)}")
        )


def _iterate_numbers(value: object) -> Iterator[Any]:
    if isinstance(value, Real):
        yield value
    elif isinstance(value, Collection) and not isinstance(value, str):
        for element in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_numbers(element)


@cache
def _create_type_check(annotation: Any) -> Callable[[Any], bool]:
    """Inspecting an annotation on each call would take longer than ranking one list."""
    if isinstance(annotation, TypeAliasType):
        return _create_type_check(annotation.__value__)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return lambda value: isinstance(value, str) and value in arguments
    checks = list(map(_create_type_check, arguments))
    if origin is Union:
        return lambda value: any(check(value) for check in checks)
    if origin is tuple:
        return lambda value: (
            isinstance(value, tuple | list)
            and len(value) == len(checks)
            and all(check(part) for check, part in zip(checks, value, strict=True))
        )
    if origin is Mapping:
        return lambda value: (
            isinstance(value, Mapping)
            and all(map(checks[0], value))
            and all(map(checks[1], value.values()))
        )
    if origin in (Iterable, Sequence):
        # Checking the elements of an iterator would consume it.
        return lambda value: (
            isinstance(value, origin)
            and not isinstance(value, str | bytes | Mapping)
            and (
                arguments[0] is object
                or not isinstance(value, Collection)
                or all(map(checks[0], value))
            )
        )
    if annotation is SupportsFloat:  # a failing isinstance of a protocol is slow
        return lambda value: hasattr(value, "__float__") and not isinstance(value, bool)
    expected = {int: Integral, float: Real}.get(annotation, origin or annotation)
    # A bool would pass for a number.
    return lambda value: (
        annotation is bool if isinstance(value, bool) else isinstance(value, expected)
    )


class Options:
    """The base of the frozen dataclasses that group options. They are validated on construction."""

    heading: ClassVar[str] = "Options"

    def __post_init__(self) -> None:
        for name, field in get_option_fields(type(self)).items():
            value = getattr(self, name)
            if value is not field.default:
                if type(value).__module__ == "numpy" and value.ndim == 0:
                    object.__setattr__(self, name, value := value.item())
                field.validate_value(value)
        self.validate_combination()

    def validate_combination(self) -> None:
        """Check what a field's type and bounds cannot express."""


def get_option_fields(group: type[Options]) -> dict[str, OptionField]:
    return _build_fields(cast(Any, group))  # mypy does not take a class for hashable


@cache
def _build_fields(group: Any) -> dict[str, OptionField]:
    def find_heading(name: str) -> str:
        return str(next(c.heading for c in group.__mro__ if name in get_annotations(c)))

    def build_field(field: dataclasses.Field[Any]) -> OptionField:
        annotation, option = get_args(field.type)
        return OptionField(field.name, annotation, field.default, option, find_heading(field.name))

    return {field.name: build_field(field) for field in dataclasses.fields(group)}


class Signature:
    """The options that one operation accepts: those of `groups`, less the `excluded` names."""

    def __init__(self, *groups: type[Options], excluded: Collection[str] = ()) -> None:
        self.groups = groups
        # A later group overrides an earlier one's field of the same name.
        self._owners = {
            name: group
            for group in groups
            for name in get_option_fields(group)
            if name not in excluded
        }

    def iterate_fields(self) -> Iterator[OptionField]:
        return (get_option_fields(group)[name] for name, group in self._owners.items())

    def parse_options(self, values: Mapping[str, object]) -> ParsedOptions:
        values_by_group: dict[type[Options], dict[str, object]] = {}
        for name, value in values.items():
            if name not in self._owners:
                matches = get_close_matches(name, self._owners, n=1)
                hint = t" Did you mean {OptionRef(matches[0])}?" if matches else ""
                raise UsageError(t"Unknown option: {OptionRef(name)}.", hint)
            values_by_group.setdefault(self._owners[name], {})[name] = value
        groups = {group: group(**values) for group, values in values_by_group.items()}
        return ParsedOptions(groups, tuple(values))


@dataclass(frozen=True)
class ParsedOptions:
    """Validated options. `options[ReadOptions]` is that group, with defaults for what is absent."""

    groups: Mapping[type[Options], Options]
    given_names: tuple[str, ...]

    def __getitem__[G: Options](self, group: type[G]) -> G:
        return cast(G, self.groups.get(group) or _get_defaults(cast(Any, group)))

    def get_given_names(self, *groups: type[Options]) -> list[str]:
        """Return the names in `groups` that the caller passed, even with their default value."""
        return [
            name
            for name in self.given_names
            if any(name in get_option_fields(group) for group in groups)
        ]


@cache
def _get_defaults(group: type[Options]) -> Options:
    return group()
