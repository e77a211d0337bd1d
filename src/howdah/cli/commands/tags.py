from typing import Any

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import create_output_options, open_output
from howdah.cli.parameters import create_source_argument
from howdah.core import signatures
lazy from howdah.cli import terminal
lazy from howdah.jobs.summaries import collect_tags


@define_command(
    "tags", signatures.TAGS, create_source_argument("LOG"), *create_output_options("hadoop")
)
def run_tags(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List each item's distinct tags, the most used first.

    \b
    Example:
      howdah tags tags.csv --catalog movies.csv --fold-case
    """
    output = open_output(invocation, source, **output_options)
    result = collect_tags(invocation.engine, source, invocation.options)
    output.write_table(result, lambda table: terminal.print_summary(table))
