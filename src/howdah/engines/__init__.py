"""Implementations of the Engine and Dataset protocols."""

from howdah.core.options import EngineOptions
from howdah.data.protocols import Engine
from howdah.engines.local import LocalEngine
from howdah.io.sources import is_spark_table
lazy from howdah.engines.spark import create_spark_engine


def create_engine(source: object, options: EngineOptions) -> Engine:
    """A Spark table selects Spark, and its session."""
    if is_spark_table(source) or options.engine == "spark":
        return create_spark_engine(source, options.master)
    return LocalEngine()
