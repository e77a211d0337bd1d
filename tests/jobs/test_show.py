"""The `show` job, with computed and with stored recommendations."""

import subprocess

import polars as pl
import pytest

from helpers.inputs import FILMS, RATINGS


@pytest.mark.parametrize("output", ["r.tsv", "r.csv", "r.parquet", "r.jsonl", "r --format mahout"])
def test_stored_list_matches_computed_list(output, cli):
    computed_rows = cli("show", RATINGS, "7 --catalog", FILMS).rows
    assert computed_rows[0] == [
        "user",
        "list",
        "item",
        "value",
        "score",
        "rank",
        "title",
        "because",
    ]
    assert (
        sum(row[1] == "history" for row in computed_rows)
        == pl.read_csv(RATINGS).filter(user_id=7).height
    )
    cli("recommend", RATINGS, f"-o {output}")
    stored_rows = cli(
        "show", RATINGS, "7 --catalog", FILMS, "--recommendations", output.split()[0]
    ).rows
    assert stored_rows == [row[:-1] for row in computed_rows]


def test_recommendations_are_read_from_stdin():
    arguments = ["howdah", "show", RATINGS, "--recommendations", "-", "--first", "1"]
    result = subprocess.run(
        arguments,
        input="5\t[9:4.5,x:1.0E-4]\n2\t[3:1.0]\n",
        capture_output=True,
        text=True,
        check=True,
    )
    assert [
        line.split("\t")[2] for line in result.stdout.splitlines() if "recommended" in line
    ] == [
        "9",
        "x",
    ]
