"""Each variant of a log gives the rows of the clean log, or an error that names the cause."""

import re
from datetime import datetime

import pytest

import howdah

from helpers.inputs import write_file
from helpers.results import read_rows

ROWS = [("1", "007", 4.5), ("1", "café", 3.0), ("2", "007", 1.0), ("2", "7", 2.0)]
CLEAN = "user,item,rating\n1,007,4.5\n1,café,3\n2,007,1\n2,7,2\n"
BODY = CLEAN.partition("\n")[2]
VARIANTS = {
    "clean": CLEAN,
    "no header": BODY,
    "no final line end": CLEAN[:-1],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{
        f"separator {s!r}": CLEAN.replace(",", s)
        for s in ("\t", ";", "|", " ", "   ", "::", "<SEP>", ", ")
    },
    **{f"separator {s!r}, no header": BODY.replace(",", s) for s in ("\t", ";", "|", " ", "::")},
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "padded": re.sub(r"([^,\n]+)", r" \1\t", CLEAN).replace("\t", "\xa0"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title rows": "Ratings export\nShop: north, south\nExported,2024-01-31\n\n" + CLEAN,
    "padded title row": "Ratings export,,\n,,\n" + CLEAN,
    "title, no header": "# my ratings, all of them\n" + BODY,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "upper case": CLEAN.replace("user,item,rating", "USER-ID,Movie Id,Rating (1-5)"),
    "reordered columns": "Quantity,StockCode,CustomerID\n4.5,007,1\n3,café,1\n1,007,2\n2,7,2\n",
    "translated names": CLEAN.replace("user,item,rating", "Kunde,Artikel,Bewertung"),
    "row numbers": ",user,item,rating\n"
    + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.split())),
    "concatenated files": CLEAN.replace("2,007", "\ufeffuser,item,rating\n2,007"),
    "wrapped lines": re.sub(r"(?m)^(.+),(.+),(.+)$", r'"\1;""\2"";""\3"""', CLEAN),
    "requoted ids": re.sub(r"(?m)^(\d),([^,]+)", r'\1,"""\2"""', CLEAN),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_gives_the_clean_rows(variant):
    assert read_rows(write_file("log.csv", VARIANTS[variant])) == ROWS


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "latin-1", "cp1252"]
)
def test_encoding_is_detected(encoding):
    assert read_rows(write_file("log.csv", CLEAN.replace("\n", "\r\n"), encoding)) == ROWS


def test_encoding_option_overrides_detection():
    assert read_rows(write_file("log.csv", "1,кот,2\n", "cp1251"), encoding="cp1251") == [
        ("1", "кот", 2)
    ]


@pytest.mark.parametrize(
    ("cell", "item"),
    [
        ('"a, b"', "a, b"),
        ('"say ""hi"""', 'say "hi"'),
        (r'"\"O\" Is for Outlaw"', '"O" Is for Outlaw'),
        (r'"C:\"', "C:\\"),
        ('"Weird Al" Yankovic', '"Weird Al" Yankovic'),
        ("Royce da 5'9\"", "Royce da 5'9\""),
        ('"two\nlines"', "two\nlines"),
        ('"three\n\nlines, with a comma"', "three\n\nlines, with a comma"),
        ('"never closed', '"never closed'),
    ],
)
def test_quoted_field_is_parsed(cell, item):
    assert read_rows(write_file("log.csv", f"user,item,rating\n1,{cell},4\n2,b,5\n")) == [
        ("1", item, 4),
        ("2", "b", 5),
    ]


def test_two_unmatched_quotes_do_not_merge_rows():
    log = write_file("log.tsv", 'user\titem\trating\n1\t"a\t1\n2\tb\t2\n3\tc"\t3\n')
    assert read_rows(log) == [("1", '"a', 1), ("2", "b", 2), ("3", 'c"', 3)]


def test_multiline_field_with_the_separator_count_of_a_row_is_one_field():
    review = '"Great, really\nloved it, yes, 10 of 10"'
    log = write_file("log.csv", f"user,item,review,rating\n1,5,{review},4\n2,5,fine,3\n")
    assert read_rows(log) == [("1", "5", 4), ("2", "5", 3)]


def test_unmatched_quotes_do_not_merge_rows_with_mixed_ids_or_missing_values():
    log = write_file("log.csv", 'user,item,note,rating\n1,71053,"big,1\n2,85123A,12",2\n')
    assert read_rows(log) == [("1", "71053", 1), ("2", "85123A", 2)]
    middle_rows = "".join(f"{user},7,,\n" for user in range(2, 6))
    log = write_file("log.csv", f'user,item,note,rating\n1,7,"big,\n{middle_rows}6,7,12",2\n')
    assert [row[0] for row in read_rows(log)] == list("123456")


