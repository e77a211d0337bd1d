"""What is particular to Spark, on a standalone cluster with two workers."""

import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import howdah

from helpers import services
from helpers.engines import to_polars
from helpers.inputs import RATINGS, TAGS, create_random_log, create_untidy_log
from helpers.results import read_part_files

on_spark = pytest.mark.parametrize("engine", ["spark"], indirect=True)

EXHAUST_DRIVER_MEMORY = """
from howdah.engines.spark import errors, session
context = session.open_session("local[1]").sparkContext
with errors.translate_spark_errors():
    list(context.parallelize(range(20), 1).map(lambda _: bytes(60 << 20)).toLocalIterator())
"""


@on_spark
@pytest.mark.parametrize("partition_count", [1, 7])
def test_partition_count_changes_nothing(partition_count, engine, spark):
    spark.conf.set("spark.howdah.partitions", partition_count)
    create_untidy_log().write_csv("log.csv")
    engine.assert_matches_one_partition("recommend log.csv --model ridge --neighbors 9 --explain")
    engine.assert_matches_one_partition("tags", TAGS, check_row_order=True)


def test_driver_out_of_memory_is_a_message(cluster):
    command = [sys.executable, "-c", EXHAUST_DRIVER_MEMORY]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.stderr.endswith("ran out of memory. Raise spark.driver.memory.\n")
    assert not result.stdout


def test_library_takes_and_returns_spark_tables(spark):
    frame = create_random_log(4)
    table, local = spark.createDataFrame(frame.to_arrow()).repartition(3), howdah.fit(frame)
    model, users = howdah.fit(table), spark.createDataFrame([(1,), (999,)], "user long")
    for actual, expected in [
        (model.recommend(3, explain=True), local.recommend(3, explain=True)),
        (model.recommend(users=users), local.recommend(users=[1, 999])),
        (howdah.similar(table, [2]), local.similar([2])),
        (howdah.count(table, "user"), howdah.count(frame, "user")),
    ]:
        assert actual.sparkSession is spark
        keys = expected.columns[:2]
        assert_frame_equal(to_polars(actual).sort(keys), expected.sort(keys))
    with pytest.raises(howdah.UsageError, match="runs locally"):
        howdah.evaluate(table)


def test_hdfs_input_and_output_work_with_getmerge(hdfs, spark, cli):
    pl.read_csv(RATINGS).write_csv("u.data", separator="\t", include_header=False)
    hdfs.run_shell("-put", "u.data", "/u.data")
    job = "recommenditembased -s SIMILARITY_COOCCURRENCE"
    cli(job, f"--input {hdfs.url}/u.data --output {hdfs.url}/output --engine spark")
    hdfs.run_shell("-getmerge", "/output", "merged.txt")
    cli(job, "--input u.data --output local")
    assert Path("merged.txt").read_text() == read_part_files("local")


def test_s3_input_and_output(s3, spark, cli):
    s3.filesystem.put(str(RATINGS), "logs/spark/ratings.csv")
    cli(f"count {s3.url}/spark -o {s3.url}/counts --format parquet --engine spark")
    names = sorted(s3.filesystem.glob("logs/counts/part-*"))
    parts = [pl.read_parquet(s3.filesystem.cat(name)) for name in names]
    assert_frame_equal(pl.concat(parts), howdah.count(RATINGS))
    assert s3.filesystem.exists("logs/counts/_SUCCESS")


@on_spark
def test_losing_an_executor_during_a_job_changes_nothing(engine, cluster, spark):
    """Its worker starts another executor, so the cluster is whole again for later tests."""
    spark.conf.set("spark.howdah.partitions", 4)
    create_random_log(5, 3000, 500, 60_000).write_csv("log.csv")
    tracker, killed = spark.sparkContext.statusTracker(), []
    last_job = max(tracker.getJobIdsForGroup(), default=0)

    def kill_executor_after_caching():
        services.wait_until(
            lambda: max(tracker.getActiveJobsIds(), default=0) > last_job + 7, "the fit"
        )
        killed.extend(psutil.Process(cluster.workers[0].pid).children(recursive=True))
        for process in killed:
            process.kill()

    killer = threading.Thread(target=kill_executor_after_caching)
    killer.start()
    engine.assert_matches_one_partition("recommend log.csv")
    killer.join()
    assert killed
    services.wait_for_executors(spark, 2)
