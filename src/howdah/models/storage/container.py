"""The container that every format version uses: aligned sections, then a JSON description."""

import json
import mmap
import struct
import zlib
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from howdah.core.parallel import map_ordered
from howdah.core.sparse import Array
from howdah.io.sources import MODEL_MAGIC, SourceFile

type Chunks = Iterable[bytes | memoryview]

_HEADER = struct.Struct("<8sI")  # magic, version
_FOOTER = struct.Struct("<II8s")  # the description's length and CRC-32, magic
_ALIGNMENT = 64
_MAX_DESCRIPTION_BYTES = 1 << 20


class Container(NamedTuple):
    description: dict[str, Any]
    sections: dict[str, Array]  # as bytes


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def write_container(
    stream: IO[bytes],
    version: int,
    description: Mapping[str, object],
    sections: Mapping[str, Chunks],
) -> None:
    offset, locations = stream.write(_HEADER.pack(MODEL_MAGIC, version)), {}
    for name, chunks in sections.items():
        offset += stream.write(bytes(-offset % _ALIGNMENT))
        size, checksum = 0, 0
        for chunk in chunks:
            size, checksum = size + stream.write(chunk), zlib.crc32(chunk, checksum)
        locations[name] = {"offset": offset, "bytes": size, "crc32": checksum}
        offset += size
    text = json.dumps({**description, "sections": locations}).encode()
    stream.write(text + _FOOTER.pack(len(text), zlib.crc32(text), MODEL_MAGIC))


def load_bytes(file: SourceFile, *, mapped: bool) -> Array:
    with file.open_raw() as stream:
        if mapped and file.path and file.size:
            # A private map is writable, so kernels need no second signature for read-only arrays.
            return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
        if file.path and file.size:
            return np.fromfile(stream, np.uint8)
        data = bytearray()
        while chunk := stream.read(1 << 24):
            data += chunk
    return np.frombuffer(data, np.uint8)


def parse_version(data: Array) -> int:
    return int(_HEADER.unpack_from(data.data)[1])


def parse_container(data: Array) -> Container:
    """Verify every checksum. A malformed file raises a built-in error."""
    size, checksum, magic = _FOOTER.unpack(data[-_FOOTER.size :].data)
    require(magic == MODEL_MAGIC and size <= _MAX_DESCRIPTION_BYTES, "its footer is missing")
    text = data[-_FOOTER.size - size : -_FOOTER.size].tobytes()
    require(zlib.crc32(text) == checksum, "its description fails the checksum")
    description = json.loads(text)

    def verify_section(name: str) -> tuple[str, Array]:
        location = description["sections"][name]
        start, size = location["offset"], location["bytes"]
        require(start > 0 <= size and start % _ALIGNMENT == 0, f"{name} has an invalid offset")
        section = data[start : start + size]
        is_intact = len(section) == size and zlib.crc32(section.data) == location["crc32"]
        require(is_intact, f"{name} fails the checksum")
        return name, section

    return Container(description, dict(map_ordered(verify_section, description["sections"])))
