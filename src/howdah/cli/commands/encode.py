from howdah.cli.command import Invocation, define_command
from howdah.cli.output import HEADING
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
lazy from howdah.jobs.encoding import encode_log


@define_command(
    "encode",
    signatures.ENCODE,
    create_source_argument("LOG"),
    Option("-o --output", "Directory to create.", HEADING, required=True, metavar="DIR"),
)
def run_encode(invocation: Invocation, source: str, output: str) -> None:
    """Write the log with integer ids: triplets.csv, users.csv and items.csv.

    \b
    Example:
      howdah encode plays.txt -o encoded
    """
    encode_log(source, output, invocation.options)