def test_quotes_are_literal_with_a_multicharacter_separator():
    assert read_rows(write_file("log.dat", '1::"Duck!"::2\n')) == [("1", '"Duck!"', 2)]


def test_mixed_separators_apply_only_without_a_consistent_separator():
    mixed = write_file("mixed", "1\t2,3,887038972\n4,5\n6,7\t2.5\n")
    assert read_rows(mixed) == [("1", "2", 3), ("4", "5", None), ("6", "7", 2.5)]
    assert read_rows(write_file("tabs", "1\t2\t3,5\n4\t5\t2,5\n")) == [
        ("1", "2", 3.5),
        ("4", "5", 2.5),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,Doom,purchase,1.0,0\n1,Doom,play,27.5,0\n", [("1", "Doom", 27.5)]),
        ("1::2::funny::1215184630\n", [("1", "2")]),
        ("user,item,price\n1,2,9.99\n", [("1", "2")]),
        ("2024-01-31,ann,pen,2\n2024-02-01,bob,ink,3\n", [("ann", "pen", 2), ("bob", "ink", 3)]),
        ("ann,pen\nbob,ink\n", [("ann", "pen"), ("bob", "ink")]),
        (
            "u1,034545104X\nu2,0155061224\nu3,0446520802\n",
            [("u1", "034545104X"), ("u2", "0155061224"), ("u3", "0446520802")],
        ),
        ("u1,i1\nu2,i2,5\nu3,i3,4\n", [("u1", "i1", None), ("u2", "i2", 5), ("u3", "i3", 4)]),
        (
            "InvoiceNo,StockCode,Description,CustomerID\n5,a,Pen,9\n6,b,Ink,\n7,c,Cap,NULL\n",
            [("9", "a")],
        ),
        (
            "user,item,rating\n1,2,NA\n1,3,\n1,4,2\n",
            [("1", "2", None), ("1", "3", None), ("1", "4", 2)],
        ),
    ],
)
def test_columns_are_inferred_by_name_position_and_content(content, expected):
    assert read_rows(write_file("log.csv", content)) == expected


def test_options_override_inference():
    log = write_file("log.csv", "a,b,c,d\n1,2,3,4\n")
    assert read_rows(log, user_column="D", item_column=1, value_column="2") == [("4", "1", 2)]
    assert read_rows(write_file("ids.csv", "1,2\n3,4\n"), header=True) == [("3", "4")]
    assert read_rows(write_file("custom.txt", "1@@2@@3\n"), separator="@@") == [("1", "2", 3)]


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ['"1,234"', "5"], [1234, 5]),
        (",", ['"1,234.5"', "+2", "1e2", "4.0f", "\u22123", "\uff13"], [1234.5, 2, 100, 4, -3, 3]),
        (";", ["1.234,5", "1.000", "0,25"], [1234.5, 1000, 0.25]),
        (";", ["1 234", "1'000", "2.5"], [1234, 1000, 2.5]),
        ("\t", ["1,250", "3,5"], [1.25, 3.5]),
    ],
)
def test_number_format_is_parsed(separator, cells, values):
    lines = [separator.join(["user", "item", "plays"])] + [
        separator.join(["1", str(n), c]) for n, c in enumerate(cells)
    ]
    assert [row[2] for row in read_rows(write_file("log.csv", "\n".join(lines)))] == values


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_ambiguous_decimal_separator_requires_the_option(cell):
    log = write_file("log.csv", f"user;item;plays\n1;1;5\n1;2;{cell}\n")
    with pytest.raises(howdah.DataError, match=r'line 3.*decimal="point" or decimal="comma"'):
        howdah.read(log)
    assert read_rows(log, decimal="point" if "," in cell else "comma")[1][2] == 1234


TIMESTAMP = datetime(2024, 3, 14, 12, 30)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (c, TIMESTAMP)
            for c in (
                "1710419400",
                "1710419400000",
                "1,710,419,400",
                "2024-03-14 12:30:00",
                "2024-03-14T12:30:00Z",
            )
        ),
        *(
            (c, TIMESTAMP)
            for c in ("2024-03-14T14:30:00.000+02:00", "14/03/2024 12:30", "3/14/24 12:30 PM")
        ),
        *(
            (c, TIMESTAMP)
            for c in ("14.03.2024 12:30:00", "14-Mar-2024 12:30", "Thu, 14 Mar 2024 12:30:00 GMT")
        ),
        *((c, datetime(2024, 3, 14)) for c in ("2024/3/14", "March 14, 2024", "20240314", "45365")),
    ],
)
def test_time_format_is_parsed(cell, expected):
    frame = howdah.read(write_file("log.tsv", f"user\titem\tdate\n1\t2\t{cell}\n")).to_frame()
    assert frame["time"][0] == expected


