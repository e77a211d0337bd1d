"""`together` and `trending`, against counts in plain Python."""

import re
import tracemalloc
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import permutations

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import howdah
from howdah.jobs import fit

from helpers.engines import parametrize_engines
from helpers.inputs import ROOT, write_file
from helpers.shop import SKUS, write_shop

DAY = 86400
START = 1_700_000_000
COLUMNS = ["user_id", "order_id", "item_id", "quantity", "timestamp"]
LINES = st.lists(
    st.tuples(st.sampled_from("uvw"), st.integers(1, 6), st.sampled_from("abcdef")),
    min_size=1,
    max_size=60,
)


def create_log(rows, columns=COLUMNS):
    return pl.DataFrame(rows, schema=columns, orient="row")


def count_pairs(baskets):
    baskets = [set(basket) for basket in baskets]
    counts = Counter(item for basket in baskets for item in basket)
    pairs = Counter(pair for basket in baskets for pair in permutations(basket, 2))
    return {
        (a, b): {
            "count": count,
            "confidence": Fraction(count, counts[a]),
            "lift": Fraction(count * len(baskets), counts[a] * counts[b]),
        }
        for (a, b), count in pairs.items()
    }


def get_pair_counts(log, **options):
    result = howdah.together(log, min_count=1, **options)
    return {a + b: count for a, b, count in result[:, :3].iter_rows() if a < b}


@given(LINES, st.integers(1, 3), st.sampled_from(["lift", "count", "confidence"]), st.booleans())
def test_pairs_equal_a_brute_force_count(lines, min_count, sort, has_orders):
    baskets = defaultdict(list)
    for user, order, item in lines:
        baskets[user, order * has_orders].append(item)
    expected = {p: m for p, m in count_pairs(baskets.values()).items() if m["count"] >= min_count}
    log = create_log(lines, COLUMNS[:3])
    options = {"basket_column": "order_id"} if has_orders else {}
    log = log if has_orders else log.drop("order_id")
    actual = howdah.together(log, min_count=min_count, sort=sort, **options)
    assert sorted(actual.select("item", "together").rows()) == sorted(expected)
    for row in actual.iter_rows(named=True):
        for name, value in expected[row["item"], row["together"]].items():
            assert row[name] == pytest.approx(float(value), rel=1e-12)
    for (item,), rows in actual.group_by("item"):
        measures = [expected[item, other][sort] for other in rows["together"]]
        assert measures == sorted(measures, reverse=True)
        assert rows["rank"].to_list() == list(range(1, rows.height + 1))
    item = lines[0][2]
    single = howdah.together(log, item, min_count=min_count, sort=sort, **options)
    assert_frame_equal(single, actual.filter(pl.col("item") == item))


def test_cart_sums_its_pairs_and_reports_the_strongest():
    baskets = ["ax"] * 5 + ["by"] * 5 + ["az"] * 3 + ["bz"] * 4 + ["ab"] * 9
    log = pl.DataFrame(
        [(i, item) for i, b in enumerate(baskets) for item in b], ["user", "item"], orient="row"
    )
    actual = howdah.together(log, ["a", "b"], sort="count")
    assert actual.select("item", "together", "count", "rank").rows() == [
        ("b", "z", 4, 1),
        ("a", "x", 5, 2),
        ("b", "y", 5, 3),
    ]
    with pytest.raises(howdah.UnknownIdError, match='no item "q"'):
        howdah.together(log, ["a", "q"])


