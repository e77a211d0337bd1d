"""Detecting that a local or remote input has changed, without reading it."""

import os
import re
import time

from howdah.core.errors import HowdahError
from howdah.core.types import PathSource
from howdah.io import urls
from howdah.io.listing import DELTA_LOG
from howdah.io.sources import (
    SourceFile,
    find_source_database,
    find_source_files,
    format_source_name,
)

type Version = tuple[object, ...]

REMOTE_POLL_SECONDS = 5.0
# Each file system has its own names for these. Access times must not count.
_VERSION_KEY = re.compile("size|etag|modifi|mtime|updated|generation", re.IGNORECASE)


class WatchedInput:
    """A path, directory, glob or URL, as `find_source_files` resolves it."""

    def __init__(self, source: PathSource) -> None:
        self.name, self._source = format_source_name(source), os.fspath(source)
        self._is_remote = urls.is_url(urls.strip_file_scheme(self._source))
        self._is_database = bool(find_source_database(source))
        self._next_poll_time = 0.0
        self._polled_version = self.loaded_version = self._read_version()
        self.stable_version = self.loaded_version  # the last that two consecutive polls found

    @property
    def has_changed(self) -> bool:
        return self.stable_version != self.loaded_version

    def poll_version(self) -> None:
        """Update `stable_version`, unless the input is absent or is still being written."""
        if time.monotonic() < self._next_poll_time:
            return
        version = self._read_version()
        if version == self._polled_version:
            self.stable_version = version or self.stable_version
            self._next_poll_time = time.monotonic() + REMOTE_POLL_SECONDS * self._is_remote
        self._polled_version = version

    def verify_version(self) -> bool:
        """Return whether the input is still at `stable_version`. If not, polling resumes."""
        self._polled_version = self._read_version()
        if self._polled_version != self.stable_version:
            self._next_poll_time = 0.0
        return self._polled_version == self.stable_version

    def _read_version(self) -> Version | None:
        """Return None if the input is absent or unreachable."""
        if self._is_database:  # a write to any other table would look like a change
            return ()
        try:
            return tuple(map(self._read_file_version, find_source_files(self._source)))
        except HowdahError, OSError:
            return None

    def _read_file_version(self, file: SourceFile) -> object:
        if file.path:
            status = (file.path / DELTA_LOG if file.is_delta_table else file.path).stat()
            return file.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not self._is_remote:  # a pipe
            return None
        if urls.is_http_url(file.name):
            return file.size, file.http_validators
        with urls.open_filesystem(file.name) as (filesystem, path):
            details = filesystem.info(path)
        return file.name, {key: value for key, value in details.items() if _VERSION_KEY.search(key)}
