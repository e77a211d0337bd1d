"""HDFS and S3 under the local engine, and YARN."""

import os
import subprocess
from collections import UserString
from pathlib import Path

import pytest

import howdah
from howdah.io import urls

from helpers import services
from helpers.inputs import FILMS, RATINGS


@pytest.fixture(params=["hdfs", "s3"])
def base_url(request, tmp_path):
    """The URL of a new directory that contains the example's ratings in `log/`."""
    url = f"{request.getfixturevalue(request.param).url}/{tmp_path.name}"
    write_files(
        url,
        {"log/part-0": RATINGS.read_bytes(), "log/_SUCCESS": b"", "films.csv": FILMS.read_bytes()},
    )
    return url


def list_files(url):
    with urls.open_filesystem(url) as (filesystem, path):
        return sorted(name.removeprefix(f"{path}/") for name in filesystem.find(path))


def test_logs_catalogs_models_and_results_round_trip(base_url, cli):
    expected = cli("recommend", RATINGS, "--catalog", FILMS).out
    cli(f"fit {base_url}/log/part-* --catalog {base_url}/films.csv -o {base_url}/model")
    assert cli(f"recommend {base_url}/model").out == expected
    cli(f"recommend {base_url}/log -o {base_url}/out.parquet")
    assert howdah.count(f"{base_url}/out.parquet", "user")["count"].to_list() == [10] * 300
    for flags in ("-n 1", "-n 2 --overwrite"):
        cli(f"recommenditembased -i {base_url}/log -o {base_url}/directory {flags}")
    assert (
        cli(f"show {base_url}/log 1 --recommendations {base_url}/directory").out.count(
            "recommended"
        )
        == 2
    )
    assert list_files(base_url) == [
        "directory/.howdah-result",
        "directory/_SUCCESS",
        "directory/part-r-00000",
        "films.csv",
        "log/_SUCCESS",
        "log/part-0",
        "model",
        "out.parquet",
    ]
    with urls.open_filesystem(f"{base_url}/model") as (filesystem, path):
        assert services.S3_SECRET.encode() not in filesystem.cat_file(path)


def test_failed_commands_leave_storage_unchanged(base_url, cli):
    log, initial_files = f"{base_url}/log", list_files(base_url)
    Path("colon.tsv").write_text("1\ta:b\n1\tc\n2\tc\n")
    for command, cause in {
        f"count {base_url}/nothing": "no such file",
        f"count {base_url}/log -o {base_url}/films.csv": "exists already",
        f"itemsimilarity -i {log}/part-0 -o {log} --overwrite": "contains an input",
        f"itemsimilarity -i colon.tsv -o {base_url} --overwrite": "not a result",
        f"itemsimilarity -i colon.tsv -o {log} --overwrite": "not a result",
        f"recommend colon.tsv -o {base_url}/out --format mahout": "another format",
        f"recommenditembased -b -i colon.tsv -o {base_url}/out": "another format",
    }.items():
        assert cause in cli(command, status=1).err
    assert list_files(base_url) == initial_files


def write_files(base_url, contents):
    with urls.open_filesystem(base_url) as (filesystem, path):
        for name, content in contents.items():
            with filesystem.open(f"{path}/{name}", "wb") as file:
                file.write(content)


def test_globs_partitions_and_table_formats(base_url):
    names = ("job/user=1/part-0", "job/user=2/a/part-0", "job/_temporary/0/user=1/part-0")
    write_files(base_url, dict.fromkeys(names, b"item,rating\nx,5\n"))
    for pattern in ("job", "job/", "job/*", "job/**", "job/**/part-*"):
        counts = howdah.count(f"{base_url}/{pattern}", "user")
        assert counts.rows() == [("1", 1), ("2", 1)], pattern
    write_files(base_url, {"job/_delta_log/0.json": b"{}"})
    for pattern in ("job", "job/*/part-0", "job/user=1"):
        with pytest.raises(howdah.DataError, match="Delta"):
            howdah.count(f"{base_url}/{pattern}")


@pytest.mark.parametrize("name", ["out#2", "out[1]", "out?a b%20"])
def test_output_name_is_literal(name, base_url, cli):
    initial_files, url = list_files(base_url), f"{base_url}/{name}"
    for flags in ("", "--overwrite"):
        cli(f"itemsimilarity -i {base_url}/log {flags} -o", UserString(url))
    created = [f"{name}/{file}" for file in (".howdah-result", "_SUCCESS", "part-r-00000")]
    assert list_files(base_url) == sorted(initial_files + created)
    assert howdah.count(url).height > 0


def test_missing_bucket_is_found_before_reading(s3, cli):
    stderr = cli("fit", RATINGS, "-o s3://missing-bucket/model", status=1).err
    assert "the bucket missing-bucket does not exist" in stderr
    assert "Read" not in stderr


def test_hdfs_model_inherits_and_keeps_permissions(hdfs, tmp_path, cli):
    url = f"{hdfs.url}/{tmp_path.name}"
    write_files(url, {"log": RATINGS.read_bytes()})
    with urls.open_filesystem(url) as (filesystem, path):
        filesystem.client.set_permission(f"{path}/log", 0o600)
        cli(f"fit {url}/log -o {url}/model")
        assert filesystem.info(f"{path}/model")["permission"] == 0o600
        filesystem.client.set_permission(f"{path}/model", 0o640)
        filesystem.client.set_owner(f"{path}/model", "service", "readers")
        cli(f"fit {url}/log -o {url}/model --overwrite")
        details = filesystem.info(f"{path}/model")
    assert [details[key] for key in ("permission", "owner", "group")] == [
        0o640,
        "service",
        "readers",
    ]


def test_error_messages_contain_no_credentials(s3):
    secret = "wrong/secret+value"
    for url, status in ((f"{s3.url}/ready", 1), (f"s3://key:{secret}@logs/ready", 2)):
        environment = os.environ | {"AWS_SECRET_ACCESS_KEY": secret}
        process = subprocess.run(
            ["howdah", "count", url], env=environment, capture_output=True, text=True, check=False
        )
        assert (process.returncode, len(process.stderr.splitlines())) == (status, 1)
        assert "s3://logs/ready" in process.stderr
        assert "secret+" not in process.stderr


def test_yarn_result_matches_local_result(hdfs, cli):
    hdfs.run_shell("-put", RATINGS, "/ratings.csv")
    settings = [
        f"spark.yarn.jars=local:{services.find_spark_home()}/jars/*",
        "spark.driver.host=127.0.0.1",
        "spark.ui.enabled=false",
        "spark.executor.instances=1",
    ]
    with services.run_yarn(hdfs) as yarn:
        submit_environment = {
            "PYSPARK_SUBMIT_ARGS": f"--conf {' --conf '.join(settings)} pyspark-shell"
        }
        command = f"howdah recommend {hdfs.url}/ratings.csv -o {hdfs.url}/yarn --format mahout"
        command += " --engine spark --master yarn"
        subprocess.run(
            command.split(),
            env=os.environ | yarn.environment | submit_environment,
            check=True,
            timeout=240,
        )
    assert sorted(hdfs.run_shell("-cat", "/yarn/part-*").splitlines()) == sorted(
        cli("recommend", RATINGS, "--format mahout").out.splitlines()
    )
