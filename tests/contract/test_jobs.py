"""The summaries and Mahout's jobs on every engine, against independent results."""

from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import howdah

from helpers.engines import ENGINE_NAMES, to_polars
from helpers.inputs import FILMS, TAGS, write_file
from helpers.mahout_cases import CASES, assert_case_matches, read_case_arguments

SPARK_CASES = (
    "rec-similarity-matrix",
    "rec-long-ids",
    "rec-short-flags",
    "rec-user-item-file",
    "rec-filter-file",
    "rec-users-file-untidy",
    "rec-directory",
    "sim-pearson",
    "sim-min-prefs-8",
    "sim-euclidean-boolean",
)


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        (engine, case.name)
        for engine in ENGINE_NAMES
        for case in sorted(CASES.iterdir())
        if engine != "spark" or case.name in SPARK_CASES
    ],
    indirect=["engine"],
)
def test_recorded_mahout_case(engine, name):
    engine.run_command(*map(Path, read_case_arguments(CASES / name)), "--output out")
    assert_case_matches(CASES / name, "out")


@pytest.mark.parametrize(
    ("by", "column"), [("item", "film_id"), ("user", "user_id"), ("tag", "tag")]
)
def test_count_equals_a_counter(by, column, engine):
    counts = Counter(pl.read_csv(TAGS, infer_schema=False)[column])
    expected = sorted(
        counts.items(), key=lambda row: (-row[1], row[0] if by == "tag" else int(row[0]))
    )
    top = 4 if by == "user" else None
    actual = to_polars(engine.call(howdah.count, TAGS, by, top=top, **engine.options))
    assert actual.rows() == expected[:top]


def test_tags_are_sorted_by_count_and_have_titles(engine):
    log, films = (pl.read_csv(path, infer_schema=False) for path in (TAGS, FILMS))
    actual = to_polars(
        engine.call(howdah.tags, TAGS, fold_case=True, catalog=FILMS, **engine.options)
    )
    assert actual["item"].to_list() == sorted(set(log["film_id"]), key=int)
    for item, tags, title in actual.rows():
        counts = Counter(log.filter(film_id=item)["tag"].str.to_lowercase())
        assert tags == sorted(counts, key=lambda tag: (-counts[tag], tag))
        assert title == films.filter(film_id=item)["title"].item()


def test_error_during_writing_is_one_message_and_leaves_nothing(engine):
    write_file("log.tsv", "1\ta:b\n1\tc\n2\tc\n")
    assert (
        "another format"
        in engine.run_command("recommenditembased -i log.tsv -o out -b", status=1).err
    )
    assert [path.name for path in Path().iterdir()] == ["log.tsv"]
