"""LogReader's schema, the fields of its errors, and its input splits."""

import gzip
import io
import pickle
import subprocess
import sys

import polars as pl
import pytest

from howdah.core.errors import DataError, EmptyError, UsageError
from howdah.core.options import ReadOptions
from howdah.io.input_splits import ArrowBatchReader, TextSplit, plan_input_splits
from howdah.io.log_reader import LogReader, ReadStatistics

from helpers.inputs import write_file

CSV = "user,item,rating\n1,a,4\n2,b,5\n"
ID_ROLES = ("user", "item")


def create_reader(source, **options):
    return LogReader(source, ReadOptions(**options), optional_roles=("value", "time"))


def collect_rows(frames):
    return [row for frame in frames for row in frame.drop("line").cast(pl.String).rows()]


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


def test_schema_does_not_consume_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    reader = create_reader("-")
    assert reader.labels == {"user": "user", "item": "item", "value": "rating"}
    assert reader.statistics.row_count == 0
    assert sum(reader.map_batches(len)) == reader.statistics.row_count == 2
    assert reader.format_summary(without=("value",)) == (
        "Read standard input (user = user, item = item): 2 rows."
    )


def test_schema_comes_from_the_first_table_with_rows():
    write_file("log/0", "User;Item\n")
    write_file("log/1", CSV)
    reader = create_reader("log")
    assert reader.schema.sample.name == "log/1"
    assert reader.describe_format()["separator"] == "comma"
    assert sum(reader.map_batches(len)) == sum(reader.map_batches(len)) == 2


def test_schema_of_an_empty_source_is_an_error():
    with pytest.raises(EmptyError, match="log is empty"):
        _ = create_reader(write_file("log", "\n")).schema


@pytest.mark.parametrize(
    ("content", "line", "value", "python_advice", "cli_advice"),
    [
        (CSV + "3,c,good\n", 4, "good", "skip_bad_rows=True", "--skip-bad-rows"),
        (CSV + "3,c,1,2\n", 4, None, "skip_bad_rows=True", "--skip-bad-rows"),
        ("user,item,date\n1,a,2024-13-45\n", 2, "2024-13-45", "skip_bad_rows", "--skip-bad-rows"),
        ("user;item;plays\n1;a;1,234\n", 2, "1,234", 'decimal="comma"', "--decimal comma"),
        (CSV + "3,\0,1\n", 4, None, "NUL byte. Set skip_bad_rows", "--skip-bad-rows"),
    ],
)
def test_error_has_fields_and_names_options_for_each_interface(
    content, line, value, python_advice, cli_advice, cli
):
    with pytest.raises(DataError) as raised:
        list(create_reader(write_file("log", content)).map_batches(len))
    error = copy_by_pickle(raised.value)
    assert (error.source, error.line, error.value) == ("log", line, value)
    assert python_advice in str(error)
    assert cli_advice in cli("inspect log", status=1).err


def test_count_does_not_import_optional_libraries():
    write_file("log", CSV)
    script = (
        "import sys; from howdah.cli.main import main; assert main(['count', 'log']) == 0; "
        "assert not {'numba', 'fastexcel', 'fsspec', 'charset_normalizer'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("partition_count", [1, 3, 40])
def test_splits_give_the_rows_and_statistics_of_a_sequential_read(partition_count):
    lines = (f'{n},"i{n}{"\nmore" * (n % 9 == 0)}",{n % 5 or "bad"}\n' for n in range(900))
    write_file("log/0.csv", "Export\nuser,item,rating\n" + "".join(lines))
    write_file("log/1.gz", gzip.compress(CSV.encode()))
    pl.read_csv(CSV.encode()).write_parquet("log/2.parquet")
    sequential, reader = (create_reader("log", skip_bad_rows=True) for _ in range(2))
    splits = plan_input_splits(reader, lambda _: partition_count).splits
    assert any(isinstance(split, TextSplit) for split in splits) == (partition_count > 1)
    statistics = ReadStatistics()
    frames = (frame for split in copy_by_pickle(splits) for frame in split.read_frames(statistics))
    assert collect_rows(frames) == collect_rows(sequential.map_batches(lambda frame: frame))
    assert statistics == sequential.statistics
    assert (statistics.row_count, statistics.skipped_counts) == (724, {"bad": 180})
    assert reader.labels == sequential.labels


def test_split_error_has_the_line_in_the_file():
    path = write_file("log", CSV + "3,c,1\n" * 1000 + "4,d,good\n")
    last_split = plan_input_splits(create_reader(path), lambda _: 4).splits[-1]
    assert last_split.start_offset > 0
    with pytest.raises(DataError) as raised:
        list(last_split.read_frames(ReadStatistics()))
    assert raised.value.line == 1004


def test_standard_input_cannot_be_split():
    with pytest.raises(UsageError, match='engine="spark"'):
        plan_input_splits(create_reader("-"), lambda _: 2)


def test_arrow_batch_error_has_the_partition_and_row():
    table = pl.DataFrame({"rating": [1.0, float("inf")], "item": [1, 2], "user": [3, 4]}).to_arrow()
    reader, statistics = create_reader(table), ReadStatistics()
    batch_reader = copy_by_pickle(ArrowBatchReader.from_sample(reader, table))
    assert batch_reader.column_indices == {"user": 2, "item": 1, "value": 0}
    frames = batch_reader.read_frames(7, table.select([2, 1, 0]).to_batches(1), statistics)
    assert collect_rows([next(frames)]) == [("3", "1", "1.0")]
    with pytest.raises(DataError, match=r"the table \(partition 7\) row 2"):
        next(frames)
    assert statistics.dtypes == {"user": pl.Int64, "item": pl.Int64}


def read_column(content, role, **options):
    reader = LogReader(write_file("log", content), ReadOptions(**options), ID_ROLES, (role, "time"))
    frame = pl.concat(reader.map_batches(lambda frame: frame))
    return frame[role].to_list() if role in frame.columns else None, frame.columns


def test_position_is_read_only_if_its_column_is_given():
    content = "user,item,position,date\n1,a,16777217,2024-01-31\n1,b,,2024-01-31\n1,c,0.5,\n"
    assert read_column(content, "position") == (None, ["user", "item", "time", "line"])
    assert read_column(content, "position", position_column="position") == (
        [16777217, None, 0.5],
        ["user", "item", "position", "line"],
    )
    with pytest.raises(DataError, match='line 5: the position "last"'):
        read_column(content + "1,d,last,\n", "position", position_column=3)
    with pytest.raises(UsageError, match="position_column and time_column"):
        ReadOptions(position_column=3, time_column=4)


@pytest.mark.parametrize("name", ["liked", "label", "is_clicked", "rating"])
@pytest.mark.parametrize("cells", [("True", "FALSE"), ("yes", "No"), ("1", "0"), ("t", "f")])
def test_booleans_are_read_as_one_and_zero(name, cells):
    content = f"user,item,page_type,{name}\n1,a,x,{cells[0]}\n1,b,x,{cells[1]}\n2,b,x,\n"
    assert read_column(content, "value")[0] == [1, 0, None]
