"""Output formats, and which stream receives what."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah

from helpers.inputs import FILMS, RATINGS


@pytest.mark.parametrize("output_format", ["tsv", "csv", "parquet", "jsonl"])
def test_each_format_matches_library_result(output_format, cli):
    cli("recommend", RATINGS, "-n 3 --explain --catalog", FILMS, f"-o out.{output_format}")
    expected = howdah.recommend(RATINGS, 3, explain=True, catalog=FILMS)
    assert expected.columns == ["user", "item", "score", "rank", "title", "because"]
    if output_format in ("tsv", "csv"):
        expected = expected.with_columns(pl.col("because").list.join("; "))
        actual = pl.read_csv(
            f"out.{output_format}",
            separator="\t" if output_format == "tsv" else ",",
            schema=expected.schema,
        )
    else:
        actual = (
            pl.read_parquet("out.parquet")
            if output_format == "parquet"
            else pl.read_ndjson("out.jsonl", schema=expected.schema)
        )
    assert_frame_equal(actual, expected)


def test_pipe_receives_tsv_and_stderr_receives_log_messages(cli):
    result = cli("similar", RATINGS, "--item 1 --item 7 -n 1")
    assert [row[:1] + row[3:] for row in result.rows] == [["item", "rank"], ["1", "1"], ["7", "1"]]
    assert "user = user_id, item = film_id, value = rating" in result.err
    assert cli("similar", RATINGS, "--item 1 --quiet").err == ""


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, cell) for cell in ("-5", "@ana", "+44", "-1.5e3", "a=b", "007")),
        *((cell, f"'{cell}") for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "-cmd|x!A0")),
    ],
)
def test_csv_escapes_formulas(cell, expected, cli):
    pl.DataFrame({"user": [1], "item": [cell]}).write_parquet("log.parquet")
    assert cli("count log.parquet --format csv").out == f"item,count\n{expected},1\n"
