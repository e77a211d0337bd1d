"""What every model does on every engine, against dense NumPy."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import howdah

from helpers import dense
from helpers.engines import sort_lists
from helpers.inputs import FILMS, RATINGS, create_random_log
from helpers.results import group_lists

K = 6


def compute_reference_scores(name, ratings, model):
    """Return the history weights, and W."""
    if name == "knn":
        return ratings, dense.prune_rows(dense.compute_similarities(ratings, "cosine"), K)
    weights, exact = dense.get_dense_weights(model), dense.solve_ridge(1.0 * (ratings != 0), K)
    assert np.linalg.norm(weights - exact) < 0.03 * np.linalg.norm(exact)  # the solver's tolerance
    return dense.weigh_by_percentile(ratings), weights


@pytest.mark.parametrize("name", ["ridge", "knn"])
def test_scores_reasons_and_neighbors_equal_the_reference(name, engine):
    frame = create_random_log(6, 120, 90, 900)
    model = engine.fit(frame, model=name, neighbors=K)
    ratings, items = dense.build_ratings_matrix(frame, model), dense.get_item_indices(model)
    histories, weights = compute_reference_scores(name, ratings, model)
    scores, users = np.where(ratings != 0, 0, histories @ weights), frame["user"].unique().sort()
    lists = sort_lists(model.recommend(5, fill=False, explain=True))
    assert lists["user"].unique().sort().equals(users.filter(scores.max(axis=1) > 0))
    for (user,), rows in lists.group_by("user"):
        row = users.index_of(user)
        expected = scores[row][dense.select_top(scores[row], 5)]
        assert rows["score"].to_list() == pytest.approx(expected, rel=1e-5)
        for item, score, because in rows.select("item", "score", "because").rows():
            terms = histories[row] * weights[:, items[str(item)]]
            assert score == pytest.approx(terms.sum(), rel=1e-5)
            reason_terms = terms[[items[str(reason)] for reason in because]]
            assert reason_terms == pytest.approx(terms[dense.select_top(terms, 3)], rel=1e-5)
    for (item,), rows in sort_lists(model.similar(n=3, fill=False)).group_by("item"):
        row = weights[items[str(item)]]
        assert rows["score"].to_list() == pytest.approx(row[dense.select_top(row, 3)], rel=1e-5)


def test_popular_scores_are_user_counts_even_without_fill(engine):
    frame = pl.DataFrame({"user": [1, 2, 3, 1, 2, 4], "item": ["b", "b", "b", "a", "c", "d"]})
    lists = sort_lists(engine.fit(frame, model="popular").recommend(users=[4], fill=False))
    assert lists.select("item", "score").rows() == [("b", 3), ("a", 1), ("c", 1)]


def test_rules_filter_the_full_ranking(engine):
    model, only = engine.fit(RATINGS, catalog=FILMS), [str(item) for item in range(1, 108, 2)]
    genres = dict(pl.read_csv(FILMS, infer_schema=False).select("film_id", "genre").rows())
    request = {"users": ["1", "2", "unknown"], "history": ["40"]}
    full = group_lists(sort_lists(model.recommend(1000, **request)))
    rules = {"only": only, "exclude": ["9"], "category": ["sci-fi", "crime"]}
    assert group_lists(sort_lists(model.recommend(4, **request, **rules))) == {
        user: [i for i in items if i in only and i != "9" and genres[i] in ("Sci-Fi", "Crime")][:4]
        for user, items in full.items()
    }


def test_saved_model_has_the_same_lists_and_histories(engine):
    frame = create_random_log(7, text=True)
    model = engine.fit(frame)
    model.save("model")
    loaded = howdah.load("model")
    assert_frame_equal(*(sort_lists(each.recommend(explain=True)) for each in (loaded, model)))
    expected = frame.filter(user="u3").select("item", "rating").rows()
    assert (
        sorted(loaded.history("u3").rows())
        == sorted(model.history("u3").rows())
        == sorted(expected)
    )


def test_errors_keep_their_type_and_fields(engine):
    model = engine.fit(create_random_log(4))
    with pytest.raises(howdah.UnknownIdError, match='as "1"') as caught:
        model.recommend(users=["01"])
    assert (caught.value.role, caught.value.ids) == ("user", ("01",))
    with pytest.raises(howdah.DataError, match="needs timestamps") as caught:
        engine.fit(create_random_log(4), half_life="3d")
    assert caught.value.options == ("half_life", "time_column")
