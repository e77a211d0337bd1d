"""Where a job runs, and what it may replace."""

from dataclasses import dataclass
from typing import Annotated, Literal

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options


@dataclass(frozen=True, kw_only=True)
class OverwriteOptions(Options):
    heading = "Output"

    overwrite: Annotated[bool, Option("Replace an earlier result.")] = False


@dataclass(frozen=True, kw_only=True)
class EngineOptions(Options):
    heading = "Execution"

    engine: Annotated[Literal["local", "spark"], Option("Execution engine.")] = "local"
    master: Annotated[
        str | None, Option("Spark master, as in spark://host:7077 or yarn.", "URL")
    ] = None

    def validate_combination(self) -> None:
        if self.master and self.engine != "spark":
            raise UsageError(t"{OptionRef('master')} needs {OptionRef('engine', 'spark')}.")


@dataclass(frozen=True, kw_only=True)
class ThreadOptions(Options):
    heading = "Execution"

    threads: Annotated[
        int | None, Option("Worker threads.  [default: all cores]", "N", (1, limits.MAX_THREADS))
    ] = None
