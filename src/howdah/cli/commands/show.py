import sys

import click

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import open_stdout
from howdah.cli.parameters import create_source_argument
from howdah.core import signatures
lazy from howdah.cli.terminal import print_user_report
lazy from howdah.io.formats.encoders import write_frames
lazy from howdah.jobs.show import build_user_reports, concatenate_reports


@define_command(
    "show",
    signatures.SHOW,
    create_source_argument("SOURCE"),
    click.Argument(["user"], required=False),
)
def run_show(invocation: Invocation, source: str, user: str | None = None) -> None:
    """Show a user's history and recommendations, with titles and reasons.

    \b
    Examples:
      howdah show u.data 4 --catalog u.item
      howdah show u.data --catalog u.item --recommendations output --first 10
    """
    reports = build_user_reports(invocation.engine, source, user, invocation.options)
    with open_stdout() as stream:
        if sys.stdout.isatty():
            for report in reports:
                print_user_report(*report)
        else:
            write_frames([concatenate_reports(reports)], stream, "tsv")
