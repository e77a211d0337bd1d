"""An output with histories is no more permissive than its inputs, and overwriting keeps access."""

import os
import struct
from pathlib import Path

import polars as pl
import pytest

from howdah.io.sinks import open_destination

from helpers.inputs import RATINGS, write_file

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set any owner")


@pytest.fixture(autouse=True)
def set_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


def write_output(**options):
    with open_destination("out", **options).open_file():
        (staging_path,) = Path().glob(".*.partial")
        staging_mode = get_mode(staging_path)
    assert staging_mode & ~get_mode("out") & 0o077 == 0
    return get_mode("out")


@pytest.mark.parametrize(
    ("input_modes", "expected"),
    [
        ([0o600], 0o600),
        ([0o640], 0o640),
        ([0o444], 0o644),
        ([0o777], 0o644),
        ([0o644, 0o600], 0o600),
    ],
)
def test_mode_is_the_intersection_of_the_inputs(input_modes, expected):
    for index, mode in enumerate(input_modes):
        write_file(f"log/{index}", "").chmod(mode)
    assert write_output(inputs=["log"]) == expected


@pytest.mark.parametrize(
    "inputs", [[], [pl.DataFrame()], ["log"], ["s3://bucket/log"], ["missing"]]
)
def test_unknown_or_private_input_gives_owner_only_access(inputs):
    write_file("log/part-0", "").parent.chmod(0o700)
    assert write_output(inputs=inputs) == 0o600


@pytest.mark.parametrize(
    ("job", "expected"),
    [("fit", 0o600), ("encode", 0o700), ("recommend --explain", 0o600), ("recommend", 0o644)],
)
def test_only_results_with_histories_are_restricted(job, expected, cli):
    write_file("log.csv", RATINGS.read_bytes()).chmod(0o600)
    cli(job, "log.csv -o out")
    assert get_mode("out") == expected
    assert all(get_mode(path) == 0o600 for path in Path().glob("out/*"))


@requires_root
def test_group_access_is_not_given_to_another_group():
    write_file("log", "").chmod(0o640)
    os.chown("log", 0, 4321)
    assert write_output(inputs=["log"]) == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o440, 0o664])
def test_overwrite_keeps_the_mode(mode):
    write_file("out", "").chmod(mode)
    assert write_output(overwrite=True) == mode


@requires_root
@pytest.mark.parametrize("job", ["count", "encode"])
def test_overwrite_keeps_the_owner_and_group(job, cli):
    cli(job, RATINGS, "-o out")
    paths = [Path("out"), *Path().glob("out/*")]
    for path in paths:
        os.chown(path, 1234, 4321)
        path.chmod(0o750 if path.is_dir() else 0o640)
    expected = [(1234, 4321, get_mode(path)) for path in paths]
    cli(job, RATINGS, "-o out --overwrite")
    assert [(p.stat().st_uid, p.stat().st_gid, get_mode(p)) for p in paths] == expected


def test_acl_mask_is_not_taken_for_group_access():
    no_id = 0xFFFFFFFF  # u::rw, u:1234:r, g::-, m::r, o::-
    entries = [(1, 6, no_id), (2, 4, 1234), (4, 0, no_id), (16, 4, no_id), (32, 0, no_id)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(write_file("log", ""), "system.posix_acl_access", acl)
    except OSError, AttributeError:
        pytest.skip("needs POSIX ACLs")
    assert (get_mode("log"), write_output(inputs=["log"])) == (0o640, 0o600)
    Path("log").replace("out")
    write_output(overwrite=True)
    assert os.getxattr("out", "system.posix_acl_access") == acl
