"""A validated model, with its catalog, as the supervisor keeps it and sends it to workers."""

import io
import mmap
import pickle
import socket
import struct
import tempfile

import numpy as np

from howdah.core.sparse import Array
from howdah.engines.local import LocalEngine
from howdah.models.model import FittedModel
from howdah.models.storage import parse_model, write_model

_UINT64 = struct.Struct("<Q")
_SKIP_BYTES = 1 << 20


class ModelSnapshot:
    """Its file has no name, so nothing can change it, and it ends with the process.

    It holds a model file, then the pickled catalog, then the offset of that pickle.
    """

    def __init__(self, model: FittedModel) -> None:
        with tempfile.TemporaryFile(prefix="howdah-") as file:
            write_model(file, model.with_catalog(None))
            catalog_offset = file.tell()
            pickle.dump(model.parameters.catalog, file)
            file.write(_UINT64.pack(catalog_offset))
            file.flush()
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def open_model(self) -> FittedModel:
        return _parse_snapshot(np.frombuffer(self._data, np.uint8))

    def send_model(self, channel: socket.socket) -> None:
        channel.sendall(_UINT64.pack(len(self._data)))
        channel.sendall(self._data)


def receive_model(stream: io.BufferedReader) -> FittedModel:
    """Wait for the next model of `send_model`. Raise EOFError once the sender has closed."""
    prefix = stream.read(_UINT64.size)
    if len(prefix) < _UINT64.size:
        raise EOFError
    (size,) = _UINT64.unpack(prefix)
    try:
        data = np.empty(size, np.uint8)
    except MemoryError:
        for offset in range(0, size, _SKIP_BYTES):  # the next model starts after these bytes
            stream.read(min(_SKIP_BYTES, size - offset))
        raise
    if stream.readinto(data.data) < size:
        raise EOFError
    return _parse_snapshot(data)


def _parse_snapshot(data: Array) -> FittedModel:
    (catalog_offset,) = _UINT64.unpack(data[-_UINT64.size :].data)
    model = parse_model(LocalEngine(), data[:catalog_offset], "the served model")
    return model.with_catalog(pickle.loads(data[catalog_offset:].data))
