"""Partitioning changes no result: each command equals its run on one partition."""

import gzip
from pathlib import Path

import polars as pl
import pytest

from howdah.models.algorithms import blend, item_matrix
from howdah.models.algorithms.blend import sampling

from helpers.engines import ENGINE_NAMES, parametrize_engines
from helpers.inputs import FILMS, RATINGS, create_random_log, create_untidy_log, write_file
from helpers.results import read_part_files
from helpers.sequences import create_ordered_log

on_partitions = pytest.mark.parametrize("engine", ENGINE_NAMES[1:], indirect=True)


@pytest.mark.parametrize("model", ["ridge --neighbors 9", "knn --neighbors 9", "popular"])
@parametrize_engines("text_ids", [False], [True], ENGINE_NAMES[1:])
def test_recommend(model, text_ids, engine):
    create_untidy_log(text_ids).write_csv("log.csv")
    engine.assert_matches_one_partition(f"recommend log.csv --model {model} --explain")


@on_partitions
def test_blend_with_every_signal(engine, monkeypatch):
    monkeypatch.setattr(item_matrix, "BLOCK_ENTRIES", 3000)
    log = create_ordered_log(1).with_columns(rating=pl.col("time") % 9 // 2 + 1)
    log.filter(pl.col("time") % 50 > 0).write_csv("log.csv")
    log.filter(pl.col("time") % 50 == 0).with_columns(pl.col("user") * 2).write_csv("events.csv")
    engine.assert_matches_one_partition(
        "recommend log.csv --target-event buy --keep-seen --events events.csv --explain"
    )


@pytest.mark.parametrize("max_refit_rows", [0, 10**6])
@pytest.mark.parametrize(
    "flags", ["--position-column time", "--half-life 9d", "--time-column none"]
)
@pytest.mark.parametrize("engine", ["three partitions"], indirect=True)  # the patches are local
def test_blend_samples(flags, max_refit_rows, engine, monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_ROWS", 2100)
    monkeypatch.setattr(blend, "_REFIT_USERS", 90)
    monkeypatch.setattr(blend, "_MAX_REFIT_ROWS", max_refit_rows)
    create_ordered_log(1).write_csv("log.csv")
    engine.assert_matches_one_partition("recommend log.csv --target-event buy", flags)


@on_partitions
def test_many_small_blocks(engine, monkeypatch):
    monkeypatch.setattr(item_matrix, "BLOCK_ENTRIES", 3000)
    create_untidy_log().write_csv("log.csv")
    assert engine.fit("log.csv", model="ridge")._fitted.weights.partition_count > 1
    engine.assert_matches_one_partition("recommend log.csv --model ridge")


@parametrize_engines(
    "flags",
    ["--model knn --similarity loglikelihood"],
    ["--smoothing 1 --sharpness 1.2"],
    ENGINE_NAMES[1:],
)
def test_similar(flags, engine):
    create_untidy_log().write_csv("log.csv")
    engine.assert_matches_one_partition(
        "similar log.csv --neighbors 5", flags, check_row_order=True
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--category horror --category crime --max-per-category 3 --exclude items.txt "
        "--novelty 0.2 --half-life 30d",
        "--users users.txt --history 4 --only items.txt --keep-seen --model knn "
        "--similarity pearson",
        "--history 4 --history 5 --no-fill --model knn --similarity euclidean",
    ],
)
@on_partitions
def test_rules(flags, engine):
    write_file("items.txt", "\n".join(map(str, range(1, 108, 3))))
    write_file("users.txt", "user\n5\n9\nstranger\n")
    engine.assert_matches_one_partition("recommend", RATINGS, "--catalog", FILMS, flags)


@on_partitions
def test_summed_repeats_where_one_partition_has_none(engine):
    write_file(
        "log.csv", "user,item\n" + "".join(f"{n},{n % 4}\n{n},x\n" for n in range(9)) + "1,x\n"
    )
    engine.assert_matches_one_partition("recommend log.csv --repeats sum --model knn")


@on_partitions
def test_mahout_with_text_ids_and_sampling(engine, cli):
    create_random_log(3, text=True).write_csv("log.csv")
    cli("recommenditembased -i log.csv -mpiis 20 -o expected -opfsm expected-pairs")
    engine.run_command("recommenditembased -i log.csv -mpiis 20 -o actual -opfsm actual-pairs")
    assert read_part_files("actual") == read_part_files("expected") != ""
    assert read_part_files("actual-pairs") == read_part_files("expected-pairs")


@on_partitions
def test_splits_end_between_records_and_bad_rows_keep_their_line(engine, cli, request):
    if engine.name == "spark":
        request.getfixturevalue("spark").conf.set("spark.howdah.partitions", 30)
    rows = [f'{n % 50};"é {n % 7}\n{n % 3};x";{n % 5},5\r\n' for n in range(900)]
    text = "Export\r\nuser;item;rating\r\n" + "".join(rows[:700]) + ";guest;1\r\n9;bad;good\r\n"
    write_file("log/a.csv", text, "latin-1")
    write_file("log/b.csv.gz", gzip.compress(("user;item;rating\n" + "".join(rows[700:])).encode()))
    pl.DataFrame({"rating": [1.0], "user": ["1"], "item": ["p"]}).write_parquet("log/c.parquet")
    engine.assert_matches_one_partition("recommend log --skip-bad-rows --model popular")
    expected = cli("recommend log -o out", status=1).err
    assert "line 1404" in expected
    assert engine.run_command("recommend log -o out", status=1).err == expected
    assert not Path("out").exists()
