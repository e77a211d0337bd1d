"""Remote destinations. HDFS renames a temporary file, and an object store commits an upload."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from howdah.core.errors import DataError, OutputError
from howdah.core.interrupts import raise_if_interrupted
from howdah.io.databases.connections import is_database_url
from howdah.io.sinks.destination import (
    RESULT_MARKER,
    SUCCESS_MARKER,
    Destination,
    StagingDirectory,
    generate_temporary_name,
)
from howdah.io.sinks.permissions import OWNER_ONLY, Permissions, compute_mode_mask
from howdah.io.sources import find_source_files
from howdah.io.urls import FileSystem, is_http_url, is_url, open_filesystem

_HDFS_FILE_MODE, _HDFS_DIRECTORY_MODE = 0o644, 0o755


def _is_hdfs(filesystem: FileSystem) -> bool:
    return filesystem.protocol in ("hdfs", "viewfs")


def _generate_sibling_path(path: str, suffix: str = "partial") -> str:
    parent, name = posixpath.split(path)
    return posixpath.join(parent, generate_temporary_name(name, suffix))


def _parse_permissions(details: Mapping[str, Any]) -> Permissions:
    if "permission" not in details:
        return OWNER_ONLY
    return Permissions(details["permission"] & 0o1777, details["owner"], details["group"])


def _apply_permissions(filesystem: FileSystem, path: str, permissions: Permissions) -> None:
    """Only the superuser can set another owner. A group that cannot be set loses its access."""
    mode, owner, group, _ = permissions
    if group:
        try:
            filesystem.client.set_owner(path, None, group)
        except OSError, RuntimeError:
            mode &= ~0o070
    filesystem.client.set_permission(path, mode)
    if owner:
        with suppress(OSError, RuntimeError):
            filesystem.client.set_owner(path, owner, None)


@contextmanager
def _open_atomic_file(
    filesystem: FileSystem,
    path: str,
    permissions: Permissions | None = None,
    before_commit: Callable[[], None] = lambda: None,
) -> Iterator[IO[bytes]]:
    if not _is_hdfs(filesystem):
        stream = filesystem.open(path, "wb", autocommit=False)
        try:
            with stream:
                yield stream
            before_commit()
            stream.commit()
        except BaseException:
            with suppress(Exception):
                stream.discard()
            raise
        return
    temporary_path = _generate_sibling_path(path)
    try:
        with filesystem.open(temporary_path, "wb") as stream:
            if permissions:  # before the file has any data
                _apply_permissions(filesystem, temporary_path, permissions)
            yield stream
        before_commit()
        filesystem.mv(temporary_path, path, overwrite=True)
    finally:
        with suppress(OSError):
            filesystem.rm(temporary_path)


@dataclass(frozen=True)
class _RemoteStagingDirectory(StagingDirectory):
    url: str  # selects the file system
    path: str
    file_permissions: Permissions | None

    @contextmanager
    def create_file(self, name: str) -> Iterator[IO[bytes]]:
        with (
            open_filesystem(self.url, OutputError) as (filesystem, _),
            _open_atomic_file(filesystem, f"{self.path}/{name}", self.file_permissions) as stream,
        ):
            yield stream


class RemoteDestination(Destination):
    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        with open_filesystem(self._url, OutputError) as (filesystem, path):

            def check_commit() -> None:
                self._check_existing_output(filesystem, path)
                raise_if_interrupted()

            permissions = self._choose_permissions(filesystem, path, _HDFS_FILE_MODE)
            with _open_atomic_file(filesystem, path, permissions, check_commit) as stream:
                yield stream

    @contextmanager
    def _open_directory(self) -> Iterator[StagingDirectory]:
        with open_filesystem(self._url, OutputError) as (filesystem, path):
            staging_path, file_permissions = _generate_sibling_path(path), None
            try:
                if permissions := self._choose_permissions(filesystem, path, _HDFS_DIRECTORY_MODE):
                    filesystem.mkdir(staging_path)
                    _apply_permissions(filesystem, staging_path, permissions)
                    old_files = filesystem.ls(path) if filesystem.exists(path) else []
                    file_permissions = min(map(_parse_permissions, old_files), default=None)
                yield _RemoteStagingDirectory(self._url, staging_path, file_permissions)
                self._check_existing_output(filesystem, path)
                commit = _rename_directory if _is_hdfs(filesystem) else _copy_directory
                commit(filesystem, staging_path, path)
            finally:
                filesystem.invalidate_cache()
                with suppress(OSError):
                    _remove_directory(filesystem, staging_path)

    def _resolve_path(self, path: str) -> None:
        if is_http_url(path):
            raise self._create_write_error("HTTP is read-only. Write to a local file, S3 or HDFS")
        self._url = path.rstrip("/")
        with open_filesystem(self._url, OutputError) as (filesystem, output_path):
            self._input_permissions = set() if self._has_only_path_inputs else {OWNER_ONLY}
            for input_path in self._input_paths:
                permissions = {OWNER_ONLY}
                if is_url(input_path) and not (
                    is_http_url(input_path) or is_database_url(input_path)
                ):
                    with suppress(DataError):  # the reader reports a missing input
                        permissions = self._inspect_input(filesystem, output_path, input_path)
                self._input_permissions |= permissions
            self._check_existing_output(filesystem, output_path)
            self._check_writable(filesystem, output_path)

    def _inspect_input(
        self, filesystem: FileSystem, output_path: str, input_url: str
    ) -> set[Permissions]:
        """Check that the output does not overlap the input, and return the input's permissions.

        A host can have several names, so only the protocols and the paths are compared.
        """
        with open_filesystem(input_url) as (input_filesystem, input_path):
            if input_filesystem.protocol != filesystem.protocol:
                return {OWNER_ONLY}
            if output_path.startswith(input_path.rstrip("/") + "/"):
                raise self._create_overlap_error("is inside")
            files = find_source_files(input_url)
            paths = {input_filesystem._strip_protocol(file.name) for file in files}
            if output_path in paths:
                raise self._create_overlap_error("is")
            if any(path.startswith(f"{output_path}/") for path in paths):
                raise self._create_overlap_error("contains")
            if not (self._has_histories and _is_hdfs(filesystem)):
                return set()
            paths |= {input_path} if input_filesystem.exists(input_path) else set()
            return {_parse_permissions(input_filesystem.info(path)) for path in paths}

    def _choose_permissions(
        self, filesystem: FileSystem, path: str, default_mode: int
    ) -> Permissions | None:
        """Return None for the defaults. In an object store, the bucket controls access."""
        if not _is_hdfs(filesystem):
            return None
        if filesystem.exists(path):
            return _parse_permissions(filesystem.info(path))
        if not self._has_histories:
            return None
        group = filesystem.info(_find_existing_ancestor(filesystem, path))["group"]
        return Permissions(default_mode & compute_mode_mask(self._input_permissions, group))

    def _check_writable(self, filesystem: FileSystem, path: str) -> None:
        """Write an empty file, since a listing does not show whether a write would succeed."""
        if _is_hdfs(filesystem):
            parent = _find_existing_ancestor(filesystem, path)
            path = posixpath.join(parent, posixpath.basename(path))
        elif "s3" in filesystem.protocol:  # some servers create a missing bucket on a write
            bucket, _, key = path.partition("/")
            if not key:
                raise self._create_write_error("it is a bucket. Name a path inside it")
            with suppress(PermissionError):  # a policy may allow only one prefix
                try:
                    filesystem.call_s3("head_bucket", Bucket=bucket)
                except FileNotFoundError:
                    raise self._create_write_error(f"the bucket {bucket} does not exist") from None
            return  # a policy may also allow writes and forbid deleting the empty file
        probe_path = _generate_sibling_path(path)
        try:
            filesystem.touch(probe_path)
        finally:
            with suppress(OSError):
                filesystem.rm_file(probe_path)

    def _check_existing_output(self, filesystem: FileSystem, path: str) -> None:
        filesystem.invalidate_cache()
        if not filesystem.exists(path):
            return
        self._check_replaceable(filesystem.isdir(path))
        if self.is_directory:
            children = {
                name: child["type"] == "file"
                for child in filesystem.ls(path, detail=True)
                if (name := posixpath.basename(child["name"]))
            }
            self._check_result_directory(children, lambda name: filesystem.open(f"{path}/{name}"))


def _find_existing_ancestor(filesystem: FileSystem, path: str) -> str:
    while (path := posixpath.dirname(path)) != "/" and not filesystem.exists(path):
        pass
    return path


# fsspec's `rm` and `glob` would expand the brackets in a name such as out[1].
def _list_names(filesystem: FileSystem, directory: str) -> list[str]:
    return [file_path[len(directory) + 1 :] for file_path in filesystem.find(directory)]


def _remove_directory(filesystem: FileSystem, path: str) -> None:
    if _is_hdfs(filesystem):
        filesystem.rm(path, recursive=True)
        return
    for name in _list_names(filesystem, path):
        filesystem.rm_file(f"{path}/{name}")


def _rename_directory(filesystem: FileSystem, staging_path: str, path: str) -> None:
    for name in _list_names(filesystem, staging_path):
        if name.endswith(".partial"):  # from a failed task attempt
            filesystem.rm_file(f"{staging_path}/{name}")
    backup_path = _generate_sibling_path(path, "old")
    try:
        if filesystem.exists(path):
            filesystem.mv(path, backup_path)
        filesystem.mv(staging_path, path)
    finally:
        if filesystem.exists(path):
            filesystem.rm(backup_path, recursive=True)
        elif filesystem.exists(backup_path):
            filesystem.mv(backup_path, path)


def _copy_directory(filesystem: FileSystem, staging_path: str, path: str) -> None:
    """An object store cannot rename a directory, so _SUCCESS is deleted first and copied last.

    RESULT_MARKER has the opposite order, so that a rerun can replace an incomplete copy.
    """

    def get_copy_order(name: str) -> int:
        return {RESULT_MARKER: -1, SUCCESS_MARKER: 1}.get(name, 0)

    for name in sorted(_list_names(filesystem, path), key=get_copy_order, reverse=True):
        filesystem.rm_file(f"{path}/{name}")
    for name in sorted(_list_names(filesystem, staging_path), key=get_copy_order):
        filesystem.cp_file(f"{staging_path}/{name}", f"{path}/{name}")
