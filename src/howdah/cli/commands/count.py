from typing import Any

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import create_output_options, open_output
from howdah.cli.parameters import create_source_argument
from howdah.core import signatures
from howdah.core.options import SummaryOptions
lazy from howdah.cli import terminal
lazy from howdah.jobs.summaries import count_rows


@define_command(
    "count", signatures.COUNT, create_source_argument("LOG"), *create_output_options("mrjob")
)
def run_count(invocation: Invocation, source: str, **output_options: Any) -> None:
    """Count the rows of each item, user or tag, the largest count first.

    \b
    Example:
      howdah count tags.csv --top 10 --catalog movies.csv
    """
    output, top = (
        open_output(invocation, source, **output_options),
        invocation.options[SummaryOptions].top,
    )
    result = count_rows(invocation.engine, source, invocation.options)
    output.write_table(result, lambda table: terminal.print_summary(table, top))
