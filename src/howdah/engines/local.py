"""The engine that runs in this process. Its parallelism comes from threads within a partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, Self

import polars as pl

from howdah.core.ids import IdMap
from howdah.core.types import IdSource
from howdah.data.protocols import Dataset, LogScanner
from howdah.io.id_lists import load_ids
from howdah.io.log_reader import LogReader


@dataclass(frozen=True)
class LocalBroadcast[T]:
    value: T


@dataclass(frozen=True)
class LocalDataset[P](Dataset[P]):
    partitions: Sequence[P]

    @property
    def partition_count(self) -> int:
        return len(self.partitions)

    def map[R](self, function: Callable[[P], R]) -> Dataset[R]:
        return LocalDataset([function(partition) for partition in self.partitions])

    def map_indexed[R](self, function: Callable[[int, P], R]) -> Dataset[R]:
        return LocalDataset([function(*pair) for pair in enumerate(self.partitions)])

    def map_zipped[Q, R](self, other: Dataset[Q], function: Callable[[P, Q], R]) -> Dataset[R]:
        return LocalDataset(list(map(function, self.partitions, other.iterate(), strict=True)))

    def concatenate(self, other: Dataset[Any]) -> Dataset[P]:
        return LocalDataset([*self.partitions, *other.iterate()])

    def shuffle[M](
        self, split: Callable[[P], Iterable[tuple[int, M]]], partition_count: int
    ) -> Dataset[list[M]]:
        messages: list[list[M]] = [[] for _ in range(partition_count)]
        for index, message in chain.from_iterable(map(split, self.partitions)):
            messages[index].append(message)
        return LocalDataset(messages)

    def persist(self) -> Self:
        return self

    def aggregate[T](self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        return reduce(combine, map(function, self.partitions))

    def iterate(self) -> Iterator[P]:
        return iter(self.partitions)

    def broadcast[T](self, assemble: Callable[[Sequence[P]], T]) -> LocalBroadcast[T]:
        return LocalBroadcast(assemble(self.partitions))


@dataclass(frozen=True)
class LocalEngine:
    """With a `parallelism` above 1 it partitions as a cluster does, which tests use."""

    parallelism: int = 1
    is_distributed = False

    def distribute[P](self, partitions: Sequence[P]) -> Dataset[P]:
        return LocalDataset(partitions)

    def broadcast[T](self, value: T) -> LocalBroadcast[T]:
        return LocalBroadcast(value)

    def scan_log[M](
        self, reader: LogReader, scan: LogScanner[M], partition_count: int | None = None
    ) -> Dataset[list[M]]:
        count = partition_count or self.parallelism
        return LocalDataset([reader]).shuffle(lambda source: scan(source, count), count)

    def read_user_ids(self, source: IdSource, known_users: Dataset[IdMap]) -> Dataset[pl.Series]:
        known_ids = pl.concat(users.texts for users in known_users.iterate())
        return LocalDataset([load_ids(source, "user", known_ids)])

    def create_table(
        self, frames: Dataset[Iterable[pl.DataFrame]], template: pl.DataFrame
    ) -> pl.DataFrame:
        return pl.concat(chain.from_iterable(frames.iterate()))
