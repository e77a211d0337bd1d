"""Each algorithm against a few lines of dense NumPy."""

import numpy as np
import polars as pl
import pytest

import howdah
from howdah.core.option_schema import get_option_fields
from howdah.core.options import ModelOptions
from howdah.data.log_loader import PartitionedLog
from howdah.engines.local import LocalEngine
from howdah.models.algorithms import knn, reshaping, ridge
from howdah.models.parameters import stack_blocks

from helpers import dense
from helpers.inputs import create_random_log
from helpers.search_paths import force_search_path

SIMILARITIES = get_option_fields(ModelOptions)["similarity"].choices
SHAPES = {"dense": (60, 40, 700), "sparse": (150, 900, 1300)}


@pytest.fixture(params=["rows", "anchors", "triangle"])
def search_path(request):
    with force_search_path(request.param):
        yield


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", SIMILARITIES)
def test_knn_weights_are_the_top_similarities(name, binary, shape, search_path):
    frame = create_random_log(1, *SHAPES[shape], values=(-2, -1, 0.5, 1, 2, 4))
    model = howdah.fit(frame, model="knn", similarity=name, neighbors=7, binary=binary)
    ratings = dense.build_ratings_matrix(frame, model)
    similarities = dense.compute_similarities(1.0 * (ratings != 0) if binary else ratings, name)
    actual, expected = dense.get_dense_weights(model), dense.prune_rows(similarities, 7)
    if name == "pearson":  # centering in float32 may break ties
        actual, expected = np.sort(actual), np.sort(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", SIMILARITIES)
def test_exact_similarities_have_double_precision(name, shape, search_path):
    frame = create_random_log(2, *SHAPES[shape])
    ratings = dense.build_ratings_matrix(frame, howdah.fit(frame, model="popular"))
    log = PartitionedLog.from_interactions(LocalEngine(), howdah.read(frame))
    measure = knn.KnnMeasure(name, log.user_count, has_values=True, exact=True)
    blocks = knn.compute_similarities(log, log.partitions.map(lambda p: p.by_user), measure, 5)
    actual = dense.to_dense(stack_blocks(list(blocks.iterate())), ratings.shape[1])
    expected = dense.prune_rows(dense.compute_similarities(ratings, name), 5)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


def test_euclidean_keeps_a_pair_whose_dot_product_is_zero():
    frame = pl.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "rating": [1, 1, 1, -1]})
    similar = howdah.similar(frame, model="knn", similarity="euclidean", fill=False)
    assert similar["score"].to_list() == pytest.approx([1 / 3, 1 / 3])


@pytest.mark.parametrize(
    "options", [{}, {"penalty": 2, "shrinkage": 0.2, "user_damping": 0.25, "item_damping": -0.2}]
)
def test_ridge_solves_each_neighborhood(options, search_path, monkeypatch):
    frame = create_random_log(3)
    approximate = dense.get_dense_weights(howdah.fit(frame, model="ridge", neighbors=12, **options))
    monkeypatch.setattr(ridge, "TOLERANCE", 1e-6)
    model = howdah.fit(frame, model="ridge", neighbors=12, **options)
    expected = dense.solve_ridge(
        1.0 * (dense.build_ratings_matrix(frame, model) != 0), 12, **options
    )
    np.testing.assert_allclose(dense.get_dense_weights(model), expected, atol=1e-5)
    assert 1e-5 < np.linalg.norm(approximate - expected) < 0.03 * np.linalg.norm(expected)


def test_ridge_outside_the_head_is_exact_with_complete_lists(monkeypatch):
    for name, value in {"HEAD_SIZE": 3, "MAX_RARE_USERS": 0, "TOLERANCE": 1e-6}.items():
        monkeypatch.setattr(ridge, name, value)
    frame = create_random_log(4)
    model = howdah.fit(frame, model="ridge")
    expected = dense.solve_ridge(1.0 * (dense.build_ratings_matrix(frame, model) != 0), 100)
    np.testing.assert_allclose(dense.get_dense_weights(model), expected, atol=1e-5)


def test_rare_item_formula_is_exact_if_neighbors_cooccur_only_through_it(monkeypatch):
    monkeypatch.setattr(ridge, "HEAD_SIZE", 0)
    frame = pl.DataFrame({"user": [1, 1, 1, 1, 2, 3], "item": [1, 2, 3, 4, 1, 2], "rating": 1})
    model = howdah.fit(frame, model="ridge")
    expected = dense.solve_ridge(dense.build_ratings_matrix(frame, model), 100)
    np.testing.assert_allclose(dense.get_dense_weights(model)[:, 2:], expected[:, 2:], rtol=1e-4)


