"""File formats, archives, directories and in-memory tables."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import tarfile
import zipfile
from compression import zstd
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xlsxwriter

import howdah
from howdah.core import limits

from helpers.inputs import RATINGS, write_file
from helpers.results import read_rows

CSV = "user,item,rating\n1,007,4.5\n1,b,3\n2,007,1\n"
ROWS = [("1", "007", 4.5), ("1", "b", 3), ("2", "007", 1)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


def write_zip(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def test_format_is_detected_without_an_extension():
    FRAME.write_parquet("a")
    FRAME.write_ndjson("b")
    write_file("c", gzip.compress(CSV.encode()))
    assert read_rows("a") == read_rows("b") == read_rows("c") == ROWS


def create_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            info, data = (
                tarfile.TarInfo(name),
                content.encode() if isinstance(content, str) else content,
            )
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_each_format_is_read_under_each_compression(compress):
    FRAME.write_parquet("parquet")
    contents = [
        CSV.encode(),
        gzip.compress(CSV.encode()),
        Path("parquet").read_bytes(),
        FRAME.write_ipc(None).getvalue(),
        FRAME.write_ipc_stream(None).getvalue(),
        Path(write_zip("zip", {"log.csv": CSV})).read_bytes(),
        create_tar(
            {
                "./ml/README": "Hello",
                "./ml/movies.csv": "movieId,title\nb,Bee\n",
                "./ml/ratings.csv": CSV,
            }
        ),
    ]
    for content in contents:
        assert read_rows(write_file("log", compress(content))) == ROWS


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_streams_are_concatenated_verified_and_limited(compress, monkeypatch):
    head, tail = CSV[:20].encode(), CSV[20:].encode()
    assert read_rows(write_file("log", compress(head) + compress(tail))) == ROWS
    data = compress(RATINGS.read_bytes())
    for damaged in (data[:-30], data[:12] + bytes(40) + data[52:]):
        with pytest.raises(howdah.DataError, match="truncated or damaged"):
            howdah.read(write_file("log", damaged))
    monkeypatch.setattr(limits, "UNCHECKED_ARCHIVE_BYTES", 1 << 20)
    members = {f"part-{index}": gzip.compress(b"1,2\n" + b"\n" * 900_000) for index in range(9)}
    for content in (bytes(4 << 20), create_tar({"log": bytes(4 << 20)}), create_tar(members)):
        with pytest.raises(howdah.DataError, match="expands more than"):
            howdah.read(write_file("log", compress(content)))


def test_tar_member_is_named_and_truncation_is_detected():
    data = create_tar({"north.csv": CSV, "south.csv": "1,2\n"})
    write_file("two.tar.gz", gzip.compress(data))
    assert read_rows("two.tar.gz/north.csv") == ROWS
    for length in (520, 1024, 1100):
        with pytest.raises(howdah.DataError, match="truncated or damaged"):
            howdah.read(write_file("short.tar", data[:length]))
    with pytest.raises(howdah.DataError, match="nested archive"):
        howdah.read(write_zip("outer.zip", {"inner.tar": data}))


@pytest.mark.parametrize(
    ("magic", "cause"),
    [(b"7z\xbc\xaf\x27\x1c", "7z"), (b"Obj\x01", "Avro"), (b"SQLite format 3\0", "SQLite")],
)
def test_unsupported_format_is_named(magic, cause):
    with pytest.raises(howdah.DataError, match=cause) as raised:
        howdah.read(write_file("log", magic + bytes(100)))
    assert raised.value.options == ()


@pytest.mark.parametrize("content", [CSV, "1,2,5\n1,3,4\n"])
def test_usual_name_does_not_select_among_several_logs(content):
    with pytest.raises(howdah.DataError, match=r"loans\.csv, ratings\.csv"):
        howdah.read(write_zip("export.zip", {"ratings.csv": content, "loans.csv": content}))


def test_json_lines_with_mixed_types_missing_keys_and_a_bad_line():
    lines = [
        {"reviewerID": 1, "asin": "007", "overall": 4.5, "x": [{}]},
        {"reviewerID": "1", "asin": "b", "overall": "3"},
    ]
    text = (
        "\n".join(map(json.dumps, lines))
        + '\n\n{"asin": "c"}\n{"reviewerID": 2.0, "asin": "007", "overall": 1}\n'
    )
    assert read_rows(write_file("log.jsonl", text)) == ROWS
    with pytest.raises(howdah.DataError, match="line 6: the line is not a JSON object"):
        howdah.read(write_file("log.jsonl", text + '{"reviewerID": \n'))


def test_workbook_with_a_preamble_dates_and_a_second_sheet():
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        workbook.add_worksheet("Notes").write("A1", "Nothing here")
        sheet, date_format = (
            workbook.add_worksheet("Orders"),
            workbook.add_format({"num_format": "dd/mm/yyyy"}),
        )
        sheet.write("B1", "Sales for March")
        sheet.write_row("B3", ["Customer", "SKU", "Qty", "Date"])
        for row_index, (user, item, value) in enumerate(ROWS, 3):
            sheet.write_row(row_index, 1, [int(user), item, value])
            sheet.write_datetime(row_index, 4, date(2024, 3, row_index), date_format)
    assert read_rows("book.xlsx") == read_rows("book.xlsx/Orders") == ROWS
    assert howdah.read("book.xlsx").to_frame()["time"].max().date() == date(2024, 3, 5)


@pytest.mark.parametrize("declared_range", [b"A1:XFD1048576", b"A1"])
@pytest.mark.parametrize("distant_value", ["x", None])
def test_distant_cell_is_rejected_unless_it_is_empty(distant_value, declared_range):
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([("user", "item", "rating"), *ROWS]):
            sheet.write_row(row_index, 0, row)
        sheet.write("XFD1048576", distant_value, workbook.add_format({"bold": True}))
    with zipfile.ZipFile("book.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert b"A1:XFD1048576" in members["xl/worksheets/sheet1.xml"]
    write_zip(
        "book.xlsx", {k: v.replace(b"A1:XFD1048576", declared_range) for k, v in members.items()}
    )
    if distant_value:
        with pytest.raises(howdah.DataError, match="ends at XFD1048576"):
            howdah.read("book.xlsx")
    else:
        assert read_rows("book.xlsx") == ROWS


def test_archive_member_is_selected_by_table_kind():
    tags = "userId,movieId,tag\n1,b,fun\n"
    members = {
        "ml/README.txt": "Hello",
        "ml/ratings.csv": CSV,
        "ml/tags.csv": tags,
        "ml/movies.csv": "movieId,title\nb,Bee\n",
    }
    assert read_rows(write_zip("ml.zip", members | {"__MACOSX/ml/._ratings.csv": "junk"})) == ROWS
    assert howdah.tags("ml.zip", catalog="ml.zip").rows() == [("b", ["fun"], "Bee")]


def test_ambiguous_archive_error_lists_the_members():
    write_zip("two.zip", {"north.csv": CSV, "south.csv": "1,2\n"})
    with pytest.raises(howdah.DataError, match=r"as in two.zip/north.csv.*north.csv, south.csv"):
        howdah.read("two.zip")
    assert read_rows("two.zip/north.csv") == ROWS


def test_directory_glob_and_path_list_give_the_same_rows():
    write_file("log/part-0", "user,item,rating\n1,007,4.5\n")
    write_file("log/part-1", "user,item,rating\n")
    write_file("log/part-2", "")
    write_file("log/part-3.gz", gzip.compress(b"Rating;Item;User\n3;b;1\n"))
    write_file("log/part-4/later", "user,item,rating\n2,007,1")
    for name in ("_SUCCESS", ".part-0.crc", "_logs/history", "README.md"):
        write_file(f"log/{name}", b"\xff junk")
    assert (
        read_rows("log")
        == read_rows("log/*")
        == read_rows(["log/part-[0-3]*", "log/part-4"])
        == ROWS
    )


def test_part_without_a_header_inherits_the_columns():
    write_file("log/xaa", "rating,item,user\n4.5,007,1\n3,b,1\n")
    write_file("log/xab", "1,007,2\n")
    assert read_rows("log") == ROWS


def test_incompatible_files_are_rejected():
    write_file("ml/movies.csv", "movieId,title,genres\n1,Heat,Crime\n")
    write_file("ml/ratings.csv", CSV)
    with pytest.raises(howdah.DataError, match="not parts of one log"):
        howdah.read("ml")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_standard_input_is_read(compress):
    process = subprocess.run(
        ["howdah", "count", "-"], input=compress(CSV.encode()), capture_output=True, check=True
    )
    assert process.stdout == b"item\tcount\n007\t2\nb\t1\n"


def test_basket_line_number_is_the_user_id():
    log = write_file("baskets.csv", 'whole milk,"tea, green" \nwhole milk\n\nbread,whole milk,,\n')
    expected = [
        ("1", "tea, green"),
        ("1", "whole milk"),
        ("2", "whole milk"),
        ("4", "bread"),
        ("4", "whole milk"),
    ]
    assert read_rows(log, baskets=True) == expected
    assert read_rows(write_file("numbers.dat", "1 2\n3\n"), baskets=True) == [
        ("1", "1"),
        ("1", "2"),
        ("2", "3"),
    ]


@pytest.mark.parametrize(
    "convert", [lambda f: f, pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow]
)
def test_in_memory_id_types_are_preserved(convert):
    frame = pl.DataFrame(
        {"user": [7, 7, 8], "item": ["a", "b", "a"]}, {"user": pl.Int32, "item": pl.String}
    )
    for user in (8, "8", 8.0, np.int64(8)):
        lists = howdah.recommend(convert(frame), users=[user])
        assert lists.select("user", "item").rows() == [(8, "b")]
        assert lists.schema["user"] == pl.Int32


def test_pandas_nulls_mixed_ids_and_categoricals():
    frame = pd.DataFrame(
        {"user": [7.0, None, 8.0, 7.0], "item": [1, 1, "1", "x"], "rating": [1, 2, None, 4]}
    )
    assert read_rows(frame) == [(7.0, "1", 1), (7.0, "x", 4), (8.0, "1", None)]
    frame["item"] = frame["item"].astype(str).astype("category")
    assert howdah.recommend(frame, users=["8"])["item"].to_list() == ["x"]


def test_a_scipy_matrix_is_users_by_items():
    assert read_rows(scipy.sparse.csr_array(np.array([[0, 2.0], [3, 0]]))) == [(0, 1, 2), (1, 0, 3)]


def test_a_bad_value_in_a_table_names_its_row():
    with pytest.raises(howdah.DataError, match='row 2: the value "inf"'):
        howdah.read(pa.table({"user": [1, 2], "item": [1, 2], "rating": [1, np.inf]}))


def test_many_long_ids_remain_distinct():
    users = [f"{'x' * (n % 50)}{n}" for n in range(300_000)] * 2
    log = howdah.read(pl.DataFrame({"user": users, "item": [0] * 300_000 + [1] * 300_000}))
    assert sorted(log.users.texts) == sorted(set(users))
    assert (log.by_user.lengths == 2).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1,2\n" + b"x" * (limits.MAX_LINE_BYTES + 1) + b"\n3,4\n", "line 2 is longer than"),
        (b"x" * (5 * limits.MAX_LINE_BYTES), "line 1 is longer than"),
        (b"1,2\n3," + b"x" * (limits.MAX_ID_BYTES + 1), "line 2: the item is longer than"),
        (b"1," * 10_000, "columns; the limit"),
        (
            b'{"user":1,"item":2}\n{"user":' + b"[" * 1_000_000 + b"\n",
            "line 2: the JSON is nested deeper",
        ),
        (
            gzip.compress(b"1,2\n" + b"\n" * (2 * limits.UNCHECKED_ARCHIVE_BYTES)),
            "expands more than",
        ),
        (gzip.compress(CSV.encode() * 500)[:-20], "truncated or damaged"),
        (b"PAR1 and no more", "truncated or damaged"),
        (b"PK\3\4 and no more", "truncated or damaged"),
    ],
    ids=range(9),
)
def test_corrupt_or_oversized_input_is_rejected_within_resource_limits(content, cause):
    write_file("log", content)
    command = "ulimit -d 2000000 -t 20; exec howdah count log --threads 2"
    process = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout) == (1, "")
    assert cause in process.stderr


def test_zip_bomb_is_rejected_before_extraction():
    with pytest.raises(howdah.DataError, match="expands more than"):
        howdah.read(write_zip("bomb.zip", {"log.csv": b"0" * (2 * limits.UNCHECKED_ARCHIVE_BYTES)}))
