"""Conditions on attributes, compared with SQLite, and groups of items by value."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah.core.errors import UsageError
from howdah.data.catalog import Catalog
from howdah.data.conditions import evaluate_condition

from helpers.catalogs import read_catalog

SHOP = read_catalog(
    pl.DataFrame(
        {
            "sku": ["1", "2", "3", "04"],
            "name": ["Red Mug", "Blue mug", "50% off", None],
            "genres": ["Comedy|Romance", "comedy", "Drama", None],
            "Unit Price": [5.5, 20.0, None, 100.0],
            "in_stock": [True, False, None, True],
            "added": [datetime(2024, 1, 31, 18), datetime(2024, 2, 1), None, None],
            "released": [date(1995, 1, 1), date(2024, 3, 1), None, None],
            "desc": ["5", "on request", "5", None],
            "sizes": [[9, 38], [40], [], None],
            "sale": [None] * 4,
            "vector": [[1.0, 2.0]] * 4,
        }
    ),
    ["1", "2", "3", "04"],
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("unit_price < 20 AND IN_STOCK", [0]),
        ("\"unit price\" >= '20'", [1, 3]),
        ("`Unit Price` * .5 > 9", [1, 3]),
        ("NOT in_stock", [1]),
        ("in_stock = 'yes' AND in_stock > 0", [0, 3]),
        ("'Comedy' IN genres AND 'Romance' IN genres", [0]),
        ("category = 'COMEDY'", [0, 1]),
        ("category != 'Comedy'", [2, 3]),
        ("'Drama' NOT IN category", [0, 1, 3]),
        ("genres IN ('Drama', 'romance')", [0, 2]),
        ("contains(genres, 'Drama') OR array_contains(genres, 'Romance')", [0, 2]),
        ("genres LIKE 'rom%'", [0]),
        ("sizes IS NULL", [2, 3]),
        ("sizes BETWEEN 10 AND 39", [0]),
        ("40 IN sizes", [1]),
        ("title ILIKE '%mug'", [0, 1]),
        ("contains(title, '%')", [2]),
        ("item IN (1, 04, '3')", [0, 2, 3]),
        ("sku > 2", [2, 3]),
        ("item < '10'", [0, 1, 2, 3]),
        ("added = '2024-01-31'", [0]),
        ("added > TIMESTAMP '2024-01-31 20:00+01:00'", [1]),
        ("released < DATE '2000-01-01' AND released < added", [0]),
        ("released IN ('2024-03-01')", [1]),
        ("desc = 5", [0, 2]),
        ("sale < 5 OR sale LIKE 'a' OR sale IN (1) OR sale", []),
        ("coalesce(sale, unit_price) = 20 AND sale IS NULL", [1]),
        ("TRUE -- a comment", [0, 1, 2, 3]),
    ],
)
def test_condition_selects_items(condition, expected):
    assert np.flatnonzero(evaluate_condition(SHOP, condition, "where")).tolist() == expected


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("unit_prize < 5", 'no column "unit_prize". Did you mean "Unit Price"'),
        ('name = "Acme"', 'no column "Acme"'),
        ("unit_price < 'cheap'", '"cheap" is not a number'),
        ("desc < 20", '"on request" is not an unambiguous number'),
        ("desc < '20'", '"on request" is not an unambiguous number'),
        ("desc < '2024-01-31'", "unambiguous dates"),
        ("released > 1995", "write a date as"),
        ("released > '01/02/2024'", "write a date as"),
        ("unit_price", "where true or false is expected"),
        ("vector = 1", "an embedding"),
        ("genres = name", "only with constants"),
        ("name IN (title)", "only constants"),
        ("", "empty"),
        ("in_stock AND", "syntax error"),
        ("name = 'a", "not closed"),
        ("unit_price > 1 garbage", 'missing before "garbage"'),
        ("(in_stock) garbage", 'missing before "garbage"'),
        ("unit_price < 19,99", "syntax error"),
        ("in_stock; in_stock", '";" is not allowed'),
        ("item IN (SELECT a FROM read_csv('x'))", "subquery"),
        ("unit_price > avg(unit_price)", 'function "avg" is not allowed'),
        ("name ~ '(a+)+'", "not allowed"),
        ("name || name = 'a'", "not allowed"),
        ("name LIKE title", "single quotes"),
        ("name = '\ud800'", "Unicode"),
        (" " * 10_001, "limit is 10,000"),
        ("(" * 17 + "in_stock" + ")" * 17, "limit is 16"),
        ("NOT " * 2000 + "in_stock", "nested too deeply|limit is 100"),
        (" OR ".join(["in_stock"] * 102), "limit is 100"),
        (" OR ".join(["name LIKE 'a'"] * 9), "limit of 8"),
        ("name LIKE '" + "%a" * 9 + "'", "limit of 8"),
        ("lower(coalesce(name, '" + "a" * 101 + "')) = 'a'", "limit is 100"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_invalid_condition_names_the_option_and_the_cause(condition, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        evaluate_condition(SHOP, condition, "where")
    assert raised.value.options == ("where",)


def test_condition_at_the_limits_is_accepted():
    condition = "(" * 16 + " OR ".join(["in_stock"] * 101) + ")" * 16
    assert evaluate_condition(SHOP, condition, "where").tolist() == [True, False, False, True]


VALUES = {
    "i": [None, -2, 0, 1, 3],
    "x": [None, -0.5, 0.0, 1.0, 2.5],
    "b": [None, True, False],
    "s": [None, "", "a", "Ab", "a.b", "it's", "b\na"],
}
GRID = pl.DataFrame(
    list(product(*VALUES.values())), list(VALUES), orient="row", infer_schema_length=None
)


def format_from(template, *strategies):
    return st.builds(template.format, *strategies)


def choose_word(words):
    return st.sampled_from(words.split(";"))


NUMBER_CONSTANTS = choose_word("0;1;-2;2.5;1e0;NULL")
TEXT_CONSTANTS = choose_word("'';'a';'Ab';'it''s';NULL")
NUMBERS = st.recursive(
    choose_word("i;x;b") | NUMBER_CONSTANTS,
    lambda inner: (
        format_from("{} {} {}", inner, choose_word("+;-;*"), inner)
        | format_from("{} / (x * 1.0)", inner)
        | format_from("{}({})", choose_word("abs;-"), inner)
        | format_from("coalesce({}, {})", inner, inner)
    ),
    max_leaves=3,
)
TEXTS = choose_word("s;s;lower(s);upper(s);coalesce(s, 'a')") | TEXT_CONSTANTS
COMPARISONS, NEGATIONS = choose_word("=;==;!=;<>;<;<=;>;>="), choose_word(";NOT")
PREDICATES = st.one_of(
    choose_word("b;TRUE;NULL;b IS TRUE;b IS NOT FALSE;length(s) = 2"),
    format_from("{} {} {}", NUMBERS, COMPARISONS, NUMBERS),
    format_from("{} {} {}", TEXTS, COMPARISONS, TEXTS),
    format_from("{} {} BETWEEN {} AND {}", NUMBERS, NEGATIONS, NUMBERS, NUMBERS),
    format_from("{} {} IN ({}, {})", NUMBERS, NEGATIONS, NUMBER_CONSTANTS, NUMBER_CONSTANTS),
    format_from("{} {} IN ({}, {})", TEXTS, NEGATIONS, TEXT_CONSTANTS, TEXT_CONSTANTS),
    format_from("{} IS {} NULL", NUMBERS | TEXTS, NEGATIONS),
    format_from("{} {} LIKE '{}'", TEXTS, NEGATIONS, st.text("ab.%_A", max_size=4)),
)
CONDITIONS = st.recursive(
    PREDICATES,
    lambda inner: (
        format_from("{} {} {}", inner, choose_word("AND;OR"), inner)
        | format_from("NOT {}", inner)
        | format_from("({})", inner)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA case_sensitive_like = ON")
        connection.execute("CREATE TABLE items (i, x, b, s)")
        connection.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", GRID.rows())
        yield connection


@settings(max_examples=300)
@given(CONDITIONS)
def test_condition_equals_sqlite(database, condition):
    catalog = replace(Catalog.create_empty(GRID["s"]), attributes=GRID)
    expected = [
        row for (row,) in database.execute(f"SELECT rowid - 1 FROM items WHERE {condition}")
    ]
    assert np.flatnonzero(evaluate_condition(catalog, condition, "where")).tolist() == expected


OPERANDS = choose_word(
    "name;genres;unit_price;in_stock;added;released;sizes;sale;vector;1;2.5;'a';'1';'2024-01-31';"
    "NULL;TRUE;();(1, 'a', NULL);*;99999999999999999999"
)
OPERATORS = choose_word("=;<;+;/;-;,;IN;NOT IN;IS;LIKE;AND;NOT;BETWEEN 1 AND;= NOT;")
EXPRESSIONS = st.recursive(
    OPERANDS,
    lambda inner: (
        format_from("{} {} {}", inner, OPERATORS, inner)
        | format_from("{}({})", choose_word(";-;abs;lower;length;coalesce;contains"), inner)
        | format_from("{}({}, {})", choose_word("coalesce;contains;length"), inner, inner)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(EXPRESSIONS)
def test_any_expression_gives_a_mask_or_a_usage_error(expression):
    for condition in (expression, f"({expression}) = 1"):
        with suppress(UsageError):
            mask = evaluate_condition(SHOP, condition, "where")
            assert (mask.dtype, mask.shape) == (np.bool_, (4,))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("DESC", [[0], [1], [0], []]),
        ("genres", [[0, 2], [0], [1], []]),
        ("category", [[0, 2], [0], [1], []]),
        ("in_stock", [[1], [0], [], [1]]),
        ("sale", [[], [], [], []]),
    ],
)
def test_items_are_grouped_by_value(column, expected):
    groups = SHOP.group_items(column)
    assert [groups.columns[a:b].tolist() for a, b in zip(*groups[:2], strict=True)] == expected
    assert SHOP.group_items(column.lower()) is groups


@pytest.mark.parametrize(("column", "cause"), [("genre", 'mean "genres"'), ("vector", "embedding")])
def test_invalid_group_column_is_refused(column, cause):
    with pytest.raises(UsageError, match=f"max_per.*{cause}"):
        SHOP.group_items(column)
