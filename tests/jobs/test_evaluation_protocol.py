"""Folds, unseen users, repeats, baselines and verdicts, against plain Python."""

import json
from collections import Counter, defaultdict
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah
from howdah.jobs.evaluation import runner
from howdah.models.model import train_model

from helpers.inputs import FILMS, RATINGS, write_file
from helpers.results import group_lists

DAY, START = 86400, 1_700_006_400  # 2023-11-15
METRICS = ["ndcg", "recall", "precision", "map", "hit_rate", "mrr"]


def create_shop_log(seed, rows=3000):
    """Users arrive over 100 days, prefer a few items, and follow a drifting trend."""
    rng = np.random.default_rng(seed)
    users = rng.integers(150, size=rows)
    days = rng.integers(users * 90 // 150 * (users % 2), 100)
    own_items, trending_items = users * 7 + rng.integers(4, size=rows), days // 2
    items = np.where(rng.random(rows) < 0.5, own_items, trending_items + rng.integers(5, size=rows))
    events = rng.choice(["view", "buy"], rows)
    return pl.DataFrame(
        {"user": users, "item": items % 80, "timestamp": START + days * DAY, "event": events}
    )


def compute_ndcg(items, targets, n=10):
    gains = 1 / np.log2(np.arange(n) + 2)
    dcg = sum(gain for gain, item in zip(gains, items, strict=False) if item in targets)
    return dcg / gains[: len(targets)].sum()


def split_reference(log, start, stop, horizon="period", keep_seen=False, target_event=None):
    """Return the training rows, the unseen users' first rows, and each user's two target sets."""
    time = pl.col("timestamp")
    train, test = log.filter(time < start), log.filter(time >= start, time < stop)
    step_count = time.n_unique().over("user")
    is_unseen = ~pl.col("user").is_in(train["user"].implode())
    test = test.filter(~is_unseen | (step_count > 1))
    is_start = is_unseen & (time.rank("dense").over("user") <= (step_count / 2).ceil())
    fresh, later = test.filter(is_start), test.filter(~is_start)
    is_target = pl.col("event") == target_event if target_event else pl.lit(True)
    seen = group_lists(pl.concat([train, fresh]).filter(is_target))
    targets = {}
    for (user,), rows in later.filter(is_target).group_by("user"):
        rows = rows if keep_seen else rows.filter(~pl.col("item").is_in(seen.get(user, [])))
        items = set((rows.filter(time == time.min()) if horizon == "next" else rows)["item"])
        if items:
            targets[user] = items, items & set(seen.get(user, []))
    return train, fresh, targets


def get_rows(table):
    return {row["model"]: row for row in table.rows(named=True)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_seen": True},
        {"horizon": "next", "keep_seen": True},
        {"horizon": "next", "target_event": "buy"},
    ],
    ids=str,
)
def test_rolling_folds_match_recommend_on_each_fold(options):
    log, model = create_shop_log(1), "ridge" if not options else "blend"
    times, fold_count = log["timestamp"].sort(), 2 if options else 4
    starts = [times[1800 + 1200 * index // fold_count] for index in range(fold_count)]
    scores = defaultdict(lambda: defaultdict(list))
    for start, stop in zip(starts, [*starts[1:], 2**62], strict=True):
        train, fresh, targets = split_reference(log, start, stop, **options)
        result = howdah.recommend(train, model=model, events=fresh, users=list(targets), **options)
        for user, items in group_lists(result).items():
            expected, repeated = targets[user]
            segments = {
                "ndcg": expected,
                "ndcg_new_items": expected - repeated,
                "ndcg_repeated_items": repeated,
                "ndcg_known_users" if user in train["user"] else "ndcg_unseen_users": expected,
            }
            for name, segment in segments.items():
                if segment:
                    scores[name][user].append(compute_ndcg(items, segment))
    folds = {"folds": fold_count} if options else {}
    row = howdah.evaluate(log, model=model, **folds, **options).row(0, named=True)
    means = {name: [np.mean(s) for s in by_user.values()] for name, by_user in scores.items()}
    assert len(means) == 4 + options.get("keep_seen", False)
    assert {name: row[name] for name in means} == pytest.approx(
        {name: np.mean(values) for name, values in means.items()}
    )
    # A user in several folds is one unit.
    margin = 1.96 * np.std(means["ndcg"], ddof=1) / len(means["ndcg"]) ** 0.5
    assert row["ndcg_high"] - row["ndcg"] == pytest.approx(margin)


def test_baselines_and_paired_interval_match_reference():
    log, start = create_shop_log(2), START + 85 * DAY
    train, fresh, targets = split_reference(log, start, 2**62, keep_seen=True)
    rows = get_rows(howdah.evaluate(log, model="knn", split_at=str(start), keep_seen=True))
    half_life = float(rows["trending"]["options"].split()[-1].removesuffix("d")) * DAY
    users, trends = Counter(train.unique(["user", "item"])["item"]), Counter()
    for item, time in train["item", "timestamp"].rows():
        trends[item] += 2 ** ((time - train["timestamp"].max()) / half_life)
    popular = sorted(users, key=lambda item: (-users[item], str(item)))
    trending = sorted(popular, key=lambda item: -trends[item])
    own = pl.concat([train, fresh]).group_by("user", "item").agg(pl.len(), pl.max("timestamp"))
    index = pl.col("item").replace_strict(popular, range(len(popular)))
    own = group_lists(own.sort("len", "timestamp", index, descending=[True, True, False]))
    knn = howdah.recommend(train, model="knn", events=fresh, users=list(targets), keep_seen=True)
    lists = {
        "knn": group_lists(knn),
        "popular": dict.fromkeys(targets, popular),
        "trending": dict.fromkeys(targets, trending),
        "frequent": {user: dict.fromkeys(own[user] + trending) for user in targets},
    }
    scores = {
        name: np.array([compute_ndcg(items[user], targets[user][0]) for user in targets])
        for name, items in lists.items()
    }
    assert {name: row["ndcg"] for name, row in rows.items()} == pytest.approx(
        {name: values.mean() for name, values in scores.items()}
    )
    assert rows["trending"]["ndcg"] > 2 * rows["popular"]["ndcg"]
    best = max(["popular", "trending", "frequent"], key=lambda name: scores[name].mean())
    gains = scores["knn"] - scores[best]
    low = gains.mean() - 1.96 * gains.std(ddof=1) / len(gains) ** 0.5
    assert (rows["knn"]["baseline"], rows["knn"]["verdict"]) == (best, "worse")
    assert rows["knn"]["ndcg_gain_low"] == pytest.approx(low)


def test_baselines_ignore_hyperparameters_and_test_rows_and_obey_rules():
    def evaluate_baselines(log, **options):
        table = howdah.evaluate(
            log, model="ridge", split_at="2024-02-08", keep_seen=True, **options
        )
        return table[1:].drop("seconds")

    log = create_shop_log(3).drop("event")
    expected = evaluate_baselines(log)
    assert_frame_equal(evaluate_baselines(log, half_life="1h", binary=True), expected)
    is_test = pl.col("timestamp") >= START + 85 * DAY
    changed = log.with_columns(item=pl.when(is_test).then(pl.col("user") % 3).otherwise("item"))
    assert evaluate_baselines(changed)["options"].equals(expected["options"])
    assert evaluate_baselines(log, only=iter([1, 2]))["coverage"].to_list() == [2 / 80] * 3
    assert not evaluate_baselines(log, exclude=log["user", "item"])["ndcg"].sum()


def test_verdict_is_better_worse_or_undecided(cli):
    log = create_shop_log(4)
    _, _, targets = split_reference(log, START + 85 * DAY, 2**62)
    log.write_csv("log.csv")
    pairs = [(user, item) for user, (items, _) in targets.items() for item in items]
    pl.DataFrame(pairs, ["user", "item"], orient="row").write_csv("perfect.csv")
    pl.DataFrame({"user": list(targets), "item": 79}).write_csv("constant.csv")
    command = "evaluate log.csv --model popular --split-at 2024-02-08 --recommendations"
    assert "recommendations is better than trending" in cli(command, "perfect.csv").out
    assert "recommendations is worse than trending" in cli(command, "constant.csv").out
    log.filter(pl.col("user") < 15).write_csv("log.csv")
    output = cli(command, "perfect.csv").out
    assert "is undecided against" in output
    assert "needs 20 test users" in output
    noise = np.random.default_rng(0).integers(200, size=(4000, 2))
    table = howdah.evaluate(pl.DataFrame(noise, ["user", "item"]), model="knn")
    assert table["verdict"].to_list() == ["undecided", None]


@pytest.mark.parametrize(
    "convert",
    [
        lambda lists: lists,
        lambda lists: lists.select(
            User_ID="user", ItemID="item", Rank=pl.col("rank") - 1
        ).reverse(),
        lambda lists: lists.select("item", "user", score=-pl.col("rank")).sort("item"),
    ],
    ids=["howdah", "ranks", "scores"],
)
def test_stored_lists_score_as_the_model_that_made_them(convert):
    log = create_shop_log(5)
    lists = howdah.recommend(log.filter(pl.col("timestamp") < START + 85 * DAY), 15, model="ridge")
    table = howdah.evaluate(
        log, model="ridge", split_at="8 Feb 2024", recommendations=convert(lists)
    )
    assert table["model"][:2].to_list() == ["ridge", "recommendations"]
    assert table[METRICS].row(0) == table[METRICS].row(1)


@pytest.mark.parametrize("has_order", [True, False])
def test_sessions_are_scored_from_their_start(has_order, cli):
    sessions, steps = np.repeat(np.arange(600), 4), np.tile(np.arange(4), 600)
    items = np.random.default_rng(0).integers(50, size=600)[sessions] * 4 + steps
    times = START + sessions * 3600 + steps * has_order
    pl.DataFrame({"session": sessions, "item": items, "timestamp": times}).write_csv("log.csv")
    report = json.loads(cli("evaluate log.csv --model ridge --json").out)
    assert [fold["unseen_users"] for fold in report["folds"]] == [60] * 4
    assert report["test_rows"] == 2 * report["test_users"] == 480
    assert report["models"][0]["ndcg"] > 0.95


def test_positions_hold_out_the_last_step_with_its_repeats():
    log = create_shop_log(6).select("user", "item", step=pl.col("timestamp") // (10 * DAY))
    is_last = pl.col("step") == pl.max("step").over("user")
    is_test = is_last & (pl.n_unique("step").over("user") > 1)
    options = {"position_column": "step", "keep_seen": True, "model": "knn"}
    expected = howdah.evaluate(log.filter(~is_test), test=log.filter(is_test), **options)
    actual = howdah.evaluate(log, **options)
    assert actual["model"].to_list() == ["knn", "popular", "frequent"]
    assert_frame_equal(actual.drop("seconds"), expected.drop("seconds"))
    assert actual["recall_repeated_items"][2] > 0.5


def test_random_split_trains_without_times_unless_a_half_life_needs_them():
    table = howdah.evaluate(RATINGS, split="random", model=["blend", "ridge"])
    assert table[METRICS].row(0) == table[METRICS].row(1)
    decayed = howdah.evaluate(RATINGS, split="random", model="ridge", half_life="7d")
    assert decayed["ndcg"][0] != table["ndcg"][1]
    assert_frame_equal(decayed[1:].drop("seconds"), table[2:].drop("seconds"))


@pytest.mark.parametrize(
    ("split", "expected"),
    [("random", [1, 2, 3, 4, 6, 7]), ("last", [1, 2, 3]), ("last-step", [1, 2, 3])],
)
def test_only_target_events_are_held_out(split, expected, monkeypatch):
    events = ["view"] * 4 + ["buy", "view", "view"]
    times = [START + offset for offset in (1, 2, 3, 5, 5, 6, 7)]
    rows = {"user": 1, "item": [1, 2, 3, 4, 3, 6, 7], "event": events, "timestamp": times}
    monkeypatch.setattr(runner, "train_model", train := Mock(wraps=train_model))
    table = howdah.evaluate(pl.DataFrame(rows), split=split, target_event="buy", model="popular")
    trained = train.call_args.args[0].get_only_partition()
    assert sorted(trained.rows.to_frame()["item"]) == expected
    assert table["recall_new_items"][0] == 1


def test_new_items_are_held_out_whole_and_ranked_by_their_text(monkeypatch):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 15)
    items = users % 10 * 30 + rng.integers(30, size=len(users))
    log = pl.DataFrame({"user": users, "item": items, "timestamp": START + users * DAY})
    words = [f"{'abcdefghij'[item // 30] * 5} product" for item in range(300)]
    catalog = pl.DataFrame({"item": range(300), "text": words})
    options = {"catalog": catalog, "catalog_text": "text"}
    monkeypatch.setattr(runner, "train_model", train := Mock(wraps=train_model))
    rows = get_rows(howdah.evaluate(log, split="new-items", model=["blend", "ridge"], **options))
    is_trained = pl.col("item").is_in(train.call_args.args[0].items.typed.implode())
    test = log.filter(~is_trained).unique(["user", "item"])
    assert test["item"].n_unique() == 30
    targets = group_lists(test)
    trained = log.filter(is_trained).drop("timestamp")
    lists = howdah.recommend(trained, only=test["item"], users=list(targets), **options)
    scores = [compute_ndcg(items, targets[user]) for user, items in group_lists(lists).items()]
    assert rows["blend"]["ndcg"] == pytest.approx(np.mean(scores))
    assert (rows["blend"]["verdict"], rows["blend"]["recall"]) == ("better", 1)
    assert rows["ridge"]["ndcg"] == 0 < rows["popular"]["ndcg"]


def test_last_item_may_be_a_repeat():
    log = pl.DataFrame(
        {"user": [1] * 3, "item": [1, 2, 1], "timestamp": [START, START + 1, START + 2]}
    )
    table = howdah.evaluate(log, split="last", keep_seen=True, model="popular")
    assert table["recall_repeated_items"].unique().to_list() == [1]


def test_dislikes_are_no_targets_for_any_model(cli):
    log = pl.read_csv(RATINGS).drop("timestamp").sample(fraction=1, shuffle=True, seed=0)
    log[:2000].write_csv("train.csv")
    log[2000:].write_csv("test.csv")
    dislike_count = (log["rating"][2000:] <= 2).sum()
    assert dislike_count
    for flags in ("--model knn", "--model ridge --binary"):
        report = json.loads(cli("evaluate train.csv --test test.csv --json", flags).out)
        assert report["test_rows"] == len(log) - 2000 - dislike_count
        assert any(f"{dislike_count} test pairs whose value" in note for note in report["notes"])


def test_stray_and_ambiguous_dates_do_not_stop_a_default_run(cli):
    log = create_shop_log(7).drop("event")
    stray = pl.DataFrame({"user": [0], "item": [79], "timestamp": [4_100_000_000]})
    reports = []
    for frame in (log, pl.concat([log, stray])):
        frame.write_csv("log.csv")
        reports.append(json.loads(cli("evaluate log.csv --model popular --json").out))
    assert [f["date"] for f in reports[0]["folds"]] == [f["date"] for f in reports[1]["folds"]]
    assert reports[1]["models"][1]["ndcg"] == pytest.approx(reports[0]["models"][1]["ndcg"], 0.05)
    dates = pl.format("0{}/0{}/2024", pl.col("user") % 9 + 1, pl.col("item") % 9 + 1)
    log.select("user", "item", date=dates).write_csv("log.csv")
    result = cli("evaluate log.csv --model ridge --json")
    assert json.loads(result.out)["split"] == "random"
    assert "--date-order" in result.err


def test_each_similarity_gets_a_row(cli):
    flags = "--model knn --folds 1 --json --similarity cosine"
    both = json.loads(cli("evaluate", RATINGS, flags, "--similarity tanimoto").out)["models"]
    assert [row["model"] for row in both[:2]] == ["knn, cosine", "knn, tanimoto"]
    assert json.loads(cli("evaluate", RATINGS, flags).out)["models"][0]["ndcg"] == both[0]["ndcg"]
    assert both[0]["ndcg"] != both[1]["ndcg"]


def test_catalog_rules_match_the_equivalent_id_list():
    films, options = pl.read_csv(FILMS), {"model": "ridge", "folds": 2, "catalog": FILMS}
    ids = films.filter(pl.nth(2).str.contains("(?i)horror")).to_series().to_list()
    assert_frame_equal(
        howdah.evaluate(RATINGS, category="horror", **options).drop("seconds"),
        howdah.evaluate(RATINGS, only=ids, **options).drop("seconds"),
    )


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--split-at 2030-01-01", 1, "leaves no test rows. The log runs from 2023-11-15 to"),
        ("--split-at 2023-11-15", 1, "leaves no training rows"),
        ("--split-at 01/02/2024", 2, "day first or month first"),
        ("--split-at soon", 2, "is not a date"),
        ("--split-at 2024-02-01 --split random", 2, "not both"),
        ("--folds 2 --recommendations lists.csv", 2, "must be 1"),
        ("--model knn --recommendations lists.csv", 1, 'It spells "00" as "0"'),
        ("--neighbors 5 --neighbors 9", 2, "takes one value"),
        ("--similarity tanimoto", 2, "needs --model knn"),
        ("--target-event sale", 1, 'no event "sale"'),
        ("--split new-items", 2, "--catalog-text"),
    ],
)
def test_invalid_option_error_names_the_cause(flags, status, cause, cli):
    create_shop_log(1).write_csv("log.csv")
    write_file("lists.csv", "user,item,rank\n1,00,1\n2,00,1\n")
    assert cause in cli("evaluate log.csv", flags, status=status).err
