"""Each layout of a log gives the clean rows, or an error whose options give them."""

import json
import pickle
import random
import re
import shlex
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import howdah
from howdah.core.options import ReadOptions
from howdah.io.input_splits import plan_input_splits
from howdah.io.log_reader import LogReader, ReadStatistics

from helpers.inputs import write_file

_generator = random.Random(0)
ITEMS = list(range(301, 317))
WORDS = {item: chr(item - 204) * 3 for item in ITEMS}
HISTORIES = {
    user: {item: _generator.randint(1, 5) for item in _generator.sample(ITEMS, 2 + user % 5)}
    for user in range(1, 25)
}
RATINGS = [(user, *entry) for user, history in HISTORIES.items() for entry in history.items()]
PAIRS = [row[:2] for row in RATINGS]
WORD_PAIRS = [(user, WORDS[item]) for user, item in PAIRS]
NEXT_LINE_PAIRS = [(user + 1, item) for user, item in WORD_PAIRS]  # below a header
EVENTS = ["view", "cart", "purchase"]


def format_lines(rows, header=None, separator=","):
    lines = [separator.join(map(str, row)) for row in rows]
    return "\n".join([header, *lines] if header else lines) + "\n"


def format_rows(template, header=None):
    """`n` is the row's index, and `u`, `i` and `r` are its user, item and rating."""
    lines = (
        template.format(n=n, u=u, i=i, r=r, word=WORDS[i], event=EVENTS[n * n % 7 % 3],
                        size=36 + n * n % 11, code=i * 7919, time=1_700_000_000 + n)
        for n, (u, i, r) in enumerate(RATINGS)
    )  # fmt: skip
    return format_lines(([line] for line in lines), header)


def format_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def format_matrix(corner, missing=""):
    rows = ([u, *(history.get(i, missing) for i in ITEMS)] for u, history in HISTORIES.items())
    return format_lines([[corner, *ITEMS], *rows])


def format_orders():
    rows = (
        (f"#{u}", f"{u}" * (index == 0), "2024-01-31" * (index == 0), i, r)
        for u, history in HISTORIES.items()
        for index, (i, r) in enumerate(history.items())
    )
    return format_lines(rows, "Name,Customer ID,Created at,Lineitem sku,Lineitem quantity")


def normalize_rows(rows):
    return sorted((str(row[0]), str(row[1]), *map(float, row[2:])) for row in rows)


def read_log(path, **options):
    reader = LogReader(path, ReadOptions(**options), optional_roles=["value"])
    return collect_rows(reader.map_batches(lambda frame: frame))


def collect_rows(frames):
    rows = (
        row
        for frame in frames
        for row in frame.select(pl.col("^user|item|value$")).rows(named=True)
    )
    roles = ("user", "item", "value")
    return normalize_rows([row[r] for r in roles if row.get(r) is not None] for row in rows)


