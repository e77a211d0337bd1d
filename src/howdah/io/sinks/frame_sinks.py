"""Sinks, which encode the partitions of a result and write them in one transaction."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Protocol

import polars as pl

from howdah.io.formats.encoders import TABLE_FORMATS, EncodedRows, write_frames
from howdah.io.sinks.destination import RESULT_MARKER, SUCCESS_MARKER, Destination, StagingDirectory

type Frames = Iterable[pl.DataFrame | EncodedRows]
type PartitionWriter = Callable[[int, Frames], int]  # (partition index, frames) -> row count


class Sink(Protocol):
    """If `is_partitioned`, the writer is picklable. Otherwise it is called once, with index 0."""

    name: str
    is_partitioned: bool

    def begin(self) -> AbstractContextManager[PartitionWriter]:
        """Start a transaction, which commits unless the block raises an exception."""


class FileSink:
    """Writes one file."""

    is_partitioned = False

    def __init__(self, destination: Destination, output_format: str) -> None:
        self.name, self.output_format = destination.name, output_format
        self._destination = destination

    @contextmanager
    def begin(self) -> Iterator[PartitionWriter]:
        with self._destination.open_file() as stream:
            yield lambda _, frames: write_frames(frames, stream, self.output_format)


class DirectorySink:
    """Writes a part file for each partition, and then `_SUCCESS`, as Hadoop does."""

    is_partitioned = True

    def __init__(self, destination: Destination, output_format: str) -> None:
        self.name, self.output_format = destination.name, output_format
        self._destination = destination

    @contextmanager
    def begin(self) -> Iterator[PartitionWriter]:
        with self._destination.open_directory() as directory:
            yield partial(_write_part_file, directory, self.output_format)
            for marker in (RESULT_MARKER, SUCCESS_MARKER):
                with directory.create_file(marker):
                    pass


def _write_part_file(
    directory: StagingDirectory, output_format: str, partition_index: int, frames: Frames
) -> int:
    suffix = f".{output_format}" if output_format in TABLE_FORMATS else ""
    with directory.create_file(f"part-r-{partition_index:05}{suffix}") as stream:
        return write_frames(frames, stream, output_format)


class StreamSink:
    """Writes to an open stream, and flushes it on commit. Written bytes cannot be rolled back."""

    is_partitioned = False

    def __init__(
        self, stream: IO[bytes], output_format: str, name: str = "standard output"
    ) -> None:
        self.name, self.output_format = name, output_format
        self._stream = stream

    @contextmanager
    def begin(self) -> Iterator[PartitionWriter]:
        yield lambda _, frames: write_frames(frames, self._stream, self.output_format)
        self._stream.flush()
