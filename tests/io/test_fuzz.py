"""On arbitrary bytes, each reader returns a valid result or raises a DataError with its source.

For a long run: pytest tests/io/test_fuzz.py --hypothesis-profile fuzz
"""

import random
import shutil

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import howdah
from howdah.cli.main import main
from howdah.io.id_lists import read_ids
from howdah.io.inference.sample import SAMPLE_ROW_COUNT
from howdah.io.result_reader import read_results

from helpers.catalogs import read_catalog
from helpers.inputs import write_file
from helpers.results import read_rows

UTF8_TOKENS = [
    *(b",", b",", b";", b"\t", b"|", b" ", b"::", b"<SEP>", b"\x1f"),
    *(b"\n", b"\n", b"\n", b"\r\n", b"\r", b'"', b'""', b'\\"'),
    *(b"1", b"2", b"1", b"007", b"-3.5", b"1,234", b"1e999", b"NaN", b"NULL"),
    *(b"a", b"x y", "é٣".encode(), b"881250949", b"01/02/2024"),
    *(b"user", b"item", b"rating", b"date", b"title", b"tag"),
    *(b'{"user":', b'"item":', b"}", b"[", b"]", b":"),
    *(b"1\t[2:3.0]\n", b"user,item,score\n", b"1,2,3\n", b"user,item,rating,time\n"),
]
TOKENS = [*UTF8_TOKENS, b"\xe9", b"\xff\xfe", b"\0", b"\x85"]
KNOWN_IDS = pl.Series(["1", "2", "a"])


def generate_contents(tokens):
    return st.lists(st.sampled_from(tokens), max_size=40).map(b"".join)


def check_log(path, **options):
    log = howdah.read(path, **options).to_frame()
    assert log.height
    assert all(text and text == text.strip(" \t") for text in (*log["user"], *log["item"]))


def check_catalog(path):
    titles = read_catalog(path, KNOWN_IDS).titles
    assert titles.count() == len(KNOWN_IDS)


def check_ids(path):
    ids = read_ids(path, "user", KNOWN_IDS)
    assert not ids.has_nulls()
    assert ids.is_unique().all()


def check_tags(path):
    assert howdah.tags(path).height


def check_results(path):
    assert {"user", "item", "score", "rank"} <= set(read_results(path).columns)


def is_accepted(check_reader, content, **options):
    try:
        check_reader(write_file("input", content), **options)
    except howdah.DataError as error:
        assert error.source == "input"
        assert "--" not in str(error)
        assert error.line is None or f"line {error.line}" in str(error)
        return False
    return True


@given(generate_contents(TOKENS), st.booleans(), st.sampled_from([False, False, True]))
@example(b"\x1f", False, False)
def test_log_reader_accepts_or_rejects_arbitrary_bytes(content, skip_bad_rows, baskets):
    if is_accepted(check_log, content, baskets=baskets):
        assert read_rows("input", baskets=baskets) == read_rows(
            "input", baskets=baskets, skip_bad_rows=True
        )
    else:
        is_accepted(check_log, content, baskets=baskets, skip_bad_rows=skip_bad_rows)


@pytest.mark.parametrize("check_reader", [check_catalog, check_ids, check_tags, check_results])
@given(content=generate_contents(TOKENS))
@example(content=b'""')
def test_other_readers_accept_or_reject_arbitrary_bytes(check_reader, content):
    is_accepted(check_reader, content)


@pytest.mark.parametrize(
    ("check_reader", "valid_content"),
    [
        (check_log, b"user,item,rating\n1,a,4\n2,a,5\n"),
        (check_catalog, b"id,title\n1,One\n2,Two\n"),
        (check_ids, b"user\n1\n2\n"),
        (check_tags, b"user,item,tag\n1,a,fun\n2,a,dark\n"),
        (check_results, b"user,item,score\n1,a,4\n2,a,5\n"),
    ],
)
def test_readers_accept_valid_input_and_most_single_token_mutations(check_reader, valid_content):
    assert is_accepted(check_reader, valid_content)
    assert not is_accepted(check_reader, valid_content + b"3\0\0\n" + valid_content)
    generator, body_start = random.Random(0), valid_content.index(b"\n") + 1
    accepted_count = 0
    for token in TOKENS:
        offset = generator.randrange(body_start, len(valid_content))
        mutated = valid_content[:offset] + token + valid_content[offset:]
        accepted_count += is_accepted(check_reader, mutated)
    assert accepted_count > len(TOKENS) / 2


@given(generate_contents(UTF8_TOKENS))
def test_valid_rows_survive_arbitrary_trailing_text(suffix):
    expected = [(f"u{n}", f"i{n % 7}", n % 5 + 1) for n in range(SAMPLE_ROW_COUNT)]
    lines = ["user,item,rating", *(",".join(map(str, row)) for row in expected), ""]
    path = write_file("input", "\n".join(lines).encode() + suffix)
    assert set(read_rows(path, skip_bad_rows=True)) >= set(expected)


MAHOUT_ARGUMENTS = (
    "-i log -o out --input= --output= -s -b -n -m -mp -mxp -mo -mpiis -tr -f -u "
    "-uif -opfsm -D -Dx -D= -fs --itemsFile "
    "--randomSeed --endPhase --overwrite 0 1 -1 99999999999999999999 "
    "nan inf true x , SIMILARITY_COSINE"
)


@given(
    st.sampled_from(["recommenditembased", "itemsimilarity"]),
    st.lists(st.sampled_from([*MAHOUT_ARGUMENTS.split(), ""]), max_size=6),
)
@example("itemsimilarity", [])
def test_mahout_commands_exit_normally_with_arbitrary_arguments(command, arguments):
    write_file("log", "1,1,2\n1,2,3\n2,1,4\n")
    shutil.rmtree("out", ignore_errors=True)
    status = main([command, "-i", "log", "-o", "out", "-q", *arguments])
    assert status in ((0, 1, 2) if arguments else (0,))
