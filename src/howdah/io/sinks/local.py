"""Local destinations. An output is written under a temporary name, and then renamed."""

import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from howdah.core.errors import DataError
from howdah.core.interrupts import raise_if_interrupted
from howdah.io import urls
from howdah.io.sinks.destination import Destination, StagingDirectory, generate_temporary_name
from howdah.io.sinks.permissions import (
    OWNER_ONLY,
    Permissions,
    apply_permissions,
    compute_mode_mask,
    predict_group,
    read_permissions,
)
from howdah.io.sources import STDIN, find_source_files

_SYNC_INTERVAL_SECONDS = 0.05
_MAX_PAGE_CACHE_BYTES = 128 << 20  # for one file
_MAX_SYMLINK_DEPTH = 40


@contextmanager
def _create_synced_file(
    path: Path, mode_mask: int, old_permissions: Permissions | None
) -> Iterator[IO[bytes]]:
    """Call fsync before closing, so that a crash after the rename cannot leave an empty file."""
    is_finished = threading.Event()

    def sync_periodically(descriptor: int) -> None:
        """Overlap disk writes with the computation of the result."""
        sync_start = time.monotonic()
        while not is_finished.wait(sync_start + _SYNC_INTERVAL_SECONDS - time.monotonic()):
            sync_start = time.monotonic()
            os.fsync(descriptor)
            if hasattr(os, "posix_fadvise"):  # reusing cache pages is faster than allocating more
                os.posix_fadvise(descriptor, _MAX_PAGE_CACHE_BYTES, 0, os.POSIX_FADV_DONTNEED)

    mode = 0o600 if old_permissions else 0o666 & mode_mask
    with (
        open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            sync_future = pool.submit(sync_periodically, stream.fileno())
            yield stream
        finally:
            is_finished.set()
        sync_future.result()  # the kernel reports a write error to only one fsync call
        stream.flush()
        if old_permissions:
            apply_permissions(path, old_permissions)
        os.fsync(stream.fileno())


@dataclass(frozen=True)
class _LocalStagingDirectory(StagingDirectory):
    path: Path
    mode_mask: int
    old_permissions: dict[str, Permissions]  # of each file in the directory that this replaces

    @contextmanager
    def create_file(self, name: str) -> Iterator[IO[bytes]]:
        temporary_path = self.path / generate_temporary_name(name)
        strictest = min(self.old_permissions.values(), key=lambda p: p.mode, default=None)
        permissions = self.old_permissions.get(name, strictest)
        with _create_synced_file(temporary_path, self.mode_mask, permissions) as stream:
            yield stream
        temporary_path.replace(self.path / name)


class LocalDestination(Destination):
    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        if self._stream_target is not None:
            is_descriptor = isinstance(self._stream_target, int)
            with open(self._stream_target, "wb", closefd=not is_descriptor) as stream:
                yield stream
            return
        with self._reserve_staging_path() as staging_path:
            permissions = read_permissions(self._path) if self._path.exists() else None
            with _create_synced_file(staging_path, self._mode_mask, permissions) as stream:
                yield stream
            raise_if_interrupted()
            if not self._overwrite:
                with suppress(OSError):  # the path now exists, or hard links are unsupported
                    self._path.hardlink_to(staging_path)
                    return
                self._check_existing_output()
            staging_path.replace(self._path)

    @contextmanager
    def _open_directory(self) -> Iterator[StagingDirectory]:
        with self._reserve_staging_path() as staging_path:
            file_permissions = {}
            if self._path.is_dir():
                staging_path.mkdir(0o700)
                old = read_permissions(self._path)
                apply_permissions(staging_path, old._replace(mode=old.mode | 0o700))
                files = filter(Path.is_file, self._path.iterdir())
                file_permissions = {file.name: read_permissions(file) for file in files}
            else:
                staging_path.mkdir(self._mode_mask)
            yield _LocalStagingDirectory(staging_path, self._mode_mask, file_permissions)
            for failed_attempt in staging_path.glob(".*.partial"):
                failed_attempt.unlink()
            self._check_existing_output()
            backup_path = staging_path.with_suffix(".old")
            try:
                with suppress(FileNotFoundError):
                    if self._overwrite:
                        self._path.rename(backup_path)
                staging_path.rename(self._path)
            finally:
                if self._path.exists():
                    shutil.rmtree(backup_path, ignore_errors=True)
                elif backup_path.exists():
                    backup_path.rename(self._path)

    def _resolve_path(self, path: str) -> None:
        expanded = Path(path).expanduser()
        self._path = Path(os.path.realpath(expanded))
        # A stream is written directly. Replacing the file behind a descriptor would lose its data.
        self._stream_target: int | Path | None = _find_descriptor(expanded)
        if self._stream_target is None and (expanded.is_char_device() or expanded.is_fifo()):
            self._stream_target = expanded
        is_stream = self._stream_target is not None
        if is_stream and self.is_directory:
            raise self._create_error("is a stream, but this result is a directory.")
        if is_stream and not self._path.is_file():
            return
        input_permissions = {p for path in self._input_paths for p in self._inspect_input(path)}
        if is_stream:
            return
        self._check_existing_output()
        ancestor = next(parent for parent in self._path.parents if parent.exists())
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK | os.X_OK):
            raise self._create_write_error(f"{ancestor} is not a writable directory")
        if not self._has_only_path_inputs:
            input_permissions.add(OWNER_ONLY)
        mode_mask = compute_mode_mask(input_permissions, predict_group(ancestor))
        self._mode_mask = mode_mask if self._has_histories else 0o777

    def _inspect_input(self, input_path: str) -> set[Permissions]:
        """Check that the output does not overlap the input, and return the input's permissions."""
        if input_path == STDIN:
            return {self._inspect_stdin()}
        if urls.is_url(input_path):
            return {OWNER_ONLY}
        root = Path(os.path.realpath(Path(input_path).expanduser()))
        if root in self._path.parents:
            raise self._create_overlap_error("is inside")  # the next run would read the output
        try:
            paths = [Path(file.name) for file in find_source_files(input_path)]
        except DataError:  # the reader reports a missing input
            return {OWNER_ONLY}
        if self._path.exists():
            for path in paths:
                if path.samefile(self._path):
                    raise self._create_overlap_error("is")
                if self._path in (*path.resolve().parents, *path.absolute().parents):
                    raise self._create_overlap_error("contains")
        if not self._has_histories:
            return set()
        # A private directory protects its files, whatever their modes.
        directories = {path.parent for path in paths} | {root} if root.is_dir() else ()
        return {
            read_permissions(path) if path.is_file() or path.is_dir() else OWNER_ONLY
            for path in (*paths, *directories)
        }

    def _inspect_stdin(self) -> Permissions:
        try:
            status = os.fstat(descriptor := sys.stdin.fileno())
        except AttributeError, OSError, ValueError:  # stdin is closed, or is not a file
            return OWNER_ONLY
        if not stat.S_ISREG(status.st_mode):
            return OWNER_ONLY
        for path in self._path.rglob("*") if self._path.is_dir() else [self._path]:
            if path.exists() and os.path.samestat(status, path.stat()):
                raise self._create_overlap_error("is" if path == self._path else "contains")
        return read_permissions(descriptor)

    def _check_existing_output(self) -> None:
        if not self._path.exists():
            return
        if not (self._path.is_dir() or self._path.is_file()):
            raise self._create_error("is not a regular file. Choose another output.")
        self._check_replaceable(self._path.is_dir())
        if self.is_directory:
            children = {child.name: child.is_file() for child in self._path.iterdir()}
            self._check_result_directory(children, lambda name: (self._path / name).open("rb"))

    @contextmanager
    def _reserve_staging_path(self) -> Iterator[Path]:
        staging_path = self._path.with_name(generate_temporary_name(self._path.name))
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            yield staging_path
        except OSError as error:
            raise self._create_write_error(error.strerror or str(error)) from error
        finally:
            shutil.rmtree(staging_path, ignore_errors=True)
            with suppress(OSError):
                staging_path.unlink()


def _find_descriptor(path: Path) -> int | None:
    """Return the file descriptor of this process that `path` names, as /dev/stdout names 1."""
    directories = {os.path.realpath(name) for name in ("/dev/fd", "/proc/thread-self/fd")}
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and os.path.realpath(path.parent) in directories:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
