"""Values that are no likes."""

import logging

import numpy as np
import polars as pl
import pytest

import howdah

from helpers import dense
from helpers.inputs import create_random_log
from helpers.results import group_lists
from helpers.sequences import create_ordered_log


def is_attracted(rows, column="rating", **options):
    """Fans of x also have y, and fans of p also have q. The user has `rows` for x."""
    high = options.pop("high", 5)
    fans = [
        (f"{pair}{n}", item, high, 0) for pair in ("xy", "pq") for n in range(3) for item in pair
    ]
    own = [("me", "x", value, time) for time, value in enumerate(rows)]
    frame = pl.DataFrame(fans + own, ["user", "item", column, "time"], orient="row", strict=False)
    lists = howdah.recommend(frame, model="ridge", users="me", **options)
    return lists["score"].max() > 0


@pytest.mark.parametrize(
    ("rows", "options", "is_like"),
    [
        ([2.5], {}, True),
        ([2], {}, False),
        ([5], {"high": 10}, True),
        ([4], {"high": 10}, False),
        ([2], {"dislike_below": 0}, True),
        ([3], {"dislike_below": 3.5}, False),
        ([1], {"binary": True}, True),
        ([1], {"column": "plays"}, True),
        ([1], {"column": "value", "high": 500}, True),
        ([-1], {"column": "quantity"}, False),
        ([3, -3], {"column": "quantity"}, False),
        ([0.3, -0.1, -0.2], {"column": "quantity"}, False),
        ([3, -2], {"column": "quantity"}, True),
        ([0], {"column": "hours"}, True),
        ([0], {"column": "liked", "high": 1}, False),
        ([False], {"column": "liked", "high": True}, False),
        ([1, None], {}, False),
        ([1, 0], {}, False),
        ([1, 5], {}, True),
    ],
)
def test_which_rows_attract(rows, options, is_like):
    assert is_attracted(rows, **options) == is_like


@pytest.mark.parametrize(
    ("events", "is_like"),
    [
        (["hide", "view"], False),
        (["buy", "hide"], False),
        (["hide", "buy"], True),
        (["view"], True),
    ],
)
def test_negative_event_holds_until_a_stronger_one(events, is_like):
    rows = [("fan", item, event, 0) for item, event in (("x", "buy"), ("y", "view"), ("z", "hide"))]
    rows += [("me", "x", event, time) for time, event in enumerate(events)]
    frame = pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")
    options = {"event_weight": {"buy": 5, "hide": -1}, "model": "ridge", "fill": False}
    assert howdah.recommend(frame, users="me", **options).height == is_like


def test_zero_is_no_opinion_where_it_outnumbers_the_lowest_rating():
    for values, expected in (((0, 0, 0, 0, 1, 7, 10), 1), ((0, 1, 1, 1, 7, 10), 0)):
        weighting = howdah.fit(create_random_log(1, values=values))._fitted.parameters.weighting
        assert weighting.weigh_values(np.float32([0, 1]))[0].tolist() == [expected, 0]


def test_dislikes_leave_training_and_lower_their_neighbors(caplog):
    caplog.set_level(logging.INFO, "howdah")
    frame = create_random_log(6, 120, 60, 1500, values=(1, 2, 3, 4, 5))
    model = howdah.fit(frame)
    assert f"{(frame['rating'] <= 2).sum()} values of at most 2 as dislikes" in caplog.text
    ratings, weights = dense.build_ratings_matrix(frame, model), dense.get_dense_weights(model)
    with np.errstate(all="ignore"):
        exact = dense.solve_ridge(1.0 * (ratings[(ratings > 2).any(axis=1)] > 2), 100)
    assert np.linalg.norm(weights - exact) < 0.03 * np.linalg.norm(exact)
    likes, dislikes = (
        dense.weigh_by_percentile(ratings) * (ratings > 2),
        (ratings > 0) & (ratings <= 2),
    )
    scores = (likes @ weights - 0.5 * dislikes @ np.maximum(weights, 0)) * (ratings == 0)
    users, disliked = frame["user"].unique().sort(), set(frame.filter(pl.col("rating") <= 2).rows())
    for (user,), rows in model.recommend(5, fill=False, explain=True).group_by("user"):
        row = scores[users.index_of(user)]
        assert rows["score"].to_list() == pytest.approx(row[dense.select_top(row, 5)], rel=1e-3)
        assert disliked.isdisjoint((user, i, r) for i in rows["because"].explode() for r in (1, 2))
    listed = model.recommend(1000, keep_seen=True)
    assert listed.join(frame.filter(pl.col("rating") <= 2), ["user", "item"]).is_empty()


@pytest.mark.parametrize("name", ["blend", "ridge"])
def test_hater_gets_none_of_a_fans_first_items(name):
    frame = create_ordered_log(1).drop("event").with_columns(rating=4.0)
    rows = [(u, item, frame["time"].max(), r) for u, r in ((-1, 5), (-2, 0.5)) for item in (30, 31)]
    frame = pl.concat([frame, pl.DataFrame(rows, frame.schema, orient="row")])
    lists = group_lists(howdah.recommend(frame, 20, model=name, users=[-1, -2], horizon="next"))
    assert set(lists[-1][:3]).isdisjoint(lists[-2])


def test_only_a_threshold_of_zero_needs_no_values():
    assert howdah.recommend(create_random_log(1).drop("rating"), dislike_below=0).height
    with pytest.raises(howdah.DataError, match="needs values"):
        howdah.fit(create_random_log(1).drop("rating"), dislike_below=3)
