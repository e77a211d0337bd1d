"""Standard streams that are closed at the start of the process, or fail during it."""

import io
import os
import sys
from collections.abc import Buffer


class _LossyFile(io.FileIO):
    """Discards what it cannot write."""

    def write(self, data: Buffer) -> int:
        try:
            return super().write(data) or memoryview(data).nbytes
        except OSError:
            return memoryview(data).nbytes


def protect_standard_streams() -> None:
    """Messages are optional, so stderr never fails. A closed stdout fails when it is written."""
    for descriptor, flags in enumerate((os.O_RDONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:  # an output file would get this descriptor, and with it the messages
            os.set_inheritable(os.open(os.devnull, flags), True)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    if sys.platform != "win32" or sys.stderr is None:  # a Windows console needs its own raw stream
        sys.stderr = io.TextIOWrapper(
            io.BufferedWriter(_LossyFile(2, "w", closefd=False)),
            encoding=sys.stdout.encoding,
            errors="backslashreplace",
            line_buffering=True,
        )
