"""Opening a Spark session."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from howdah.core.errors import HowdahError
from howdah.core.messages import OptionRef
from howdah.core.progress import logger
from howdah.engines.spark.dataset import count_task_threads
from howdah.engines.spark.errors import translate_spark_errors

# Spark hangs if the heap runs out while it fetches a result. Standard output carries our results.
_JAVA_OPTIONS = "-XX:+ExitOnOutOfMemoryError -XX:+DisplayVMOutputToStderr"


def open_session(master: str | None) -> Any:
    """Return the caller's session if there is one. Settings come from Spark's usual sources."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(java_home, "bin") if java_home else None):
        raise HowdahError(
            t"{OptionRef('engine', 'spark')} needs Java 17 or later on the PATH or in JAVA_HOME. "
            t"On Debian or Ubuntu, run: apt-get install default-jre-headless"
        )
    if active_session := SparkSession.getActiveSession():
        return active_session
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["SPARK_SUBMIT_OPTS"] = f"{_JAVA_OPTIONS} {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
    if (master or "").startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with translate_spark_errors():
        SparkContext._ensure_initialized()  # starts the JVM, which reads spark-defaults.conf
        session = SparkSession.builder.config(conf=_build_configuration(master)).getOrCreate()
    context = session.sparkContext
    progress = f" Its progress is at {context.uiWebUrl}" if context.uiWebUrl else ""
    logger.info(f"Running on Spark at {context.master}.{progress}")
    return session


def _build_configuration(master: str | None) -> SparkConf:
    configuration = SparkConf()
    if master:
        configuration.setMaster(master)
    thread_count = count_task_threads(configuration.get("spark.task.cpus", "1"))
    defaults = {
        "spark.app.name": "howdah",
        "spark.log.level": "OFF",  # a failure is one message, not four stack traces
        "spark.executorEnv.POLARS_MAX_THREADS": str(thread_count),
    }
    if str(configuration.get("spark.master", "local")).startswith("local"):
        defaults |= {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
        defaults["spark.ui.enabled"] = "false"
    for key, value in defaults.items():
        configuration.setIfMissing(key, value)
    configuration.set("spark.ui.showConsoleProgress", "false")
    return configuration
