"""Hyperparameter tuning, and the cache that its trials share."""

import re
from unittest.mock import Mock, patch

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah
from howdah.core.flags import format_flags
from howdah.core.options import ListMode, ModelOptions
from howdah.data.log_loader import PartitionedLog
from howdah.engines.local import LocalEngine
from howdah.jobs.evaluation import tuning
from howdah.jobs.evaluation.tuning import tune_options
from howdah.models.algorithms.base import FitCache
from howdah.models.model import train_model

from helpers.inputs import RATINGS


def get_model_options(model):
    return model._fitted.parameters.options


def test_tuning_improves_poor_options_and_prints_flags_that_reproduce_them(cli):
    initial, engine = ModelOptions(model="ridge", neighbors=2), LocalEngine()
    log = howdah.read(pl.read_csv(RATINGS).drop("timestamp"))
    with patch.object(tuning.logger, "warning") as log_warning:
        tuned = tune_options(engine, log, initial)
    log_warning.assert_called_once()
    assert tuned.neighbors > 2
    assert tuned == tune_options(engine, log, initial)
    assert tune_options(engine, log, initial, fixed_names=["neighbors"]).neighbors == 2
    flags = re.search("pass: (.*)", log_warning.call_args.args[0].format(format_flags))[1]
    cli("fit -o model", RATINGS, flags)
    assert get_model_options(howdah.load("model")) == tuned


def test_tuning_keeps_default_options_on_random_and_tiny_logs(caplog):
    def tune_ridge(log):
        return get_model_options(howdah.fit(log, model="ridge", tune=True))

    defaults = ModelOptions(model="ridge")
    samples = (np.random.default_rng(seed).integers(300, size=(6000, 2)) for seed in range(20))
    tuned = [tune_ridge(pl.DataFrame(sample, ["user", "item"])) for sample in samples]
    assert sum(options != defaults for options in tuned) <= 2  # the false positive rate is 5%
    assert tune_ridge(pl.DataFrame({"user": [1], "item": [1]})) == defaults
    assert "Cannot tune" in caplog.text


class HitCountingCache(FitCache):
    hit_count = 0

    def get_or_compute(self, stage, key, compute, capacity=1):
        compute_spy = Mock(wraps=compute)
        result = super().get_or_compute(stage, key, compute_spy, capacity)
        self.hit_count += not compute_spy.called
        return result


@pytest.mark.parametrize("has_dislikes", [False, True])
def test_cached_fit_matches_uncached_fit(has_dislikes):
    frame = pl.read_csv(RATINGS).with_columns(pl.col("rating") - 3 * has_dislikes)
    log = PartitionedLog.from_interactions(LocalEngine(), howdah.read(frame))
    cache = HitCountingCache()
    for changes in (
        {},
        {"binary": True},
        {"binary": True, "item_damping": -0.15},
        {"half_life": "30d"},
        {"penalty": 3},
        {"penalty": 3, "shrinkage": 0.3},
        {"user_damping": 0.25},
        {"neighbors": 9},
        {"neighbors": 9, "smoothing": 1, "sharpness": 1.2},
        {"neighbors": 9},
        {},
    ):
        options = ModelOptions(model="ridge", **changes)
        actual = howdah.Model(train_model(log, options, cache=cache)).recommend()
        assert_frame_equal(actual, howdah.Model(train_model(log, options)).recommend())
    assert cache.hit_count > 0


def create_timed_log(user_count):
    rng = np.random.default_rng(0)
    users, days = rng.integers(user_count, size=(2, 20 * user_count))
    items = users % 10 * 20 + rng.integers(20, size=len(users))
    return pl.DataFrame({"user": users, "item": items, "time": 1_700_000_000 + days * 86400})


@pytest.mark.parametrize(
    ("user_count", "options", "has_times"),
    [(250, {}, True), (50, {}, False), (50, {"position_column": "time"}, True)],
    ids=["time", "random", "last step"],
)
def test_blend_is_validated_as_its_lists_will_be_used(user_count, options, has_times):
    log, mode = create_timed_log(user_count), ListMode("next", True)
    with patch.object(tuning, "train_model", wraps=train_model) as train:
        fixed = {"penalty": 10, "shrinkage": 1, "neighbors": 20, "user_damping": 0.5}
        howdah.recommend(log, tune=True, horizon="next", keep_seen=True, **fixed, **options)
    first = train.call_args_list[0]
    assert (first.args[0].has_times, first.kwargs["modes"]) == (has_times, [mode])
    assert first.args[1].model == "blend"
    trained = first.args[0].get_only_partition()
    if options:
        earlier = log.filter(pl.col("time") < pl.max("time").over("user"))
        assert len(trained.rows) == len(earlier)
    elif has_times:
        assert trained.times.max() < log["time"].sort()[len(log) * 4 // 5]


def test_gain_on_a_random_split_is_rejected_if_later_rows_lose():
    def compute_ndcg(trials, options):
        is_timed = trials._folds[0][0].log.has_times
        return np.full(50, 0.5 + (options.neighbors == 200) * (later_gain if is_timed else 0.1))

    log = howdah.read(create_timed_log(50))
    for later_gain, expected in ((-0.1, 100), (0.1, 200)):  # noqa: B007
        with patch.object(tuning._Trials, "compute_ndcg", compute_ndcg):
            assert tune_options(LocalEngine(), log, ModelOptions()).neighbors == expected


def test_tuning_keeps_a_given_dislike_threshold():
    model = howdah.fit(RATINGS, model="ridge", tune=True, dislike_below=2)
    assert (get_model_options(model).dislike_below, get_model_options(model).binary) == (2, False)
