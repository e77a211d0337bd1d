"""The model file. The newest format version is written, and every version is read."""

import struct
from typing import IO

from howdah.core.errors import DataError
from howdah.core.sparse import Array
from howdah.core.types import PathSource
from howdah.data.protocols import Engine
from howdah.io.sinks import Destination
from howdah.io.sources import MODEL_MAGIC, find_source_files
from howdah.models.model import FittedModel
from howdah.models.storage import container, format_v1, format_v2

_READERS = {1: format_v1.read_model, 2: format_v2.read_model}
_PARSE_ERRORS = ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error


def save_model(model: FittedModel, destination: Destination) -> None:
    with destination.open_file() as stream:
        write_model(stream, model)


def write_model(stream: IO[bytes], model: FittedModel) -> None:
    format_v2.write_model(stream, model)


def load_model(engine: Engine, path: PathSource, *, mapped: bool = False) -> FittedModel:
    """Validate every byte, then build the model. Unless `mapped`, the file is not read again."""
    file = find_source_files(path)[0]
    return parse_model(engine, container.load_bytes(file, mapped=mapped), file.name)


def parse_model(engine: Engine, data: Array, name: str) -> FittedModel:
    """Build a model on the bytes in `data`. Errors give `name` as their source."""
    if bytes(data[: len(MODEL_MAGIC)]) != MODEL_MAGIC:
        raise DataError(
            f"{name} is not a Howdah model. Make one with: howdah fit LOG -o MODEL",
            source=name,
        )
    try:
        version = container.parse_version(data)
        if version <= max(_READERS):
            container.require(version in _READERS, "its version is 0")
            return _READERS[version](engine, container.parse_container(data))
    except _PARSE_ERRORS as error:
        raise DataError(
            f"{name} is truncated or damaged: {error}. Fit it again.", source=name
        ) from error
    raise DataError(
        f"{name} has format version {version}, and this Howdah reads up to {max(_READERS)}. "
        "Upgrade Howdah to open it.",
        source=name,
    )
