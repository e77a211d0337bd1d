"""`blend` against plain NumPy, and on logs whose future is known."""

import logging

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.optimize import minimize
from scipy.special import logsumexp

import howdah
from howdah.core import parallel
from howdah.core.options import ListMode
from howdah.models import signals
from howdah.models.algorithms import blend
from howdah.models.algorithms.blend import likelihood

from helpers import dense, sequences
from helpers.inputs import create_random_log, write_file
from helpers.results import group_lists
from helpers.sequences import DAY, FIRST_TIME, create_ordered_log

LOG = create_ordered_log(1)


@pytest.fixture(scope="module")
def model():
    return howdah.fit(LOG)


def test_matrices_equal_their_formulas(model):
    matrices, steps = sequences.get_dense_matrices(model), sequences.group_steps(LOG, model)
    weights = dense.get_dense_weights(howdah.fit(LOG, model="ridge"))
    np.testing.assert_array_equal(matrices[signals.RIDGE], weights)
    transitions = sequences.compute_transitions(steps, len(weights))
    np.testing.assert_allclose(matrices[signals.TRANSITION], transitions, atol=1e-6)
    hops = (
        dense.prune_rows(weights, 20) @ dense.prune_rows(weights, 30) * (1 - np.eye(len(weights)))
    )
    np.testing.assert_allclose(
        matrices[signals.TWO_HOP], dense.prune_rows(hops, 50) ** 0.5, atol=1e-5
    )


@pytest.mark.parametrize("target_event", [None, "buy"])
@pytest.mark.parametrize("mode", [ListMode("period", False), ListMode("next", True)])
def test_scores_equal_the_formula_and_their_reasons_add_up(mode, target_event):
    model = howdah.fit(LOG, target_event=target_event)
    parameters, matrices = model._fitted.parameters, sequences.get_dense_matrices(model)
    weights, features = parameters.blend.weights[mode], parameters.blend.features.astype(float)
    prior = np.exp(features @ weights.exponents - (features @ weights.exponents).max())
    base = weights.base + weights.popular * (parameters.popularity + 1) / (
        parameters.popularity[0] + 1
    )
    options = {"horizon": mode.horizon, "keep_seen": mode.allows_repeats, "explain": True}
    lists, steps = model.recommend(users=range(40), **options), sequences.group_steps(LOG, model)
    indices = dense.get_item_indices(model)
    for (user,), rows in lists.group_by("user"):
        bases = sequences.compute_bases(steps[user], len(prior), parameters.weighting.event_kinds)
        terms = np.einsum("bm,bi,mij->mij", weights.table, bases, matrices)
        scores = (np.maximum(terms.sum(axis=(0, 1)), 0) + base) * prior
        seen = [i for step in steps[user] for i, event in step if target_event in (None, event)]
        scores[[] if mode.allows_repeats else seen] = 0
        assert rows["score"].to_list() == pytest.approx(np.sort(scores)[:-11:-1], rel=1e-4)
        for item, score, because in rows.select("item", "score", "because").rows():
            column = terms[:, :, indices[str(item)]]
            by_reason = dict(zip(indices, column[: signals.REPEAT].sum(axis=0), strict=True))
            own_kind = "bought" if indices[str(item)] in seen else "browsed"
            by_reason[own_kind] = column[[signals.REPEAT, signals.BROWSING]].sum()
            by_reason = (by_reason if column.sum() > 0 else {}) | {
                "trending": base[indices[str(item)]]
            }
            assert sum(by_reason.values()) * prior[indices[str(item)]] == pytest.approx(
                score, rel=1e-4
            )
            largest = [term for term in sorted(by_reason.values())[:-4:-1] if term > 0]
            assert [by_reason[text.split()[0]] for text in because] == pytest.approx(
                largest, rel=1e-3
            )


def test_calibration_finds_the_minimum_that_scipy_does():
    rng = np.random.default_rng(0)
    values, features = rng.random((300, 3, 20), np.float32), rng.random((300, 2, 20), np.float32)
    labels = np.eye(20, dtype=np.float32)[
        (values[:, 0] + features[:, 1] + rng.random((300, 20))).argmax(1)
    ]
    defaults, bounds = np.array([1, 1, 1, -1, 1, 0, 0.0]), np.array([0, 0, 0, -9, 0.3, -9, -9])

    def compute_loss(point):
        logits = point[4] * np.log(point[:3] @ values + np.exp(point[3])) + point[5:] @ features
        return (logsumexp(logits, axis=1) - (logits * labels).sum(1)).sum() + 2 * (
            (point - defaults) ** 2
        ).sum()

    expected = minimize(compute_loss, defaults, bounds=[(bound, None) for bound in bounds]).fun
    actual = likelihood.minimize_loss(
        likelihood.Examples(values, features, labels), defaults, bounds
    )
    assert compute_loss(actual) == pytest.approx(expected, abs=0.5)
    assert expected < compute_loss(defaults) - 100


@pytest.mark.parametrize("max_refit_rows", [0, 10**6])
def test_next_item_follows_the_last_of_the_history(max_refit_rows, monkeypatch):
    monkeypatch.setattr(blend, "_MAX_REFIT_ROWS", max_refit_rows)
    model = howdah.fit(LOG.rename({"time": "step"}), position_column="step")
    for history, expected in (([40, 10], 11), ([10, 40], 41)):
        assert model.recommend(1, history=history, horizon="next")["item"].to_list() == [expected]


