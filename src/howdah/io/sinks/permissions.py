"""The permissions of an output: derived from those of its inputs, or kept from the old output."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_ACL_ATTRIBUTE = "system.posix_acl_access"


class Permissions(NamedTuple):
    mode: int
    owner: int | str | None = None  # an id on a local disk, and a name on HDFS
    group: int | str | None = None
    acl: bytes | None = None  # with an ACL, the group bits of `mode` are its mask


OWNER_ONLY = Permissions(0o600)


def compute_mode_mask(inputs: Iterable[Permissions], output_group: int | str) -> int:
    """Return the mode bits that give nobody access who cannot read all `inputs`."""
    mask = 0o777
    for permissions in inputs:
        group_can_read = permissions.mode & stat.S_IRGRP
        others_can_read = permissions.mode & stat.S_IROTH
        if permissions.group != output_group or permissions.acl:
            group_can_read = others_can_read = group_can_read and others_can_read
        mask &= 0o700 | (0o070 if group_can_read else 0) | (0o007 if others_can_read else 0)
    return mask


def read_permissions(file: Path | int) -> Permissions:
    status, acl = os.stat(file), None  # noqa: PTH116
    with suppress(OSError, AttributeError):  # the file has no ACL, or the system has none
        acl = os.getxattr(file, _ACL_ATTRIBUTE)
    return Permissions(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, acl)


def apply_permissions(path: Path, permissions: Permissions) -> None:
    """Only root can set another owner. A group that cannot be set loses its extra access."""
    mode, owner, group, acl = permissions
    if isinstance(owner, int) and isinstance(group, int) and hasattr(os, "chown"):
        for ids in ((-1, group), (owner, -1)):
            with suppress(OSError):
                os.chown(path, *ids)
    if path.stat().st_gid != group:
        mode, acl = mode & (~0o070 | (mode & 0o007) << 3), None
    if acl:
        os.setxattr(path, _ACL_ATTRIBUTE, acl)
    else:
        with suppress(OSError, AttributeError):  # one may be inherited from the directory
            os.removexattr(path, _ACL_ATTRIBUTE)
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(mode)


def predict_group(directory: Path) -> int:
    """Return the group id that a new file in `directory` will have."""
    status = directory.stat()
    inherits_group = status.st_mode & stat.S_ISGID or sys.platform != "linux"
    return status.st_gid if inherits_group else os.getegid()
