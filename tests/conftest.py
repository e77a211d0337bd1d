import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from howdah.cli.main import main

from helpers.engines import ENGINE_NAMES, EngineRunner

pytest_plugins = ["helpers.cluster_fixtures", "helpers.postgres"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=20_000
)
settings.load_profile("seeded")
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HOWDAH_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")  # restored after a test that sets --threads


@pytest.fixture
def cli(capfd):
    """Run the command in this process. Only `str` arguments are split at spaces."""

    def run_command(*arguments, status=0):
        capfd.readouterr()
        argv = [word for a in arguments for word in (a.split() if isinstance(a, str) else [str(a)])]
        actual_status = main(argv)
        out, err = capfd.readouterr()
        assert actual_status == status, err
        assert "Traceback" not in err
        return SimpleNamespace(
            out=out, err=err, rows=[line.split("\t") for line in out.splitlines()]
        )

    return run_command


@pytest.fixture(params=ENGINE_NAMES)
def engine(request, cli, monkeypatch):
    if request.param == "spark":
        request.getfixturevalue("spark")
    return EngineRunner(request.param, cli, monkeypatch)