@pytest.mark.parametrize(
    ("extra_lines", "expected"),
    [
        ([], {"ab": 1, "ac": 1}),
        ([("u", "C9", "a", -2, 3)], {"ab": 1}),  # the latest purchase
        ([("u", "C9", "a", -1, 3)], {"ab": 1, "ac": 1}),  # a part of it
        ([("u", "C9", "a", -4, 3)], {}),
        ([("u", "C9", "a", -2, 1)], {"ac": 1}),
        ([("u", "C9", "a", -9, -1)], {"ab": 1, "ac": 1}),  # of a purchase before the log
        ([("u", "C9", "a", 2, 3)], {"ab": 1}),  # a credit note with a positive amount
        ([("u", "1", "a", -2, 3)], {"ac": 1}),  # it names its order
        ([("u", None, "a", -2, 3)], {"ab": 1}),
        ([("v", "C9", "a", -2, 3), ("v", "C9", "b", -2, 3)], {"ab": 1, "ac": 1}),
        (
            [("u", "1", "d", 0, 0), ("u", None, "d", 1, 0), ("u", None, "b", 1, 0)],
            {"ab": 1, "ac": 1},
        ),
    ],
)
def test_returned_lines_do_not_count(extra_lines, expected):
    lines = [
        ("u", "1", "a", 2, 0),
        ("u", "1", "b", 1, 0),
        ("u", "2", "a", 2, 2),
        ("u", "2", "c", 1, 2),
    ]
    log = create_log(lines + extra_lines).with_columns(pl.col("timestamp") * DAY + START)
    assert get_pair_counts(log) == get_pair_counts(log.reverse()) == expected


def test_prefix_c_cancels_only_among_invoice_numbers():
    lines = [("u", "C1", "a"), ("u", "C1", "b"), ("v", "C2", "a"), ("v", "C2", "b")]
    assert get_pair_counts(create_log(lines, COLUMNS[:3])) == {"ab": 2}
    lines += [("u", "1", "a"), ("u", "1", "b"), ("w", "3", "a"), ("w", "3", "b")]
    lines += [("u", "4", "a"), ("u", "4", "c")]  # after the credit note
    assert get_pair_counts(create_log(lines, COLUMNS[:3])) == {"ab": 1, "ac": 1}


def test_dislikes_and_other_events_do_not_count():
    ratings = create_log([("u", "a", 5), ("u", "b", 4), ("u", "c", 1)], ["user", "item", "rating"])
    assert (
        get_pair_counts(ratings) == get_pair_counts(howdah.fit(ratings, model="knn")) == {"ab": 1}
    )
    events = ratings.drop("rating").with_columns(event=pl.Series(["purchase", "view", "purchase"]))
    assert get_pair_counts(events, target_event="purchase") == {"ac": 1}


