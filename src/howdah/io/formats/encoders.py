"""Encoding frames in each output format. No format lets a cell act as a command or a formula."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PurePath
from typing import IO, NamedTuple, cast

import polars as pl

from howdah.core.errors import DataError, UsageError
from howdah.core.messages import OptionRef, quote_text
from howdah.core.parallel import map_ordered
from howdah.core.progress import logger
from howdah.io.byte_scans import count_control_bytes
from howdah.io.urls import redact_url

TABLE_FORMATS = ("tsv", "csv", "parquet", "jsonl")  # each is also a file extension
_SLICE_ROW_COUNT = 1 << 17
_FORMATS_BY_SUFFIX = {".txt": "tsv", ".ndjson": "jsonl", ".pq": "parquet"}
_FORMATS_BY_SUFFIX |= {f".{name}": name for name in TABLE_FORMATS}
_CONTROL_ESCAPES = {chr(code): f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
_CONTROL_ESCAPES |= {"\t": "\\t", "\n": "\\n", "\r": "\\r"}
_CONTROL_TRANSLATION = str.maketrans(_CONTROL_ESCAPES)
ID_COLUMNS = ("user", "item", "similar", "together", "tag")
_FORMULA_PREFIX = r"^\s*[-+=@]"
_NON_FORMULA = r"^(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|@[\w.]+|[-+])$"


class EncodedRows(NamedTuple):
    row_count: int
    data: bytes | memoryview


class _EncodedFrame(NamedTuple):
    data: bytes
    altered_id: tuple[str, str] | None = None  # the first id that was escaped, before and after


def infer_output_format(path: str | None, output_format: str | None) -> str:
    """Return `output_format`, or else the format of the extension of `path`, or else TSV."""
    suffix = PurePath(path or "").suffix.lower()
    if output_format is None and suffix and suffix not in _FORMATS_BY_SUFFIX:
        name = redact_url(path or "")
        raise UsageError(
            t"{name}: the extension names no format. Use .tsv, .csv, .parquet or .jsonl, or set "
            t"{OptionRef('format')}.",
            source=name,
        )
    return output_format or _FORMATS_BY_SUFFIX.get(suffix, "tsv")


def write_frames(
    frames: Iterable[pl.DataFrame | EncodedRows],
    stream: IO[bytes],
    output_format: str,
    header: bool = True,
) -> int:
    """Write `frames` to `stream`, and return the row count. EncodedRows are written unchanged."""
    row_count = 0
    for rows in encode_frames(frames, output_format, header):
        stream.write(rows.data)  # unlike Polars' writers, this raises OSError on a full disk
        row_count += rows.row_count
    return row_count


def encode_frames(
    frames: Iterable[pl.DataFrame | EncodedRows], output_format: str, header: bool = True
) -> Iterator[EncodedRows]:
    """Encode on all threads. EncodedRows are not read ahead, so they may share a buffer."""
    for is_encoded, group in groupby(frames, lambda frame: isinstance(frame, EncodedRows)):
        if is_encoded:
            yield from cast("Iterator[EncodedRows]", group)
        else:
            yield from _encode_slices(cast("Iterator[pl.DataFrame]", group), output_format, header)
        header = False


def _encode_slices(
    frames: Iterable[pl.DataFrame], output_format: str, header: bool
) -> Iterator[EncodedRows]:
    if output_format == "parquet":
        frames = [pl.concat(frames)]
    else:
        frames = (part for frame in frames for part in _slice_frame(frame, output_format))

    def encode_slice(indexed_frame: tuple[int, pl.DataFrame]) -> tuple[int, _EncodedFrame]:
        index, frame = indexed_frame
        return frame.height, _encode_frame(frame, output_format, header and index == 0)

    has_warned = False
    for row_count, (data, altered_id) in map_ordered(encode_slice, enumerate(frames)):
        if altered_id and not has_warned:
            has_warned = True
            _warn_of_altered_id(*altered_id)
        yield EncodedRows(row_count, data)


def _warn_of_altered_id(original: str, written: str) -> None:
    is_formula = written.startswith("'") and not original.startswith("'")
    reason = "a spreadsheet would evaluate it" if is_formula else "it has a control character"
    logger.warning(
        f"The id {quote_text(original)} is written as {quote_text(written)}, because {reason}. "
        "A join would miss such ids. Parquet and JSON Lines keep every id exact."
    )


def _find_altered_id(frame: pl.DataFrame, cells: pl.DataFrame) -> tuple[str, str] | None:
    for name in ID_COLUMNS:
        if name in frame.columns and cells[name].dtype == pl.String:
            ids = frame[name].cast(pl.String)
            if len(indices := (ids != cells[name]).arg_true()):
                return ids[indices[0]], cells[name][indices[0]]
    return None


def _slice_frame(frame: pl.DataFrame, output_format: str) -> list[pl.DataFrame]:
    has_multirow_lines = output_format == "mahout" and "user" in frame.columns
    if has_multirow_lines or frame.is_empty():
        return [frame]
    return list(frame.iter_slices(_SLICE_ROW_COUNT))


def _encode_frame(frame: pl.DataFrame, output_format: str, header: bool) -> _EncodedFrame:
    buffer = io.BytesIO()
    match output_format:
        case "parquet":
            frame.write_parquet(buffer, compression="snappy")
        case "jsonl":
            frame.write_ndjson(buffer)
        case "csv":
            columns = (escape_column(_convert_to_cells(column), keep="\t\n") for column in frame)
            cells = pl.DataFrame([_escape_formulas(column) for column in columns])
            cells.write_csv(buffer, include_header=header)
            return _EncodedFrame(buffer.getvalue(), _find_altered_id(frame, cells))
        case "tsv":
            return _encode_tsv(frame, header)
        case _:
            return _encode_tsv(_TSV_CONVERTERS[output_format](frame), header=False)
    return _EncodedFrame(buffer.getvalue())


def _encode_tsv(frame: pl.DataFrame, header: bool) -> _EncodedFrame:
    """Counting the output's control bytes is ten times as fast as searching each cell."""

    def write_columns(columns: Iterable[pl.Series]) -> bytes:
        buffer = io.BytesIO()
        cells = pl.DataFrame(list(columns))
        cells.write_csv(buffer, separator="\t", quote_style="never", include_header=header)
        return buffer.getvalue()

    columns = [_convert_to_cells(column) for column in frame]
    data = write_columns(columns)
    has_controls = (
        count_control_bytes(data) != (frame.height + header) * frame.width
        or b"\x7f" in data
        or (b"\xc2" in data and re.search(b"\xc2[\x80-\x9f]", data))
    )
    if not has_controls:
        return _EncodedFrame(data)
    cells = pl.DataFrame([escape_column(column) for column in columns])
    return _EncodedFrame(write_columns(cells), _find_altered_id(frame, cells))


