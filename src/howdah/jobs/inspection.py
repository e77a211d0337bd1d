"""How a log was read, and what it holds."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TypedDict, cast

import numpy as np
import polars as pl

from howdah.core.options import ReadOptions
from howdah.core.sparse import Array
from howdah.core.types import LogSource
from howdah.data.log_loader import index_log, open_log
from howdah.data.protocols import Engine

_SAMPLE_ROW_COUNT = 5
_MAX_BINS = 12


class ColumnReport(TypedDict):
    name: str
    number: int  # from 1


class HistogramBin(TypedDict):
    least: float
    most: float
    count: int


class LogReport(TypedDict):
    source: str
    dialect: Mapping[str, object]
    columns: dict[str, ColumnReport]
    first_rows: list[dict[str, str]]
    rows: int
    users: int
    items: int
    skipped: int
    skipped_for: dict[str, int]
    repeats: int
    repeats_merged_by: str
    period: list[str] | None
    values: list[HistogramBin]
    items_per_user: list[HistogramBin]
    users_per_item: list[HistogramBin]


def inspect_log(engine: Engine, source: LogSource, options: ReadOptions) -> LogReport:
    reader = open_log(source, options)
    log, schema = index_log(engine, reader).get_only_partition(), reader.schema
    roles = [role for role in reader.labels if role != "value" or log.has_values]
    roles += [role for role in schema.columns if role in ("event", "tag")]
    columns = {role: schema.columns[role] for role in roles}
    times = np.empty(0) if log.times is None else log.times[~np.isnan(log.times)]
    return {
        "source": reader.name,
        "dialect": reader.describe_format(),
        "columns": {
            role: {"name": column.label, "number": column.index + 1}
            for role, column in columns.items()
        },
        "first_rows": [
            {role: row[column.index] for role, column in columns.items()}
            for row in schema.sample.rows[:_SAMPLE_ROW_COUNT]
        ],
        "rows": reader.statistics.row_count,
        "users": len(log.users),
        "items": len(log.items),
        "skipped": reader.statistics.skipped_counts.total(),
        "skipped_for": dict(reader.statistics.skipped_counts),
        "repeats": reader.statistics.row_count - len(log),
        "repeats_merged_by": log.metadata.repeat_rule,
        "period": [_format_time(times.min()), _format_time(times.max())] if len(times) else None,
        "values": _build_histogram(log.by_user.values[~np.isnan(log.by_user.values)]),
        "items_per_user": _build_histogram(log.by_user.lengths),
        "users_per_item": _build_histogram(log.user_counts),
    }


def _format_time(seconds: float) -> str:
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    except OverflowError:
        return f"{seconds:g}"
    return time.isoformat(" ", "seconds")


def _build_histogram(numbers: Array) -> list[HistogramBin]:
    """Return a bin for each distinct number if they are few, and otherwise logarithmic bins."""
    counts, key = pl.Series("number", numbers).value_counts(), pl.col("number")
    if counts.height > _MAX_BINS:
        positive = key.filter(key > 0)
        scale = (key / positive.min()).log() / (positive.max() / positive.min() * 1.001).log()
        key = pl.when(key > 0).then((scale * (_MAX_BINS - 2)).floor()).otherwise(key.sign() - 1)
    bins = counts.group_by(bin=key).agg(
        least=pl.min("number"), most=pl.max("number"), count=pl.sum("count")
    )
    return cast(list[HistogramBin], bins.sort("least").drop("bin").to_dicts())
