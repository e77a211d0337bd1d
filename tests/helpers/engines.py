"""Running the library and the command on a chosen engine, with results as Polars tables."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah
from howdah import engines
from howdah.engines.local import LocalEngine

ENGINE_NAMES = ["one partition", "three partitions", "spark"]
_SUMMARY_PREFIXES = ("Read", "Merged", "Filled")


def parametrize_engines(name, cases, spark_cases=(), engine_names=ENGINE_NAMES):
    """Run `cases` on the local engines, and `spark_cases` on those and on Spark, which is slow."""
    pairs = [(engine, case) for engine in engine_names for case in spark_cases]
    pairs += [(engine, case) for engine in engine_names if engine != "spark" for case in cases]
    return pytest.mark.parametrize(("engine", name), pairs, indirect=["engine"])


def to_polars(table):
    return table if isinstance(table, pl.DataFrame) else pl.DataFrame(table.toArrow())


def sort_lists(table):
    frame = to_polars(table)
    return frame.sort(frame.columns[0], "rank")


def read_tsv_result(path):
    options = {"separator": "\t", "quote_char": None, "infer_schema": False}
    files = sorted(Path(path).glob("part-*")) or [path]
    return pl.concat(
        pl.read_csv(file, schema_overrides={"score": pl.Float32}, **options) for file in files
    )


@dataclass
class EngineRunner:
    name: str
    cli: object
    monkeypatch: object

    @property
    def options(self):
        return {"engine": "spark"} if self.name == "spark" else {}

    @property
    def flags(self):
        return "--engine spark" if self.name == "spark" else ""

    def call(self, function, *arguments, **options):
        with self.monkeypatch.context() as patch:
            if self.name == "three partitions":
                patch.setattr(engines, "LocalEngine", lambda: LocalEngine(3))
            return function(*arguments, **options)

    def fit(self, log, **options):
        if isinstance(log, pl.DataFrame):  # executors cannot read this process's memory
            log.write_parquet("engine-log.parquet")
            log = "engine-log.parquet"
        model = self.call(howdah.fit, log, **self.options, **options)
        partition_count = model._fitted.histories.partition_count
        assert (partition_count == 1) == (self.name == "one partition")
        return model

    def run_command(self, *arguments, status=0):
        return self.call(self.cli, *arguments, self.flags, status=status)

    def assert_matches_one_partition(self, *arguments, check_row_order=False):
        expected = self.cli(*arguments, "-o expected.tsv --overwrite").err
        actual = self.run_command(*arguments, "-o actual --overwrite").err
        assert_frame_equal(
            read_tsv_result("actual"),
            read_tsv_result("expected.tsv"),
            check_row_order=check_row_order,
        )
        summaries = [
            [line for line in stderr.splitlines() if line.startswith(_SUMMARY_PREFIXES)]
            for stderr in (actual, expected)
        ]
        assert summaries[0] == summaries[1]
