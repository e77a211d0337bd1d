"""Byte streams: decompression under the expansion limit, and read errors that name the file."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from typing import IO, Any
lazy import bz2
lazy import lzma
lazy import tarfile
lazy from compression import zstd

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.io import urls

_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[IO[bytes]], Any]] = {
    re.compile(rb"\x1f\x8b"): lambda stream: gzip.GzipFile(fileobj=stream),
    re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"): lambda stream: bz2.BZ2File(stream),
    re.compile(rb"\xfd7zXZ\0|\x5d\0\0"): lambda stream: lzma.LZMAFile(stream),  # noqa: SIM115
    re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"): lambda stream: zstd.ZstdFile(stream),
}
_MAGIC_BYTES = 10
_MAX_LAYERS = 2  # a web server may compress a compressed file again


def check_compression_ratio(name: str, uncompressed_size: int, compressed_size: int) -> None:
    max_size = max(limits.UNCHECKED_ARCHIVE_BYTES, limits.MAX_ARCHIVE_RATIO * compressed_size)
    if uncompressed_size > max_size:
        raise DataError(
            f"{name} expands more than {limits.MAX_ARCHIVE_RATIO} times, which is the limit. "
            "If you trust it, decompress it first.",
            source=name,
        )


def create_corrupt_file_error(name: str, cause: object) -> DataError:
    return DataError(f"{name} is truncated or damaged ({cause}).", source=name)


@dataclass
class ExpansionBudget:
    """The bytes decompressed from one stored file, over all of its layers and members."""

    name: str
    stored_size: int = 0  # as far as it is known
    expanded_size: int = 0

    def add_expanded_bytes(self, size: int) -> None:
        self.expanded_size += size
        check_compression_ratio(self.name, self.expanded_size, self.stored_size)


class CountingStream(io.RawIOBase):
    """Reports the size of each read, and converts a failure to a DataError that names the file."""

    def __init__(
        self, name: str, stream: IO[bytes], on_read: Callable[[int], None], *, is_seekable: bool
    ) -> None:
        self._name, self._stream, self._on_read = name, stream, on_read
        self._is_seekable = is_seekable

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._is_seekable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._stream.seek(offset, whence)
        return int(self._stream.tell())

    def readinto(self, buffer: Buffer) -> int:
        try:
            size = self._fill_buffer(memoryview(buffer))
        except OSError as error:
            if error.errno is None and not self._is_seekable:  # as gzip and bz2 report bad data
                raise create_corrupt_file_error(self._name, error) from error
            cause = urls.redact_secrets(str(error.strerror or error))
            raise DataError(f"{self._name}: {cause}.", source=self._name) from None
        except (
            EOFError,
            zlib.error,
            lzma.LZMAError,
            zstd.ZstdError,
            zipfile.BadZipFile,
            tarfile.TarError,
        ) as error:
            raise create_corrupt_file_error(self._name, error) from error
        self._on_read(size)
        return size

    def _fill_buffer(self, buffer: memoryview) -> int:
        if isinstance(self._stream, io.BufferedReader):
            return self._stream.readinto(buffer)
        data = self._stream.read(len(buffer))  # some remote files have no readinto
        buffer[: len(data)] = data
        return len(data)


def decompress_stream(
    name: str, stream: io.BufferedReader, budget: ExpansionBudget
) -> io.BufferedReader:
    """Return `stream` itself unless it starts with the magic number of gzip, bz2, xz or zstd."""
    for layer_count in range(_MAX_LAYERS + 1):
        magic = stream.peek(_MAGIC_BYTES)
        pattern = next((pattern for pattern in _DECOMPRESSORS if pattern.match(magic)), None)
        if pattern is None:
            return stream
        if layer_count < _MAX_LAYERS:
            decompressor = _DECOMPRESSORS[pattern](stream)
            stream = io.BufferedReader(
                CountingStream(name, decompressor, budget.add_expanded_bytes, is_seekable=False)
            )
    raise DataError(
        f"{name} is compressed more than {_MAX_LAYERS} times. Decompress it first.", source=name
    )
