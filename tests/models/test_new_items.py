"""Catalog text in `blend`, against dense NumPy."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import howdah
from howdah.core.options import ListMode
from howdah.models import signals

from helpers.dense import get_dense_weights, get_item_indices, prune_rows
from helpers.new_items import NEW_ITEMS, TOPIC_COUNT, create_shop

PERIOD = ListMode("period", False)


def fit_shop(log, catalog, **options):
    return howdah.fit(log, catalog=catalog, catalog_text="text", **options)


def get_matrices(model):
    item_count = len(get_item_indices(model))
    return get_dense_weights(model).reshape(signals.MATRIX_COUNT, item_count, item_count)


def compute_cosines(model, catalog):
    texts = dict(catalog.select(pl.col("item").cast(pl.String), "text").rows())
    documents = [texts[item].split() for item in get_item_indices(model)]
    vocabulary = sorted({word for words in documents for word in words})
    counts = np.array([[words.count(word) for word in vocabulary] for words in documents])
    vectors = (counts > 0) * (1 + np.log(np.maximum(counts, 1)))
    vectors *= 1 + np.log((1 + len(counts)) / (1 + (counts > 0).sum(0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors @ vectors.T * (1 - np.eye(len(vectors)))


def assert_pruned(actual, expected, k):
    """Each row has the `k` largest positive entries, with either order of near ties."""
    assert np.allclose(actual, expected * (actual != 0), atol=1e-6)
    assert np.allclose(np.sort(actual), np.sort(prune_rows(expected, k)), atol=1e-6)


@pytest.fixture(scope="module")
def shop():
    log, catalog = create_shop()
    return log, catalog, fit_shop(log, catalog)


def test_matrices_match_dense_formulas(shop):
    log, catalog, model = shop
    matrices, cosines = get_matrices(model), compute_cosines(model, catalog)
    users = dict(log.group_by(pl.col("item").cast(pl.String)).len().rows())
    counts = np.array([users.get(item, 0) for item in get_item_indices(model)])
    shares = np.maximum(1 - counts / 5, 0)
    assert {0, 1} < set(shares)
    assert_pruned(matrices[signals.CONTENT] + matrices[signals.NEW_CONTENT], cosines, 100)
    assert not matrices[signals.CONTENT][:, counts == 0].any()
    assert not matrices[signals.NEW_CONTENT][:, counts > 0].any()
    assert_pruned(matrices[signals.BORROWED_ROWS], cosines * shares[:, None], 50)
    lenders = prune_rows(cosines * (counts > 0), 50) ** 2
    lenders /= lenders.sum(axis=1, keepdims=True)
    columns = (matrices[signals.RIDGE] + 0.2 * np.eye(len(counts))) * np.maximum(counts, 1) ** -0.2
    expected = lenders @ columns.T * shares[:, None] * (1 - np.eye(len(counts)))
    assert_pruned(matrices[signals.BORROWED_COLUMNS].T, expected, 100)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 179), min_size=1, max_size=6, unique=True))
def test_scores_match_dense_product(shop, history):
    model = shop[2]
    blend, indices = model._fitted.parameters.blend, get_item_indices(model)
    weights, rows = blend.weights[PERIOD], [indices[str(item)] for item in history]
    assert not weights.table[1:].any()
    totals = weights.table[0] @ get_matrices(model)[:, rows].sum(axis=1) / np.sqrt(len(rows))
    expected = np.maximum(totals, 0) + weights.compute_base_scores(blend.features)
    expected *= weights.compute_prior(blend.features)
    lists = model.recommend(history=history, n=len(indices))
    assert lists.height == len(indices) - len(history)
    listed = [indices[str(item)] for item in lists["item"]]
    assert np.allclose(lists["score"], expected[listed], rtol=1e-4)


@pytest.mark.parametrize("is_timed", [False, True])
def test_similar_adds_cosines_to_ridge_weights(is_timed):
    log, catalog = create_shop(is_timed=is_timed)
    model = fit_shop(log, catalog)
    indices, ridge = get_item_indices(model), get_dense_weights(howdah.fit(log, model="ridge"))
    expected = 0.05 * prune_rows(compute_cosines(model, catalog), 100)
    expected[: len(ridge), : len(ridge)] += ridge
    scores = np.zeros_like(expected)
    for item, other, score in model.similar(n=5)[:, :3].rows():
        scores[indices[str(item)], indices[str(other)]] = score
    assert_pruned(scores, expected, 5)


@pytest.mark.parametrize("options", [{}, {"half_life": "30d"}])
@pytest.mark.parametrize("horizon", ["period", "next"])
def test_new_items_follow_their_topic_without_flooding(horizon, options):
    model = fit_shop(*create_shop(is_timed=True), **options)
    best = model.recommend(only=NEW_ITEMS, n=1, horizon=horizon)
    assert (best["user"] % TOPIC_COUNT == best["item"] % TOPIC_COUNT).mean() > 0.9
    assert model.recommend(horizon=horizon)["item"].is_in(NEW_ITEMS).mean() < len(NEW_ITEMS) / 180
    lists = model.recommend(history=[NEW_ITEMS[0]], n=5, horizon=horizon)
    assert set(lists["item"] % TOPIC_COUNT) == {NEW_ITEMS[0] % TOPIC_COUNT}
    is_new = model.recommend(history=[], n=180, horizon=horizon)["item"].is_in(NEW_ITEMS)
    assert is_new.sum() == len(NEW_ITEMS)
    assert not is_new[:10].any() and not is_new[-10:].any()


def test_disliked_item_borrows_nothing():
    log, catalog = create_shop()
    dislikes = pl.DataFrame({"user": range(8), "item": NEW_ITEMS[0], "rating": 1})
    log = pl.concat([log.with_columns(rating=5), dislikes], how="vertical_relaxed")
    model = fit_shop(log, catalog, dislike_below=2)
    borrowed, indices = get_matrices(model)[signals.BORROWED_COLUMNS], get_item_indices(model)
    assert not borrowed[:, indices[str(NEW_ITEMS[0])]].any()
    assert borrowed[:, indices[str(NEW_ITEMS[1])]].any()


def test_embeddings_replace_text():
    log, catalog = create_shop()
    vectors = np.eye(TOPIC_COUNT, dtype=np.float32)[catalog["item"] % TOPIC_COUNT]
    model = fit_shop(log, catalog.with_columns(text=vectors))
    best = model.recommend(only=NEW_ITEMS, n=1)
    assert (best["user"] % TOPIC_COUNT == best["item"] % TOPIC_COUNT).mean() > 0.9


def test_log_without_cooccurrence_and_item_without_text():
    log = pl.DataFrame({"user": [1, 2], "item": [1, 2]})
    catalog = pl.DataFrame({"item": [1, 2, 3, 4, 5], "text": ["tea", "mug", "tea", "mug", None]})
    model = fit_shop(log, catalog)
    assert model.recommend(fill=False)["user", "item"].rows() == [(1, 3), (2, 4)]
    assert model.similar(items=[5], n=2)[:, 1].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("new_id", "dtype"), [("7", pl.Int8), ("700", pl.String), ("x", pl.String)]
)
def test_item_ids_become_text_if_a_new_id_does_not_fit(new_id, dtype):
    log = pl.DataFrame({"user": [1, 1, 2], "item": pl.Series([1, 2, 1], dtype=pl.Int8)})
    catalog = pl.DataFrame({"item": ["1", "2", new_id], "text": ["tea", "mug", "tea"]})
    fit_shop(log, catalog).save("shop.model")
    items = howdah.load("shop.model").recommend(users=[1])["item"]
    assert (items.dtype, items.cast(pl.String).to_list()) == (dtype, [new_id])


@pytest.mark.parametrize("name", ["ridge", "knn"])
def test_other_models_reject_text(name):
    with pytest.raises(howdah.UsageError, match=f'model="{name}" cannot use catalog_text'):
        fit_shop(*create_shop(), model=name)


def test_popular_lists_new_items_last():
    items = fit_shop(*create_shop(), model="popular").recommend(history=[], n=180)["item"]
    assert set(NEW_ITEMS) <= set(items[create_shop()[0]["item"].n_unique() :])


@pytest.mark.parametrize("is_timed", [False, True])
def test_each_page_gives_its_quota_to_the_best_new_items(is_timed):
    log, catalog = create_shop(is_timed=is_timed)
    model = howdah.fit(log, catalog=catalog, catalog_text="text")
    ranking = model.recommend(1000, users=3).select("item", "score").rows()
    remaining, new_items = list(ranking), set(catalog["item"]) - set(log["item"])
    for offset in (0, 6, 12):
        new = [entry for entry in remaining if entry[0] in new_items][:2]
        page = new + [entry for entry in remaining if entry not in new][:4]
        actual = model.recommend(6, users=3, min_new=2, offset=offset).select("item", "score")
        assert actual.rows() == sorted(page, key=ranking.index)
        remaining = [entry for entry in remaining if entry not in page]
    old_items = model.recommend(users=3, min_new=2, exclude=new_items)
    assert old_items.equals(model.recommend(users=3, exclude=new_items))