def _convert_to_cells(column: pl.Series) -> pl.Series:
    """Convert lists and categories to text, so that they are escaped too."""
    if isinstance(column.dtype, pl.List):
        return column.cast(pl.List(pl.String)).list.join("; ").replace("", None)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def escape_controls(text: str) -> str:
    """Replace control characters, such as tab, LF and ESC, with backslash escapes."""
    return text.translate(_CONTROL_TRANSLATION)


def escape_column(series: pl.Series, keep: str = "") -> pl.Series:
    """Apply `escape_controls` to a text column, except to the characters in `keep`."""
    if series.dtype != pl.String or not series.str.contains(r"\p{Cc}").any():
        return series
    escapes = {control: text for control, text in _CONTROL_ESCAPES.items() if control not in keep}
    return series.str.replace_many(escapes)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate."""
    if column.dtype != pl.String or not (has_prefix := column.str.contains(_FORMULA_PREFIX)).any():
        return column
    is_formula = (has_prefix & ~column.str.contains(_NON_FORMULA)).fill_null(False)
    return ("'" + column).zip_with(is_formula, column).alias(column.name)


def format_java_floats(series: pl.Series) -> pl.Series:
    """Format as Java does: `5.0` and `0.001`, but `5.684E-14` and `1.0E7` outside [1e-3, 1e7)."""
    texts, magnitudes = series.cast(pl.String), series.abs()
    indices = ((magnitudes >= 1e7) | ((magnitudes < 1e-3) & (magnitudes > 0))).arg_true()
    if indices.is_empty():
        return texts
    text = pl.first()
    digits = text.str.replace_all(r"e.*|[-.]", "").str.strip_chars("0")
    mantissa = digits.str.head(1) + "." + digits.str.slice(1).str.pad_end(1, "0")
    exponent = (text.cast(pl.Float64).abs() / mantissa.cast(pl.Float64)).log10().round()
    scientific = pl.format("{}{}E{}", text.str.extract("^(-?)"), mantissa, exponent.cast(pl.Int32))
    return texts.scatter(indices, texts.gather(indices).to_frame().select(scientific).to_series())


def _convert_to_mahout(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.with_columns(format_java_floats(frame["score"]))
    if "similar" in frame.columns:
        return frame.select("item", "similar", "score")
    users = frame["user"].filter(frame["rank"] == 1)
    for ids, reserved in ((users, r"\p{Cc}"), (frame["item"], r"[\p{Cc},:\[\]]")):
        ids = _convert_to_cells(ids)
        if ids.dtype == pl.String and len(invalid := ids.filter(ids.str.contains(reserved))):
            raise DataError(
                f"The id {quote_text(invalid[0])} contains a character that Mahout's format "
                "reserves. Write another format, as in: howdah recommend LOG > recommendations.tsv",
                value=invalid[0],
            )
    entries = frame.select(
        "user", list=(pl.col("rank") == 1).cum_sum(), entry=pl.format("{}:{}", "item", "score")
    )
    lists = entries.set_sorted("list").group_by("list", maintain_order=True)
    lines = lists.agg(pl.first("user"), pl.col("entry").str.join(","))
    return lines.select("user", pl.format("[{}]", "entry"))


def _convert_to_mrjob(frame: pl.DataFrame) -> pl.DataFrame:
    """Encode the keys as JSON, as mrjob's default protocol does."""
    keys = frame[:, 0].cast(pl.String)
    indices = keys.str.contains(r'[^ -~]|["\\]').arg_true()
    escaped_keys = [json.dumps(key) for key in keys.gather(indices)]
    return pl.DataFrame([('"' + keys + '"').scatter(indices, escaped_keys), frame["count"]])


def _convert_to_hadoop(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select("item", pl.col("tags").list.join(", "))


_TSV_CONVERTERS = {
    "mahout": _convert_to_mahout,
    "mrjob": _convert_to_mrjob,
    "hadoop": _convert_to_hadoop,
}
