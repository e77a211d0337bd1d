"""What every public call does before its job."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike

from howdah import engines
from howdah.core.errors import UsageError
from howdah.core.forking import check_thread_pool
from howdah.core.interrupts import record_interrupts
from howdah.core.option_schema import ParsedOptions, Signature
from howdah.core.options import EngineOptions, ThreadOptions
from howdah.core.parallel import use_threads
from howdah.data.protocols import Engine


@contextmanager
def start_call(
    signature: Signature, values: Mapping[str, object], source: object = None
) -> Iterator[tuple[Engine, ParsedOptions]]:
    """Validate `values`, choose the engine for `source`, and set the block's thread count."""
    check_thread_pool()
    options = signature.parse_options(values)
    engine = engines.create_engine(source, options[EngineOptions])
    if engine.is_distributed and EngineOptions not in signature.groups:
        raise UsageError("This call runs locally, so it cannot take a Spark table.")
    with use_threads(options[ThreadOptions].threads), record_interrupts():
        yield engine, options


def check_path(name: str, value: object) -> None:
    if not isinstance(value, str | PathLike):
        raise UsageError(f"{name} must be a path or URL, not {value!r:.80}.", value=value)
