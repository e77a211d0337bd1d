"""Opening the tables of any source: detecting each file's format, and entering archives."""

import io
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import IO

import polars as pl

from howdah.core.errors import DataError
from howdah.core.options import ReadOptions
from howdah.core.progress import ProgressCallback, track_stage
from howdah.io import small_files
from howdah.io.archives import Members, TableKind, open_tar, open_zip, select_members
from howdah.io.compression import ExpansionBudget
from howdah.io.formats.combined import CombinedTable, Segment
from howdah.io.formats.excel import SheetTable, read_sheets
from howdah.io.formats.frames import (
    FrameTable,
    open_arrow_stream,
    open_delta_table,
    wrap_in_memory_table,
)
from howdah.io.formats.reshaped import reshape_table
from howdah.io.formats.text import open_text_table
from howdah.io.inference.sample import TableSample
from howdah.io.small_files import PARQUET_MAGIC, ParquetGroup, TextGroup, create_memory_file
from howdah.io.sources import (
    MODEL_MAGIC,
    SourceFile,
    find_data_files,
    get_source_paths,
    open_source_file,
)
from howdah.io.tables import Table
lazy from howdah.io.formats.database import open_database_table

_ARROW_FILE_MAGIC, _ARROW_STREAM_MAGIC = b"ARROW1\0\0", b"\xff\xff\xff\xff"
_ZIP_MAGICS = (b"PK\3\4", b"PK\5\6")
_TAR_MAGIC = re.compile(rb".{257}ustar(?:\x0000|  \0)", re.DOTALL)
_MAGIC_BYTES = 512
_EXTRACT, _EXPORT = "Extract it first.", "Export it as Parquet or CSV."
_UNSUPPORTED_FORMATS = {
    re.escape(MODEL_MAGIC): "a saved model, but this job needs the log.",
    rb"\xd0\xcf\x11\xe0": "a legacy Excel file. Save it as xlsx or CSV.",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive. {_EXTRACT}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_EXTRACT}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4. {_EXTRACT}",
    rb"\x89LZO\0": f"compressed with LZO. {_EXTRACT}",
    rb"\x1f\x9d": f"compressed with Unix compress. {_EXTRACT}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": f"compressed with Snappy. {_EXTRACT}",
    rb"ORC(?s:.{0,64}?)[\0-\x08]": f"an ORC file. {_EXPORT}",
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"SEQ\x06": f"a Hadoop SequenceFile. {_EXPORT}",
    rb"FEA1\0": f"a Feather version 1 file. {_EXPORT}",
    rb"SQLite format 3\0": "an SQLite database. Name it alone, as an uncompressed local file.",
    rb"\x89HDF\r\n": f"an HDF5 file. {_EXPORT}",
    rb"\x93NUMPY": f"a NumPy array. {_EXPORT}",
    rb"\x80[\x04\x05]\x95": f"a Python pickle. {_EXPORT}",
    rb"RD[AX][23]\n|X\n\0\0\0": f"an R data file. {_EXPORT}",
}


def open_tables(
    source: object, options: ReadOptions, kind: TableKind = "log", *, join_files: bool = False
) -> Generator[Table]:
    """Yield each table of `source`, skipping empty files. Advancing closes the previous table.

    With `join_files`, a table may span files, and its errors must pass through `locate_error`.
    """
    paths = get_source_paths(source)
    if paths is None:
        yield wrap_in_memory_table(source)
        return
    files = find_data_files(paths)
    with track_stage("Reading", sum(file.size for file in files) or None) as report_progress:
        opener = TableOpener(options, kind, len(files) > 1, join_files)
        yield from opener.open_files(files, report_progress)


