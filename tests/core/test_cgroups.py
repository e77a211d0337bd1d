"""Limits of control groups, on fake /proc and /sys/fs/cgroup trees."""

import os
from types import SimpleNamespace

import pytest

from howdah import HowdahError
from howdah.core import cgroups, memory, parallel

from helpers.inputs import write_file

MB = 1_000_000
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"


def format_v1_mounts(group="/"):
    return "\n".join(
        f"3 2 0:3 {group} /sys/fs/cgroup/{names} rw - cgroup cgroup rw,{names}"
        for names in ("cpuset", "cpu,cpuacct", "memory")
    )


@pytest.fixture
def create_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "FILESYSTEM_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)

    def write_tree(groups, mounts, files):
        write_file("proc/self/cgroup", f"{groups}\n")
        write_file("proc/self/mountinfo", f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}\n")
        for name, content in files.items():
            write_file(f"sys/fs/cgroup/{name}", f"{content}\n")

    return write_tree


MEMORY_CASES = {
    "v2 container": ("0::/", V2_MOUNT, {"memory.max": 90 * MB, "memory.current": 40 * MB}),
    "v2 nested group": (
        "0::/a.slice/b:c.scope",
        V2_MOUNT,
        {"a.slice/b:c.scope/memory.max": 90 * MB, "a.slice/b:c.scope/memory.current": 40 * MB},
    ),
    "v2 ancestor shared with other processes": (
        "0::/a/b/c",
        V2_MOUNT,
        {
            "a/b/c/memory.max": "max",
            "a/b/memory.max": 100 * MB,
            "a/b/memory.current": 10 * MB,
            "a/memory.max": 900 * MB,
            "a/memory.current": 850 * MB,
            "a/other/memory.max": 1,
        },
    ),
    "v2 file cache": (
        "0::/",
        V2_MOUNT,
        {
            "memory.max": 90 * MB,
            "memory.current": 90 * MB,
            "memory.stat": f"shmem {MB}\nactive_file {20 * MB}\ninactive_file {30 * MB}",
        },
    ),
    "v1 host with an empty v2 hierarchy": (
        "4:memory:/job\n3:cpu,cpuacct:/\n0::/",
        f"{format_v1_mounts()}\n4 2 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/job/memory.limit_in_bytes": 90 * MB,
            "memory/job/memory.usage_in_bytes": 70 * MB,
            "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {30 * MB}",
        },
    ),
    "v1 container under an unmounted ancestor": (
        "4:memory:/pod/1",
        format_v1_mounts("/pod/1"),
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/memory.usage_in_bytes": 40 * MB,
            "memory/memory.stat": f"hierarchical_memory_limit {90 * MB}",
        },
    ),
    "escaped mount": (
        "0::/a b/job",
        r"30 25 0:26 /a\040b /sys/fs/cgroup/c\040d rw - cgroup2 none rw",
        {"c d/job/memory.max": 90 * MB, "c d/job/memory.current": 40 * MB},
    ),
}


@pytest.mark.parametrize("case", MEMORY_CASES)
def test_available_memory_is_the_least_headroom(case, create_tree):
    create_tree(*MEMORY_CASES[case])
    assert memory.get_available_bytes() == 50 * MB
    with pytest.raises(HowdahError, match=r"Fitting needs about 1\.0 GB"):
        memory.require_memory(1000 * MB, "Fitting", "fewer neighbors")


def test_own_usage_counts_if_the_group_reports_none(create_tree):
    create_tree("0::/", V2_MOUNT, {"memory.max": 90})
    assert list(cgroups.read_memory_headrooms(40)) == [50]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/b/cpu.max": "max 100000"}, 16),
        ({"a/b/cpu.max": "50000 100000"}, 1),
        ({"a/b/cpu.max": "250000 100000"}, 3),
        ({"a/b/cpu.max": "800000 100000", "a/cpu.max": "200000 50000"}, 4),
        ({"cpu.max": "6400000 100000"}, 16),
    ],
)
def test_v2_quota_limits_the_default_thread_count(files, expected, create_tree):
    create_tree("0::/a/b", V2_MOUNT, files)
    assert parallel.get_thread_count() == expected
    with parallel.use_threads(20):
        assert parallel.get_thread_count() == 20


@pytest.mark.parametrize(("quota", "expected"), [(-1, 16), (150_000, 2)])
def test_v1_quota_limits_the_default_thread_count(quota, expected, create_tree):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}
    create_tree("3:cpu,cpuacct:/docker/1\n2:cpuset:/", format_v1_mounts("/docker/1"), files)
    assert parallel.get_thread_count() == expected


def test_a_system_without_cgroups_has_no_limits(create_tree):
    assert (parallel.get_thread_count(), list(cgroups.read_memory_headrooms(0))) == (16, [])


@pytest.mark.parametrize(("cpus", "expected"), [("0.5", 1), (0, 1), ("1.5", 2), ("4", 4)])
def test_spark_task_threads_are_rounded_up(cpus, expected, monkeypatch):
    pyspark = pytest.importorskip("pyspark")
    from howdah.engines.spark import dataset, session

    configuration = pyspark.SparkConf(loadDefaults=False).set("spark.task.cpus", cpus)
    monkeypatch.setattr(session, "SparkConf", lambda: configuration)
    variable = session._build_configuration(None).get("spark.executorEnv.POLARS_MAX_THREADS")
    monkeypatch.setattr(pyspark.TaskContext, "get", lambda: SimpleNamespace(cpus=lambda: cpus))
    (thread_count,) = dataset.run_task(0, (parallel.get_thread_count() for _ in range(1)))
    assert (variable, thread_count) == (str(expected), expected)
