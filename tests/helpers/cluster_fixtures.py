"""One set of real servers for all tests that need them. Those tests run in one process."""

from contextlib import contextmanager

import pytest

import howdah

from helpers import services
from helpers.new_items import create_shop

_SERVER_FIXTURES = {"cluster", "hdfs", "s3", "s3_port"}


def pytest_itemcollected(item):
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    if _SERVER_FIXTURES.intersection(item.fixturenames) or parameters.get("engine") == "spark":
        item.add_marker(pytest.mark.xdist_group("cluster"))


def require_service(service):
    if reason := services.get_missing_reason(service):
        pytest.skip(reason)


@contextmanager
def set_environment(variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def java_options():
    """These JVMs do too little work to repay the optimizing compiler."""
    with set_environment({"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}):
        yield


@pytest.fixture(scope="session")
def s3_port():
    """Set before Spark's workers start, since they need the keys too."""
    (port,) = services.find_free_ports(1)
    with set_environment(services.build_s3_environment(port)):
        yield port


@pytest.fixture(scope="session")
def s3(s3_port, tmp_path_factory):
    require_service("s3")
    with services.run_s3(tmp_path_factory.mktemp("s3"), s3_port) as store:
        yield store


@pytest.fixture(scope="session")
def hdfs(java_options, tmp_path_factory):
    require_service("hadoop")
    with services.run_hdfs(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster(java_options, s3_port, tmp_path_factory):
    require_service("spark")
    # This caches the kernels, which each of Spark's many Python workers would otherwise compile.
    log, catalog = create_shop(is_timed=True)
    model = howdah.fit(log, catalog=catalog, catalog_text="text")
    model.recommend(keep_seen=True, explain=True)
    with (
        services.run_spark(tmp_path_factory.mktemp("spark")) as started,
        set_environment(started.environment),
    ):
        yield started


@pytest.fixture(scope="session")
def spark_session(cluster):
    from howdah.engines.spark.session import open_session

    session = open_session(cluster.url)
    services.wait_for_executors(session, 2)
    yield session
    session.stop()


@pytest.fixture
def spark(spark_session):
    yield spark_session
    spark_session.conf.unset("spark.howdah.partitions")
