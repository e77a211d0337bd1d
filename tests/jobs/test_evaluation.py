"""Splits, metrics and the `evaluate` command."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah
from howdah.data.splits import split_by_user
from howdah.jobs.evaluation import runner
from howdah.models.model import train_model

from helpers.inputs import RATINGS, create_random_log, write_file
from helpers.results import group_lists


def compute_reference_metrics(lists, test, n):
    metrics = []
    for user, expected_items in group_lists(test).items():
        ranks = [rank for rank, item in enumerate(lists.get(user, []), 1) if item in expected_items]
        ideal_ranks = range(1, min(n, len(expected_items)) + 1)
        ndcg = sum(1 / np.log2(r + 1) for r in ranks) / sum(1 / np.log2(r + 1) for r in ideal_ranks)
        average_precision = sum(hit / rank for hit, rank in enumerate(ranks, 1)) / len(ideal_ranks)
        recall, precision = len(ranks) / len(expected_items), len(ranks) / n
        metrics.append(
            (ndcg, recall, precision, average_precision, any(ranks), 1 / min(ranks or [np.inf]))
        )
    return np.array(metrics)


@pytest.mark.parametrize("liked_from", [None, 4])
@pytest.mark.parametrize("n", [3, 100])
def test_metrics_match_reference_formulas(n, liked_from):
    frame = create_random_log(1)
    train, test = (
        frame[:400],
        pl.concat([frame[400:], pl.DataFrame({"user": [0, 999], "item": [999, 0], "rating": 5.0})]),
    )
    table = howdah.evaluate(train, n, test=test, model=["ridge", "knn"], liked_from=liked_from)
    assert table["model"].to_list() == ["ridge", "knn", "popular"]
    test = test.filter(pl.col("rating") >= (liked_from or 0))
    for row in table.rows(named=True):
        lists = howdah.recommend(train, n, model=row["model"]).filter(
            pl.col("user").is_in(test["user"].implode())
        )
        metrics = compute_reference_metrics(group_lists(lists), test, n)
        assert [
            row[name] for name in ("ndcg", "recall", "precision", "map", "hit_rate", "mrr")
        ] == pytest.approx(metrics.mean(0))
        assert row["ndcg_high"] - row["ndcg"] == pytest.approx(
            1.96 * metrics[:, 0].std(ddof=1) / len(metrics) ** 0.5
        )
        assert row["coverage"] == pytest.approx(lists["item"].n_unique() / train["item"].n_unique())


def test_random_and_last_splits():
    log = howdah.read(RATINGS)
    all_rows = log.to_frame()
    train, test = (part.to_frame() for part in split_by_user(log, "random", 1))
    assert_frame_equal(pl.concat([train, test]), all_rows, check_row_order=False)
    expected = {
        user: len(items) // 5 for user, items in group_lists(all_rows).items() if len(items) >= 5
    }
    assert {user: len(items) for user, items in group_lists(test).items()} == expected
    assert_frame_equal(
        split_by_user(howdah.read(all_rows.reverse()), "random", 1).test.to_frame(), test
    )
    assert not split_by_user(log, "random", 2).test.to_frame().equals(test)
    last = all_rows.filter(pl.col("time") == pl.max("time").over("user"))
    assert_frame_equal(split_by_user(log, "last", 1).test.to_frame(), last, check_row_order=False)


def test_held_out_rows_affect_neither_training_nor_tuning(monkeypatch):
    frame = pl.read_csv(RATINGS).rename({"rating": "quantity"}).sort("timestamp")
    train_count = frame.height - frame.height // 5
    train, test = frame[:train_count], frame[train_count:]
    # Different values, different items, and repeats of training pairs.
    repeats = train[: test.height - 50].with_columns(
        quantity=pl.lit(99, pl.Int64), timestamp=test["timestamp"][50:]
    )
    fits = []

    def record_and_train(log, options, *args, **kwargs):
        fits[-1].append((log.get_only_partition().to_frame(), options))
        return train_model(log, options, *args, **kwargs)

    monkeypatch.setattr(runner, "train_model", record_and_train)
    for held_out in (test, pl.concat([test[:50], repeats])):
        fits.append([])
        howdah.evaluate(pl.concat([train, held_out]), model="ridge", tune=True, folds=1)
    for first, second in zip(*fits, strict=True):
        assert_frame_equal(first[0], howdah.read(train).to_frame())
        assert_frame_equal(first[0], second[0])
        assert first[1] == second[1]


def test_command_writes_table_json_and_html_report(cli):
    log = write_file("<b>log.csv", RATINGS.read_bytes())
    report = json.loads(cli("evaluate", log, "--model ridge --json --report page.html").out)
    ridge, popular, _ = report["models"]
    assert ridge["ndcg_low"] > popular["ndcg_high"]
    assert re.search(rf"ridge +{ridge['ndcg']:.4f} ±", cli("evaluate --model ridge", log).out)
    page = Path("page.html").read_text()
    assert page.count("<svg") == 3
    assert "&lt;b&gt;log.csv" in page
    assert not re.search("<b>|<script|https?:|src=", page)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--test unknown_users.csv", 1, "No user of the test rows"),
        ("--test log.csv", 1, "in the training rows too"),
        ("--split time", 1, "needs timestamps"),
        ("--split last", 1, "needs timestamps"),
        ("--liked-from 9", 1, "--liked-from 9"),
        ("--split last --test log.csv", 2, "not both"),
        ("--half-life=-3d", 2, "positive"),
    ],
)
def test_invalid_input_error_names_the_cause(flags, status, cause, cli):
    create_random_log(1).write_csv("log.csv")
    write_file("unknown_users.csv", "ann,1\n")
    assert cause in cli("evaluate log.csv", flags, status=status).err
