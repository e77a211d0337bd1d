"""Typed columns give the same rows as their text, in memory and in files."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import howdah

from helpers.results import read_rows

UUIDS = [UUID("123e4567-e89b-12d3-a456-426614174000"), UUID(int=1)]


@pytest.fixture(params=["arrow", "pandas", "parquet", "ipc"])
def create_source(request):
    def create(**columns):
        table = pa.table({"user": ["a", "b"], "item": ["x", "y"]} | columns)
        if request.param == "parquet":
            pq.write_table(table, "log")
        elif request.param == "ipc":
            with pa.ipc.new_file("log", table.schema) as writer:
                writer.write_table(table)
        else:
            return table if request.param == "arrow" else table.to_pandas()
        return "log"

    return create


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([value.bytes for value in UUIDS], pa.uuid()), list(map(str, UUIDS))),
        (pa.array([b"sixteen letters!", "é".encode()]), ["sixteen letters!", "é"]),
        (pa.array([b"\xff\x00", b" a"]), ["0xff00", "0x2061"]),
        (pa.array([Decimal(150), Decimal("1.50")], pa.decimal128(38, 10)), ["150", "1.5"]),
        (pa.array([Decimal(100), Decimal(0)], pa.decimal128(38, 0)), ["100", "0"]),
    ],
)
def test_ids_become_their_usual_text(ids, expected, create_source):
    source = create_source(user=ids)
    assert sorted(howdah.read(source).users.texts) == sorted(expected)
    lists = howdah.recommend(source, users=[ids[0].as_py()], model="popular")
    assert lists["item"].to_list() == ["y"]


def test_polars_objects_are_ids():
    frame = pl.DataFrame([pl.Series("user", UUIDS, pl.Object), pl.Series("item", ["x", "y"])])
    assert sorted(howdah.read(frame).users.texts) == sorted(map(str, UUIDS))


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["4.5", "30"]).dictionary_encode(),
        pa.array([4.5, 30]).dictionary_encode(),
        pa.array([Decimal("4.5"), Decimal(30)], pa.decimal128(38, 10)),
        pa.array([timedelta(seconds=4.5), timedelta(seconds=30)]),
        pa.array([4.5, 30], pa.float16()),
    ],
)
def test_values_of_any_numeric_type(values, create_source):
    assert read_rows(create_source(rating=values)) == [("a", "x", 4.5), ("b", "y", 30)]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([1_700_000_000] * 2, pa.timestamp("s", "+05:30")),
        pa.array([1_700_000_000] * 2, pa.timestamp("s", "Asia/Kolkata")),
        pa.array(["2023-11-15 03:43:20+05:30"] * 2).dictionary_encode(),
    ],
)
def test_times_in_any_zone(times, create_source):
    time = howdah.read(create_source(timestamp=times)).to_frame()["time"][0]
    assert time.replace(tzinfo=UTC) == datetime.fromtimestamp(1_700_000_000, UTC)


def test_unused_columns_of_any_type_are_ignored(create_source):
    periods, intervals = pd.period_range("2024", periods=2, freq="D"), pd.interval_range(0, 2)
    extensions = pa.table(pd.DataFrame({"p": periods, "q": intervals}))
    source = create_source(
        p=extensions["p"], q=extensions["q"], r=pa.array(["{}", "[]"], pa.json_()), s=[[1], None]
    )
    assert read_rows(source) == [("a", "x"), ("b", "y")]


def test_arrow_types_that_polars_lacks():
    users = pa.array([Decimal(1), Decimal(20)], pa.decimal256(50, 10))
    gaps = pa.array([(1, 1, 1)] * 2, pa.month_day_nano_interval())
    table = pa.table({"user": users, "item": ["x", "y"], "gap": gaps})
    assert read_rows(table) == [("1", "x"), ("20", "y")]


def test_nested_id_column_is_an_error():
    with pytest.raises(howdah.DataError, match="the item column item has the type Struct"):
        howdah.read(pl.DataFrame({"user": [1], "item": [{"id": 2}]}))
