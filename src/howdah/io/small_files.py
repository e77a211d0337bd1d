"""Joining consecutive small files, since a table costs milliseconds however few rows it has."""

import codecs
import io
import re
from contextlib import nullcontext
from dataclasses import replace

import polars as pl

from howdah.core.options import ReadOptions
from howdah.io.formats.combined import Segment
from howdah.io.formats.reshaped import reshape_table
from howdah.io.sources import SourceFile
from howdah.io.tables import Table

MAX_FILE_BYTES = 256 << 10
MAX_GROUP_BYTES = 4 << 20
PARQUET_MAGIC = b"PAR1"
_MAX_PARQUET_ROWS = 1 << 13
_MAX_PARQUET_FILES = 256
_BALANCED_QUOTES = re.compile(rb'(?:[^"]++|"[^"\n]*+")*+')
_JSON_KEY = re.compile(rb'"[^"]*"(?=\s*:)')
_WORD = re.compile(rb"[\w\x80-\xff]+")


class TextGroup:
    """Delimited or JSON Lines files. The header, if they have one, is kept only once."""

    def __init__(
        self, prefix: bytes, signature: object, is_json: bool, options: ReadOptions
    ) -> None:
        self.segments: list[Segment] = []
        self.byte_count = 0
        self._prefix, self._signature = prefix, signature
        self._is_json, self._options = is_json, options
        self._bodies: list[bytes] = []
        self._first_data_line = self._next_line = 1 + prefix.count(b"\n")

    @classmethod
    def create_for_table(cls, table: Table, data: bytes, options: ReadOptions) -> TextGroup | None:
        """Return an empty group for files like `data`, from which `table` was read."""
        description, text = table.describe_format(), _normalize_text(data, options)
        if text is None or text[:1].isspace() or description["format"] not in ("text", "jsonl"):
            return None
        if reshape_table(table, options, has_multiple_files=True) is not table:
            return None  # each matrix has item ids and line numbers of its own
        is_json = description["format"] == "jsonl"
        line_count = int(description.get("lines_above", 0)) + bool(description.get("header"))
        prefix = b"".join(text.splitlines(keepends=True)[:line_count])
        signature = None if prefix else _compute_signature(text, is_json)
        return cls(prefix, signature, is_json, options) if prefix or signature else None

    def add_file(self, file: SourceFile, data: bytes) -> bool:
        """Return False, and change nothing, unless the file has the layout of the group."""
        text = _normalize_text(data, self._options)
        if text is None or not text.startswith(self._prefix):
            return False
        if not self._prefix and _compute_signature(text, self._is_json) != self._signature:
            return False
        if not (self._is_json or _BALANCED_QUOTES.fullmatch(text)):
            return False  # a quoted field must not continue into the next file
        line_offset = self._next_line - self._first_data_line
        self.segments.append(Segment(file.name, file.partitions, self._next_line, line_offset))
        self._bodies.append(text[len(self._prefix) :])
        self._next_line += self._bodies[-1].count(b"\n")
        self.byte_count += len(text)
        return True

    def create_file(self, first_file: SourceFile) -> SourceFile:
        return create_memory_file(first_file, b"".join([self._prefix, *self._bodies]))


class ParquetGroup:
    """Parquet files, which are decoded in one call. It accepts up to `max_file_count`."""

    def __init__(self, max_file_count: int) -> None:
        self.segments: list[Segment] = []
        self.byte_count = 0
        self._files: list[tuple[SourceFile, bytes]] = []
        self._max_file_count = min(max_file_count, _MAX_PARQUET_FILES)

    def add_file(self, file: SourceFile, data: bytes) -> bool:
        if not data.startswith(PARQUET_MAGIC) or len(self._files) == self._max_file_count:
            return False
        self._files.append((file, data))
        self.byte_count += len(data)
        return True

    def read_frame(self) -> pl.DataFrame | None:
        """Join the leading files that have few rows and equal schemas, and set `segments`."""
        scans = [pl.scan_parquet(data, n_rows=_MAX_PARQUET_ROWS) for _, data in self._files]
        try:
            frames = pl.collect_all(scans)
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
            return None  # reading each file alone names the damaged one
        offset, schema = 0, frames[0].schema
        for (file, _), frame in zip(self._files, frames, strict=True):
            if frame.height == _MAX_PARQUET_ROWS or frame.schema != schema:
                break
            self.segments.append(Segment(file.name, file.partitions, offset + 1, offset))
            offset += frame.height
        return pl.concat(frames[: len(self.segments)], rechunk=True) if self.segments else None


def create_memory_file(file: SourceFile, data: bytes) -> SourceFile:
    """Return `file` with the content `data`."""
    return replace(file, size=len(data), open_raw=lambda: nullcontext(io.BytesIO(data)), path=None)


def _normalize_text(data: bytes, options: ReadOptions) -> bytes | None:
    """Return `data` with LF line endings and no BOM, or None if its decoding needs the reader."""
    text = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    if b"\0" in text or b"\r" in text or (options.encoding and not data.isascii()):
        return None
    try:
        text.decode()
    except UnicodeDecodeError:
        return None
    return text if text.endswith(b"\n") else text + b"\n"


def _compute_signature(text: bytes, is_json: bool) -> object:
    """Describe the first line by its keys, or by its punctuation and which words have digits.

    Return None if the line could be a header.
    """
    line = text[: text.index(b"\n")]
    if is_json:
        return _JSON_KEY.findall(line) or None
    line = re.sub(rb"(?<=\d)\.(?=\d)", b"", line)  # 4 and 4.5 are alike
    shape = _WORD.sub(lambda word: b"0" if re.search(rb"\d", word[0]) else b"a", line)
    return shape if b"0" in shape else None
