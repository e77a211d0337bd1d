from howdah.cli.command import Invocation, define_command
from howdah.cli.parameters import create_source_argument
from howdah.core import signatures
lazy from howdah.server import run_server


@define_command("serve", signatures.SERVE, create_source_argument("SOURCE"))
def run_serve(invocation: Invocation, source: str) -> None:
    """Serve lists over HTTP, and a page to explore them. A changed model or catalogue is reloaded.

    \b
    Example:
      howdah serve films.howdah --port 8000
    """
    run_server(invocation.engine, source, invocation.options)
