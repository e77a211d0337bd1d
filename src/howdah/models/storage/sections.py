"""Encoding texts and matrices as sections, and validating them when they are decoded.

A checksum can be forged, and kernels check no index. So every index is checked here.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import IO

import numpy as np
import polars as pl

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.ids import IdMap, IdType
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.attribute_codec import decode_attributes, encode_attributes
from howdah.data.catalog import Catalog
from howdah.data.protocols import Dataset
from howdah.models.storage.container import Chunks, require

type Sections = Mapping[str, Array]

_INTEGER_TYPES = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
_ID_TYPES = {name: getattr(pl, name) for name in (*_INTEGER_TYPES, "Float32", "Float64", "String")}


def encode_array(array: Array, dtype: str) -> Array:
    return np.ascontiguousarray(array, dtype).view(np.uint8)


def encode_texts(texts: pl.Series) -> Array:
    """UTF-8, with a NUL after each text."""
    if texts.str.contains("\0", literal=True).any():
        raise DataError("An id or title holds a NUL character, which a model file cannot store.")
    return np.frombuffer((texts + "\0").str.join().item().encode(), np.uint8)


def encode_matrix(name: str, matrix: SparseMatrix, *, has_values: bool = True) -> dict[str, Array]:
    matrix = matrix.to_contiguous()
    sections = {
        f"{name}.lengths": encode_array(matrix.lengths, "<u4"),
        f"{name}.columns": encode_array(matrix.columns, "<u4"),
    }
    return (
        sections | {f"{name}.values": encode_array(matrix.values, "<f4")}
        if has_values
        else sections
    )


def format_id_type(dtype: IdType) -> str:
    return str(dtype) if str(dtype) in _ID_TYPES else "String"


def concatenate_sections(partitions: Dataset[Sections], stack: ExitStack) -> dict[str, Chunks]:
    """Join each section over all partitions. Several are spooled, so that only one is in memory."""
    if partitions.partition_count == 1:
        return {name: [array.data] for name, array in next(partitions.iterate()).items()}
    spools: dict[str, IO[bytes]] = {}
    for sections in partitions.iterate():
        for name, array in sections.items():
            if name not in spools:
                spools[name] = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            spools[name].write(array.data)
    return {name: _read_spool(spool) for name, spool in spools.items()}


def _read_spool(spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    return iter(lambda: spool.read(1 << 24), b"")


def decode_texts(section: Array) -> pl.Series:
    return pl.Series([section.tobytes().decode()]).str.split("\0").explode()[:-1]


def decode_ids(section: Array, type_name: str) -> IdMap:
    ids = IdMap(decode_texts(section), _ID_TYPES[type_name])
    require(0 < len(ids) == ids.texts.n_unique(), "its ids are missing or repeated")
    return ids


def decode_finite(sections: Sections, name: str, dtype: str, length: int) -> Array:
    values, bound = sections[name].view(dtype), limits.MAX_VALUE * limits.MAX_ROWS
    is_bounded = not len(values) or (-bound <= values.min() and values.max() <= bound)
    require(len(values) == length and is_bounded, f"{name} has a wrong length or invalid values")
    return values


def decode_matrix(
    sections: Sections,
    name: str,
    shape: tuple[int, int],
    *,
    has_values: bool = True,
    may_repeat: bool = False,
) -> SparseMatrix:
    lengths, columns = (sections[f"{name}.{part}"].view("<u4") for part in ("lengths", "columns"))
    has_shape = len(lengths) == shape[0] and lengths.sum(dtype=np.uint64) == len(columns)
    require(has_shape and (not len(columns) or columns.max() < shape[1]), f"{name} is out of range")
    require(may_repeat or lengths.max(initial=0) <= shape[1], f"{name} repeats entries")
    matrix = SparseMatrix.from_lengths(lengths, columns)
    if not has_values:
        return matrix
    return matrix.with_values(decode_finite(sections, f"{name}.values", "<f4", len(columns)))


def encode_catalog(catalog: Catalog) -> Sections:
    return {
        "titles": encode_texts(catalog.titles),
        "category_names": encode_texts(pl.Series(catalog.category_names, dtype=pl.String)),
        **encode_matrix("categories", catalog.categories, has_values=False),
        "attributes": np.frombuffer(encode_attributes(catalog), np.uint8),
    }


def decode_catalog(
    sections: Sections, item_ids: pl.Series, text_columns: tuple[str, ...] = ()
) -> Catalog | None:
    if "titles" not in sections:
        return None
    titles, item_count = decode_texts(sections["titles"]), len(item_ids)
    require(len(titles) == item_count, "the titles do not match the items")
    names = decode_texts(sections["category_names"]).to_list()
    categories = decode_matrix(sections, "categories", (item_count, len(names)), has_values=False)
    attributes = pl.DataFrame(height=item_count)
    if "attributes" in sections:
        attributes = decode_attributes(sections["attributes"].data, item_count)
    return Catalog(titles, names, categories, item_ids, attributes, text_columns)
