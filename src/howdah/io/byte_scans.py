"""Vectorized scans of a block's bytes, which are much faster than checks of its parsed cells.

A scan lets Polars parse only the selected columns, and ids as integers, without missing a row
that has too many fields or changing an id such as 007.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from howdah.core.sparse import Array

SLICE_BYTES = 1 << 19  # keeps temporaries in the CPU cache; a multiple of 8, for np.packbits
_MAX_LOCATED_CELLS = 2000  # above this count, parsing every cell as text is faster
_LF, _CR, _QUOTE, _ZERO, _NINE = b'\n\r"09'


class BlockScan(NamedTuple):
    is_quoted: bool
    separator_count: int  # outside quotes
    has_canonical_integers: bool  # no cell of an integer column starts like 007, +7 or " 7"


def iterate_slices(data: bytes) -> Iterator[Array]:
    array = np.frombuffer(data, np.uint8)
    return (array[start : start + SLICE_BYTES] for start in range(0, len(data), SLICE_BYTES))


def _iterate_byte_pairs(data: bytes) -> Iterator[tuple[int, Array, Array]]:
    """Yield each slice's offset, its bytes and their successors. The final byte is omitted."""
    array = np.frombuffer(data, np.uint8)
    for start in range(0, len(data) - 1, SLICE_BYTES):
        window = array[start : start + SLICE_BYTES + 1]
        yield start, window[:-1], window[1:]


def count_byte(data: bytes, byte: bytes) -> int:
    """Equivalent to `data.count(byte)`, but several times faster and releases the GIL."""
    return sum(int(np.count_nonzero(window == byte[0])) for window in iterate_slices(data))


def count_control_bytes(data: bytes) -> int:
    return sum(int(np.count_nonzero(window < 32)) for window in iterate_slices(data))


def normalize_line_endings(data: bytes) -> bytes:
    """Replace each CR that no LF follows with LF. A final CR stays: its LF may be read next."""
    if b"\r" not in data:
        return data
    normalized = None
    for start, current, following in _iterate_byte_pairs(data):
        if (is_bare_cr := (current == _CR) & (following != _LF)).any():
            normalized = np.frombuffer(data, np.uint8).copy() if normalized is None else normalized
            normalized[start + np.flatnonzero(is_bare_cr)] = _LF
    return data if normalized is None else normalized.tobytes()


def scan_unquoted(data: bytes, separator: bytes, integer_columns: frozenset[int]) -> BlockScan:
    """Scan lines without quotes. Cells are examined only if there are `integer_columns`."""
    separator_count, candidate_offsets = 0, [np.zeros(1, np.intp)]
    for start, current, following in _iterate_byte_pairs(data):
        is_boundary = current == separator[0]
        separator_count += int(np.count_nonzero(is_boundary))
        if integer_columns:
            if 0 in integer_columns:
                is_boundary |= current == _LF
            is_boundary &= following <= _ZERO
            if is_boundary.any():
                candidate_offsets.append(start + 1 + np.flatnonzero(is_boundary))
    is_canonical = _are_integers_canonical(
        np.concatenate(candidate_offsets), data, separator, integer_columns, is_quoted=False
    )
    return BlockScan(False, separator_count, is_canonical)


def scan_quoted(data: bytes, separator: bytes, integer_columns: frozenset[int]) -> BlockScan | None:
    """Scan lines with quotes. Return None unless each quoted field is whole and on one line.

    It uses bitmaps with one bit for each byte, and is slower than `scan_unquoted`.
    """
    quotes, separators, line_ends, low_bytes = _build_bitmaps(data, separator)
    in_quotes = _compute_prefix_xor(quotes)  # a doubled quote closes the field and reopens it
    opening, closing = quotes & in_quotes, quotes & ~in_quotes
    content = ~(quotes | separators | line_ends)
    misplaced_quotes = opening & _shift_bitmap(content) | content & _shift_bitmap(closing)
    if (misplaced_quotes | line_ends & in_quotes).any():
        return None
    separators &= ~in_quotes
    cell_starts = _shift_bitmap(separators | line_ends | opening)
    cell_starts[0] |= 1
    candidate_offsets = _find_set_bits(cell_starts & low_bytes & ~(quotes | separators | line_ends))
    is_canonical = _are_integers_canonical(
        candidate_offsets, data, separator, integer_columns, is_quoted=True
    )
    return BlockScan(True, int(np.bitwise_count(separators).sum()), is_canonical)


def _are_integers_canonical(
    candidate_offsets: Array,
    data: bytes,
    separator: bytes,
    integer_columns: frozenset[int],
    *,
    is_quoted: bool,
) -> bool:
    """`candidate_offsets` has the offset of each cell whose first byte is at most "0"."""
    array = np.frombuffer(data, np.uint8)
    first, second = array[candidate_offsets], array.take(candidate_offsets + 1, mode="clip")
    is_lossy = (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
    # Without quotes, a separator at the start of a cell means that the cell is empty.
    for prefix in set(b"+ \t") - set(b"" if is_quoted else separator):
        is_lossy |= first == prefix
    offsets = candidate_offsets[is_lossy]
    if not integer_columns or len(offsets) > _MAX_LOCATED_CELLS:
        return False
    # A value such as 007 in a text column does not affect the integer columns.
    return integer_columns.isdisjoint(
        _find_column_index(int(offset), data, separator, is_quoted) for offset in offsets
    )


def _find_column_index(offset: int, data: bytes, separator: bytes, is_quoted: bool) -> int:
    prefix = data[data.rfind(b"\n", 0, offset) + 1 : offset]
    return (b"".join(prefix.split(b'"')[::2]) if is_quoted else prefix).count(separator)


def _build_bitmaps(data: bytes, separator: bytes) -> Array:
    """Return four bitmaps: the quotes, the separators, the line ends, and the bytes up to "0"."""
    bitmaps = np.zeros((4, -(-len(data) // 64) * 8), np.uint8)
    starts = range(0, bitmaps.shape[1], SLICE_BYTES // 8)
    for start, window in zip(starts, iterate_slices(data), strict=False):
        is_line_end = (window == _LF) | (window == _CR)
        masks = window == _QUOTE, window == separator[0], is_line_end, window <= _ZERO
        for bitmap, mask in zip(bitmaps, masks, strict=True):
            packed = np.packbits(mask, bitorder="little")
            bitmap[start : start + len(packed)] = packed
    return bitmaps.view("<u8")


def _find_set_bits(bitmap: Array) -> Array:
    word_indices = np.flatnonzero(bitmap != 0)
    bits = np.unpackbits(bitmap[word_indices].view(np.uint8), bitorder="little")
    bit_indices = np.flatnonzero(bits.view(bool))
    offsets: Array = word_indices[bit_indices // 64] * 64 + bit_indices % 64
    return offsets


def _shift_bitmap(bitmap: Array) -> Array:
    """Move bit i to bit i + 1."""
    shifted = bitmap << 1
    shifted[1:] |= bitmap[:-1] >> 63
    return shifted


def _compute_prefix_xor(bitmap: Array) -> Array:
    """Bit i of the result is the parity of bits 0 to i."""
    for shift in (1, 2, 4, 8, 16, 32):
        bitmap = bitmap ^ bitmap << shift
    bitmap[1:] ^= -np.bitwise_xor.accumulate(bitmap[:-1] >> 63)
    return bitmap
