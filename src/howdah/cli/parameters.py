"""click parameters, generated from the option declarations."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

import click

from howdah.core import types
from howdah.core.flags import get_flags
from howdah.core.option_schema import OptionField

_PATH_TYPES = {types.IdSource, types.LogSource, types.PathSource, types.TableSource}


class Option(click.Option):
    """An option that `--help` lists under a heading."""

    def __init__(
        self, flags: str, help_text: str, heading: str = "Options", **settings: Any
    ) -> None:
        super().__init__(flags.split(), help=help_text, **settings)
        self.heading = heading


@dataclass(frozen=True)
class PathArgument(os.PathLike[str]):
    """A path or URL as typed. The library would take a plain string for an id."""

    text: str

    def __fspath__(self) -> str:
        return self.text

    def __str__(self) -> str:
        return self.text


def create_source_argument(metavar: str) -> click.Argument:
    return click.Argument(["source"], metavar=metavar, type=click.Path(readable=False))


def create_option(field: OptionField) -> Option:
    flags, help_text, kinds = get_flags(field), field.option.help, field.alternatives
    settings: dict[str, Any] = {"metavar": field.option.metavar, "default": field.default}
    if field.option.models:
        help_text = f"For {', '.join(field.option.models)}: {help_text[0].lower()}{help_text[1:]}"
    if kinds == (bool,) and field.option.metavar:  # Mahout's switches take an optional value
        settings |= {"type": bool, "is_flag": False, "flag_value": True, "default": None}
    elif kinds == (bool,) and field.default is not False:
        flags = [f"{flags[0]}/--no-{flags[0].removeprefix('--')}"]
    elif kinds == (bool,):
        settings["is_flag"] = True
    elif _PATH_TYPES.intersection(kinds):
        settings |= {"type": click.Path(readable=False), "callback": _wrap_path}
    elif get_origin(kinds[0]) is tuple:
        settings["type"] = get_args(kinds[0])
    elif get_origin(kinds[0]) is Mapping:
        settings |= {"multiple": True, "callback": _parse_assignments}
    elif field.choices:
        settings["type"] = click.Choice(field.choices, case_sensitive=False)
        help_text += f" One of {', '.join(field.choices)}." * bool(field.option.metavar)
    else:
        settings["type"] = kinds[0] if kinds[0] in (int, float) else str
    if types.Ids in kinds or get_origin(kinds[-1]) in (Iterable, Sequence):
        settings |= {"multiple": True, "default": [field.default] if field.default else None}
        help_text += " Repeatable."
    settings["show_default"] = settings["default"] not in (None, False) or kinds[0] in (int, float)
    return Option(" ".join([*flags, field.name]), help_text, field.heading, **settings)


def _wrap_path(
    context: click.Context, parameter: click.Parameter, text: str | tuple[str, ...] | None
) -> object:
    if isinstance(text, tuple):
        return tuple(map(PathArgument, text))
    return None if text is None else PathArgument(text)


def _parse_assignments(
    context: click.Context, parameter: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in (a.rsplit("=", 1) for a in assignments)}
    except ValueError:
        raise click.BadParameter(f"expected {parameter.metavar}, as in purchase=5.") from None
