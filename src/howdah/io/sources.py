"""Resolving a path, directory, glob, URL or `-` to files, and opening them as byte streams."""

import glob
import io
import os
import re
import stat
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO, NoReturn, TypeIs

from howdah.core.errors import DataError
from howdah.core.progress import ProgressCallback
from howdah.core.types import PathSource
from howdah.io import listing, urls
from howdah.io.compression import CountingStream, ExpansionBudget, decompress_stream
from howdah.io.databases.connections import Database, find_database
from howdah.io.http import open_http_stream

STDIN = "-"
MODEL_MAGIC = b"\x89HOWDAH\n"
IN_MEMORY_NAME = "the table"
_STDIN_NAME = "standard input"
_ARCHIVE_SUFFIX = r"\.(?:zip|xls[xm]|tar(?:\.(?:gz|bz2|xz|zst))?|t(?:gz|bz2?|xz|zst))"
_MEMBER_PATH = re.compile(rf"(\w+://[^/]*/.*?{_ARCHIVE_SUFFIX})/(.+)", re.IGNORECASE)
_DOCUMENTATION_NAME = re.compile(
    r"(?:^|/)(?:readme|licen[cs]e|copying)(?:\.txt)?$|\.(?:md|html?|pdf|sh|pl|py)$", re.IGNORECASE
)


@dataclass(frozen=True)
class SourceFile:
    """One file, archive member, Delta table or database."""

    name: str
    size: int  # 0 if unknown
    open_raw: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None  # absolute; None unless this is a regular local file or a Delta table
    member_pattern: str | None = None  # the sheet or archive member that the source names
    partitions: listing.Partitions = ()  # from the names of its directories
    archive_budget: ExpansionBudget | None = None  # None unless this is an archive member
    is_delta_table: bool = False
    http_validators: tuple[str | None, ...] = ()  # the ETag and Last-Modified headers
    database: Database | None = None  # a database has no byte stream

    @property
    def is_reopenable(self) -> bool:
        """False for standard input and named pipes."""
        return self.path is not None or urls.is_url(self.name)


def is_path(source: object) -> TypeIs[PathSource]:
    return isinstance(source, str | os.PathLike)


def is_spark_table(source: object) -> bool:
    return type(source).__module__.startswith("pyspark.")


def get_source_paths(source: object) -> list[PathSource] | None:
    """Return the paths in `source`, or None unless it is a path or a list or tuple of paths."""
    elements = source if isinstance(source, list | tuple) else [source]
    paths = [element for element in elements if is_path(element)]
    return paths if len(paths) == len(elements) else None


def find_source_database(source: object) -> Database | None:
    """Return the database that `source` names, if it is one path or URL."""
    return find_database(urls.strip_file_scheme(os.fspath(source))) if is_path(source) else None


def format_source_name(source: object) -> str:
    if isinstance(source, list | tuple):
        return ", ".join(map(format_source_name, source))
    if not is_path(source):
        return IN_MEMORY_NAME
    return _STDIN_NAME if str(source) == STDIN else urls.redact_url(str(source))


def is_documentation(name: str) -> bool:
    """Match the README, license and scripts that are distributed with a dataset."""
    return bool(_DOCUMENTATION_NAME.search(name))


def is_model_file(source: PathSource) -> bool:
    """Return whether `source` is one file with a model's magic number or extension."""
    file, *other_files = find_source_files(source)
    if other_files or file.is_delta_table or file.database:
        return False
    has_extension = file.name.endswith(".howdah")
    if not file.is_reopenable:  # reading a pipe would consume it
        return has_extension
    with open_source_file(file) as stream:
        return stream.peek(len(MODEL_MAGIC)).startswith(MODEL_MAGIC) or has_extension


def find_source_files(source: PathSource) -> list[SourceFile]:
    """Return the files that `source` names, each once, sorted by name."""
    return list(_find_files(source).values())


def find_data_files(paths: Iterable[PathSource]) -> list[SourceFile]:
    """Return each file of `paths` once, without the documentation in a directory or glob."""
    files: dict[tuple[str, str | None], SourceFile] = {}
    listings = list(map(_find_files, paths))
    for found in listings:
        for identity, file in found.items():
            if len(found) == 1 or not is_documentation(file.name):
                files.setdefault((identity, file.member_pattern), file)
    if len(listings) == 1:
        return list(files.values())
    # Partitions may be listed one by one, as in [log/day=1, log/day=2].
    directories = [file.name.replace(os.sep, "/").split("/")[:-1] for file in files.values()]
    common_length = _count_common_components(directories)
    return [
        replace(
            file,
            partitions=max(
                file.partitions, listing.parse_partitions(names[common_length:]), key=len
            ),
        )
        for file, names in zip(files.values(), directories, strict=True)
    ]


def _count_common_components(paths: list[list[str]]) -> int:
    is_common = (len(set(names)) == 1 for names in zip(*paths, strict=False))
    return sum(takewhile(bool, is_common))


def _find_files(source: PathSource) -> dict[str, SourceFile]:
    """Key each file by its real path or URL."""
    text = urls.strip_file_scheme(os.fspath(source))
    if text == STDIN:
        return {STDIN: SourceFile(_STDIN_NAME, 0, lambda: nullcontext(sys.stdin.buffer))}
    try:
        if database := find_database(text):
            return _find_database_file(database)
        return _find_remote_files(text) if urls.is_url(text) else _find_local_files(text)
    except OSError as error:  # an unreadable directory, or a broken symbolic link
        raise DataError(f"{error.filename}: {error.strerror}.", source=text) from error


