"""Counting rows and collecting tags. Memory grows with the distinct keys, not with the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import add

import numpy as np
import polars as pl

from howdah.core.errors import UsageError
from howdah.core.ids import IdMap, build_natural_sort_keys, parse_small_integers
from howdah.core.messages import OptionRef, format_count
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import CatalogOptions, ReadOptions, SummaryOptions
from howdah.core.progress import logger
from howdah.core.sparse import Array
from howdah.core.types import LogSource
from howdah.data.catalog_reader import load_catalog, resolve_catalog_source
from howdah.data.partitioning import collect_partitions, sort_frames, split_frame
from howdah.data.protocols import BatchSource, Dataset, Engine
from howdah.data.results import ResultBatch, ResultTable
from howdah.io.inference.column_names import Role
from howdah.io.log_reader import LogReader

type Counts = pl.DataFrame | Array  # an array is indexed by its keys, which are small integers

MERGE_ROWS = 1 << 22
_TAG_TYPE = pl.Categorical(pl.Categories("tags", "howdah"))


@dataclass(frozen=True)
class _Summary:
    roles: tuple[Role, ...]  # the key, and then "tag" if tags are collected
    fold_case: bool

    @property
    def key(self) -> Role:
        return self.roles[0]

    def count_batch(self, frame: pl.DataFrame) -> Counts:
        key, *others = self.roles
        integers = parse_small_integers(frame[key])
        keys = frame[key].cast(pl.String) if integers is None else pl.Series(key, integers)
        if not others and integers is not None and integers.max() <= 8 * len(integers):
            return np.bincount(integers)
        # The merge does the grouping: few keys repeat here, and they would retain all of the text.
        counts = frame.select(keys, *others, count=1)
        if self.fold_case and "tag" in self.roles:
            counts = counts.with_columns(pl.col("tag").cast(pl.String).str.to_lowercase())
        return counts.with_columns(pl.col("count").cast(pl.Int64), pl.col(others).cast(_TAG_TYPE))

    def merge_counts(self, parts: Iterable[Counts]) -> pl.DataFrame:
        """Keys stay integers, which group faster, unless those of some part are text."""
        pending: list[pl.DataFrame] = []
        row_count, histogram = 0, np.zeros(0, np.int64)
        for part in parts:
            if isinstance(part, pl.DataFrame):
                pending.append(part)
                row_count += part.height
                if row_count > max(MERGE_ROWS, 4 * pending[0].height):
                    pending, row_count = [_sum_counts(pending)], 0
            else:
                shorter, histogram = sorted((histogram, part), key=len)
                histogram[: len(shorter)] += shorter
        if len(keys := np.flatnonzero(histogram)):
            pending.append(pl.DataFrame({self.key: keys.astype("u4"), "count": histogram[keys]}))
        schema = [*((role, pl.String) for role in self.roles), ("count", pl.Int64)]
        return _sum_counts(pending) if pending else pl.DataFrame(schema=schema)

    def scan_counts(self, source: BatchSource, count: int) -> Iterable[tuple[int, pl.DataFrame]]:
        return split_frame(self.merge_counts(source.map_batches(self.count_batch)), self.key, count)

    def build_frame(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        """Return a row for each key, as text."""
        counts = parts[0] if len(parts) == 1 else self.merge_counts(parts)
        return (_collect_tags(counts) if self.roles[1:] else counts).cast({self.key: pl.String})

    def build_sort_keys(self, is_numeric: bool) -> list[pl.Expr]:
        by_count = [] if self.roles[1:] else [-pl.col("count")]
        return by_count + build_natural_sort_keys(self.key, is_numeric)


def _sum_counts(parts: list[pl.DataFrame]) -> pl.DataFrame:
    counts = pl.concat(parts, how="vertical_relaxed")
    if counts.schema.dtypes()[:2] != [pl.UInt32, _TAG_TYPE]:
        return counts.lazy().group_by(pl.exclude("count")).sum().collect(engine="streaming")
    # One key groups twice as fast as two.
    pair = pl.col("item").cast(pl.UInt64) * 2**32 + pl.col("tag").to_physical()
    item, tag = (half.cast(pl.UInt32) for half in (pl.col("pair") // 2**32, pl.col("pair") % 2**32))
    sums = counts.lazy().group_by(pair=pair).agg(pl.sum("count"))
    columns = item.alias("item"), tag.cat.to(_TAG_TYPE).alias("tag"), "count"
    return sums.select(columns).collect(engine="streaming")


def _collect_tags(counts: pl.DataFrame) -> pl.DataFrame:
    # Ranking the distinct tags first leaves only integers to sort.
    tags = counts.select(pl.col("tag").unique()).with_columns(text=pl.col("tag").cast(str))
    ranks = tags.sort(pl.col("text").str.to_lowercase(), "text").with_row_index("rank")
    return (
        counts.join(ranks, "tag").sort(-pl.col("count"), "rank").group_by("item").agg(tags="text")
    )


def count_rows(engine: Engine, source: LogSource, options: ParsedOptions) -> ResultTable:
    by, options = options[SummaryOptions].by, resolve_catalog_source(options, source)
    if options[CatalogOptions].catalog is not None and by != "item":
        raise UsageError(
            t"{OptionRef('catalog')} adds titles to items, so it needs {OptionRef('by', 'item')}."
        )
    return _summarize_log(engine, source, options, (by,))


def collect_tags(engine: Engine, source: LogSource, options: ParsedOptions) -> ResultTable:
    return _summarize_log(engine, source, resolve_catalog_source(options, source), ("item", "tag"))


def _summarize_log(
    engine: Engine, source: LogSource, options: ParsedOptions, roles: tuple[Role, ...]
) -> ResultTable:
    summary, top = _Summary(roles, options[SummaryOptions].fold_case), options[SummaryOptions].top
    reader, key = LogReader(source, options[ReadOptions], roles), summary.key
    frames = engine.scan_log(reader, summary.scan_counts).map(summary.build_frame).persist()
    logger.info(reader.format_summary(format_count(frames.aggregate(len, add), key)))
    dtype, titles = reader.statistics.dtypes[key], None
    frames = sort_frames(frames, key, summary.build_sort_keys)
    if options[CatalogOptions].catalog is not None:  # the items are few enough for one process
        items = pl.concat(collect_partitions(frames, lambda frame: frame["item"]))
        catalog = load_catalog(options, items)
        titles = catalog and engine.broadcast(
            pl.DataFrame({"item": items, "title": catalog.titles})
        )

    def finish_frame(frame: pl.DataFrame) -> pl.DataFrame:
        if titles:
            frame = frame.join(titles.value, "item", "left", maintain_order="left")
        return frame.with_columns(IdMap(frame[key], dtype).typed.alias(key))

    frames = _take_first_rows(frames, top) if top else frames
    batches = frames.map(lambda frame: [ResultBatch(finish_frame(frame))])
    return ResultTable(engine, batches, lambda: finish_frame(summary.build_frame([])))


def _take_first_rows(frames: Dataset[pl.DataFrame], row_count: int) -> Dataset[pl.DataFrame]:
    heads = frames.map_indexed(lambda i, frame: [(0, (i, frame.head(row_count)))]).shuffle(iter, 1)
    return heads.map(
        lambda pairs: pl.concat(frame for _, frame in sorted(dict(pairs).items())).head(row_count)
    )
