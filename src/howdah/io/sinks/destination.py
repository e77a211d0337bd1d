"""The interface of a destination, and the checks that local and remote destinations share."""

import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Literal

from howdah.core.errors import OutputError
from howdah.core.interrupts import raise_if_interrupted, record_interrupts
from howdah.core.messages import MessageText, OptionRef
from howdah.io import urls
from howdah.io.databases.connections import is_database_url, parse_database_url
from howdah.io.sources import is_path

SUCCESS_MARKER = "_SUCCESS"
RESULT_MARKER = ".howdah-result"  # Hadoop gives raw data and results the same part names
_PART_FILE = re.compile(r"part-r-\d{5}(?:\.\w+)?|part-\d{5}")
_METADATA_FILE = re.compile(rf"\..+\.crc|\.DS_Store|{SUCCESS_MARKER}|{re.escape(RESULT_MARKER)}")
_HADOOP_DIRECTORIES = ("_logs", "_temporary")
_MAHOUT_LIST_START = re.compile(rb"[^\t\n]+\t\[[^,:\[\]\n]+:-?\d+\.\d+(?:E-?\d+)?[,\]]")
_PROBE_BYTES = 1 << 14
_MAX_STEM_LENGTH = 100


def generate_temporary_name(name: str, suffix: str = "partial") -> str:
    """The leading dot hides the file from readers."""
    return f".{name[:_MAX_STEM_LENGTH]}.{secrets.token_hex(4)}.{suffix}"


class StagingDirectory(ABC):
    """An uncommitted output directory. It is picklable, so that executors can write to it."""

    @abstractmethod
    def create_file(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Write one file atomically, replacing that of an earlier task attempt."""


class Destination(ABC):
    """A validated output path. `open_destination` describes the parameters."""

    def __init__(
        self,
        path: str,
        *,
        overwrite: bool,
        inputs: Iterable[object],
        is_directory: bool,
        own_files: Iterable[str],
        has_histories: bool,
    ) -> None:
        self.name, self.is_directory = urls.redact_url(path), is_directory
        self._overwrite, self._own_files = overwrite, set(own_files)
        sources = list(_flatten_sources(inputs))
        self._input_paths = [_resolve_input_path(os.fspath(s)) for s in sources if is_path(s)]
        self._has_histories = has_histories
        self._has_only_path_inputs = len(self._input_paths) == len(sources) > 0
        self._resolve_path(path)

    @contextmanager
    def open_file(self) -> Iterator[IO[bytes]]:
        """Write one file, which is committed unless the block fails or is interrupted."""
        with record_interrupts(), self._open_file() as stream:
            yield stream
            raise_if_interrupted()

    @contextmanager
    def open_directory(self) -> Iterator[StagingDirectory]:
        """Write a directory, which is committed unless the block fails or is interrupted."""
        with record_interrupts(), self._open_directory() as directory:
            yield directory
            raise_if_interrupted()

    @abstractmethod
    def _open_file(self) -> AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def _open_directory(self) -> AbstractContextManager[StagingDirectory]: ...

    @abstractmethod
    def _resolve_path(self, path: str) -> None:
        """Store `path`. Raise OutputError if it is not writable or overlaps an input."""

    def _check_replaceable(self, is_directory: bool) -> None:
        if not self._overwrite:
            raise self._create_error(
                t"exists already. Set {OptionRef('overwrite', True)} to replace it."
            )
        if is_directory != self.is_directory:
            actual, expected = ("directory", "file") if is_directory else ("file", "directory")
            raise self._create_error(f"is a {actual}, but this result is a {expected}.")

    def _check_result_directory(
        self,
        children: Mapping[str, bool],
        open_child: Callable[[str], AbstractContextManager[IO[bytes]]],
    ) -> None:
        """Refuse a directory with anything but a result. `children` maps a name to `is_file`."""
        own_files = self._own_files if self._own_files <= children.keys() else ()

        def is_result(name: str) -> bool:
            if not children[name]:  # without the success marker, a job may be writing there
                return name in _HADOOP_DIRECTORIES and SUCCESS_MARKER in children
            if not _PART_FILE.fullmatch(name):
                return name in own_files or bool(_METADATA_FILE.fullmatch(name))
            if RESULT_MARKER in children:
                return name.startswith("part-r-")
            with open_child(name) as stream:
                head = stream.read(_PROBE_BYTES)
            return not head or bool(_MAHOUT_LIST_START.match(head))

        for name in sorted(children):
            if not is_result(name):
                raise self._create_error(
                    t"contains {name}, which is not a result that Howdah recognizes, so "
                    t"{OptionRef('overwrite', True)} does not replace the directory. "
                    t"Choose another output, or delete it yourself."
                )

    def _create_overlap_error(
        self, relation: Literal["is", "is inside", "contains"]
    ) -> OutputError:
        return self._create_error(f"{relation} an input. Choose another output.")

    def _create_write_error(self, cause: str) -> OutputError:
        return OutputError(f"Cannot write {self.name}: {cause}.", source=self.name)

    def _create_error(self, problem: MessageText) -> OutputError:
        return OutputError(t"{self.name} {problem}", source=self.name)


def _resolve_input_path(text: str) -> str:
    """A file URL and a SQLite URL both name a local file, which the output must not replace."""
    path = parse_database_url(text).path if is_database_url(text) else None
    return str(path) if path else urls.strip_file_scheme(text)


def _flatten_sources(sources: Iterable[object]) -> Iterator[object]:
    for source in sources:
        if isinstance(source, list | tuple):
            yield from _flatten_sources(source)
        elif source is not None:
            yield source
