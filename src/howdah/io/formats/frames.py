"""Tables with typed columns: Parquet and Arrow files, Delta tables and in-memory tables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
lazy import deltalake
lazy import pandas

from howdah.core.errors import DataError, create_missing_extra_error
from howdah.core.ids import cast_ids_to_text, normalize_id
from howdah.io.compression import create_corrupt_file_error
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample
from howdah.io.sources import IN_MEMORY_NAME
from howdah.io.tables import (
    Batch,
    BatchTask,
    ColumnSelection,
    FormatDescription,
    Table,
    build_batch,
)

_BATCH_ROW_COUNT = 1 << 19
_UNSUPPORTED_ARROW_TYPES = ("decimal256", "month_day_nano_interval")

# Arrow allows a time zone such as +05:30, on which Polars panics unless this variable is set.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


class FrameTable(Table):
    """A table that Polars can scan. Its columns keep their types."""

    row_noun = "row"

    def __init__(
        self, name: str, frame: pl.LazyFrame, format_name: str, first_row: int = 1
    ) -> None:
        self.name, self.format_name = name, format_name
        self._frame, self._first_row = frame, first_row
        head = self._collect_frame(frame.head(SAMPLE_ROW_COUNT))
        self.sample = TableSample(name, head.columns, format_sample_rows(head), head.width)

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        selected = self._frame.select(**{name: pl.nth(index) for name, index in selection.items()})
        if self.format_name == "delta":  # the order of its files may differ between scans
            selected = self._collect_frame(selected).lazy()
        row_count = self._collect_frame(selected.select(pl.len())).item()
        starts = range(0, row_count, _BATCH_ROW_COUNT)
        return (partial(self._read_batch, selected, start, selection) for start in starts)

    def describe_format(self) -> FormatDescription:
        return {"format": self.format_name}

    def read_typed_columns(self, lines: pl.Series) -> dict[int, pl.Series]:
        """Return the rows at `lines` of each numeric, Boolean, date or list column, by index."""
        dtypes = enumerate(self._frame.collect_schema().dtypes())
        selection = {str(index): pl.nth(index) for index, dtype in dtypes if _is_typed(dtype)}
        frame = self._collect_frame(self._frame.select(**selection))
        columns = (_convert_column(c) if c.dtype == pl.Datetime else c for c in frame)
        return {int(column.name): column.gather(lines - self._first_row) for column in columns}

    def _read_batch(self, selected: pl.LazyFrame, start: int, selection: ColumnSelection) -> Batch:
        frame = self._collect_frame(selected.slice(start, _BATCH_ROW_COUNT))
        return convert_batch(frame, self.sample, selection, self._first_row + start)

    def _collect_frame(self, frame: pl.LazyFrame) -> pl.DataFrame:
        with _translate_errors(self.name):
            return frame.collect()


def convert_batch(
    frame: pl.DataFrame, sample: TableSample, selection: ColumnSelection, first_row: int
) -> Batch:
    """`frame` has the columns of `selection`, in their source's types."""
    frame = pl.DataFrame([_convert_selected_column(c, sample, selection[c.name]) for c in frame])
    return build_batch(frame, {name: index for index, name in enumerate(selection)}, first_row)


def _convert_selected_column(column: pl.Series, sample: TableSample, index: int) -> pl.Series:
    is_id = column.name in ("user", "item")
    if is_id and column.dtype in (pl.Categorical, pl.Enum):
        return column  # results keep the type of their ids
    converted = _convert_column(column)
    if converted.dtype == pl.Null != column.dtype and (is_id or column.name == "value"):
        raise DataError(
            f"{sample.name}: the {column.name} column {sample.columns[index].label} has "
            f"the type {column.dtype}. Convert it to text or numbers.",
            source=sample.name,
        )
    return converted.cast(pl.String) if converted.dtype == pl.Null else converted


def format_sample_rows(frame: pl.DataFrame) -> list[list[str]]:
    columns = (_convert_column(column) for column in frame.head(SAMPLE_ROW_COUNT))
    texts = [cast_ids_to_text(column).fill_null("") for column in columns]
    return [list(row) for row in zip(*texts, strict=True)]


def _is_typed(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric() or dtype.inner in (pl.String, pl.Categorical, pl.Enum)
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime)


