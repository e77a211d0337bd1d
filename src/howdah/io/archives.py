"""Zip and tar archives: listing their members, and selecting the members or sheets to read."""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Literal, cast
lazy import tarfile
lazy import tempfile

from howdah.core.errors import DataError
from howdah.io.compression import (
    ExpansionBudget,
    check_compression_ratio,
    create_corrupt_file_error,
)
from howdah.io.inference.sample import TableSample, match_column_names
from howdah.io.listing import check_no_table_format, is_hidden, parse_partitions
from howdah.io.sources import SourceFile, is_documentation

type TableKind = Literal["log", "tags", "catalog", "ids"]
type Members = dict[str, SourceFile]  # the visible files, keyed and sorted by their paths
type _Entry = tuple[str, int, Callable[[], IO[bytes]]]  # path, size, opener

# The usual file name of each kind of table in a published dataset.
_MEMBER_PATTERNS: dict[TableKind, str] = {
    "log": r"rating|interaction|event|purchase|play|triplet|order|transaction|review|\.data$"
    r"|^users?_(?!tag|friend)",
    "tags": r"^tags?\b",
    "catalog": r"^(?:bx.)?(?:movie|item|product|book|artist|song|track|title|catalog)|\.item$",
    "ids": r"^(?:bx.)?users?\b|\.user$",
}
_PART_NUMBER = re.compile(r"(?<==)[^/]*(?=/)|[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\d+")
_ENCRYPTED_FLAG = 1
_MAX_LISTED_MEMBERS = 40


@contextmanager
def open_zip(name: str, stream: IO[bytes], budget: ExpansionBudget) -> Iterator[Members]:
    try:
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise create_corrupt_file_error(name, error) from error
    with archive:
        infos = [info for info in archive.infolist() if not info.is_dir()]
        if any(info.flag_bits & _ENCRYPTED_FLAG for info in infos):
            raise DataError(f"{name} is encrypted with a password. Extract it first.", source=name)
        if not budget.expanded_size:  # the stream is the stored file, and only its index was read
            budget.stored_size = max(budget.stored_size, stream.seek(0, 2))
        entries = [(i.filename, i.file_size, partial(archive.open, i)) for i in infos]
        yield _list_members(name, entries, budget)


@contextmanager
def open_tar(name: str, stream: IO[bytes], budget: ExpansionBudget) -> Iterator[Members]:
    """A tar has no index, so a stream that cannot seek is copied to an unnamed temporary file."""
    if not stream.seekable():
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            with open_tar(name, copy, budget) as members:
                yield members
        return
    try:
        archive = tarfile.TarFile(fileobj=stream)
        infos = [info for info in archive if info.isfile() or info.islnk()]
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops silently
            raise tarfile.ReadError("it has no end marker")
        infos_by_name = {info.name: info for info in infos}
        # A hard link has the data of an earlier member.
        targets = [infos_by_name[info.linkname] if info.islnk() else info for info in infos]
    except (tarfile.TarError, KeyError, ValueError) as error:
        raise create_corrupt_file_error(name, error) from error
    if not budget.expanded_size:
        budget.stored_size = max(budget.stored_size, archive.offset)
    open_member = cast("Callable[[tarfile.TarInfo], IO[bytes]]", archive.extractfile)
    entries = [
        (info.name, target.size, partial(open_member, target))
        for info, target in zip(infos, targets, strict=True)
    ]
    yield _list_members(name, entries, budget)


def _list_members(name: str, entries: Sequence[_Entry], budget: ExpansionBudget) -> Members:
    check_compression_ratio(name, sum(size for _, size, _ in entries), budget.stored_size)
    members, directories = {}, set()
    for raw_path, size, open_raw in sorted(entries, key=lambda entry: entry[0]):
        path = posixpath.normpath(raw_path).lstrip("/")
        *parents, _ = names = path.split("/")
        directories.add("/" + posixpath.dirname(path))
        if not any(map(is_hidden, names)):
            members[path] = SourceFile(
                f"{name}/{path}",
                size,
                open_raw,
                partitions=parse_partitions(parents),
                archive_budget=budget,
            )
    paths = [f"/{path}" for path in members]
    check_no_table_format(
        name,
        paths,
        exists=directories.__contains__,
        list_directory=lambda directory: (path for path in paths if path.startswith(directory)),
    )
    return members


def select_members(
    archive: SourceFile,
    members: Sequence[str],
    kind: TableKind,
    noun: Literal["file", "sheet"],
    read_sample: Callable[[str], TableSample | None],
) -> list[str]:
    """Select the members that the source names, or else those that form one table of `kind`."""
    name, pattern = archive.name, archive.member_pattern
    if pattern is not None:
        selected = [
            member
            for member in members
            if PurePosixPath(member).match(pattern)
            or PurePosixPath(member).full_match(pattern)
            or member.startswith(f"{pattern}/")
        ]
        problem = f'has no {noun} "{pattern}"'
    else:
        tables = [member for member in members if not is_documentation(member)]
        if _are_numbered_parts(tables):
            return tables
        selected = [member for member in tables if has_usual_name(member, kind)]
        is_ambiguous = not _are_numbered_parts(selected) or (
            kind == "log" and selected and _has_other_log(selected, tables, read_sample)
        )
        selected = [] if is_ambiguous else selected
        problem = f"contains several {noun}s, and the one to read is ambiguous"
    if not members:
        raise DataError(f"{name} is empty.", source=name)
    if not selected:
        example = min(members, key=lambda m: (is_documentation(m), not has_usual_name(m, kind)))
        raise DataError(
            f"{name} {problem}. Name one, as in {name}/{example}. "
            f"It contains: {', '.join(members[:_MAX_LISTED_MEMBERS])}.",
            source=name,
            value=pattern,
        )
    return selected


def has_usual_name(member: str, kind: TableKind) -> bool:
    return bool(re.search(_MEMBER_PATTERNS[kind], PurePosixPath(member).name, re.IGNORECASE))


def _has_other_log(
    selected: Sequence[str], tables: Sequence[str], read_sample: Callable[[str], TableSample | None]
) -> bool:
    """A usual name selects the log only if no other table has the columns of one."""
    excluded = {*selected, *(member for member in tables if has_usual_name(member, "tags"))}
    others = {_PART_NUMBER.sub("0", member): member for member in tables if member not in excluded}
    for member in list(others.values())[:_MAX_LISTED_MEMBERS]:
        sample = read_sample(member)
        if sample is None or not sample.rows:
            continue
        if sample.header:
            user, item, tag = (
                match_column_names(r, sample.columns) for r in ("user", "item", "tag")
            )
            if user and item and not tag:
                return True
        elif PurePosixPath(member).suffix == PurePosixPath(selected[0]).suffix:
            is_other_kind = any(has_usual_name(member, kind) for kind in _MEMBER_PATTERNS)
            log_sample = None if is_other_kind else read_sample(selected[0])
            if log_sample and _get_cell_types(log_sample) == _get_cell_types(sample):
                return True
    return False


def _get_cell_types(sample: TableSample) -> list[str]:
    return [column.cell_type for column in sample.columns]


def _are_numbered_parts(members: Sequence[str]) -> bool:
    """Return whether the paths differ only in their numbers, UUIDs and partition values."""
    return len({_PART_NUMBER.sub("0", member) for member in members}) <= 1