BASKETS = [[WORDS[item] for item in history] for history in HISTORIES.values()]
PADDED = [(basket + [""] * 6)[:6] for basket in BASKETS]
RECORDS = [{"userId": u, "itemId": i, "rating": r} for u, i, r in RATINGS]
READABLE_LAYOUTS = {
    "French header": (format_rows("{i};{r};{u}", "Réf. produit;Note;N° client"), RATINGS),
    "Spanish header": (format_rows("{i},{u},{r}", "id_película,id_usuario,calificación"), RATINGS),
    "Russian header": (format_rows("{i},{u},{r}", "Код товара,ID клиента,Оценка"), RATINGS),
    "Japanese header": (format_rows("{i},{u},{r}", "商品コード,ユーザーID,評価"), RATINGS),
    "letters": (format_rows("{i},{u},{r}", "i,u,r"), RATINGS),
    "qualified names": (format_rows("{i},{u},{r}", "shop_sku,hashedUserId,food_rating"), RATINGS),
    "aggregate rating": (format_rows("{u},{i},{r}", "user,item,avg_rating"), PAIRS),
    "item weight": (format_rows("{u},{i},{code}", "user,item,weight"), PAIRS),
    "unnamed number": (format_rows("{u},{i},{size}", "user,item,eu"), PAIRS),
    "row id": (
        format_rows("{n},{u},{word},{r}", "id,user,thing,rating"),
        [(u, WORDS[i], r) for u, i, r in RATINGS],
    ),
    "recurring name": (format_rows("like,{u},{i}", "like,UserId,ItemId"), PAIRS),
    "commented header": (format_rows("{i}\t{u}\t{r}", "% item user rating"), RATINGS),
    "row names": (format_rows('"{n}" {i} {u} {r}', '"item" "user" "rating"'), RATINGS),
    "pandas names": (format_rows("{n},{u},{i},{r}", ",0,1,2"), RATINGS),
    "R names": (format_rows("{u},{i},{r}", "V1,V2,V3"), RATINGS),
    "row number first": (format_rows("{n},{u},{i},{r}"), RATINGS),
    "time first": (format_rows("{time},{u},{i},{r}"), RATINGS),
    "event between": (format_rows("{u},{event},{i}"), PAIRS),
    "item format first": (format_rows("tt{i},{u},{r}"), [(u, f"tt{i}", r) for u, i, r in RATINGS]),
    "missing users": (format_rows("{u},{i}", "user,item") + "NA,301\nguest,302\nnan,303\n", PAIRS),
    "unused NUL": (format_rows("{u},{i},x", "user,item,comment").replace("x", "\0", 1), PAIRS),
    "ragged baskets": (format_lines(BASKETS), WORD_PAIRS),
    "quoted baskets": (re.sub("(.+)", r'"\1"', format_lines(BASKETS)), WORD_PAIRS),
    "numeric baskets": (format_lines(HISTORIES.values(), separator=" "), PAIRS),
    "padded baskets": (format_lines(PADDED), WORD_PAIRS),
    "numbered baskets": (format_lines(PADDED, "0,1,2,3,4,5"), NEXT_LINE_PAIRS),
    "counted baskets": (
        format_lines(([len(h), *h] for h in HISTORIES.values()), separator=" "),
        PAIRS,
    ),
    "adjacency with two separators": (
        "".join(f"{u}\t{','.join(map(str, h))}\n" for u, h in HISTORIES.items()),
        PAIRS,
    ),
    "adjacency with a header": (
        format_lines(([u, *h] for u, h in HISTORIES.items()), "user items", " "),
        PAIRS,
    ),
    "matrix with dates": (
        re.sub("(?m)^(?=\\d)", "2024-01-31,", "Timestamp," + format_matrix("user")).replace(
            "301", "a"
        ),
        [(u, "a" if i == 301 else i, r) for u, i, r in RATINGS],
    ),
    "adjacency": (format_lines(([u, *h] for u, h in HISTORIES.items()), separator="\t"), PAIRS),
    "order and items": (
        format_lines(([u, *b] for u, b in enumerate(PADDED, 1)), "order,p1,p2,p3,p4,p5,p6"),
        WORD_PAIRS,
    ),
    "libsvm": (
        format_lines(
            (
                [u % 2, *map("{}:{}".format, h, h.values(), strict=True)]
                for u, h in HISTORIES.items()
            ),
            separator=" ",
        ),
        RATINGS,
    ),
    "list cells": (
        format_lines(
            ((u, "|".join(map(str, h))) for u, h in HISTORIES.items()), "customer,products"
        ),
        PAIRS,
    ),
    "Python lists": (
        format_lines(((u, f'"{b}"') for u, b in enumerate(BASKETS, 1)), "user,item"),
        WORD_PAIRS,
    ),
    "sections": (
        "".join(
            f"{i}:\n" + "".join(f"{u},{r},2005-09-06\n" for u, j, r in RATINGS if j == i)
            for i in ITEMS
        ),
        RATINGS,
    ),
    "matrix": (format_matrix("user"), RATINGS),
    "matrix of zeros": (format_matrix("userId", 0), RATINGS),
    "matrix of items": (format_matrix("movie", "NA"), [(i, u, r) for u, i, r in RATINGS]),
    "one-hot": (
        format_lines(
            ([item in h for item in ITEMS] for h in HISTORIES.values()), ",".join(WORDS.values())
        ),
        NEXT_LINE_PAIRS,
    ),
    "order export": (format_orders(), RATINGS),
    "nested JSON": (
        format_json_lines(
            {"user": {"id": u}, "data": {"item": {"id": i}, "rating": r}} for u, i, r in RATINGS
        ),
        RATINGS,
    ),
    "JSON orders": (
        format_json_lines(
            {"customer": {"id": u}, "lines": [{"sku": i, "qty": r} for i, r in h.items()]}
            for u, h in HISTORIES.items()
        ),
        RATINGS,
    ),
    "JSON lists": (
        format_json_lines({"user": u, "items": list(h)} for u, h in HISTORIES.items()),
        PAIRS,
    ),
    "JSON array": (json.dumps(RECORDS, indent=1), RATINGS),
    "JSON envelope": (json.dumps({"count": 1, "data": RECORDS}), RATINGS),
    "JSON columns": (json.dumps(pl.DataFrame(RECORDS).to_dict(as_series=False)), RATINGS),
    "JSON histories": (json.dumps(HISTORIES, indent=1), RATINGS),
}


