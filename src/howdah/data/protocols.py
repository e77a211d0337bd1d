"""What a job needs from an engine. A job that uses only these runs locally and on Spark alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, Self

import polars as pl

from howdah.core.ids import IdMap
from howdah.core.types import IdSource
from howdah.io.log_reader import LogReader


class Broadcast[T](Protocol):
    """A read-only value that a partition's function may use, on any machine."""

    @property
    def value(self) -> T: ...


class Dataset[P](Protocol):
    """One value for each partition. A value holds whole arrays, so no engine handles single rows.

    A function may run later, more than once and in another process, so it has no side effects. It
    may return a generator, if the dataset is then only mapped, shuffled or aggregated.
    """

    @property
    def partition_count(self) -> int: ...

    def map[R](self, function: Callable[[P], R]) -> Dataset[R]: ...

    def map_indexed[R](self, function: Callable[[int, P], R]) -> Dataset[R]: ...

    def map_zipped[Q, R](self, other: Dataset[Q], function: Callable[[P, Q], R]) -> Dataset[R]: ...

    def concatenate(self, other: Dataset[Any]) -> Dataset[P]:
        """Return these partitions, followed by those of `other`, which have the same type."""

    def shuffle[M](
        self, split: Callable[[P], Iterable[tuple[int, M]]], partition_count: int
    ) -> Dataset[Iterable[M]]:
        """Deliver each (partition index, message) of `split`. Messages arrive in any order."""

    def persist(self) -> Self:
        """Compute every partition now, and keep the results."""

    def aggregate[T](self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        """`combine` must be associative and commutative."""

    def iterate(self) -> Iterator[P]:
        """Bring the partitions to this process, one at a time."""

    def broadcast[T](self, assemble: Callable[[Sequence[P]], T]) -> Broadcast[T]:
        """Send all partitions to every worker, which calls `assemble` once."""


class BatchSource(Protocol):
    """A consecutive part of a log, as validated batches."""

    def map_batches[T](self, function: Callable[[pl.DataFrame], T]) -> Iterator[T]: ...


# From part of a log and the partition count to (partition index, message) pairs.
type LogScanner[M] = Callable[[BatchSource, int], Iterable[tuple[int, M]]]


class Engine(Protocol):
    @property
    def is_distributed(self) -> bool:
        """Whether the partitions are in other processes."""

    @property
    def parallelism(self) -> int:
        """How many partitions can be processed at once."""

    def distribute[T](self, partitions: Sequence[T]) -> Dataset[T]: ...

    def broadcast[T](self, value: T) -> Broadcast[T]: ...

    def scan_log[M](
        self, reader: LogReader, scan: LogScanner[M], partition_count: int | None = None
    ) -> Dataset[list[M]]:
        """Deliver the messages of `scan` in the log's order, and complete `reader.statistics`."""

    def read_user_ids(self, source: IdSource, known_users: Dataset[IdMap]) -> Dataset[pl.Series]:
        """Return the ids in `source` as text, partitioned in any way."""

    def create_table(
        self, frames: Dataset[Iterable[pl.DataFrame]], template: pl.DataFrame
    ) -> object:
        """Return the engine's own table type, with the columns of `template`."""


def uses_partitions(engine: Engine) -> bool:
    """Whether work must be split into partitions, rather than done whole in this process."""
    return engine.is_distributed or engine.parallelism > 1
