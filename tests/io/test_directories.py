"""Logs of many files: globs, Hive partitions, table formats and joined small files."""

import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import howdah
from howdah.core.options import ReadOptions
from howdah.io import small_files
from howdah.io.input_splits import plan_input_splits
from howdah.io.log_reader import LogReader
from howdah.io.table_opener import open_tables
from howdah.io.validation import ReadStatistics

from helpers.inputs import create_random_log, write_file
from helpers.results import read_rows

LOG = create_random_log(1, users=8, rows=120, values=(1, 2, 3, 4, 5), text=True)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "headerless": lambda frame, path: frame.write_csv(path, include_header=False),
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


@pytest.fixture(params=["joined", "separate"])
def select_joining(request, monkeypatch):
    if request.param == "separate":
        monkeypatch.setattr(small_files, "MAX_FILE_BYTES", 0)


def write_partitions(format_name):
    for (user,), frame in LOG.group_by("user"):
        WRITERS[format_name](frame.drop("user"), write_file(f"log/day=1/user={user}/part-0", ""))


@pytest.mark.parametrize(
    "source", ["job", "job/*", "job/**", "job/**/*", "job/**/part-*", "**/a/**", ["job", "job/a"]]
)
def test_each_visible_file_is_read_once(source):
    for name in ("part-0", "b/part-1", "_temporary/0/part-0", ".staging/part-0", "p._COPYING_"):
        write_file(f"job/a/{name}", "user,item\n1,x\n")
    Path("job/latest").symlink_to("a")
    Path("job/a/b/cycle").symlink_to("..")
    assert howdah.count(source).rows() == [("x", 2)]


def test_hidden_directory_is_read_if_the_pattern_names_it():
    write_file("_job/a/_data/part-0", "user,item\n1,x\n")
    assert howdah.count("_job/*/_data/*").rows() == [("x", 1)]


@pytest.mark.parametrize("format_name", ["csv", "gzip", "jsonl", "parquet"])
def test_partition_directories_are_columns(format_name, select_joining):
    write_partitions(format_name)
    archive = shutil.make_archive("archive", "gztar", ".", "log")
    for source in ("log", "log/*/*/part-*", list(Path("log/day=1").iterdir()), archive):
        assert read_rows(source) == sorted(LOG.rows())
    assert sorted(howdah.count("log", "user").rows()) == sorted(LOG["user"].value_counts().rows())


def test_input_splits_have_the_partition_columns():
    write_partitions("parquet")
    splits = plan_input_splits(LogReader("log", ReadOptions()), lambda _: 3).splits
    frame = pl.concat(frame for split in splits for frame in split.read_frames(ReadStatistics()))
    assert sorted(frame.select("user", "item").rows()) == sorted(LOG.drop("rating").rows())


def test_partition_values_are_unescaped_and_may_be_null(select_joining):
    for value in ("007", "a%2Fb%3Dc", "__HIVE_DEFAULT_PARTITION__"):
        write_file(f"item=ignored/log/user={value}/part-0", "item,note\n1,q\n")
    assert read_rows("item=ignored/log") == [("007", "1"), ("a/b=c", "1")]


def test_stored_column_and_positions_take_precedence_over_partitions(select_joining):
    for day in (1, 2):
        write_file(f"named/user={day}/part-0", f"user,item\nu{day},x\n")
        write_file(f"plain/dt=2024010{day}/part-0", f"{day}\t7\t4\n")
    assert read_rows("named") == [("u1", "x"), ("u2", "x")]
    assert read_rows("plain") == [("1", "7", 4), ("2", "7", 4)]


def test_baskets_of_files_with_equal_base_names_stay_distinct():
    for day in (1, 2):
        write_file(f"log/day={day}/part-0", f"tea,jam{day}\n")
    assert howdah.count("log", "user", baskets=True)["count"].to_list() == [2, 2]


@pytest.mark.parametrize("format_name", ["csv", "parquet"])
def test_partition_is_no_item_of_a_matrix(format_name):
    items = ("tea", "jam", "milk", "rice", "salt", "figs")
    matrix = pl.DataFrame(
        {item: [(row + n) % 3 == 0 for row in range(30)] for n, item in enumerate(items)}
    )
    for day in (0, 1):
        WRITERS[format_name](matrix.cast(pl.Int8), write_file(f"log/day={day}/part-0", ""))
    assert dict(howdah.count("log").rows()) == dict.fromkeys(items, 20)
    assert howdah.count("log", "user").height == 60


def test_delta_table_is_read_without_its_removed_files():
    LOG.with_columns(item=pl.lit("removed")).write_delta(
        "lake/table", delta_write_options={"partition_by": "user"}
    )
    LOG.write_delta("lake/table", mode="overwrite")
    assert read_rows("lake/table") == sorted(LOG.rows())
    assert howdah.recommend("lake/table", model="popular").height > 0
    archive = shutil.make_archive("archive", "zip", "lake/table")
    for source in ("lake", "lake/table/**/*.parquet", "lake/table/user=u0", archive):
        with pytest.raises(howdah.DataError, match="Delta format"):
            howdah.read(source)


@pytest.mark.parametrize(
    ("marker", "name"), [(".hoodie/1.commit", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_other_table_formats_are_refused(marker, name):
    write_file(f"table/{marker}", "{}")
    LOG.write_parquet(write_file("table/data/0.parquet", ""))
    for source in ("table", "table/data", "table/data/*.parquet"):
        with pytest.raises(howdah.DataError, match=name):
            howdah.read(source)


@pytest.mark.parametrize("format_name", WRITERS)
def test_small_files_are_one_table_whose_errors_name_the_file(format_name):
    log = LOG.with_columns(pl.col("rating").cast(pl.String))
    for index, frame in enumerate(log.iter_slices(10)):
        WRITERS[format_name](frame, write_file(f"log/{index:02}", ""))
    assert sum(1 for _ in open_tables("log", ReadOptions(), join_files=True)) == 1
    assert read_rows("log") == sorted(LOG.rows())
    log[52, "rating"] = "bad"
    WRITERS[format_name](log[50:60], Path("log/05"))
    line = 4 if format_name in ("csv", "gzip") else 3
    with pytest.raises(howdah.DataError, match=f"^log/05 (line|row) {line}: the value") as raised:
        howdah.read("log")
    assert (raised.value.source, raised.value.line) == ("log/05", line)
    assert raised.value.options == ("skip_bad_rows",)


def test_parquet_parts_may_differ_in_types_and_a_damaged_one_is_named():
    for index, frame in enumerate(LOG.iter_slices(10)):
        dtype = pl.Int8 if index % 3 else pl.Float64
        frame.cast({"rating": dtype}).write_parquet(write_file(f"log/{index:02}", ""))
    assert read_rows("log") == sorted(LOG.rows())
    write_file("log/04", b"PAR1 and no more")
    with pytest.raises(howdah.DataError, match=r"^log/04 is truncated"):
        howdah.read("log")


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["1,a", "2,é", '3,"b,c"', '4,"d', '5,e"', ""]), max_size=3),
            st.sampled_from(["\n", "\r\n", "\r"]),
            st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        ),
        min_size=2,
        max_size=4,
    )
)
def test_joining_changes_no_row(parts):
    shutil.rmtree("log", ignore_errors=True)
    for index, (lines, newline, encoding) in enumerate(parts):
        write_file(f"log/{index}", newline.join(["user,item", "0,z", *lines]), encoding)
    joined = howdah.count("log").rows()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(small_files, "MAX_FILE_BYTES", 0)
        assert joined == howdah.count("log").rows()
