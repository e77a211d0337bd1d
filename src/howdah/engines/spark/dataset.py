"""A Dataset as an RDD with one record in each partition."""

import math
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import Any, cast

from pyspark import StorageLevel, TaskContext

from howdah.core.errors import HowdahError
from howdah.core.parallel import use_threads
from howdah.data.protocols import Dataset
from howdah.engines.spark.errors import Failure, translate_spark_errors, unwrap_result

type RDD = Any

_assembled_values: dict[str, Any] = {}  # in a worker process: only the last, as each is large


def count_task_threads(cpus: float | str) -> int:
    """Round `spark.task.cpus` up, since Polars and `use_threads` take 0 or 0.5 for all cores."""
    return max(1, math.ceil(float(cpus)))


def run_task[T](partition_index: int, records: Iterable[T]) -> Iterator[T | Failure]:
    """End a task's pipeline: evaluate it on the task's cores, and return its error as a value."""
    context = TaskContext.get()
    try:
        with use_threads(count_task_threads(context.cpus() if context else 1)):
            yield from records
    except HowdahError as error:
        yield Failure(partition_index, error)


def shuffle_records(records: RDD, partition_count: int) -> RDD:
    """Deliver the value of each (partition index, value). A Failure goes to every partition."""

    def address_record(record: Any) -> Iterable[tuple[int, Any]]:
        is_failure = isinstance(record, Failure)
        return zip(range(partition_count), repeat(record)) if is_failure else [record]

    return records.flatMap(address_record).partitionBy(partition_count, int).values()


class _CacheLease:
    """Unpersists an RDD once no dataset derives from it."""

    def __init__(self, rdd: RDD) -> None:
        weakref.finalize(self, _unpersist_rdd, rdd).atexit = False


def _unpersist_rdd(rdd: RDD) -> None:
    with suppress(Exception):  # the session may have stopped
        rdd.unpersist()


@dataclass(frozen=True)
class SparkDataset[P](Dataset[P]):
    rdd: RDD
    leases: tuple[_CacheLease, ...] = ()
    is_persisted: bool = False

    @property
    def partition_count(self) -> int:
        return int(self.rdd.getNumPartitions())

    def map[R](self, function: Callable[[P], R]) -> SparkDataset[R]:
        return SparkDataset(self.rdd.map(function), self.leases)

    def map_indexed[R](self, function: Callable[[int, P], R]) -> SparkDataset[R]:
        rdd = self.rdd.mapPartitionsWithIndex(lambda i, values: (function(i, v) for v in values))
        return SparkDataset(rdd, self.leases)

    def map_zipped[Q, R](self, other: Dataset[Q], function: Callable[[P, Q], R]) -> SparkDataset[R]:
        other = cast(SparkDataset[Q], other)
        pairs = self._end_pipeline().zip(other._end_pipeline())
        rdd = pairs.map(lambda pair: function(*map(unwrap_result, pair)))
        return SparkDataset(rdd, self.leases + other.leases)

    def concatenate(self, other: Dataset[Any]) -> SparkDataset[P]:
        other = cast(SparkDataset[P], other)
        rdd = self._end_pipeline().union(other._end_pipeline()).map(unwrap_result)
        return SparkDataset(rdd, self.leases + other.leases)

    def shuffle[M](
        self, split: Callable[[P], Iterable[tuple[int, M]]], partition_count: int
    ) -> SparkDataset[Iterable[M]]:
        records = self.map(split).flatten_records()
        messages = shuffle_records(records, partition_count)
        rdd = messages.mapPartitions(lambda values: [map(unwrap_result, values)])
        return SparkDataset(rdd, self.leases)

    def persist(self) -> SparkDataset[P]:
        if self.is_persisted:
            return self
        stored = self._end_pipeline().persist(StorageLevel.DISK_ONLY)
        # Spark can recompute a lost partition from the lineage, so earlier caches may go.
        dataset = SparkDataset[P](stored.map(unwrap_result), (_CacheLease(stored),), True)
        dataset.aggregate(lambda _: None, lambda *_: None)
        return dataset

    def aggregate[T](self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        def combine_results(*results: T | Failure) -> T | Failure:
            if failures := [result for result in results if isinstance(result, Failure)]:
                return min(failures, key=lambda failure: failure.partition_index)
            return combine(*cast(tuple[T, T], results))

        # treeReduce takes None for an empty partition, so each result is wrapped.
        wrapped = self.map(function)._end_pipeline().map(lambda result: (result,))
        with translate_spark_errors():
            (result,) = wrapped.treeReduce(lambda a, b: (combine_results(*a, *b),))
        return cast(T, unwrap_result(result))

    def iterate(self) -> Iterator[P]:
        stored = self.persist()  # computes the partitions in parallel
        with translate_spark_errors():
            yield from stored.rdd.toLocalIterator()

    def broadcast[T](self, assemble: Callable[[Sequence[P]], T]) -> PartitionedBroadcast[T]:
        parts = [self.rdd.context.broadcast(partition) for partition in self.iterate()]
        return PartitionedBroadcast(parts, assemble)

    def flatten_records(self) -> RDD:
        """Return the elements of iterable partitions, or their Failure, as records."""
        return self.rdd.flatMap(iter).mapPartitionsWithIndex(run_task)

    def _end_pipeline(self) -> RDD:
        return self.rdd.mapPartitionsWithIndex(run_task)


class PartitionedBroadcast[T]:
    """A large value, broadcast in parts so that the driver never holds more than one."""

    def __init__(self, parts: list[Any], assemble: Callable[[list[Any]], T]) -> None:
        self._parts, self._assemble, self._key = parts, assemble, uuid.uuid4().hex

    @property
    def value(self) -> T:
        if self._key not in _assembled_values:
            _assembled_values.clear()
            _assembled_values[self._key] = self._assemble([part.value for part in self._parts])
        return cast(T, _assembled_values[self._key])
