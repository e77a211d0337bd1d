"""Assigning ids and rows to partitions, and sorting across them."""

from collections.abc import Callable, Iterable, Iterator
from operator import add, itemgetter

import polars as pl

from howdah.core.ids import IdMap, are_integers, normalize_ids
from howdah.core.types import IdSource
from howdah.data.protocols import Dataset, Engine

_SORT_SAMPLE_ROWS = 50  # from each partition


def hash_to_partitions(ids: pl.Series, partition_count: int) -> pl.Series:
    return (ids.cast(pl.String).hash(seed=0) % partition_count).cast(pl.UInt32)


def split_frame(
    frame: pl.DataFrame, key: str, partition_count: int
) -> Iterable[tuple[int, pl.DataFrame]]:
    """Split rows by the hash of their `key`, keeping their order."""
    if partition_count == 1:
        return [(0, frame)]
    partitions = hash_to_partitions(frame[key], partition_count).alias("_partition")
    return ((index, rows) for (index,), rows in frame.group_by(partitions))


def partition_user_ids(
    engine: Engine, source: IdSource, known_users: Dataset[IdMap]
) -> Dataset[pl.Series]:
    """Return the distinct ids of `source`, each in the partition that would hold that user."""
    count, empty = known_users.partition_count, pl.Series("user", dtype=pl.String)
    return (
        engine.read_user_ids(source, known_users)
        .shuffle(lambda ids: split_frame(ids.to_frame("user"), "user", count), count)
        .map(lambda frames: normalize_ids(pl.concat([empty, *(f["user"] for f in frames)])))
    )


def collect_partitions[P, T](dataset: Dataset[P], function: Callable[[P], T]) -> list[T]:
    """Return one small result for each partition, in order."""
    results = dataset.map_indexed(lambda i, part: [(i, function(part))]).aggregate(list, add)
    return [result for _, result in sorted(results, key=itemgetter(0))]


def sort_frames(
    frames: Dataset[pl.DataFrame], id_column: str, build_keys: Callable[[bool], list[pl.Expr]]
) -> Dataset[pl.DataFrame]:
    """Sort within and across partitions. `build_keys` is told whether every id is an integer.

    Rows with equal keys must be in one partition, and keep their order. Spark's repartitionByRange
    would convert each row to Java and back, and cannot compare ids as 128-bit integers.
    """
    count = frames.partition_count

    def sample_frame(frame: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
        sample = frame.gather_every(max(1, frame.height // _SORT_SAMPLE_ROWS))
        return sample, are_integers(frame[id_column].cast(pl.String))

    frames = frames.persist()
    samples, are_numeric = zip(*collect_partitions(frames, sample_frame), strict=True)
    keys = build_keys(all(are_numeric))

    def sort_frame(frame: pl.DataFrame) -> pl.DataFrame:
        # No key is null, but with nulls_last Polars packs the keys into one, which sorts faster.
        return frame.sort(keys, nulls_last=True, maintain_order=True)

    if count == 1:
        return frames.map(sort_frame)
    sample = sort_frame(pl.concat(samples))
    bounds = sample[[sample.height * i // count for i in range(1, count)] if sample.height else []]

    def split_by_range(frame: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        marked = pl.concat([bounds.with_columns(_bound=True), frame.with_columns(_bound=False)])
        ranges = sort_frame(marked).with_columns(_range=pl.col("_bound").cum_sum())
        for (index,), rows in ranges.filter(~pl.col("_bound")).group_by("_range"):
            yield index, rows.drop("_bound", "_range")

    return frames.shuffle(split_by_range, count).map(
        lambda parts: sort_frame(pl.concat([bounds.clear(), *parts]))
    )
