"""Refusing calls in a forked child, where they would wait forever for Polars' lost threads."""

import os
import re
import sys
from contextlib import suppress

from howdah.core.errors import HowdahError

_TASK_DIRECTORY = "/proc/self/task"
_POOL_THREAD_NAME = re.compile(rb"polars-\d+|async-executor|tokio-r")
_had_pool_at_fork = _has_lost_pool = False


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_record_pool_state, after_in_child=_mark_pool_lost)


def check_thread_pool() -> None:
    if _has_lost_pool:
        raise HowdahError(
            "This process was forked after Polars had started its threads, which do not survive a "
            "fork. Load or fit the model after the fork: run gunicorn without --preload, or give "
            'multiprocessing the start method "spawn".'
        )


def _record_pool_state() -> None:
    global _had_pool_at_fork
    _had_pool_at_fork = _has_lost_pool or ("polars" in sys.modules and _is_pool_started())


def _mark_pool_lost() -> None:
    global _has_lost_pool
    _has_lost_pool = _had_pool_at_fork


def _is_pool_started() -> bool:
    """An import alone starts no pool. Only Linux lists thread names, so others assume one."""
    try:
        thread_ids = os.listdir(_TASK_DIRECTORY)  # noqa: PTH208
    except OSError:
        return True
    for thread_id in thread_ids:
        with suppress(OSError), open(f"{_TASK_DIRECTORY}/{thread_id}/comm", "rb") as file:  # noqa: PTH123
            if _POOL_THREAD_NAME.match(file.read()):
                return True
    return False
