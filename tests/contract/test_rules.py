"""Every rule on every path equals filtering and sorting the full ranking."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import howdah
from howdah import engines
from howdah.engines.local import LocalEngine
from howdah.models.ranking import ranker

from helpers.engines import sort_lists
from helpers.inputs import write_file
from helpers.results import group_lists
from helpers.sequences import create_ordered_log

ITEM_COUNT = 150
LOG = create_ordered_log(2, 400, ITEM_COUNT).drop("event")
RNG = np.random.default_rng(0)
ITEMS = {
    item: {
        "price": None if item % 13 == 0 else int(RNG.integers(100)),
        "brand": None if item % 17 == 0 else f"brand {int(4 * RNG.random() ** 3)}",
        "colors": [color for color in ("red", "green", "blue") if RNG.random() < 0.5] or ["red"],
    }
    for item in range(ITEM_COUNT)
}
CATALOG = pl.DataFrame([{"item": item, **attributes} for item, attributes in ITEMS.items()])
CONDITIONS = {
    "price < 50": lambda item: item["price"] is not None and item["price"] < 50,
    "NOT price < 90": lambda item: item["price"] is not None and item["price"] >= 90,
    "brand != 'brand 0'": lambda item: item["brand"] not in (None, "brand 0"),
    "'red' IN colors AND 'blue' IN colors": lambda item: {"red", "blue"} <= set(item["colors"]),
}
QUERIES = {
    "personal": lambda model, **options: model.recommend(users=[1, 2, 3], **options),
    "one user": lambda model, **options: model.recommend(users=4, history=[9], **options),
    "repeats": lambda model, **options: model.recommend(users=[1, 5], only_seen=True, **options),
    "newcomer": lambda model, **options: model.recommend(history=[7, 70], **options),
    "fill": lambda model, **options: model.recommend(history=[], **options),
    "similar": lambda model, **options: model.similar([1, 50], **options),
}
conditions = st.sampled_from(list(CONDITIONS))
rule_sets = st.fixed_dictionaries(
    {
        "n": st.integers(1, 40),
        "offset": st.sampled_from([0, 0, 3, 20, 500]),
        "where": st.lists(conditions, max_size=2),
        # Powers of 2 do not round, so the order is exact.
        "boost": st.lists(st.tuples(st.sampled_from([0, 0.25, 2, 64]), conditions), max_size=2),
        "max_per": st.dictionaries(st.sampled_from(["brand", "colors"]), st.integers(1, 6)),
    }
)


def apply_rules(entries, n, offset, where, boost, max_per):
    boosted = []
    for item, score in entries:
        factor = np.prod([factor for factor, text in boost if CONDITIONS[text](ITEMS[item])])
        if factor and all(CONDITIONS[text](ITEMS[item]) for text in where):
            boosted.append((item, score * factor))
    listed, counts = [], Counter()
    for item, score in sorted(boosted, key=lambda entry: -entry[1]):
        values = {"brand": filter(None, [ITEMS[item]["brand"]]), "colors": ITEMS[item]["colors"]}
        groups = [(column, value) for column in max_per for value in values[column]]
        if all(counts[group] < max_per[group[0]] for group in groups):
            counts.update(groups)
            listed.append((item, score, len(listed) + 1))
    return listed[offset : offset + n]


def assert_rules_hold(model, query, rules):
    full, actual = (sort_lists(QUERIES[query](model, **o)) for o in ({"n": ITEM_COUNT}, rules))
    for (key,), entries in full.group_by(full.columns[0]):
        rows = actual.filter(pl.nth(0).eq_missing(key)).select(pl.nth(1), "score", "rank").rows()
        expected = apply_rules(entries.select(pl.nth(1), "score").rows(), **rules)
        assert [row[1:] for row in rows] == [row[1:] for row in expected]
        mantissas = np.frexp(entries.filter(pl.col("score") > 0)["score"].to_numpy())[0]
        is_tied = len(set(mantissas)) < len(mantissas)  # after a boost, in an order not known here
        assert is_tied or rows == expected


@pytest.fixture(scope="module", params=[("blend", 1), ("blend", 3), ("ridge", 1)], ids=str)
def model(request):
    name, partition_count = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "LocalEngine", lambda: LocalEngine(partition_count))
        return howdah.fit(LOG, model=name, neighbors=10, catalog=CATALOG)


@settings(max_examples=100)
@given(st.sampled_from(list(QUERIES)), rule_sets, st.booleans())
def test_random_rules(model, query, rules, filters_weights):
    with pytest.MonkeyPatch.context() as patch:
        if filters_weights:  # as a large batch does
            patch.setattr(ranker, "_FILTER_COST", 0)
        assert_rules_hold(model, query, rules)


def test_rules_on_each_engine(engine):
    rules = {"n": 30, "offset": 2, "where": ["price < 50"], "max_per": {"brand": 5}}
    rules["boost"] = [(2, "brand != 'brand 0'")]
    model = engine.fit(LOG, model="ridge", neighbors=10, catalog=CATALOG)
    assert_rules_hold(model, "personal", rules)
    pairs = model.recommend(1, users=[1, 2])
    lists = group_lists(sort_lists(model.recommend(2, users=[1, 2, 3])))
    exclude = sort_lists(pairs).select("user", "item")
    excluded = group_lists(sort_lists(model.recommend(1, users=[1, 2, 3], exclude=exclude)))
    assert excluded == {1: lists[1][1:], 2: lists[2][1:], 3: lists[3][:1]}


def test_standing_rules_are_saved_and_a_request_only_narrows_them():
    standing = {
        "where": ["price < 50"],
        "boost": [(2, "brand != 'brand 0'")],
        "max_per": {"brand": 4},
    }
    exclude = write_file("pairs.csv", "user,item\n1,20.0\n,21\n")
    plain = howdah.fit(LOG, catalog=CATALOG)
    howdah.fit(LOG, catalog=CATALOG, exclude=Path(exclude), **standing).save("model")
    request = {"where": ["'red' IN colors AND 'blue' IN colors"], "max_per": {"brand": 9}}
    for query in QUERIES.values():
        saved = howdah.load("model")
        assert query(saved, n=99).equals(query(plain, n=99, exclude=exclude, **standing))
        combined = standing | {"where": standing["where"] + request["where"], "exclude": exclude}
        assert query(saved, n=99, **request).equals(query(plain, n=99, **combined))


def test_exclusions_match_other_spellings_and_only_their_user(cli):
    LOG.write_csv("log.csv")
    write_file("pairs.csv", "user,item\n1.0,020\n,21.0\n")
    rows = cli("recommend log.csv --user 1 --user 2 --keep-seen -n 999 --exclude pairs.csv").rows
    pairs = {(user, item) for user, item, *_ in rows[1:]}
    assert {(u, i) for u in "12" for i in ("20", "21")} & pairs == {("2", "20")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "price < 5"}, "needs attributes"),
        ({"where": "prise < 5", "catalog": CATALOG}, 'Did you mean "price"'),
        ({"max_per": ("brnd", 2), "catalog": CATALOG}, 'Did you mean "brand"'),
        ({"boost": (-1, "price < 5")}, "must be from 0"),
        ({"boost": iter([("price < 5", 2)])}, "must be a pair"),
        ({"where": ["TRUE"] * 17}, "at most 16 times"),
        ({"min_new": 1, "catalog": CATALOG}, "catalog_text"),
    ],
)
def test_invalid_standing_rules_stop_the_fit(options, cause):
    with pytest.raises(howdah.UsageError, match=cause):
        howdah.fit(LOG, **options)


def test_similar_items_are_filled_from_their_category_and_marked():
    frame = pl.DataFrame(
        {"user": [1, 2, 3, 4, 5, 5], "item": ["hit", "hit", "hit", "cup", "mug", "tea"]}
    )
    catalog = pl.DataFrame(
        {"item": ["hit", "cup", "mug", "tea"], "category": ["toy", "china", "china", "food"]}
    )
    lists = howdah.similar(frame, ["mug"], catalog=catalog, explain=True)
    assert lists.select("similar", "fill").rows() == [("tea", False), ("cup", True), ("hit", True)]


def test_titles_replace_ids_in_the_command(cli):
    write_file("log.csv", "user,item\na,1\na,2\nb,3\nb,4\n")
    write_file("films.csv", "id,title\n1,Toy Story (1995)\n2,Up\n3,Heat (1986)\n4,Heat (1995)\n")
    for command, flag in (("recommend", "--history"), ("similar", "--item")):
        arguments = f"{command} log.csv --catalog films.csv {flag}"
        assert cli(arguments, Path("toy story (1995)")).out == cli(arguments, "1").out
        assert '"3" for "Heat (1986)"' in cli(arguments, "Heat", status=2).err