def test_smoothing_and_sharpness_reshape_the_weights():
    frame = create_random_log(5)
    w, actual = (
        dense.get_dense_weights(howdah.fit(frame, model="ridge", neighbors=8, **options))
        for options in ({}, {"smoothing": 0.7, "sharpness": 1.3})
    )
    expected = dense.prune_rows((w + 0.7 * w @ w) * (1 - np.eye(len(w))), 12) ** 1.3
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 40, 700), (300, 3000, 4000)])
@pytest.mark.parametrize("name", ["ridge", "knn"])
def test_scores_are_the_history_times_the_weights(name, shape):
    frame = create_random_log(6, *shape)
    model = howdah.fit(frame, model=name, neighbors=6)
    ratings, users = dense.build_ratings_matrix(frame, model), frame["user"].unique().sort()
    histories = dense.weigh_by_percentile(ratings) if name == "ridge" else ratings
    scores = np.where(ratings != 0, 0, histories @ dense.get_dense_weights(model))
    for (user,), rows in model.recommend(5, fill=False).group_by("user"):
        row = scores[users.index_of(user)]
        assert rows["score"].to_list() == pytest.approx(row[dense.select_top(row, 5)], rel=1e-5)


def test_reasons_are_found_in_a_column_far_longer_than_the_history():
    frame = pl.DataFrame(
        {"user": [*range(200), *range(200), 999], "item": [*range(1, 201), *[0] * 200, 77]}
    )
    lists = howdah.recommend(frame, 1, model="knn", users=[999], explain=True)
    assert lists.select("item", "because").row(0) == (0, [77])


def test_negative_value_attracts_nothing_and_missing_value_weighs_one():
    rows = [(user, item, 3.0) for user in "abc" for item in "xy"]
    rows += [("negative", "x", -1.0), ("zero", "x", 0.0), ("missing", "x", None), ("fan", "x", 3.0)]
    lists = howdah.recommend(
        pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), fill=False
    )
    assert lists["user"].to_list() == ["fan", "missing", "zero"]
    assert lists["score"].n_unique() == 1


@pytest.mark.parametrize("name", ["ridge", "knn"])
def test_event_weights_scale_the_history(name):
    rows = [("a", "x", "view"), ("a", "y", "view"), *((e, "x", e) for e in ("buy", "view", "skip"))]
    frame = pl.DataFrame(rows, ["user", "item", "event"], orient="row")
    lists = howdah.recommend(frame, model=name, event_weight={"buy": 5, "skip": 0}, fill=False)
    assert lists["user"].to_list() == ["buy", "view"]
    assert lists["score"][0] == pytest.approx(5 * lists["score"][1])


def test_long_history_is_truncated_to_its_most_popular_items(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_HISTORY_LENGTH", 3)
    frame = pl.DataFrame({"user": [0] * 6 + [1, 1, 1], "item": [*range(6), 3, 4, 5]})
    assert set(howdah.similar(frame, fill=False)["item"]) == {3, 4, 5}
    assert howdah.recommend(frame, users=[0]).is_empty()


def test_half_life_decays_from_the_last_time():
    days = {"user": [1, 1, 2, 3], "item": ["old", "new", "old", "other"], "time": [0, 20, 10, 20]}
    frame = pl.DataFrame(days).with_columns(pl.col("time") * 86400 + 10**9)
    popular = howdah.recommend(frame, model="popular", half_life="10d", history=[])
    assert popular.select("item", "score").rows() == [("new", 1), ("other", 1), ("old", 0.75)]
    model = howdah.fit(frame, model="ridge", half_life="10d")
    assert model.recommend(history=[])["item"].to_list() == ["new", "other", "old"]
    for half_life, expected in (("10d", 1 / 4), ("1d", 1 / 32)):  # from each user's own last time
        rows = howdah.fit(frame, model="ridge", half_life=half_life)._fitted.local_histories.rows
        assert rows.matrix.values.tolist() == [expected, 1, 1, 1]


def test_row_of_an_item_that_everyone_has_keeps_its_largest_weights(monkeypatch):
    items = np.random.default_rng(0).integers(1, 60, 500)
    frame = pl.DataFrame({"user": [*range(500)] * 2, "item": [0] * 500 + items.tolist()})
    whole = dense.get_dense_weights(howdah.fit(frame))
    monkeypatch.setattr(reshaping, "_MAX_ROW_LENGTH", 40)
    shortened = dense.get_dense_weights(howdah.fit(frame))
    np.testing.assert_array_equal(shortened, [dense.prune_rows(whole, 10)[0], *whole[1:]])


def test_knn_reports_truncated_histories_and_equal_ratings(monkeypatch, caplog):
    monkeypatch.setattr(knn, "MAX_HISTORY_LENGTH", 3)
    frame = pl.DataFrame({"user": [0] * 6 + [1, 1, 1], "item": [*range(6), 3, 4, 5], "rating": 5})
    assert set(howdah.similar(frame, model="knn", fill=False)["item"]) == {3, 4, 5}
    assert "For 1 user with more than 3 items" in caplog.text
    howdah.fit(frame, model="knn", similarity="pearson")
    assert "all users give the same value" in caplog.text


@pytest.mark.parametrize(
    ("users", "items", "cause"),
    [(range(40), [1, 2, 3, 4] * 10, "user column"), ([1, 2, 3, 4] * 10, range(40), "item column")],
)
def test_pure_fill_is_reported_with_its_likely_cause(users, items, cause, caplog):
    howdah.recommend(pl.DataFrame({"user": users, "item": items}))
    assert "Was the log misread?" in caplog.text
    assert cause in caplog.text
