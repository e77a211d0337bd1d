"""What holds for every list, from every query."""

import logging
from collections import Counter
from contextlib import nullcontext

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import howdah
from howdah.core import parallel
from howdah.core.option_schema import get_option_fields
from howdah.core.options import ListOptions, ModelOptions
from howdah.models.queries import rank_for_user
from howdah.models.ranking.frames import build_batch
from howdah.models.ranking.rules import compile_rules

from helpers.inputs import FILMS, RATINGS, create_random_log, write_file
from helpers.results import group_lists
from helpers.search_paths import force_search_path

MODELS, SIMILARITIES = (
    get_option_fields(ModelOptions)[name].choices for name in ("model", "similarity")
)
MODEL_OPTIONS = [{"model": model} for model in MODELS]
MODEL_OPTIONS += [{"model": "knn", "similarity": name} for name in SIMILARITIES[1:]]
logs = st.builds(
    create_random_log,
    st.integers(0, 10**6),
    st.integers(1, 40),
    st.integers(1, 300),
    st.integers(1, 500),
    st.sampled_from([(1,), (3, 5), (1, 2, 5), (-1, 0, 3)]),
    st.booleans(),
)


def limit_neighbors(options, k):
    return options if options["model"] == "popular" else options | {"neighbors": k}


@given(logs, st.sampled_from(MODEL_OPTIONS), st.integers(1, 30))
def test_lists_are_full_ordered_and_hold_nothing_seen_or_twice(frame, options, n):
    lists = howdah.recommend(frame, n, **options)
    assert lists.join(frame, ["user", "item"]).is_empty()
    assert not lists.select("user", "item").is_duplicated().any()
    assert lists["score"].is_finite().all()
    users, actual = Counter(frame["item"]), dict(lists.group_by("user"))
    for user, seen in Counter(frame["user"]).items():
        rows = actual.get((user,), lists.clear())
        assert rows["rank"].to_list() == list(range(1, min(n, len(users) - seen) + 1))
        entries = rows.select("item", "score").rows()
        # Dislikes change the order of fill.
        is_ordered = frame["rating"].min() > 2 or options["model"] not in ("blend", "ridge")
        keys = [(-score, -users[i], str(i)) for i, score in entries if score or is_ordered]
        assert keys == sorted(keys)


@given(logs, st.sampled_from(MODEL_OPTIONS), st.integers(1, 12))
def test_list_is_a_prefix_of_a_longer_one(frame, options, n):
    model = howdah.fit(frame, **limit_neighbors(options, 5))
    assert_frame_equal(model.recommend(n), model.recommend(n + 9).filter(pl.col("rank") <= n))


@given(logs, st.sampled_from(MODEL_OPTIONS), st.integers(2, 5), st.booleans())
def test_threads_batches_and_row_order_change_nothing(frame, options, threads, use_triangle):
    options = limit_neighbors(options, 5)
    expected = howdah.recommend(frame, threads=1, **options)
    use_triangle &= options["model"] != "popular" and options.get("similarity") != "pearson"
    search_path = force_search_path("triangle") if use_triangle else nullcontext()
    with pytest.MonkeyPatch.context() as patch, search_path:
        patch.setattr(parallel, "RANGE_COST", 500)
        shuffled = frame.sample(fraction=1, shuffle=True, seed=threads)
        assert_frame_equal(howdah.recommend(shuffled, threads=threads, **options), expected)


@pytest.mark.parametrize("options", MODEL_OPTIONS)
@pytest.mark.parametrize(
    ("users", "items", "value", "expected"),
    [
        ([1, 1], [1, 2], 3, []),
        ([1, 2], [1, 1], 3, []),
        ([1], [1], 3, []),
        ([1, 1, 2], [1, 2, 1], 4, [(2, 2)]),
        ([1, 1, 2], [1, 2, 1], 0, [(2, 2)]),
        ([1, 1, 2], [1, 2, 1], -1, [(2, 2)]),
    ],
)
def test_degenerate_logs(users, items, value, expected, options):
    model = howdah.fit(pl.DataFrame({"user": users, "item": items, "rating": value}), **options)
    lists = model.recommend(1000, explain=True)
    assert lists.select("user", "item").rows() == expected
    assert lists["score"].is_finite().all()
    assert model.similar()["score"].is_finite().all()


def test_example_gets_lists_in_each_users_genre():
    films, lists = pl.read_csv(FILMS, infer_schema=False), howdah.recommend(RATINGS, 3)
    rated = pl.read_csv(RATINGS, infer_schema=False).join(films, "film_id")
    favorites = rated.group_by(user="user_id").agg(favorite=pl.col("genre").mode().min())
    joined = lists.join(films, left_on="item", right_on="film_id").join(favorites, "user")
    assert (joined["genre"] == joined["favorite"]).mean() > 0.95


