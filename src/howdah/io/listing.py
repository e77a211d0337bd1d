"""Expanding a directory or glob to its data files, by the same rules on every file system."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from howdah.core.errors import DataError
from howdah.io.urls import FileSystem

type Partitions = tuple[tuple[str, str | None], ...]  # the name and value of each Hive column

DELTA_LOG = "_delta_log"
# The files of these tables include removed rows, which only the table's metadata identifies.
_TABLE_FORMATS = {DELTA_LOG: "Delta", ".hoodie": "Hudi"}
_PARTITION_DIRECTORY = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class LocalFile(NamedTuple):
    path: str
    real_path: str


def is_hidden(name: str) -> bool:
    """Match Hadoop's marker and incomplete files, dot files and Excel's lock files."""
    is_marker = name.startswith("_") and "=" not in name  # `_day=1` is a partition
    return is_marker or name.startswith((".", "~$")) or name.endswith(("._COPYING_", "_$folder$"))


def parse_partitions(directories: Iterable[str]) -> Partitions:
    matches = filter(None, map(_PARTITION_DIRECTORY.fullmatch, directories))
    values = {unquote(match[1]): unquote(match[2]).strip() for match in matches}
    return tuple((name, None if v in ("", _HIVE_NULL) else v) for name, v in values.items())


def count_literal_components(pattern: Sequence[str]) -> int:
    """Return the number of path components before the first that has a wildcard."""
    return next((index for index, part in enumerate(pattern) if glob.has_magic(part)), len(pattern))


def _is_visible_match(components: Sequence[str], pattern: Sequence[str]) -> bool:
    """A hidden name is visible only if `pattern` spells it out."""
    matched = components[count_literal_components(pattern) :]
    return not any(is_hidden(name) and name not in pattern for name in matched)


def expand_local_glob(pattern: Path) -> list[str]:
    matches = glob.glob(str(pattern), recursive=True)  # noqa: PTH207
    visible = (
        path for path in map(PurePath, matches) if _is_visible_match(path.parts, pattern.parts)
    )
    return [str(path) for path in sorted(visible)]


def walk_local_files(roots: Iterable[str]) -> Iterator[LocalFile]:
    """Yield each visible file once, however many roots or symbolic links lead to it."""
    visited: set[str] = set()

    def walk_path(path: str, real_path: str, is_directory: bool) -> Iterator[LocalFile]:
        if real_path in visited:
            return
        visited.add(real_path)
        if not is_directory:
            yield LocalFile(path, real_path)
            return
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if not is_hidden(entry.name):
                child = f"{real_path.rstrip(os.sep)}{os.sep}{entry.name}"
                child = os.path.realpath(child) if entry.is_symlink() else child
                yield from walk_path(entry.path, child, entry.is_dir())

    for root in roots:
        yield from walk_path(root, os.path.realpath(root), Path(root).is_dir())


def list_remote_files(filesystem: FileSystem, path: str, is_glob: bool) -> dict[str, int]:
    """Return the size of each visible file, by its path."""
    roots = filesystem.glob(path, detail=True) if is_glob else {path: filesystem.info(path)}
    listed_roots: set[str] = set()
    sizes, pattern = {}, path.split("/")
    for root, root_details in sorted(roots.items()):
        components = root.rstrip("/").split("/")
        ancestors = ("/".join(components[:length]) for length in range(len(components)))
        if is_glob and not _is_visible_match(components, pattern):
            continue
        if not listed_roots.isdisjoint(ancestors):
            continue
        is_file = root_details["type"] == "file"
        files = {root: root_details} if is_file else filesystem.find(root, detail=True)
        listed_roots |= set() if is_file else {root.rstrip("/")}
        for file_path, details in files.items():
            names = file_path.split("/")[len(components) :]
            if not file_path.endswith("/") and not any(map(is_hidden, names)):
                sizes[file_path] = details["size"]
    return sizes


def check_no_table_format(
    name: str,
    paths: Iterable[str],
    exists: Callable[[str], bool],
    list_directory: Callable[[str], Iterable[str]],
) -> None:
    """Refuse the files of a Delta, Hudi or Iceberg table. `paths` are separated by slashes."""
    directories: set[str] = set()
    for path in paths:
        while "/" in path and (path := path.rpartition("/")[0]) not in directories:
            directories.add(path)
    # A table's root is never a partition, and there may be thousands of those.
    for root in (path for path in directories if "=" not in path.rpartition("/")[2]):
        with suppress(OSError):  # an ancestor may be unreadable
            for marker, table_format in _TABLE_FORMATS.items():
                if exists(f"{root}/{marker}"):
                    raise _create_table_format_error(name, table_format)
            metadata = list_directory(f"{root}/metadata") if f"{root}/data" in directories else ()
            if any(path.endswith(".metadata.json") for path in metadata):
                raise _create_table_format_error(name, "Iceberg")


def _create_table_format_error(name: str, table_format: str) -> DataError:
    remedy = (
        "Name the table's own directory on a local disk, or load"
        if table_format == "Delta"
        else "Load"
    )
    return DataError(
        f"{name} has files of a table in {table_format} format, which include its removed rows. "
        f"{remedy} it with Polars or Spark, and pass that table to the library or export it as "
        "Parquet.",
        source=name,
    )
