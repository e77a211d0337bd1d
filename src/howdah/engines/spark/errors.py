"""Bringing errors from Spark to the caller.

A task returns a HowdahError as a Failure value. The driver then raises the error itself, with its
fields, and Spark does not retry a task that would fail again.
"""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from howdah.core.errors import HowdahError
from howdah.io.urls import redact_secrets

_OUT_OF_MEMORY_STATUS = 3  # of Java's ExitOnOutOfMemoryError


class Failure(NamedTuple):
    partition_index: int
    error: HowdahError


def unwrap_result[T](result: T | Failure) -> T:
    if isinstance(result, Failure):
        raise result.error
    return result


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    try:
        yield
    except EOFError, ConnectionError:
        _check_driver_memory()
        raise
    except (Py4JError, PySparkException) as error:
        if not isinstance(error, Py4JJavaError | PySparkException):
            _check_driver_memory()
        text = str(error)
        causes = re.findall(r"(?m)^(?:: |Caused by: )?([\w.]+(?:Error|Exception): .*)", text)
        python_causes = [cause for cause in causes if re.match(r"\w+Error", cause)]
        cause = redact_secrets((python_causes or causes or [text])[0])[:500]
        if "No module named" in cause:
            cause += ". Howdah must also be installed for the executors' Python"
        raise HowdahError(f"Spark failed: {cause}") from error


def _check_driver_memory() -> None:
    """Call after a broken connection. A JVM that spark-submit started is not our child process."""
    process = getattr(SparkContext._gateway, "proc", None)
    with suppress(subprocess.TimeoutExpired):
        if process and process.wait(timeout=2) == _OUT_OF_MEMORY_STATUS:
            raise HowdahError(
                "Spark's driver ran out of memory. Raise spark.driver.memory."
            ) from None