@pytest.mark.parametrize("layout", READABLE_LAYOUTS)
def test_layout_gives_the_clean_rows_sequentially_and_from_splits(layout):
    content, expected = READABLE_LAYOUTS[layout]
    assert read_log(write_file("log", content)) == normalize_rows(expected)
    reader = LogReader("log", ReadOptions(), optional_roles=["value"])
    splits = plan_input_splits(reader, lambda _: 3).splits
    splits, _ = pickle.loads(pickle.dumps((splits, reader.schema)))
    frames = (frame for split in splits for frame in split.read_frames(ReadStatistics()))
    assert collect_rows(frames) == normalize_rows(expected)


@pytest.mark.parametrize("layout", ["sections", "order export", "matrix", "adjacency"])
def test_layout_spans_blocks(layout, set_block_bytes):
    content, expected = READABLE_LAYOUTS[layout]
    set_block_bytes(len(content) * 3 // 5)
    assert read_log(write_file("log", content)) == normalize_rows(expected)


AMBIGUOUS_LAYOUTS = {
    "unknown names": (
        format_rows("{i},{u}", "nini,nani"),
        "--user-column nani --item-column nini",
        PAIRS,
    ),
    "two ratings": (
        format_rows("{u},{i},{r},1", "user,item,food_rating,bar_rating"),
        "--value-column food_rating",
        RATINGS,
    ),
    "size": (format_rows("{u},{i},{size}"), "--value-column none", PAIRS),
    "category code": (format_rows("{u},{i},{code},{r}"), "--value-column 4", RATINGS),
    "order first": (format_rows("{time}x,{u},{i}"), "--user-column 2 --item-column 3", PAIRS),
    "lines with one cell": (format_rows("{u},{i}") + "7\n" * 20, "--layout rows", PAIRS),
    "rating between": (format_rows("{u},{r},{i}"), "--user-column 1 --item-column 3", PAIRS),
    "unlabelled matrix": (format_matrix(""), "--user-column 1", RATINGS),
    "unsorted adjacency": (
        format_lines([u, *HISTORIES[u]] for u in sorted(HISTORIES, key=lambda user: user % 7)),
        "--layout adjacency",
        PAIRS,
    ),
    "unknown time format": (
        format_rows("{u},{i},2024-31-31", "user,item,date"),
        "--time-column none",
        PAIRS,
    ),
}


@pytest.mark.parametrize("layout", AMBIGUOUS_LAYOUTS)
def test_ambiguous_layout_is_an_error_that_has_the_right_options(layout, cli):
    content, flags, expected = AMBIGUOUS_LAYOUTS[layout]
    stderr = cli(f"inspect {write_file('log', content)}", status=1).err
    assert flags in stderr
    assert "--skip-bad-rows" not in stderr
    words = shlex.split(flags)
    options = {
        flag[2:].replace("-", "_"): v for flag, v in zip(words[::2], words[1::2], strict=True)
    }
    assert read_log("log", **options) == normalize_rows(expected)


def test_error_shows_the_first_rows_and_the_evidence(cli):
    write_file("log", format_rows("{u},{event},{r}", "user,page,rating"))
    assert cli("inspect log", status=1).err.splitlines()[:7] == [
        "First rows of log:",
        "  user  page  rating",
        *(
            f"  1     {event}  {row[2]}"
            for event, row in zip(["view", "cart", "cart"], RATINGS, strict=False)
        ),
        "Inferred: user = user (by name), value = rating (by name), event = page (by content).",
        "Not the item: page, since its cells are event types.",
    ]


def test_matrix_with_a_repeated_id_is_an_error():
    with pytest.raises(howdah.DataError, match='2 columns named "b"'):
        read_log(write_file("log", "user,a,b,b\nann,1,,2\nbob,,3,\ncy,4,,5\n"))


@pytest.mark.parametrize(
    "content",
    ["bill,beer\nann,wine\n", "ann,Lone Star\nbob,Heat\n", "u,a\nv,b\n", "0,1,2\n1,1,3\n2,0,1\n"],
)
def test_first_row_of_a_tiny_log_is_not_a_header(content):
    assert len(read_log(write_file("log", content))) == content.count("\n")


def test_unread_rating_column_is_reported(cli):
    write_file("log", format_rows("{u},{i},{r}", "user,item,gefallen"))
    assert "set --value-column gefallen" in cli("inspect log").err


def test_matrices_in_separate_files_keep_their_own_item_ids():
    write_file("log/0", "1,301,302,303\n" + "".join(f"{user},1,0,0\n" for user in range(20, 30)))
    write_file("log/1", "1,401,402,403\n" + "".join(f"{user},0,1,0\n" for user in range(20, 30)))
    with pytest.raises(howdah.DataError, match="rows may be users or items"):
        read_log("log")
    assert {item for _, item in read_log("log", user_column=1)} == {"301", "402"}


def test_partition_column_does_not_end_inference_by_position():
    write_file("log/event=buy/0", format_rows("{u},{i},{r}"))
    assert read_log("log") == normalize_rows(RATINGS)


def test_header_only_file_does_not_hide_the_content_of_later_files():
    write_file("log/0", "user,item,liked\n")
    write_file("log/1", "user,item,liked\n1,a,no\n")
    assert read_log("log") == [("1", "a", 0)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("time", "2024-03-14 13:30:00.0 +0100 CET"),
        ("time", "Thu Mar 14 2024 07:30:00 GMT-0500 (Central Daylight Time)"),
        ("time", "Thu Mar 14 12:30:00 +0000 2024"),
        ("time", "Thu Mar 14 05:30:00 PDT 2024"),
        ("time", "14/Mar/2024:12:30:00 +0000"),
        ("time", "2024-03-14T13:30+01:00[Europe/Paris]"),
        ("time", "20240314T123000Z"),
        ("time", "20240314123000"),
        ("日時", "2024年3月14日 12:30"),
        ("Date\tTime", "2024-03-14\t12:30:00"),
        ("minute\thour\tday\tmonth\tyear", "30\t12\t14\t3\t2024"),
    ],
)
def test_time_layout_is_parsed(header, cells):
    path = write_file("log", f"user\titem\t{header}\n1\t2\t{cells}\n")
    (frame,) = LogReader(path, ReadOptions(), optional_roles=["time"]).map_batches(lambda f: f)
    assert frame["time"][0] == datetime(2024, 3, 14, 12, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("header", "options", "expected"),
    [
        ("CustomerID,InvoiceNo,sku", {}, [("7", "a"), ("7", "b"), ("8", "a")]),
        ("user,trip,sku", {"basket_column": "trip"}, [("7", "a"), ("7", "b"), ("8", "a")]),
        ("user,trip,sku", {}, [("1", "a"), ("1", "b")]),
        ("note,order_id,sku", {}, [("7", "a"), ("7", "b"), ("8", "a")]),
    ],
)
def test_basket_is_an_order_column_or_else_the_user(header, options, expected):
    path = write_file("log", f"{header}\n1,7,a\n1,7,b\n,8,a\n")
    reader = LogReader(path, ReadOptions(**options), ("basket", "item"))
    (frame,) = reader.map_batches(lambda frame: frame.select("basket", "item").cast(pl.String))
    assert frame.rows() == expected


