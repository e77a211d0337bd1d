"""How the server listens."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from howdah.core.cgroups import get_cpu_count
from howdah.core.option_schema import Option, Options


@dataclass(frozen=True, kw_only=True)
class ServerOptions(Options):
    port: Annotated[int, Option("TCP port; 0 picks a free one.", "N", (0, 65535))] = 8000
    host: Annotated[
        str, Option("Address to listen on. Any but loopback needs a token in HOWDAH_TOKEN.")
    ] = "127.0.0.1"
    allow_host: Annotated[
        str | Iterable[str], Option("Other Host headers to accept, as behind a proxy.", "NAME")
    ] = ()
    workers: Annotated[
        int, Option("Worker processes, each with a copy of the model.", "N", (1, 256))
    ] = min(2, get_cpu_count())
