"""The Engine protocol on a Spark session."""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import polars as pl
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from howdah.core.ids import IdMap, normalize_ids
from howdah.core.types import IdSource
from howdah.data.protocols import Broadcast, Dataset, LogScanner
from howdah.engines.spark.dataset import SparkDataset
from howdah.engines.spark.errors import unwrap_result
from howdah.engines.spark.scanning import scan_log
from howdah.engines.spark.session import open_session
from howdah.io.id_lists import is_id_file, load_ids
from howdah.io.log_reader import LogReader
from howdah.io.sources import is_path, is_spark_table
from howdah.io.urls import is_url


class SparkEngine:
    is_distributed = True

    def __init__(self, session: Any, master: str | None) -> None:
        self._given_session, self._master = session, master

    @cached_property
    def session(self) -> Any:
        """Opened on first use, so that an invalid job fails before a JVM starts."""
        return self._given_session or open_session(self._master)

    @property
    def parallelism(self) -> int:
        return int(self.session.sparkContext.defaultParallelism)

    def distribute[P](self, partitions: Sequence[P]) -> SparkDataset[P]:
        return SparkDataset(self.session.sparkContext.parallelize(partitions, len(partitions)))

    def broadcast[T](self, value: T) -> Broadcast[T]:
        return cast(Broadcast[T], self.session.sparkContext.broadcast(value))

    def scan_log[M](
        self, reader: LogReader, scan: LogScanner[M], partition_count: int | None = None
    ) -> SparkDataset[list[M]]:
        return scan_log(self.session, reader, scan, partition_count)

    def read_user_ids(
        self, source: IdSource, known_users: Dataset[IdMap]
    ) -> SparkDataset[pl.Series]:
        if is_spark_table(source):
            table = cast(Any, source)
            rows = table.select("user" if "user" in table.columns else table.columns[0]).rdd.glom()
            return SparkDataset(rows.map(lambda part: normalize_ids(row[0] for row in part)))
        if not is_id_file(source):
            return self.distribute([normalize_ids(source)])
        if is_path(source) and not is_url(str(source)):
            source = Path(str(source)).absolute()  # an executor has another working directory
        no_ids = pl.Series(dtype=pl.String)
        return self.distribute([source]).map(lambda file: load_ids(file, "user", no_ids))

    def create_table(self, frames: Dataset[Iterable[pl.DataFrame]], template: pl.DataFrame) -> Any:
        """The table is lazy, so an error in it surfaces as a failed Spark job."""
        schema = from_arrow_schema(_to_arrow(template).schema)
        arrow_schema = to_arrow_schema(schema)

        def deserialize_frames(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for data in (cell.as_py() for batch in batches for cell in batch.column(0)):
                yield from _to_arrow(pl.read_ipc(io.BytesIO(data))).cast(arrow_schema).to_batches()

        records = cast(SparkDataset[Any], frames).flatten_records().map(unwrap_result)
        serialized = records.map(lambda frame: (frame.write_ipc(None).getvalue(),))
        table = self.session.createDataFrame(serialized, "frame binary")
        return table.mapInArrow(deserialize_frames, schema)


def _to_arrow(frame: pl.DataFrame) -> pa.Table:
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