def _find_database_file(database: Database) -> dict[str, SourceFile]:
    name, path = database.name, database.path
    if path and not path.is_file():
        raise DataError(f"{name}: no such file: {path}.", source=name)

    identity = f"{os.path.realpath(path) if path else database.url} {database.table}"
    return {identity: SourceFile(name, 0, partial(_refuse_open, name), path, database=database)}


def _refuse_open(name: str) -> NoReturn:
    raise DataError(f"{name} is a database, but this input must be a file.", source=name)


def _find_local_files(text: str) -> dict[str, SourceFile]:
    path = Path(text).expanduser()
    for archive in path.parents:
        if re.search(f"{_ARCHIVE_SUFFIX}$", archive.name, re.IGNORECASE) and archive.is_file():
            file = _create_local_file(str(archive))
            pattern = path.relative_to(archive).as_posix()
            return {os.path.realpath(archive): replace(file, member_pattern=pattern)}
    exists = path.exists()
    roots = [str(path)] if exists else listing.expand_local_glob(path)
    if not (text and roots):
        raise DataError(f"{text}: no such file or directory.", source=text)
    if exists and not path.is_dir():
        return {os.path.realpath(path): _create_local_file(str(path))}
    if (path / listing.DELTA_LOG).is_dir():
        table = replace(_create_local_file(str(path)), path=path.absolute(), is_delta_table=True)
        return {os.path.realpath(path): table}
    if not (entries := list(listing.walk_local_files(roots))):
        raise DataError(f"{text}: the directory contains no files.", source=text)
    real_paths = (entry.real_path.replace(os.sep, "/") for entry in entries)
    listing.check_no_table_format(text, real_paths, os.path.isdir, os.listdir)
    root_length = len(path.parts) if exists else listing.count_literal_components(path.parts)
    return {entry.real_path: _create_local_file(entry.path, root_length) for entry in entries}


def _create_local_file(name: str, root_length: int | None = None) -> SourceFile:
    """The directories after the first `root_length` components of `name` may be partitions."""
    path = Path(name)
    status, absolute_path = path.stat(), path.absolute()  # an executor has another directory
    has_partitions = root_length is not None and "=" in name
    return SourceFile(
        name=str(path),
        size=status.st_size,
        open_raw=partial(_open_local_file, absolute_path),
        path=absolute_path if stat.S_ISREG(status.st_mode) else None,
        partitions=listing.parse_partitions(path.parts[root_length:-1]) if has_partitions else (),
    )


def _open_local_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _find_remote_files(url: str) -> dict[str, SourceFile]:
    is_http, name = urls.is_http_url(url), urls.redact_url(url)
    urls.check_no_credentials(url)
    if match := _MEMBER_PATH.fullmatch(name):
        files = _find_remote_files(match[1] + url[len(name) :])  # an HTTP URL keeps its query
        return {key: replace(file, member_pattern=match[2]) for key, file in files.items()}
    if is_http:
        with open_http_stream(url) as stream:  # a presigned URL does not allow HEAD
            file = SourceFile(name, stream.size, partial(_open_remote_file, url))
            return {url: replace(file, http_validators=stream.validators)}
    with urls.open_filesystem(url) as (filesystem, path):
        path = path.rstrip("/") or path
        is_glob = glob.has_magic(path) and not filesystem.exists(path)
        sizes = listing.list_remote_files(filesystem, path, is_glob)
        if list(sizes) != [path]:
            list_directory = partial(filesystem.ls, detail=False)
            listing.check_no_table_format(name, sizes, filesystem.exists, list_directory)
    if not sizes:
        raise DataError(f"{name}: no such file, or the directory contains no files.", source=name)
    pattern, files = path.split("/"), {}
    root_length = listing.count_literal_components(pattern) if is_glob else len(pattern)
    for file_path, size in sorted(sizes.items()):
        file_url = filesystem.unstrip_protocol(file_path)
        partitions = listing.parse_partitions(file_path.split("/")[root_length:-1])
        open_raw = partial(_open_remote_file, file_url)
        files[file_url] = SourceFile(file_url, size, open_raw, partitions=partitions)
    return files


@contextmanager
def _open_remote_file(url: str) -> Iterator[IO[bytes]]:
    if urls.is_http_url(url):
        with open_http_stream(url) as response:
            yield io.BufferedReader(response)
        return
    with urls.open_filesystem(url) as (filesystem, path), filesystem.open(path, "rb") as stream:
        yield stream


@contextmanager
def open_source_file(
    file: SourceFile,
    report_progress: ProgressCallback | None = None,
    budget: ExpansionBudget | None = None,
) -> Iterator[io.BufferedReader]:
    """Open and decompress `file`. `report_progress` receives the size of each raw read."""
    name, budget = file.name, file.archive_budget or budget or ExpansionBudget(file.name)

    def count_raw_bytes(size: int) -> None:
        if file.archive_budget is None:
            budget.stored_size += size
        if report_progress:
            report_progress(size)

    with ExitStack() as stack:
        try:
            raw = stack.enter_context(file.open_raw())
        except OSError as error:
            raise DataError(f"{name}: {error.strerror or error}.", source=name) from error
        except (NotImplementedError, zipfile.BadZipFile) as error:
            raise DataError(f"{name} cannot be extracted ({error}).", source=name) from error
        counted = CountingStream(name, raw, count_raw_bytes, is_seekable=raw.seekable())
        yield decompress_stream(name, io.BufferedReader(counted), budget)
