"""Decoding a byte stream in any encoding to blocks of complete UTF-8 lines."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import polars as pl
lazy import charset_normalizer

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.core.messages import MessageText, OptionRef
from howdah.io.byte_scans import count_byte, normalize_line_endings

BLOCK_BYTES = 8 << 20
_HEAD_BYTES = 1 << 17
_MIN_NUL_DISTANCE = 1000  # on average; compressed data has a NUL in every 256 bytes


class TextBlock(NamedTuple):
    """Complete lines, each ending in LF or CRLF."""

    data: bytes
    first_line: int

    def split_lines(self) -> pl.Series:
        return pl.read_lines(self.data).to_series().alias("text")

    def decode_first_lines(self, max_count: int) -> list[str]:
        end = self.data.find(b"\n", _HEAD_BYTES) + 1 or None
        return re.split("\r?\n", self.data[:end].decode(), maxsplit=max_count)[:-1]


class TextBlockReader:
    """Reads the blocks of one stream. `encoding` is None while all bytes have been ASCII."""

    def __init__(
        self,
        name: str,
        stream: io.BufferedReader,
        encoding: str | None,
        first_line: int = 1,
        *,
        is_local_file: bool = False,
    ) -> None:
        self.name, self.encoding = name, encoding
        self._stream, self._is_local_file = stream, is_local_file
        self._next_line = first_line

    def read_blocks(self) -> Iterator[TextBlock]:
        remainder = b""
        for chunk in self._decode_chunks():
            data = normalize_line_endings(remainder + chunk)
            self._check_no_nul(data)
            end = data.rfind(b"\n") + 1
            data, remainder = data[:end], data[end:]
            self._check_line_lengths(data, remainder)
            if data:
                yield TextBlock(self._clean_utf8(data) if self.encoding else data, self._next_line)
                self._next_line += count_byte(data, b"\n")

    def _decode_chunks(self) -> Iterator[bytes]:
        """Yield UTF-8 chunks. The last ends in LF, so that a small file is one block."""
        decoder = None
        while chunk := self._read_chunk():
            is_last = not self._stream.peek(1)
            # As signed integers, the bytes of ASCII text are all positive.
            if self.encoding is None and np.frombuffer(chunk, np.int8).min() <= 0:
                self.encoding = _detect_encoding(chunk)
            if self.encoding is not None and codecs.lookup(self.encoding).name != "utf-8":
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                with self._translate_decode_error(chunk):
                    chunk = decoder.decode(chunk, final=is_last).encode(errors="replace")
            yield chunk + b"\n" if is_last and not chunk.endswith(b"\n") else chunk

    def _read_chunk(self) -> bytes:
        """Read BLOCK_BYTES bytes, and the remainder of their last line."""
        stream = self._stream
        if not self._is_local_file:  # unlike +, bytes.join releases the GIL
            return b"".join([stream.read(BLOCK_BYTES), stream.readline(BLOCK_BYTES)])
        start = stream.tell()
        stream.seek(start + BLOCK_BYTES)  # finding the size first avoids a copy
        size = BLOCK_BYTES + len(stream.readline(BLOCK_BYTES))
        stream.seek(start)
        return stream.read(size)

    def _check_line_lengths(self, data: bytes, remainder: bytes) -> None:
        start = 0
        while len(data) - start > limits.MAX_LINE_BYTES:
            end = data.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
            if end < 0:
                break
            start = end + 1
        if max(len(data) - start, len(remainder)) > limits.MAX_LINE_BYTES:
            raise self._create_error(
                data,
                start if len(remainder) < len(data) else len(data),
                f"is longer than the limit of {limits.MAX_LINE_BYTES >> 20} MB. "
                "Expected a text file with one row on each line.",
            )

    def _check_no_nul(self, data: bytes) -> None:
        """An isolated NUL byte only makes its cell invalid."""
        if not (self.encoding and b"\0" in data):
            return
        if b"\0\0" in data or data.count(0) > 1 + len(data) // _MIN_NUL_DISTANCE:
            is_wide_text = re.search(rb"(?:[ -~]\0{1,3}){8}", data[:_HEAD_BYTES])
            advice = (
                t" If it is UTF-16 or UTF-32, set {OptionRef('encoding')}." if is_wide_text else ""
            )
            raise self._create_error(
                data,
                data.index(b"\0"),
                t"contains NUL bytes, so the file is binary or damaged.{advice}",
            )

    def _clean_utf8(self, data: bytes) -> bytes:
        """Validate `data`, and remove byte order marks, which concatenated files have anywhere."""
        try:
            pl.Series([data]).cast(pl.String)  # ten times as fast as bytes.decode
        except pl.exceptions.PolarsError:
            with self._translate_decode_error(data):
                data.decode()
        return data.replace(codecs.BOM_UTF8, b"") if codecs.BOM_UTF8[0] in data else data

    @contextmanager
    def _translate_decode_error(self, data: bytes) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self._create_error(
                data,
                getattr(error, "start", 0),
                t"is not {self.encoding} text. "
                t"Set the file's encoding, as in {OptionRef('encoding', 'latin-1')}.",
            ) from None

    def _create_error(self, data: bytes, offset: int, problem: MessageText) -> DataError:
        line = self._next_line + data.count(b"\n", 0, offset)
        return DataError(t"{self.name} line {line} {problem}", source=self.name, line=line)


def _detect_encoding(chunk: bytes) -> str:
    encodings = ["utf_8", "cp1252", "latin_1", "utf_16"]
    if chunk.count(0) > len(chunk) / 20:  # UTF-16, where a line may end one byte after its LF
        chunk, encodings = chunk[: len(chunk) // 2 * 2], ["utf_16", "utf_16_le", "utf_16_be"]
    elif not chunk.endswith(b"\n") and len(chunk) >= BLOCK_BYTES:  # it may end inside a character
        chunk = chunk[: chunk.rfind(b"\r") + 1] or chunk
    matches = charset_normalizer.from_bytes(chunk, cp_isolation=encodings, threshold=1.0)
    # The ranking may prefer cp1252 for a few symbols, but other encodings are rarely valid UTF-8.
    best_match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    return best_match.encoding if best_match else "utf_8"
