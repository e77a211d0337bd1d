"""The Spark engine. Spark moves the partitions, and our kernels do the arithmetic."""

from importlib.util import find_spec

from howdah.core.errors import create_missing_extra_error
from howdah.core.messages import OptionRef
from howdah.data.protocols import Engine
lazy from howdah.engines.spark.engine import SparkEngine


def create_spark_engine(source: object, master: str | None) -> Engine:
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
        raise create_missing_extra_error(t"{OptionRef('engine', 'spark')}", "spark")
    return SparkEngine(getattr(source, "sparkSession", None), master)
