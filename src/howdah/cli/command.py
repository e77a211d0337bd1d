"""Defining a command from its signature, and passing it validated options."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from howdah.cli.parameters import Option, PathArgument, create_option
from howdah.cli.reporting import report_to_stderr
from howdah.core.option_schema import ParsedOptions, Signature
from howdah.core.options import EngineOptions, ThreadOptions
lazy from howdah import engines
lazy from howdah.core.parallel import use_threads

if TYPE_CHECKING:  # `dataclass` evaluates annotations, which would trigger a lazy import
    from howdah.data.protocols import Engine

type Values = dict[str, Any]


@dataclass(frozen=True)
class Invocation:
    engine: Engine
    options: ParsedOptions
    input_paths: list[PathArgument]  # those given as options


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def define_command(
    name: str,
    signature: Signature,
    *parameters: click.Parameter,
    rewrite_values: Callable[[Values], None] | None = None,
) -> Callable[[Callable[..., None]], click.Command]:
    """The function receives an Invocation, and those of its own `parameters` that were given.

    `rewrite_values` may translate parameters into options before they are validated.
    """
    fields = list(signature.iterate_fields())
    quiet_option = Option("-q --quiet", "Print only warnings.", ThreadOptions.heading, is_flag=True)

    def decorate(function: Callable[..., None]) -> click.Command:
        def invoke_function(quiet: bool, **all_values: Any) -> None:
            get_source = click.get_current_context().get_parameter_source
            values = {
                k: v for k, v in all_values.items() if get_source(k) is not ParameterSource.DEFAULT
            }
            with report_to_stderr(quiet):
                if rewrite_values:
                    rewrite_values(values)
                given = {
                    field.name: values.pop(field.name) for field in fields if field.name in values
                }
                options = signature.parse_options(given)
                if threads := options[ThreadOptions].threads:
                    os.environ["POLARS_MAX_THREADS"] = str(threads)  # read when Polars is imported
                engine = engines.create_engine(None, options[EngineOptions])
                groups = (v if isinstance(v, tuple) else (v,) for v in given.values())
                paths = [v for group in groups for v in group if isinstance(v, PathArgument)]
                with use_threads(threads):
                    function(Invocation(engine, options, paths), **values)

        return _Command(
            name,
            callback=invoke_function,
            params=[*parameters, *map(create_option, fields), quiet_option],
            help=function.__doc__,
            no_args_is_help=True,
        )

    return decorate
