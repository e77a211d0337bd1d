"""Dividing a log into input splits, which separate processes can read independently."""

import io
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import IO, NamedTuple, Protocol, Self

import polars as pl

from howdah.core.errors import DataError, HowdahError, UsageError
from howdah.core.messages import OptionRef
from howdah.core.types import ArrowStream
from howdah.io import text_blocks
from howdah.io.byte_scans import count_byte
from howdah.io.formats.delimited import DelimitedTable
from howdah.io.formats.delimited_parser import DelimitedParser
from howdah.io.formats.frames import FrameTable, wrap_in_memory_table
from howdah.io.formats.reshaped import reshape_table
from howdah.io.inference.sample import TableSample
from howdah.io.inference.schema import LogSchema, infer_part_schema
from howdah.io.log_reader import LogReader
from howdah.io.sources import STDIN, SourceFile, get_source_paths, open_source_file
from howdah.io.table_opener import TableOpener
from howdah.io.tables import BatchTask, Table
from howdah.io.text_blocks import TextBlock, TextBlockReader
from howdah.io.validation import BatchValidator, ReadRequest, ReadStatistics

type InputSplit = TableSplit | TextSplit

_MAX_SPLIT_BYTES = 96 << 20
_ASSUMED_COMPRESSION_RATIO = 4
_COMPRESSED = ("gz", "bz2", "xz", "zst")
_BOUNDARY_WINDOW_BYTES = 1 << 20
_BOUNDARY_RECORD_COUNT = 3  # this many consecutive complete records mark a boundary
_PROBE_BYTES = 1 << 16


class TaskMapper(Protocol):
    def __call__[T, R](
        self, function: Callable[[T], R], inputs: Sequence[T], task_count: int, /
    ) -> Iterable[R]:
        """Return `map(function, inputs)`, computed in `task_count` tasks."""


class SplitPlan(NamedTuple):
    splits: list[InputSplit]  # in the log's order
    task_count: int  # the number of tasks to divide `splits` among
    partition_count: int