QUERIES = {
    "personal": lambda model, **options: model.recommend(users=["1", "2", "3"], **options),
    "newcomer": lambda model, **options: model.recommend(history=["1", "20"], **options),
    "user with history": lambda model, **options: model.recommend(
        users=["2"], history=["60"], **options
    ),
    "unknown user": lambda model, **options: model.recommend(users=["nobody"], **options),
    "similar": lambda model, **options: model.similar(["1", "50"], **options),
}
ALLOWED = [str(item) for item in range(2, 108, 9)]
RULES = [
    {"only": ALLOWED},
    {"only": ALLOWED[:3]},
    {"only": []},
    {"exclude": [str(item) for item in range(1, 108, 2)]},
    {"category": ["horror", "Crime"]},
    {"max_per_category": 1},
    {"max_per_category": 2, "exclude": ALLOWED, "category": ["Sci-Fi", "Romance", "Long"]},
]


@pytest.fixture(scope="module", params=MODELS)
def films(request):
    """A model, and each film's categories. Some have two and some have none."""
    catalog = pl.read_csv(FILMS).with_columns(
        genre=pl.when(pl.col("film_id") % 11 == 0)
        .then(None)
        .when(pl.col("film_id") % 3 == 0)
        .then(pl.col("genre") + "|Long")
        .otherwise("genre")
    )
    categories = {
        str(n): set(genre.lower().split("|")) if genre else set() for n, _, genre in catalog.rows()
    }
    options = limit_neighbors({"model": request.param, "binary": request.param != "knn"}, 15)
    return howdah.fit(RATINGS, catalog=catalog, **options), categories


@pytest.mark.parametrize("rules", RULES, ids=lambda rules: "+".join(rules))
@pytest.mark.parametrize("query", QUERIES)
def test_every_rule_applies_before_truncation_in_every_query(films, query, rules):
    model, categories = films
    rules = rules | {"fill": query != "similar"}  # that fill depends on the categories
    actual = group_lists(QUERIES[query](model, n=8, **rules))
    selected = {name.lower() for name in rules.get("category", ())}
    for key, full_list in group_lists(QUERIES[query](model, n=1000, fill=rules["fill"])).items():
        expected, counts = [], Counter()
        for item in full_list:
            allowed = item in rules.get("only", [item]) and item not in rules.get("exclude", [])
            is_under_cap = all(
                counts[name] < rules.get("max_per_category", 99) for name in categories[item]
            )
            if allowed and is_under_cap and (not selected or selected & categories[item]):
                expected.append(item)
                counts.update(categories[item])
        assert actual.get(key, []) == expected[:8]


@pytest.mark.parametrize("query", QUERIES)
def test_keep_seen_lists_every_item_but_the_queried_one(films, query):
    lists = group_lists(QUERIES[query](films[0], n=1000, keep_seen=True))
    assert {len(items) for items in lists.values()} == {107 if query == "similar" else 108}


@pytest.mark.parametrize("query", QUERIES)
def test_novelty_divides_scores_by_a_power_of_popularity(films, query):
    users = Counter(pl.read_csv(RATINGS, infer_schema=False)["film_id"])
    plain, novel = (QUERIES[query](films[0], n=1000, novelty=novelty) for novelty in (0, 0.5))
    expected = {(row[0], row[1]): row[2] / users[row[1]] ** 0.5 for row in plain.rows()}
    assert {(row[0], row[1]): row[2] for row in novel.rows()} == pytest.approx(expected, rel=1e-5)


def test_history_adds_to_a_user_without_a_refit(caplog):
    model = howdah.fit(RATINGS, binary=True)
    items = model.history("1")["item"].to_list()
    combined = model.recommend(users=[1], history=[40, items[0], "no such film"])
    assert_frame_equal(combined.drop("user"), model.recommend(history=[*items, "40"]).drop("user"))
    assert '"no such film"' in caplog.text


def test_unknown_users_are_named_and_filled(caplog):
    caplog.set_level(logging.INFO, "howdah")
    model = howdah.fit(RATINGS)
    lists = model.recommend(3, users=["stranger", "1"])
    assert lists["score"].head(3).to_list() == [0, 0, 0]
    assert '"stranger"' in caplog.text
    assert "Filled 1 of 2 lists" in caplog.text
    assert model.recommend(users=["stranger"], fill=False).is_empty()


@pytest.mark.parametrize(("given", "known"), [("17850", "17850.0"), ("7", "007"), ("ab", "AB")])
def test_another_spelling_of_a_user_is_an_error_that_gives_the_id(given, known):
    with pytest.raises(howdah.UnknownIdError, match=f'as "{known}"'):
        howdah.recommend(write_file("log.csv", f"user,item\n{known},a\nx,b\n"), users=[given])


def test_unknown_category_is_a_data_error():
    with pytest.raises(howdah.DataError, match='no category "Opera"'):
        howdah.recommend(RATINGS, category="Opera", catalog=FILMS)


@pytest.mark.parametrize("user", ["1", "unknown", None])
@pytest.mark.parametrize("history", [[], ["40", "no such film"]])
def test_single_list_equals_its_rows_in_the_table(films, user, history):
    model, fitted = films[0], films[0]._fitted
    rules = compile_rules(fitted.parameters, ListOptions(n=30), explain=True)
    result = rank_for_user(fitted, rules, user, history)
    actual = build_batch(fitted.parameters, pl.Series("user", [user]), result.lists).frame
    table = model.recommend(30, users=user, history=history, explain=True)
    assert actual.drop("user").rows() == table.drop("user").rows()
    assert (result.is_unknown_user, result.unknown_items) == (user == "unknown", history[1:])