def test_ambiguous_basket_column_fails_only_together():
    rows = [(i // 4, i // 2, i // 2 + 100, "abc"[i % 3]) for i in range(40)]
    log = create_log(rows, ["user_id", "order_id", "invoice_id", "item_id"])
    model = howdah.fit(log)
    with pytest.raises(howdah.DataError, match="basket_column"):
        model.together()
    assert sum(get_pair_counts(log, basket_column="invoice_id").values()) == 20


def test_baskets_of_one_item_get_a_warning(cli):
    write_file("log.csv", "user,item\n1,a\n2,b\n")
    result = cli("together log.csv")
    assert result.rows == [["item", "together", "count", "confidence", "lift", "rank"]]
    assert "No basket has two items" in result.err


def test_large_basket_needs_no_quadratic_memory():
    log = pl.DataFrame({"user": "u", "item": range(10_000)})
    howdah.together(log.head(9), min_count=1)
    tracemalloc.start()
    try:
        assert howdah.together(log, n=1, min_count=1, threads=1).height == 10_000
        assert tracemalloc.get_traced_memory()[1] < 100e6  # all pairs would take 1,200 MB
    finally:
        tracemalloc.stop()


@parametrize_engines(
    "command",
    ["together --item Pasta --item Mug --min-count 1"],
    ["together --min-count 1 -n 4", "trending --rising --window 2w"],
)
def test_result_is_the_same_on_every_engine_and_from_a_saved_model(command, engine, cli):
    write_shop()
    name, flags = command.split(" ", 1)
    flags += " --where in_stock --max-per category 3"
    arguments = name, "orders.csv --catalog products.csv", flags
    engine.assert_matches_one_partition(*arguments, check_row_order=True)
    engine.run_command("fit orders.csv --catalog products.csv --model knn -o shop.howdah")
    expected = cli(*arguments)
    assert cli(name, "shop.howdah", flags).out == expected.out
    assert len(expected.rows) > 3
    assert "Hose" not in expected.out


def test_standing_rules_hold_and_no_model_is_fitted(monkeypatch):
    write_shop()
    model = howdah.fit("orders.csv", catalog="products.csv", where="title <> 'Tomato sauce'")
    assert "Tomato sauce" not in model.together(min_count=1)["title"]
    assert "Tomato sauce" not in model.trending(100)["title"]
    monkeypatch.setattr(fit, "train_model", None)
    assert howdah.together("orders.csv", SKUS["Pasta"])["together"][0] == SKUS["Tomato sauce"]
    assert howdah.trending("orders.csv", rising=True)["item"][0] == SKUS["Sun hat"]


@given(LINES, st.integers(1, 4))
def test_trending_counts_distinct_users(lines, day_count):
    last_day = max(day for _, day, _ in lines)
    recent = {(user, item) for user, day, item in lines if day > last_day - day_count}
    log = create_log([(u, i, START + d * DAY) for u, d, i in lines], ["user", "item", "timestamp"])
    actual = howdah.trending(log, window=f"{day_count}d")
    assert dict(actual.select("item", "score").rows()) == Counter(item for _, item in recent)
    assert actual["score"].is_sorted(descending=True)


def test_rising_is_led_by_significant_growth_and_ignores_a_stray_time():
    counts = {"tiny": (1, 3), "new": (0, 4), "grown": (20, 40), "flat": (90, 90), "fallen": (9, 5)}
    rows = [
        (user, item, START + week * 7 * DAY)
        for item, weeks in counts.items()
        for week, count in enumerate(weeks)
        for user in range(count)
    ]
    rows += [(0, "bot", START + 7 * DAY - second) for second in range(500)]
    log = create_log([*rows, (0, "flat", 4_000_000_000)], ["user", "item", "timestamp"])
    assert howdah.trending(log, rising=True)["item"].to_list() == ["grown", "new", "tiny", "bot"]
    assert howdah.trending(log, 2, offset=1).rows() == [("grown", 40, 2), ("fallen", 5, 3)]


def test_trending_needs_timestamps_and_a_duration(cli):
    write_file("log.csv", "user,item,step\n1,a,1\n1,b,2\n")
    cli("fit log.csv -o model.howdah")
    for source in ("log.csv", "model.howdah", "log.csv --position-column step"):
        assert "trending needs timestamps, but" in cli("trending", source, status=1).err
    assert "--window" in cli("trending log.csv --window 7", status=2).err


def test_recipe_fills_seven_slots(cli):
    write_shop()
    fit_command, *commands = re.findall(
        r"^howdah ([^#\n]*)", (ROOT / "docs/shop.md").read_text(), re.MULTILINE
    )
    cli(fit_command)
    for_you, similar, cart, trending, again, ranked, _ = (cli(line).rows[1:] for line in commands)
    orders = pl.read_csv("orders.csv", infer_schema=False)
    bought = set(orders.filter(CustomerID="1001")["StockCode"])
    assert for_you[0][1] not in bought
    assert {row[1] for row in again} <= bought
    assert "bought before" in again[0][-1]
    assert SKUS["Coffee beans"] <= similar[0][1] <= SKUS["Scale"]
    assert (cart[0][-1], trending[0][-1]) == ("Tomato sauce", "Sun hat")
    assert {row[-1] for row in ranked[:2]} == {"Mug", "Kettle"}
    assert pl.read_csv("mailing.csv")["user"].n_unique() == 50


def test_format_1_model_counts_by_user():
    model = howdah.load(ROOT / "tests/fixtures/models/version-1.howdah")
    assert model.together(min_count=1).height
    with pytest.raises(howdah.DataError, match="Fit it again"):
        model.trending()


def test_commands_explain_missing_rows(cli):
    write_shop()
    cli("fit orders.csv --catalog products.csv --model popular -o shop.howdah")
    result = cli("together shop.howdah --item Pasta --min-count 9999")
    assert "No pair satisfies both --min-count 9999" in result.err
    write_file("candidates.txt", "P01\nKettle\n")
    command = "rank shop.howdah --user 1001 --candidates candidates.txt"
    result = cli(command)
    assert [row[1] for row in result.rows[1:]] == ["P01", "Kettle"]
    assert f'id is "{SKUS["Kettle"]}". Such candidates come last.' in result.err
    result = cli(f"{command} --where price>0")
    assert [row[1] for row in result.rows[1:]] == ["P01"]
    assert "match no condition" in result.err