def test_date_order_is_resolved_by_any_row_or_the_option():
    repeats = "user,item,rating,date\n1,a,1,01/02/2024\n1,a,2,02/01/2024\n"
    with pytest.raises(howdah.DataError, match=r"date.order"):
        howdah.read(write_file("log.csv", repeats))
    assert read_rows("log.csv", date_order="dmy") == [("1", "a", 1)]
    assert read_rows(write_file("log.csv", repeats + "2,a,3,01/31/2024\n"))[0] == ("1", "a", 2)
    assert (
        len(read_rows(write_file("log.csv", repeats.replace("1,a,2", "1,b,2")))) == 2
    )  # times are not needed


@pytest.mark.parametrize(
    ("header", "options", "value"),
    [
        ("user,item,rating,time", {}, 5),
        ("user,item,rating,note", {}, -1),
        ("user,item,Quantity,time", {}, 6),
        ("user,item,plays,time", {"repeats": "max"}, 5),
        ("user,item,rating,time", {"repeats": "sum"}, 6),
        ("user,item,price,time", {"repeats": "sum"}, 4),
    ],
)
def test_repeated_pairs_are_merged(header, options, value):
    log = write_file("log.csv", f"{header}\n1,a,2,100\n1,a,5,300\n1,a,-1,200\n1,a,,400\n")
    assert read_rows(log, **options) == [("1", "a", value)]


def test_merged_repeats_count_once_towards_popularity():
    log = howdah.read(write_file("log.csv", "1,a\n1,a\n1,a\n1,b\n2,b\n"))
    assert log.items.texts.to_list() == ["b", "a"]


def test_event_weights_become_the_values():
    log = write_file("log.csv", "user,item,event\n1,a,view\n1,a,Purchase\n1,a,view\n1,b,view\n")
    assert read_rows(log, event_weight={"purchase": 5}) == [("1", "a", 5), ("1", "b", 1)]
    with pytest.raises(howdah.DataError, match=r'no event "buy".*"purchase", "view"'):
        howdah.read(log, event_weight={"buy": 5})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("user,item,rating\n", "a header but no rows"),
        ("1\n2\n3\n", "only one column"),
        ("title\nToy Story\nHeat\nThe Big Sleep\n", "only one column"),
        ("user,item,rating\n1,2,3\n\n1,3,good\n", 'line 4: the value "good"'),
        ("1,2,good\n1,3,4\n1,4,5\n", 'line 1: the value "good"'),
        ("1,2,3\n1,3,NaN\n", 'line 2: the value "NaN"'),
        ("1,2,3\n1,3,4\n1,4,-inf\n", 'line 3: the value "-inf"'),
        ("1,2,3\n1,3,1e40\n", "line 2: .* up to"),
        ('user,item,rating\n1,"a\nb",3\n1,Foo, The,4\n1,c,2\n', "line 4: the row has 4 fields"),
        ("user,item,time\n1,2,2024-01-01\n1,3,2024-13-45\n", "line 3: the time"),
        ("user_id,customer_id,item\n1,2,3\n", "ambiguous.*Set --user-column"),
        ("a,b,c,d,e,f\n1,2,3,4,5,6\n", "no user column.*Set --user-column"),
        ("user,item\n,1\n", "no usable row; skipped 1 row with no user"),
        ('[{"user": 1}', "not valid JSON"),
        (bytes(range(256)) * 4, "binary or damaged|is not .* text"),
    ],
)
def test_invalid_log_is_rejected_and_nothing_is_written(content, cause, cli, tmp_path):
    write_file("log.csv", content)
    assert re.search(f"log.csv.*(?:{cause})", cli("recommend log.csv -o out.tsv", status=1).err)
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_projection_detects_a_long_row_next_to_a_short_row():
    rows = ["user,a,b,item,c,d", *["1,2,3,4,5,6"] * 5, "1,2,3,4,5", "1,2,Foo, The,4,5,6"]
    with pytest.raises(howdah.DataError, match="line 8: the row has 7 fields"):
        howdah.count(write_file("log.csv", "\n".join(rows)))


def test_bad_rows_can_be_skipped_and_are_counted(cli):
    write_file("log.csv", "user,item,rating\n1,a,1\n1,b,good\n,c,1\n2,d,1,extra\n3,e,2\n")
    stderr = cli("inspect log.csv --skip-bad-rows").err
    assert "2 rows, 2 users, 2 items; skipped 2 bad rows and 1 row with no user" in stderr
