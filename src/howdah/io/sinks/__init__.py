"""Atomic outputs: destinations for bytes, and sinks that write frames to them."""

import os
from collections.abc import Iterable

from howdah.core.errors import OutputError
from howdah.core.types import PathSource
from howdah.io import urls
from howdah.io.databases.connections import is_database_url
from howdah.io.sinks.destination import Destination, StagingDirectory
from howdah.io.sinks.frame_sinks import DirectorySink, FileSink, PartitionWriter, Sink, StreamSink
from howdah.io.sinks.local import LocalDestination
from howdah.io.sinks.remote import RemoteDestination

__all__ = [
    "Destination",
    "DirectorySink",
    "FileSink",
    "PartitionWriter",
    "Sink",
    "StagingDirectory",
    "StreamSink",
    "open_destination",
]


def open_destination(
    path: PathSource,
    *,
    overwrite: bool = False,
    inputs: Iterable[object] = (),
    is_directory: bool = False,
    own_files: Iterable[str] = (),
    has_histories: bool = True,
) -> Destination:
    """Validate a path or URL, so that a job that could not write there fails before it starts.

    Args:
        path: The file or directory to create.
        overwrite: Whether to replace an existing file or result directory.
        inputs: The job's sources, or lists of them, which the output must not overlap.
        is_directory: Whether the output is a directory.
        own_files: The names, other than part files, that identify a result directory of this job.
        has_histories: Whether to create the output no more permissive than `inputs`. It is then
            private to its owner if `inputs` is empty, or has a table, pipe or other file system.
    """
    text = urls.strip_file_scheme(os.fspath(path))
    if is_database_url(text):
        name = urls.redact_url(text)
        raise OutputError(f"{name} is a database, but this result needs a path.", source=name)
    destination_type = RemoteDestination if urls.is_url(text) else LocalDestination
    return destination_type(
        text,
        overwrite=overwrite,
        inputs=inputs,
        is_directory=is_directory,
        own_files=own_files,
        has_histories=has_histories,
    )
