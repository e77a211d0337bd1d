import json

import click

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import open_stdout
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
from howdah.core.options import ReadOptions
lazy from howdah.cli.terminal import print_log_report
lazy from howdah.jobs.inspection import inspect_log


@define_command(
    "inspect",
    signatures.INSPECT,
    create_source_argument("LOG"),
    Option("--json as_json", "Print the report as JSON.", is_flag=True),
)
def run_inspect(invocation: Invocation, source: str, as_json: bool = False) -> None:
    """Report how a log is read, and what it holds.

    \b
    Example:
      howdah inspect ratings.csv
    """
    report = inspect_log(invocation.engine, source, invocation.options[ReadOptions])
    with open_stdout():
        if as_json:
            click.echo(json.dumps(report, indent=2))
        else:
            print_log_report(report)
