"""Quoted, irregular and invalid rows, inside and after the sample."""

import csv
import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import howdah

from helpers.inputs import ID_SPELLINGS, write_file
from helpers.results import read_rows

IRREGULAR_ROWS = {
    "text id": ("ann,5,1", ("ann", "5", 1)),
    "leading zeros": ("007,5,1", ("007", "5", 1)),
    "plus sign": ("+7,5,1", ("+7", "5", 1)),
    "huge id": ("99999999999999999999,5,1", ("99999999999999999999", "5", 1)),
    "accent": ("zoë,5,1", ("zoë", "5", 1)),
    "quoted separator": ('"a,b",5,1', ("a,b", "5", 1)),
    "line break": ('"a\nb",5,1', ("a\nb", "5", 1)),
    "no value": ("x,5", ("x", "5", None)),
    "tabs": ("9999999\t5\t1", ("9999999", "5", 1)),
    "spaces": (" x , 5 , 1 ", ("x", "5", 1)),
}


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("case", IRREGULAR_ROWS)
def test_irregular_row_is_parsed_equally_inside_and_after_the_sample(
    case, encoding, set_block_bytes
):
    set_block_bytes(6000)
    line, row = IRREGULAR_ROWS[case]
    clean = [f"{n // 7},{n % 7},2" for n in range(2000)]
    early, late = (
        read_rows(
            write_file("log.csv", "\n".join([*clean[:index], line, *clean[index:]]), encoding)
        )
        for index in (1, 1900)
    )
    assert row in late
    assert late == early


@pytest.mark.parametrize("block_bytes", range(6000, 6400, 40))
def test_quoted_field_spans_blocks_and_line_numbers_stay_correct(block_bytes, set_block_bytes):
    set_block_bytes(block_bytes)
    rows = [(f"u{n}", "many\n" * 30 + "lines" if n == 300 else "pen", 2) for n in range(1000)]
    lines = ["user,item,rating,note", *('"{}","{}","{}",""'.format(*row) for row in rows)]
    assert read_rows(write_file("log.csv", "\n".join(lines))) == sorted(rows)
    lines[700] += ',"more"'
    with pytest.raises(howdah.DataError, match="line 731: the row has 5 fields"):
        howdah.read(write_file("log.csv", "\n".join(lines)))


def test_irregular_rows_after_a_million_regular_rows():
    clean = "".join(f"{n // 100},{n % 100},2\n" for n in range(1_000_000))
    irregular_rows = ["007,5,1", "zoë,5,1", '"a,b",5,1', "x,5", "y"]
    log = howdah.read(write_file("log.csv", clean + "\n".join(irregular_rows), "latin-1"))
    assert len(log) == 1_000_004
    assert {"7", "007", "zoë", "a,b", "x"} <= set(log.users.texts)
    with pytest.raises(howdah.DataError, match="line 1000001: the row has 4 fields"):
        howdah.read(write_file("log.csv", clean + "1,2,3,4\n5,6\n"))


ITEM_IDS = st.text(st.sampled_from('ab7 ,;|\t"\\\né'), min_size=1, max_size=6).map(
    lambda s: f"i{s}."
)


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 5).map(str), ITEM_IDS), st.integers(1, 5), min_size=1, max_size=30
    ),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([64, 1 << 20]),
)
def test_csv_module_output_round_trips(
    set_block_bytes, pairs, separator, quoting, line_ending, block_bytes
):
    rows, file = [(*pair, value) for pair, value in pairs.items()], io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=line_ending)
    writer.writerows([("user", "item", "rating"), *rows])
    set_block_bytes(block_bytes)
    assert read_rows(write_file("log.csv", file.getvalue())) == sorted(rows)
    for column, by in enumerate(("user", "item")):  # these read a projection
        counts = dict(howdah.count("log.csv", by=by).rows())
        assert counts == Counter(row[column] for row in rows)


@given(
    st.lists(st.tuples(*[st.sampled_from(ID_SPELLINGS)] * 2), min_size=1, max_size=3),
    st.sampled_from([",", "\t", "|", "::"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(20, 60),
    st.sampled_from(["{}", '"{}"']),
)
def test_integer_columns_preserve_noncanonical_ids(
    set_block_bytes, set_slice_bytes, irregular_rows, separator, line_ending, block_bytes, quoting
):
    rows = [(str(n % 5), str(n)) for n in range(30)] + irregular_rows
    format_cell = str if separator == "::" else quoting.format
    lines = [
        separator.join(map(format_cell, (*row, "1", "1700000000"))) + line_ending for row in rows
    ]
    path = write_file(
        "log.txt", separator.join(["user", "item", "rating", "time\n"]) + "".join(lines)
    )
    pairs = [(user.strip(), item.strip()) for user, item in rows]
    set_block_bytes(block_bytes)
    set_slice_bytes(8)
    assert read_rows(path) == sorted({(*pair, 1) for pair in pairs})
    assert dict(howdah.count(path).rows()) == Counter(item for _, item in pairs)
    tags = howdah.tags(path, tag_column="user").explode("tags")
    assert sorted(tags.select("tags", "item").rows()) == sorted(set(pairs))


TAGS = ["007", " x", "a", '"a,b"', '"0,07"', '","', '""', '"say ""hi"""', '"' + "long, " * 20 + '"']


@given(
    st.lists(
        st.tuples(
            st.sampled_from(TAGS),
            st.sampled_from(["7", "7", "07", '"07"', '"7"', "+7"]),
            st.sampled_from([",9", ",9", ",9", ",9", ',"9,9"', ",", "", ",9,9"]),
        ),
        max_size=12,
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([3000, 1 << 20]),
)
def test_quoted_tags_do_not_mask_long_rows_or_noncanonical_ids(
    set_block_bytes, irregular_rows, line_ending, block_bytes
):
    clean = [f"tag{n},{n},9" for n in range(600)]
    lines = [
        "tag,item,note",
        *clean,
        *(f"{tag},{item}{rest}" for tag, item, rest in irregular_rows),
    ]
    path = write_file("tags.csv", line_ending.join(lines))
    rows = [row for row in csv.reader(lines[1:]) if len(row) <= 3]
    set_block_bytes(block_bytes)
    counts = howdah.count(path, skip_bad_rows=True)
    tags = howdah.tags(path, skip_bad_rows=True).explode("tags")
    assert dict(counts.rows()) == Counter(row[1] for row in rows)
    assert set(tags.rows()) == {(item, tag.strip()) for tag, item, *_ in rows if tag}


@pytest.mark.parametrize("line_ending", [b"\n", b"\r"])
@pytest.mark.parametrize(
    ("invalid_byte", "cause"), [(b"\xe9", "is not utf_8 text"), (b"\0\0", "contains NUL bytes")]
)
def test_invalid_byte_in_a_later_block_is_detected_in_any_column(
    invalid_byte, cause, line_ending, set_block_bytes
):
    set_block_bytes(1001)
    lines = [b"user,item,note", *(f"{n},{n % 9},東京東京".encode() for n in range(2000))]
    assert howdah.count(write_file("log.csv", line_ending.join(lines)))["count"].sum() == 2000
    lines[1500] += invalid_byte
    with pytest.raises(howdah.DataError, match=f"line 1501 {cause}"):
        howdah.count(write_file("log.csv", line_ending.join(lines)))