def plan_input_splits(
    reader: LogReader,
    choose_partition_count: Callable[[int], int],
    map_tasks: TaskMapper = lambda function, inputs, _: map(function, inputs),
) -> SplitPlan:
    """Split the files of `reader`, and set its schema. Only `map_tasks` opens files.

    `choose_partition_count` receives the count that the size of the log suggests.
    """
    paths = get_source_paths(reader.source)
    if paths is None or STDIN in map(str, paths):
        raise UsageError(
            t"{OptionRef('engine', 'spark')} reads files, URLs and Spark tables, which executors "
            t"can access.",
            source=reader.name,
        )
    files, opener = reader.files, reader.create_opener()
    (sample,) = map_tasks(partial(_read_reference_sample, opener), [files], 1)
    reader.set_reference_sample(sample)
    schema = reader.schema

    total_bytes = sum(_estimate_uncompressed_size(file, schema.sample) for file in files)
    partition_count = choose_partition_count(-(-total_bytes // _MAX_SPLIT_BYTES))
    split_bytes = min(_MAX_SPLIT_BYTES, -(-total_bytes // partition_count)) or _MAX_SPLIT_BYTES
    split_file = partial(_split_file, opener, reader.request, schema, split_bytes)
    splits = list(chain(*map_tasks(split_file, files, min(len(files), partition_count))))
    task_count = min(len(splits), max(partition_count, total_bytes // _MAX_SPLIT_BYTES + 1))
    return SplitPlan(splits, task_count, partition_count)


def _open_tables(opener: TableOpener, file: SourceFile) -> Iterator[Table]:
    for table in replace(opener).open_tables(file):
        yield reshape_table(table, opener.options, opener.has_multiple_files)


def _read_reference_sample(opener: TableOpener, files: list[SourceFile]) -> TableSample | None:
    table = replace(opener).find_reference_table(files)
    return reshape_table(table, opener.options, opener.has_multiple_files).sample if table else None


def _estimate_uncompressed_size(file: SourceFile, sample: TableSample) -> int:
    is_plain_text = sample.separator is not None and not file.name.endswith(_COMPRESSED)
    return file.size * (1 if is_plain_text else _ASSUMED_COMPRESSION_RATIO)


def _split_file(
    opener: TableOpener,
    request: ReadRequest,
    reference: LogSchema,
    split_bytes: int,
    file: SourceFile,
) -> list[InputSplit]:
    splits: list[InputSplit] = []
    split_count = -(-file.size // split_bytes)
    for table_index, table in enumerate(_open_tables(opener, file)):
        schema = infer_part_schema(table.sample, request.options, request.required_roles, reference)
        validator = request.create_validator(table, schema)
        if split_count > 1 and isinstance(table, DelimitedTable) and _is_splittable(file, table):
            splits += (
                TextSplit(
                    file, start, start + split_bytes, table.first_data_line, table.parser, validator
                )
                for start in range(0, file.size, split_bytes)
            )
        elif split_count > 1 and isinstance(table, FrameTable) and table.format_name == "parquet":
            batch_count = sum(1 for _ in table.create_tasks(validator.selection))
            # Each split of a remote file would download all of it.
            step = max(1, batch_count // split_count if file.path else batch_count)
            splits += (
                TableSplit(file, opener, table_index, validator, start, start + step)
                for start in range(0, batch_count, step)
            )
        else:
            splits.append(TableSplit(file, opener, table_index, validator))
    return splits


def _is_splittable(file: SourceFile, table: DelimitedTable) -> bool:
    """A file is not splittable if it is compressed, is UTF-16, or has CR line endings."""
    try:
        with open_source_file(file) as stream:
            head = stream.read(_PROBE_BYTES)
            is_plain_text = stream.seekable() and table.name == file.name and b"\0" not in head
    except DataError:
        return False
    return is_plain_text and head.count(b"\n") > table.first_data_line


def _read_valid_frames(
    tasks: Iterable[BatchTask], validator: BatchValidator, statistics: ReadStatistics
) -> Iterator[pl.DataFrame]:
    for task in tasks:
        frame, batch_statistics = validator.validate_batch(task())
        statistics.merge(batch_statistics)
        if frame.height:
            yield frame


@dataclass(frozen=True)
class TableSplit:
    """A range of the batches of one table of a file. It is picklable."""

    file: SourceFile
    opener: TableOpener
    table_index: int
    validator: BatchValidator
    start_batch: int = 0
    stop_batch: int | None = None

    def read_frames(self, statistics: ReadStatistics) -> Iterator[pl.DataFrame]:
        """Yield the non-empty frames of valid rows, and add their counts to `statistics`."""
        tables = _open_tables(self.opener, self.file)
        for table in islice(tables, self.table_index, self.table_index + 1):
            tasks = table.create_tasks(self.validator.selection)
            tasks = islice(tasks, self.start_batch, self.stop_batch)
            yield from _read_valid_frames(tasks, self.validator, statistics)


@dataclass(frozen=True)
class TextSplit:
    """The records of an uncompressed text file that start in a byte range. It is picklable."""

    file: SourceFile
    start_offset: int
    stop_offset: int
    first_data_line: int
    parser: DelimitedParser
    validator: BatchValidator

    def read_frames(self, statistics: ReadStatistics) -> Iterator[pl.DataFrame]:
        """Yield the non-empty frames of valid rows, and add their counts to `statistics`.

        `line` counts from the start of the split, but an error has the line in the file.
        """
        try:
            tasks = self._create_tasks(count_preceding_lines=False)
            yield from _read_valid_frames(tasks, self.validator, statistics)
        except HowdahError:
            # Counting the preceding lines is slow, so it is done only to raise the error again.
            for task in self._create_tasks(count_preceding_lines=True):
                self.validator.validate_batch(task())
            raise

    def _create_tasks(self, *, count_preceding_lines: bool) -> Iterator[BatchTask]:
        with open_source_file(self.file) as stream:
            start = self._find_record_boundary(stream, self.start_offset)
            stop = self._find_record_boundary(stream, self.stop_offset)
            first_line = 1 + (_count_lines(stream, start) if count_preceding_lines else 0)
            stream.seek(start)
            bounded: io.BufferedReader = io.BufferedReader(_BoundedStream(stream, stop - start))
            encoding = self.validator.request.options.encoding
            reader = TextBlockReader(self.file.name, bounded, encoding, first_line)
            blocks = reader.read_blocks() if start else self._skip_header(reader.read_blocks())
            yield from self.parser.create_tasks(blocks, self.validator.selection)

    def _skip_header(self, blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
        for block in blocks:
            skipped_count = max(self.first_data_line - block.first_line, 0)
            if data := b"".join(block.data.split(b"\n", skipped_count)[skipped_count:]):
                yield TextBlock(data, block.first_line + skipped_count)

    def _find_record_boundary(self, stream: IO[bytes], offset: int) -> int:
        """Return the offset of the first line after `offset` that is outside any quoted field.

        Adjacent splits pass the same `offset`, so they agree on their boundary.
        """
        if not 0 < offset < self.file.size:
            return min(offset, self.file.size)
        stream.seek(offset)
        start = offset + len(stream.readline())
        window = stream.read(_BOUNDARY_WINDOW_BYTES) + stream.readline()
        if b'"' not in window:
            return start
        lines = window.split(b"\n")[:-1]
        for index in range(len(lines)):
            if all(map(self._is_complete_record, lines[index : index + _BOUNDARY_RECORD_COUNT])):
                return start + sum(len(line) + 1 for line in lines[:index])
        return start if start + len(window) < self.file.size else start + len(window)

    def _is_complete_record(self, line: bytes) -> bool:
        text = line.decode("latin-1").rstrip("\r")
        dialect, column_count = self.parser.dialect, self.parser.column_count
        return (
            max(2, column_count - 1) <= len(dialect.split_record(text)) <= column_count
            and not text.count('"') % 2
            and not dialect.has_unclosed_quote(text)
        )


class _BoundedStream(io.RawIOBase):
    """The next `size` bytes of `stream`."""

    def __init__(self, stream: io.BufferedReader, size: int) -> None:
        self._stream, self._remaining_size = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        size = self._stream.readinto(memoryview(buffer)[: max(self._remaining_size, 0)])
        self._remaining_size -= size
        return size


def _count_lines(stream: IO[bytes], stop_offset: int) -> int:
    stream.seek(0)
    step = text_blocks.BLOCK_BYTES
    sizes = (min(step, stop_offset - offset) for offset in range(0, stop_offset, step))
    return sum(count_byte(stream.read(size), b"\n") for size in sizes)


@dataclass(frozen=True)
class ArrowBatchReader:
    """Reads the partitions of a distributed table from Arrow batches. It is picklable."""

    validator: BatchValidator

    @classmethod
    def from_sample(cls, reader: LogReader, first_rows: ArrowStream) -> Self:
        """Set the schema of `reader` from the first SAMPLE_ROW_COUNT rows of its table."""
        table = wrap_in_memory_table(first_rows)
        reader.set_reference_sample(table.sample)
        return cls(reader.request.create_validator(table, reader.schema))

    @property
    def column_indices(self) -> dict[str, int]:
        """The table's column of each role. A batch must have only these, in this order."""
        return dict(self.validator.selection)

    def read_frames(
        self, partition_index: int, batches: Iterable[ArrowStream], statistics: ReadStatistics
    ) -> Iterator[pl.DataFrame]:
        """Yield the non-empty frames of valid rows, and add their counts to `statistics`."""
        name = f"{self.validator.name} (partition {partition_index})"
        validator = replace(self.validator, name=name)
        selection = {role: index for index, role in enumerate(validator.selection)}
        first_row = 1
        for frame in map(pl.DataFrame, batches):
            tasks = wrap_in_memory_table(frame, first_row).create_tasks(selection)
            yield from _read_valid_frames(tasks, validator, statistics)
            first_row += frame.height