UNRELATED_COLUMNS = {
    "id": "{n}",
    "": "{n}",
    "country": "{code}",
    "size": "{size}",
    "position": "{n}",
    "page": "{event}",
    "is_member": "true",
    "order_number": "{u}",
    "store_id": "{size}",
    "avg_rating": "{r}.5",
    "birth_date": "1990-01-1{r}",
    "xyz": "{r}",
    "price": "{i}.99",
    "phone": "{time}",
    "app": "web",
    "account_id": "{size}",
    "num_items": "{r}",
    "product_weight": "{i}",
    "day": "{r}",
    "type": "{word}",
}
ROLE_COLUMNS = [
    st.sampled_from(["user", "Customer ID", "Kunde"]).map(lambda name: (name, "{u}")),
    st.sampled_from(["item", "product_id", "Title"]).map(lambda name: (name, "{i}")),
    st.sampled_from([None, ("rating", "{r}"), ("Qty", "{r}")]),
    st.sampled_from([None, ("timestamp", "{time}"), ("seen", "2024-01-1{r}")]),
]


@settings(max_examples=100)
@given(
    st.tuples(*ROLE_COLUMNS).map(lambda columns: list(filter(None, columns))),
    st.lists(st.sampled_from(list(UNRELATED_COLUMNS.items())), max_size=5, unique=True),
    st.randoms(use_true_random=False),
)
def test_unrelated_columns_and_column_order_change_no_row(columns, unrelated, generator):
    def read_columns(selected):
        header, template = map(",".join, zip(*selected, strict=True))
        path = write_file("log", format_rows(template, header))
        reader = LogReader(path, ReadOptions(), optional_roles=("value", "time"))
        return [frame.to_dicts() for frame in reader.map_batches(lambda frame: frame)]

    extended = [*columns, *unrelated]
    assert read_columns(generator.sample(extended, len(extended))) == read_columns(columns)
