"""Lists over HTTP, and a page to explore them."""

from importlib.util import find_spec

from howdah.core.errors import create_missing_extra_error
from howdah.core.option_schema import ParsedOptions
from howdah.data.protocols import Engine
from howdah.jobs.fit import ModelSource
lazy from howdah.server.startup import start_server


def run_server(engine: Engine, source: ModelSource, options: ParsedOptions) -> None:
    if not all(map(find_spec, ("msgspec", "pydantic", "starlette", "uvicorn"))):
        raise create_missing_extra_error("The server", "serve")
    start_server(engine, source, options)