def _convert_column(column: pl.Series) -> pl.Series:
    """Return `column` as text, numbers or times, or as nulls if its type has no such form."""
    dtype = column.dtype
    if isinstance(dtype, pl.BaseExtension) and dtype.ext_storage() in (pl.String, pl.Binary):
        return _convert_column(column.ext.storage())
    if dtype in (pl.Binary, pl.Object, pl.Categorical, pl.Enum):
        return cast_ids_to_text(column).alias(column.name)
    if dtype == pl.List(pl.String):
        return column.list.join("|")
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if dtype.is_nested() or isinstance(dtype, pl.BaseExtension):
        return pl.Series(column.name, dtype=pl.Null).extend_constant(None, len(column))
    return column


def open_arrow_stream(name: str, data: bytes) -> FrameTable:
    with _translate_errors(name):
        return FrameTable(name, pl.read_ipc_stream(data).lazy(), "arrow")


def open_delta_table(name: str, path: Path, *, in_memory: bool) -> FrameTable:
    """Read the current version. Only `in_memory` is the row order the same in each scan."""
    try:
        delta_error = deltalake.exceptions.DeltaError
    except ImportError as error:
        raise create_missing_extra_error(f"{name} is a Delta table, which", "delta") from error
    try:
        with _translate_errors(name):
            frame = pl.scan_delta(deltalake.DeltaTable(path))
            return FrameTable(name, frame.collect().lazy() if in_memory else frame, "delta")
    except delta_error as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{name} is not a readable Delta table ({cause}).", source=name) from error


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        if name == IN_MEMORY_NAME:
            raise DataError(f"Cannot read {name} ({cause}).", source=name) from error
        raise create_corrupt_file_error(name, cause) from error


def _convert_pandas_frame(data: Any) -> pl.DataFrame:
    """A column of objects may contain both 7 and "7", or UUIDs, bytes and decimals."""

    def convert_series(series: Any) -> pl.Series:
        if series.dtype.name.startswith("period"):
            series = series.dt.to_timestamp()
        elif series.dtype.name == "category" and series.cat.categories.dtype.name == "object":
            series = series.astype(object)
        if series.dtype.name == "object":
            if pandas.api.types.infer_dtype(series) not in ("string", "integer"):
                series = series.map(normalize_id, na_action="ignore")
            series = series.astype("string")
        return _convert_foreign_column(series)

    return pl.DataFrame([convert_series(series).alias(str(name)) for name, series in data.items()])


def _convert_foreign_column(column: Any) -> pl.Series:
    """Polars lacks a few Arrow types, which must not matter in a column that the job ignores."""
    is_arrow = hasattr(column, "to_pylist")
    arrow_type = column.type if is_arrow else getattr(column.dtype, "pyarrow_dtype", "")
    if str(arrow_type).startswith(_UNSUPPORTED_ARROW_TYPES):
        values = column.to_pylist() if is_arrow else list(column.to_numpy(object, na_value=None))
        return pl.Series([v if v is None else normalize_id(v) for v in values], dtype=pl.String)
    return pl.Series(column)


def wrap_in_memory_table(data: Any, first_row: int = 1) -> FrameTable:
    """Wrap a Polars, pandas or Arrow table, or a SciPy sparse matrix of users by items.

    `data` is duck-typed, since pandas, PyArrow and SciPy are not dependencies.
    """
    with _translate_errors(IN_MEMORY_NAME):
        return FrameTable(IN_MEMORY_NAME, _convert_table(data).lazy(), "table", first_row)


def _convert_table(data: Any) -> pl.DataFrame:
    if hasattr(data, "tocoo"):
        entries = data.tocoo()
        return pl.DataFrame({"user": entries.row, "item": entries.col, "value": entries.data})
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if type(data).__module__.startswith("pandas") and hasattr(data, "columns"):
        return _convert_pandas_frame(data)
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "columns"):
        columns = zip(data.column_names, data.columns, strict=True)
        return pl.DataFrame([_convert_foreign_column(c).alias(name) for name, c in columns])
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    raise DataError(
        f"Cannot read a {type(data).__name__}. Expected a path, a Polars, pandas or Arrow "
        "table, or a SciPy sparse matrix."
    )
