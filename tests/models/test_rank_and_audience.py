"""`rank` and `audience`, against the scores of `recommend`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah

from helpers.engines import parametrize_engines
from helpers.inputs import ROOT, write_file
from helpers.shop import SKUS, write_shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    write_shop(directory)
    return directory


@pytest.fixture(scope="module")
def model(shop):
    return howdah.fit(shop / "orders.csv", catalog=shop / "products.csv")


@pytest.mark.parametrize("name", ["blend", "ridge", "knn", "popular"])
def test_rank_lists_every_candidate_with_the_scores_of_recommend(name):
    model = howdah.fit(ROOT / "examples/ratings.csv", model=name, binary=True)
    candidates = ["new 2", *map(str, range(1, 100, 3)), "new 1", "4"]
    actual = model.rank(candidates)
    lists = actual.group_by("user").agg("item", "score", "rank")
    assert lists.height == 300
    for _, items, scores, ranks in lists.iter_rows():
        assert sorted(items) == sorted(set(candidates))
        assert items[-2:] == ["new 2", "new 1"]
        assert scores == sorted(scores, reverse=True)
        assert ranks == list(range(1, len(items) + 1))
    expected = model.recommend(200, only=candidates[1:-2], keep_seen=True)
    assert_frame_equal(actual.filter(pl.col("score") > 0), expected.filter(pl.col("score") > 0))


def test_rank_puts_dislikes_after_the_other_known_items():
    log = pl.read_csv(ROOT / "examples/ratings.csv")
    user = log.filter(pl.col("rating") <= 2)["user_id"][0]
    disliked = set(log.filter(pl.col("rating") <= 2, user_id=user)["film_id"])
    actual = howdah.rank(log, [999, *log["film_id"].unique()], users=user, explain=True)
    assert actual["item"].dtype == pl.Int64
    tail = actual.tail(len(disliked) + 1)
    assert (set(tail["item"][:-1]), tail["item"][-1]) == (disliked, 999)
    assert (tail["score"].sum(), tail["because"].list.len().sum()) == (0, 0)
    assert howdah.rank(log, ["x", 1], users=user)["item"].to_list() == ["1", "x"]


def test_rank_takes_pairs_pages_histories_and_events(model):
    write_file("pairs.csv", "user,item\n1001,P01\n1001,P09\n1001,P99\nnobody,P22\n1000,P09\n")
    actual = model.rank(Path("pairs.csv"))
    assert actual.select("user", "item").rows() == [
        ("1001", "P09"),
        ("1001", "P01"),
        ("1001", "P99"),
        ("nobody", "P22"),
        ("1000", "P09"),
    ]
    assert_frame_equal(model.rank(Path("pairs.csv"), 2, offset=1), actual[1:3])
    assert_frame_equal(model.rank(Path("pairs.csv"), users=["1000", "1002"]), actual[4:])
    for first, second in (("P02", "P23"), ("P23", "P02")):
        history = f"P{int(first[1:]) - 1:02}"
        assert model.rank([second, first], history=history)["item"][0] == first
        events = pl.DataFrame({"user": "new", "item": [history]})
        assert model.rank([second, first], users="new", events=events)["item"][0] == first
    assert model.rank([], users="1000").is_empty()


def test_rank_applies_rules_to_known_and_unknown_candidates(model):
    def rank_items(**rules):
        actual = model.rank(["x", "P18", "y", "P01"], users="1000", **rules)
        assert actual["rank"].to_list() == list(range(1, actual.height + 1))
        return actual["item"].to_list()

    assert rank_items() == ["P01", "P18", "x", "y"]
    assert rank_items(where="in_stock") == ["P01"]
    assert rank_items(only=iter(["y", "P18"])) == ["P18", "y"]
    assert rank_items(exclude=["x", "P01"]) == ["P18", "y"]
    assert rank_items(boost=(1e6, "NOT in_stock")) == ["P18", "P01", "x", "y"]
    pairs = pl.DataFrame({"user": ["1000", "1000", "1001"], "item": ["x", "P01", "y"]})
    assert rank_items(exclude=pairs) == ["P18", "y"]


def test_one_long_row_of_pairs_is_not_padded_into_the_others():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"user": rng.integers(2000, size=9000), "item": np.arange(9000) % 3000})
    pairs = pl.concat([log, pl.DataFrame({"user": 5, "item": range(3000)}, log.schema)]).unique()
    actual = howdah.rank(log, pairs, model="knn")
    assert_frame_equal(actual.select("user", "item"), pairs, check_row_order=False)


@pytest.mark.parametrize("name", ["ridge", "knn"])
def test_audience_scores_are_normalized_scores_of_recommend(name):
    log = pl.read_csv(ROOT / "examples/ratings.csv").select(user="user_id", item="film_id")
    model = howdah.fit(log, model=name)
    # With values of 1, the activity factor and a history's norm are both the root of its length.
    expected = model.recommend(only=[9], fill=False).sort("user")
    actual = model.audience(9, 1000, fill=False)
    assert actual["score"].is_sorted(descending=True)
    assert_frame_equal(
        actual.select("user", "score").sort("user"), expected.select("user", "score")
    )
    filled = model.audience(9, 1000)
    assert set(filled["user"]) == set(log["user"]) - set(log.filter(item=9)["user"])
    assert model.audience(9, 1000, keep_seen=True).height == 300
    assert_frame_equal(model.audience(9, 3, offset=2), filled[2:5])


def test_audience_follows_taste_and_not_activity(model):
    actual = model.audience([SKUS["Lentils"], SKUS["Carrier"]], 10)
    departments = actual["user"].cast(int) % 4
    assert (departments[:10] == 0).sum() >= 8 <= (departments[10:] == 3).sum()


def test_audience_honors_exclusions(model, caplog):
    first, *others = model.audience("P07", 4)["user"]
    pairs = pl.DataFrame({"user": [first, others[0], "nobody"], "item": ["P07", "P01", "P07"]})
    assert model.audience("P07", 3, exclude=pairs)["user"].to_list() == others
    assert set(model.audience(["P07", SKUS["Hose"]], where="in_stock")["item"]) == {"P07"}
    assert "which the rules exclude" in caplog.text


@parametrize_engines(
    "command",
    ["rank --candidates results.txt --explain", "rank --candidates results.txt --history Pasta"],
    ["rank --candidates pairs.csv", "audience --item Kettle --item P01 -n 150 --offset 1"],
)
def test_result_is_the_same_on_every_engine_and_from_a_saved_model(command, engine, cli):
    write_shop()
    write_file("pairs.csv", "user,item\n1001,P01\n1001,P99\nnobody,P22\n1000,P09\n1002,P09\n")
    name, flags = command.split(" ", 1)
    arguments = name, "orders.csv --catalog products.csv --model ridge", flags
    engine.assert_matches_one_partition(*arguments)
    cli("fit orders.csv --catalog products.csv --model ridge -o shop.howdah")
    expected = cli(*arguments)
    assert cli(name, "shop.howdah", flags).out == expected.out
    assert len(expected.rows) > 5


def test_required_options_are_checked_before_the_log_is_read(cli):
    assert "Set --candidates" in cli("rank missing.csv", status=2).err
    assert "Set --item" in cli("audience missing.csv", status=2).err


@pytest.mark.parametrize(
    ("command", "heading"),
    [
        ("together --item Pasta", "Together with item P01"),
        ("together --item Pasta --item Mug", "To complete the cart"),
        ("trending", "Sun hat"),
        ("rank --candidates results.txt --user 1000", "For user 1000"),
        ("audience --item Mug", "Audience of P11"),
    ],
)
def test_terminal_gets_a_table(command, heading, model, cli, monkeypatch):
    write_shop()
    model.save("shop.howdah")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert heading in cli(command, "shop.howdah").out


def test_new_item_has_an_audience_and_a_rank_by_its_text(shop):
    new_item = pl.DataFrame({"sku": ["N1"], "title": "Cat food bowl", "category": "Pets"})
    catalog = pl.concat([pl.read_csv(shop / "products.csv"), new_item], how="diagonal")
    model = howdah.fit(shop / "orders.csv", catalog=catalog, catalog_text=["title", "category"])
    audience = model.audience("N1", 20, fill=False)
    assert (audience["user"].cast(int) % 4 == 3).sum() >= 18
    assert model.rank(["N1"], users=audience["user"][0])["score"].item() > 0
    assert model.together("N1").is_empty()
    assert "N1" not in model.trending(100)["item"]


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("together", "bought_together"),
        ("trending", "trending_items"),
        ("rank --candidates results.txt", "rankings"),
        ("audience --item Mug", "audiences"),
    ],
)
def test_result_is_written_to_a_database(command, table, model, cli):
    write_shop()
    model.save("shop.howdah")
    cli(command, "shop.howdah -o shop.db")
    with closing(sqlite3.connect("shop.db")) as connection:
        rows = connection.execute(f"SELECT * FROM {table}").fetchall()
    assert len(rows) == len(cli(command, "shop.howdah").rows) - 1 > 0
