"""The bytes of a catalog's attributes in a model file. Every later release must read this layout.

The payload is a sequence of blocks, each after its byte count as a little-endian uint64. The first
block is JSON: `[[name, type, dimension], ...]`. Each column then has a validity bitmap, most
significant bit first, and the blocks of its non-null values:

- a type in _NUMPY_TYPES: one array, with `dimension` elements for each embedding;
- "text": UTF-8, with a NUL after each text;
- "list": each list's length as a uint32, then all elements as "text";
- "null": none.

Only Python and NumPy parse the bytes, because Arrow readers trust the offsets in their input.
"""

import json
from collections.abc import Buffer, Iterator

import numpy as np
import polars as pl

from howdah.core import limits
from howdah.core.sparse import Array
from howdah.data.catalog import Catalog, build_lists, scatter_rows

_POLARS_TYPES: dict[str, pl.DataType] = {
    "null": pl.Null(),
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float": pl.Float64(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
    "text": pl.String(),
    "list": pl.List(pl.String),
}
_TYPE_NAMES = {dtype: name for name, dtype in _POLARS_TYPES.items()}
_NUMPY_TYPES = {
    "boolean": "u1",
    "integer": "<i8",
    "float": "<f8",
    "date": "<i4",  # days since 1970
    "datetime": "<i8",  # microseconds since 1970
    "embedding": "<f4",
}
_UNITS_PER_DAY = {"date": 1, "datetime": 86_400_000_000}
_MIN_DAY, _MAX_DAY = -719_162, 2_932_896  # the years 1 to 9999
_SIZE_BYTES = 8


def encode_attributes(catalog: Catalog) -> bytes:
    header, blocks = [], []
    for column in catalog.attributes:
        dimension = column.dtype.size if isinstance(column.dtype, pl.Array) else 0
        type_name = "embedding" if dimension else _TYPE_NAMES[column.dtype]
        header.append([column.name, type_name, dimension])
        blocks.append(np.packbits(column.is_not_null().to_numpy()).tobytes())
        blocks.extend(_encode_values(column.drop_nulls(), type_name))
    blocks.insert(0, json.dumps(header).encode())
    return b"".join(part for b in blocks for part in (len(b).to_bytes(_SIZE_BYTES, "little"), b))


def _encode_values(values: pl.Series, type_name: str) -> Iterator[bytes]:
    if type_name in _NUMPY_TYPES:
        yield values.to_physical().to_numpy().astype(_NUMPY_TYPES[type_name], copy=False).tobytes()
    elif type_name == "list":
        lengths = values.list.len()
        yield lengths.to_numpy().astype("<u4").tobytes()
        yield from _encode_values(values.filter(lengths > 0).explode(), "text")
    elif type_name == "text":
        texts = values.str.replace_all("\0", "\ufffd", literal=True) + "\0"
        yield texts.str.join().item().encode()


def decode_attributes(data: Buffer, row_count: int) -> pl.DataFrame:
    """Invert `encode_attributes`. Any other `data` is a ValueError."""
    blocks = _split_blocks(memoryview(data).cast("B"))
    try:
        header = json.loads(bytes(next(blocks)).decode())
        columns = [_decode_column(entry, blocks, row_count) for entry in header]
    except (StopIteration, RecursionError, TypeError) as error:
        raise ValueError("the attributes are truncated, or their header is invalid") from error
    _require(next(blocks, None) is None, "extra blocks")
    _require(len({column.name for column in columns}) == len(columns), "a repeated name")
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=row_count)


def _split_blocks(data: memoryview) -> Iterator[memoryview]:
    while data:
        stop = _SIZE_BYTES + int.from_bytes(data[:_SIZE_BYTES], "little")
        _require(stop <= len(data), "a truncated block")
        yield data[_SIZE_BYTES:stop]
        data = data[stop:]


def _decode_column(entry: list[object], blocks: Iterator[memoryview], row_count: int) -> pl.Series:
    name, type_name, dimension = entry
    if not (isinstance(name, str) and isinstance(type_name, str) and type(dimension) is int):
        raise TypeError(entry)
    name.encode()  # a lone surrogate is a ValueError
    bitmap = _decode_array(next(blocks), "u1", (row_count + 7) // 8)
    rows = np.flatnonzero(np.unpackbits(bitmap, count=row_count))
    values = _decode_values(blocks, type_name, dimension, len(rows))
    if len(rows) < row_count:
        values = scatter_rows(pl.DataFrame({"row": rows, "v": values}), "row", row_count)["v"]
    return values.alias(name)


def _decode_values(
    blocks: Iterator[memoryview], type_name: str, dimension: int, count: int
) -> pl.Series:
    if type_name == "embedding":
        is_valid = count > 0 and 0 < dimension <= limits.MAX_EMBEDDING_DIMENSION
        _require(is_valid, "an invalid embedding shape")
        return pl.Series(_decode_array(next(blocks), "<f4", count * dimension).reshape(count, -1))
    if type_name in _NUMPY_TYPES:
        array = _decode_array(next(blocks), _NUMPY_TYPES[type_name], count)
        if type_name in _UNITS_PER_DAY:
            days = array // _UNITS_PER_DAY[type_name]
            _require(bool(((days >= _MIN_DAY) & (days <= _MAX_DAY)).all()), "an invalid date")
        return pl.Series(array).cast(_POLARS_TYPES[type_name])
    if type_name == "list":
        lengths = _decode_array(next(blocks), "<u4", count)
        elements = _decode_values(blocks, "text", 0, int(lengths.sum(dtype=np.uint64)))
        return build_lists(elements, np.repeat(np.arange(count), lengths), count).fill_null([])
    if type_name == "text":
        texts = pl.Series([bytes(next(blocks)).decode()]).str.split("\0").explode()[:-1]
        _require(len(texts) == count, "a wrong number of texts")
        return texts
    _require(type_name == "null" and not count, "an unknown type")
    return pl.Series(dtype=pl.Null)


def _decode_array(block: memoryview, dtype: str, count: int) -> Array:
    _require(len(block) == count * np.dtype(dtype).itemsize, "a block of the wrong size")
    array = np.frombuffer(block, dtype).copy()  # aligned, and independent of a mapped file
    _require(bool(np.isfinite(array).all()), "a value that is not finite")
    return array


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"the attributes have {problem}")
