"""Reading a log on the executors, as splits of files or as the Arrow batches of a Spark table."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from howdah.data.protocols import LogScanner
from howdah.engines.spark.dataset import RDD, SparkDataset, run_task, shuffle_records
from howdah.engines.spark.errors import Failure, translate_spark_errors, unwrap_result
from howdah.io.inference.sample import SAMPLE_ROW_COUNT
from howdah.io.input_splits import ArrowBatchReader, InputSplit, plan_input_splits
from howdah.io.log_reader import LogReader, ReadStatistics
from howdah.io.sources import is_spark_table

type _FrameReader = Callable[[ReadStatistics], Iterator[pl.DataFrame]]

_CHUNK_ROWS = 1 << 22  # bounds a task's memory, even for a file that cannot be split


class _Record(NamedTuple):
    position: tuple[int, int]  # sorts in the log's order
    message: Any


@dataclass(frozen=True)
class _Chunk:
    frames: Iterator[pl.DataFrame]

    def map_batches[T](self, function: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        row_count = 0
        for frame in self.frames:
            yield function(frame)
            if (row_count := row_count + frame.height) >= _CHUNK_ROWS:
                return


@translate_spark_errors()
def scan_log[M](
    session: SparkSession, reader: LogReader, scan: LogScanner[M], partition_count: int | None
) -> SparkDataset[list[M]]:
    def choose_partition_count(suggested_count: int) -> int:
        configured = partition_count or session.conf.get("spark.howdah.partitions", None)
        default = max(suggested_count, session.sparkContext.defaultParallelism)
        return max(1, int(configured or default))

    read_source = _read_table if is_spark_table(reader.source) else _read_files
    records, count = read_source(session, reader, scan, choose_partition_count)
    shuffled = shuffle_records(records, count)
    # Computing one partition runs every read task, and Spark keeps their shuffle output.
    for report in session.sparkContext.runJob(shuffled, _select_reports, [0]):
        reader.statistics.merge(unwrap_result(report))
    reader.check_not_empty()
    return SparkDataset(shuffled.mapPartitions(lambda records: [_select_messages(records)]))


def _select_reports(records: Iterable[object]) -> list[Failure | ReadStatistics]:
    """Return the failure that is earliest in the log or, without one, each task's statistics."""
    reports: list[Any] = [record for record in records if not isinstance(record, _Record)]
    failures = [report for report in reports if isinstance(report, Failure)]
    return [min(failures, key=attrgetter("partition_index"))] if failures else reports


def _select_messages(records: Iterable[object]) -> list[Any]:
    messages = (record for record in records if isinstance(record, _Record))
    return [record.message for record in sorted(messages, key=attrgetter("position"))]


def _scan_task[M](
    scan: LogScanner[M], partition_count: int, task_index: int, read_frames: _FrameReader
) -> Iterator[tuple[int, _Record | ReadStatistics]]:
    statistics = ReadStatistics()
    frames = read_frames(statistics)
    for chunk_index, first_frame in enumerate(frames):
        for partition, message in scan(_Chunk(chain([first_frame], frames)), partition_count):
            yield partition, _Record((task_index, chunk_index), message)
    yield 0, statistics


def _read_files[M](
    session: SparkSession,
    reader: LogReader,
    scan: LogScanner[M],
    choose_partition_count: Callable[[int], int],
) -> tuple[RDD, int]:
    context = session.sparkContext

    def map_tasks[T, R](function: Callable[[T], R], inputs: Sequence[T], count: int) -> list[R]:
        results = context.parallelize(inputs, count).map(function).mapPartitionsWithIndex(run_task)
        return [unwrap_result(result) for result in results.collect()]

    splits, task_count, partition_count = plan_input_splits(
        reader, choose_partition_count, map_tasks
    )

    def read_splits(task_index: int, task_splits: Iterator[InputSplit]) -> Iterator[object]:
        def read_frames(statistics: ReadStatistics) -> Iterator[pl.DataFrame]:
            return (frame for split in task_splits for frame in split.read_frames(statistics))

        return run_task(task_index, _scan_task(scan, partition_count, task_index, read_frames))

    return context.parallelize(splits, task_count).mapPartitionsWithIndex(
        read_splits
    ), partition_count


def _read_table[M](
    session: SparkSession,
    reader: LogReader,
    scan: LogScanner[M],
    choose_partition_count: Callable[[int], int],
) -> tuple[RDD, int]:
    table: DataFrame = reader.source
    batch_reader = ArrowBatchReader.from_sample(reader, table.limit(SAMPLE_ROW_COUNT).toArrow())
    partition_count = choose_partition_count(table.rdd.getNumPartitions())
    columns = [table[index].alias(role) for role, index in batch_reader.column_indices.items()]

    def read_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task_index = TaskContext.get().partitionId()
        read_frames = partial(batch_reader.read_frames, task_index, batches)
        for record in run_task(
            task_index, _scan_task(scan, partition_count, task_index, read_frames)
        ):
            yield pa.record_batch({"record": [pickle.dumps(record)]})

    rows = table.select(columns).mapInArrow(read_batches, "record binary").rdd
    return rows.map(lambda row: pickle.loads(row[0])), partition_count
