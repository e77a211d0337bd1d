"""The `howdah` command, and the one translation of errors into messages and exit statuses."""

import io
import os
import re
import sys
from typing import NoReturn

import click

from howdah.cli import runtime
from howdah.cli.commands import (
    count,
    encode,
    evaluate,
    fit,
    inspect,
    mahout,
    recommend,
    serve,
    shop_queries,
    show,
    similar,
    tags,
)
from howdah.cli.streams import protect_standard_streams
from howdah.core.errors import HowdahError, UsageError
from howdah.core.flags import format_flags
from howdah.core.interrupts import get_interrupt_signal, install_signal_handlers, record_interrupts
from howdah.core.progress import print_to_stderr
lazy from howdah.io.urls import redact_url


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(mahout.COMMANDS_BY_CLASS_NAME.get(cmd_name, cmd_name))


@click.group(
    cls=_CommandGroup,
    commands=[
        recommend.run_recommend,
        similar.run_similar,
        shop_queries.run_together,
        shop_queries.run_trending,
        shop_queries.run_rank,
        shop_queries.run_audience,
        show.run_show,
        inspect.run_inspect,
        evaluate.run_evaluate,
        fit.run_fit,
        serve.run_serve,
        count.run_count,
        tags.run_tags,
        encode.run_encode,
        mahout.run_recommenditembased,
        mahout.run_itemsimilarity,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="howdah", message="howdah %(version)s")
def howdah() -> None:
    """Recommendations from a log of ratings, plays or purchases.

    \b
    Example:
      howdah recommend ratings.csv --catalog movies.csv --user 4 --explain
    """


def main(arguments: list[str] | None = None) -> int:
    try:
        with record_interrupts():
            status = howdah.main(arguments, "howdah", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show(buffer := io.StringIO())  # it may quote an argument that has a password
        text = re.sub(r"[\w+]+://\S+", lambda url: redact_url(url[0]), buffer.getvalue())
        click.echo(text, err=True, nl=False)
        return error.exit_code
    except click.Abort, KeyboardInterrupt:
        print_to_stderr("Interrupted.")
        return 128 + get_interrupt_signal()
    except HowdahError as error:
        for note in getattr(error, "__notes__", ()):
            print_to_stderr(note)
        print_to_stderr(f"Error: {error.message.format(format_flags)}")
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        print_to_stderr("Error: out of memory. Try fewer --neighbors, --binary, or --engine spark.")
        return 1
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        print_to_stderr(f"Error: {location}{error.strerror or error}.")
        return 1
    return status if isinstance(status, int) else 0


def run_process() -> NoReturn:
    protect_standard_streams()
    install_signal_handlers()
    runtime.configure_process(is_streaming=sys.argv[1:2] in (["count"], ["tags"]))
    status = main()
    if "pyspark" in sys.modules:
        sys.exit(status)
    sys.stderr.flush()
    os._exit(status)  # all output is closed, and finalizing LLVM would take 0.1 s