@dataclass
class TableOpener:
    """Opens the files of one source in order. `dataclasses.replace` gives an unused copy."""

    options: ReadOptions
    kind: TableKind
    has_multiple_files: bool
    join_files: bool = False
    _previous_table: Table | None = field(default=None, init=False)
    _max_parquet_count: int = field(default=64, init=False)

    def find_reference_table(self, files: Iterable[SourceFile]) -> Table | None:
        """Return the first table that has rows, or else the last table. It is closed."""
        table = None
        for table in chain.from_iterable(map(self.open_tables, files)):
            if table.has_rows:
                break
        return table

    def open_files(
        self, files: Sequence[SourceFile], report_progress: ProgressCallback | None = None
    ) -> Iterator[Table]:
        index = 0
        while index < len(files):
            joined = self._join_small_files(files, index) if self.join_files else None
            table, file_count = joined or (None, 1)
            if table is None:
                yield from self.open_tables(files[index], report_progress)
            else:
                if report_progress:
                    report_progress(sum(file.size for file in files[index : index + file_count]))
                yield table
            index += file_count

    def open_tables(
        self, file: SourceFile, report_progress: ProgressCallback | None = None
    ) -> Iterator[Table]:
        for table in self._open_stored_tables(file, report_progress):
            segment = Segment(table.name, file.partitions)
            yield CombinedTable(table, [segment], self.options) if file.partitions else table

    def _open_stored_tables(
        self, file: SourceFile, report_progress: ProgressCallback | None = None
    ) -> Generator[Table]:
        name, budget = file.name, file.archive_budget or ExpansionBudget(file.name)
        if file.database:
            with open_database_table(file.database, self.options, self.kind) as database_table:
                yield database_table
            return
        if file.is_delta_table and file.path:
            yield open_delta_table(name, file.path, in_memory=self.kind == "catalog")
            return
        with open_source_file(file, report_progress, budget) as stream:
            magic = stream.peek(_MAGIC_BYTES)
            # Parquet, Arrow and zip files have their index at the end, so they need to seek.
            if magic.startswith((PARQUET_MAGIC, _ARROW_FILE_MAGIC)):
                data = file.path if file.path and stream.seekable() else io.BytesIO(stream.read())
                if magic.startswith(PARQUET_MAGIC):
                    yield FrameTable(name, pl.scan_parquet(data, glob=False), "parquet")
                else:
                    yield FrameTable(name, pl.scan_ipc(data, glob=False), "arrow")
            elif magic.startswith(_ARROW_STREAM_MAGIC):
                yield open_arrow_stream(name, stream.read())
            elif magic.startswith(_ZIP_MAGICS):
                seekable_stream = stream if stream.seekable() else io.BytesIO(stream.read())
                with open_zip(name, seekable_stream, budget) as members:
                    if "xl/workbook.xml" in members:
                        yield from self._open_sheets(file, seekable_stream)
                    else:
                        yield from self._open_members(file, members)
            elif _TAR_MAGIC.match(magic):
                with open_tar(name, stream, budget) as members:
                    yield from self._open_members(file, members)
            elif table := self._open_text_table(file, stream, magic):
                self._previous_table = table
                yield table

    def _open_text_table(
        self, file: SourceFile, stream: io.BufferedReader, magic: bytes
    ) -> Table | None:
        for pattern, description in _UNSUPPORTED_FORMATS.items():
            if re.match(pattern, magic):
                raise DataError(f"{file.name} is {description}", source=file.name)
        return open_text_table(
            file, stream, self.options, self.kind, self._previous_table, self.has_multiple_files
        )

    def _open_sheets(self, file: SourceFile, stream: IO[bytes]) -> Iterator[Table]:
        stream.seek(0)
        sheets = read_sheets(file.name, stream.read())

        def open_sheet(title: str) -> Table:
            name = f"{file.name}/{title}" if len(sheets) > 1 else file.name
            return SheetTable(name, sheets[title], self.options.header)

        titles = select_members(
            file, list(sheets), self.kind, "sheet", lambda title: open_sheet(title).sample
        )
        return map(open_sheet, titles)

    def _open_members(self, file: SourceFile, members: Members) -> Iterator[Table]:
        if file.archive_budget:
            raise DataError(f"{file.name} is a nested archive. {_EXTRACT}", source=file.name)

        def read_sample(member: str) -> TableSample | None:
            with suppress(DataError):
                table = replace(self).find_reference_table([members[member]])
                return table.sample if table else None
            return None

        selected = select_members(file, list(members), self.kind, "file", read_sample)
        self.has_multiple_files |= len(selected) > 1
        return self.open_files([members[member] for member in selected])

    def _join_small_files(
        self, files: Sequence[SourceFile], start: int
    ) -> tuple[Table, int] | None:
        """Join the files from `start` that have one layout. Return the table and their count."""
        first_file = files[start]
        if start + 1 == len(files) or not _may_join(first_file, files[start + 1]):
            return None
        data = _read_small_file(first_file)
        group = None if data is None else self._create_group(first_file, data)
        if data is None or group is None or not group.add_file(first_file, data):
            return None
        for index in range(start + 1, len(files)):
            file = files[index]
            has_capacity = group.byte_count < small_files.MAX_GROUP_BYTES
            data = _read_small_file(file) if has_capacity and _may_join(first_file, file) else None
            if data is None or not group.add_file(file, data):
                break
        if isinstance(group, ParquetGroup):
            frame = group.read_frame()
            table: Table | None = (
                None if frame is None else FrameTable(first_file.name, frame.lazy(), "parquet")
            )
            # Files past a mismatch are decoded again, so the next group is sized by this one.
            self._max_parquet_count = 2 * len(group.segments) + 2
        else:
            table = self._open_memory_file(group.create_file(first_file))
        if table is None:
            return None
        if reshape_table(table, self.options, has_multiple_files=True) is not table:
            self.join_files = False  # a reshaped table's ids and errors need each file's own lines
            return None
        return CombinedTable(table, group.segments, self.options), len(group.segments)

    def _create_group(self, file: SourceFile, data: bytes) -> ParquetGroup | TextGroup | None:
        if data.startswith(PARQUET_MAGIC):
            return ParquetGroup(self._max_parquet_count)
        table = None if b"\0" in data else self._open_memory_file(create_memory_file(file, data))
        return TextGroup.create_for_table(table, data, self.options) if table else None

    def _open_memory_file(self, file: SourceFile) -> Table | None:
        """The table has its own sample, and stays readable, since its stream is in memory."""
        with closing(replace(self)._open_stored_tables(file)) as tables:
            return next(tables, None)


def _may_join(first_file: SourceFile, file: SourceFile) -> bool:
    return dict(first_file.partitions).keys() == dict(file.partitions).keys() and all(
        0 < candidate.size <= small_files.MAX_FILE_BYTES
        and (candidate.is_reopenable or candidate.archive_budget)
        and not candidate.is_delta_table
        for candidate in (first_file, file)
    )


def _read_small_file(file: SourceFile) -> bytes | None:
    """Return the decompressed content, or None if it is longer than MAX_FILE_BYTES."""
    with open_source_file(file) as stream:
        data = stream.read(small_files.MAX_FILE_BYTES + 1)
    return data if len(data) <= small_files.MAX_FILE_BYTES else None