def test_newcomer_gets_what_is_trending_and_it_is_fill(model):
    lists = model.recommend(3, history=[], explain=True)
    all_time = howdah.recommend(LOG, 3, model="popular", history=[])
    assert lists["item"].mean() > all_time["item"].mean() + 10  # later users have later items
    assert lists["because"].to_list() == [["trending"]] * 3
    assert model.recommend(history=[], fill=False).is_empty()


def test_only_seen_lists_every_own_item_with_its_count_and_date(model):
    lists = model.recommend(1000, only_seen=True, explain=True)
    assert sorted(lists.select("user", "item").rows()) == sorted(
        set(LOG.select("user", "item").rows())
    )
    last_date = pl.from_epoch(pl.col("time").max()).dt.date()
    totals = LOG.group_by("user", "item").agg(count=pl.len(), date=last_date)
    first = lists.filter(rank=1).join(totals, ["user", "item"]).filter(pl.col("count") > 1)
    assert first.height > 150
    for because, count, date in first.select("because", "count", "date").rows():
        assert f"bought before ({count} times, last on {date})" in because


@pytest.mark.parametrize("name", ["blend", "ridge", "knn", "popular"])
def test_only_target_events_make_an_item_seen(name):
    lists = howdah.recommend(LOG, 1000, model=name, target_event="BUY", users=range(30))
    bought = LOG.filter(pl.col("user") < 30, event="buy").select("user", "item").unique()
    assert lists.join(bought, ["user", "item"]).is_empty()
    assert lists.height == 30 * 60 - bought.height
    with pytest.raises(howdah.DataError, match=r'no event "sale".*"buy"'):
        howdah.fit(LOG, model=name, target_event="sale")


@pytest.mark.parametrize("times", ["none", "constant", "random"])
def test_lists_equal_ridge_where_time_carries_no_signal(times):
    frame = create_random_log(2, 400, 100, 5000)
    if times != "none":
        noise = np.random.default_rng(0).integers(400 * DAY, size=frame.height)
        frame = frame.with_columns(time=FIRST_TIME + noise * (times == "random"))
    assert_frame_equal(
        *(howdah.recommend(frame, model=m, explain=True) for m in ("blend", "ridge"))
    )


def test_repeats_are_ranked_even_if_their_times_are_random():
    frame = create_random_log(2, 400, 100, 5000).drop("rating")
    favorites = frame.unique("user", keep="last", maintain_order=True)
    frame = pl.concat([frame, *[favorites.filter(pl.col("user") % 4 == 0)] * 3])
    frame = frame.with_columns(
        time=FIRST_TIME + np.random.default_rng(0).integers(DAY, size=len(frame))
    )
    first = howdah.recommend(frame, 1, only_seen=True).filter(pl.col("user") % 4 == 0)
    assert first.join(favorites, ["user", "item"]).height > 0.8 * first.height


def test_similar_items_are_those_of_ridge(model):
    assert_frame_equal(model.similar(), howdah.similar(LOG, model="ridge"))


@pytest.mark.parametrize(
    "options", [{}, {"half_life": "20d"}, {"half_life": "20d", "model": "ridge"}]
)
@pytest.mark.parametrize("time", [None, 1, 4_090_000_000])
def test_stray_or_missing_time_changes_little(time, options):
    stray = pl.DataFrame([(999, 3, time, "view")], LOG.schema, orient="row")
    before, after = (
        howdah.recommend(frame, 5, **options) for frame in (LOG, pl.concat([LOG, stray]))
    )
    assert before.join(after, ["user", "item"]).height > 0.93 * before.height


def test_ambiguous_dates_are_ignored_with_a_warning(caplog):
    caplog.set_level(logging.WARNING, "howdah")
    rows = "".join(f"{n % 9},{n % 13},0{1 + n % 9}/0{1 + n % 7}/2024\n" for n in range(60))
    log = write_file("log.csv", "user,item,date\n" + rows)
    assert_frame_equal(howdah.recommend(log), howdah.recommend(log, model="ridge"))
    assert "ignores the log's times" in caplog.text


@given(
    st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 9), st.sampled_from([None, "view"])
)
def test_small_logs_work_in_any_row_order_and_on_any_threads(seed, users, items, target_event):
    frame = pl.concat([create_ordered_log(seed, users, items), LOG.filter(event="view").head(1)])
    options = {"target_event": target_event, "keep_seen": seed % 2 == 0, "explain": True}
    expected = howdah.recommend(frame, threads=1, **options)
    assert expected["score"].is_finite().all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "RANGE_COST", 2000)
        shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
        assert_frame_equal(
            howdah.recommend(shuffled, threads=3, **options), expected, check_exact=True
        )


def test_one_job_and_a_saved_model_give_the_same_lists(model):
    model.save("model")
    for options in ({}, {"horizon": "next"}, {"keep_seen": True}):
        expected = howdah.recommend(LOG, explain=True, **options)
        assert_frame_equal(howdah.load("model").recommend(explain=True, **options), expected)
    assert group_lists(model.recommend(users=7)) == {7: group_lists(model.recommend())[7]}
