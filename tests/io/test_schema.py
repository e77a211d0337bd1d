"""Schema inference as a pure function of a sample."""

import pytest

from howdah.core.errors import DataError
from howdah.core.options import ReadOptions
from howdah.io.inference.column_names import is_rating
from howdah.io.inference.sample import TableSample
from howdah.io.inference.schema import SchemaColumn, infer_part_schema, infer_schema

ID_ROLES = ("user", "item")


def create_sample(header, *lines):
    rows = [line.split(",") for line in lines]
    return TableSample("log", header and header.split(","), rows, len(rows[0]), ",")


@pytest.mark.parametrize(
    ("sample", "options", "expected"),
    [
        (
            create_sample("Rating,Movie Id,userId", "4,7,1"),
            {},
            {"value": (0, "name"), "item": (1, "name"), "user": (2, "name")},
        ),
        (
            create_sample("user,item,a,rating", "1,2,3,4"),
            {"user_column": "A", "value_column": 1},
            {"user": (2, "option"), "value": (0, "option"), "item": (1, "name")},
        ),
        (
            create_sample("wer,was,wie,wann", "1,2,3,2024-01-31"),
            {},
            {
                "user": (0, "position"),
                "item": (1, "position"),
                "time": (3, "content"),
            },
        ),
        (
            create_sample(None, "1,Doom,play,27.5,881250949"),
            {},
            {
                "user": (0, "position"),
                "item": (1, "position"),
                "event": (2, "content"),
                "value": (3, "content"),
                "time": (4, "content"),
            },
        ),
        (
            create_sample(None, "1,2,"),
            {},
            {"user": (0, "position"), "item": (1, "position"), "value": (2, "position")},
        ),
        (
            create_sample("user,item,price", "1,2,9.99"),
            {},
            {"user": (0, "name"), "item": (1, "name")},
        ),
    ],
)
def test_schema_records_the_column_and_evidence_of_each_role(sample, options, expected):
    columns = infer_schema(sample, ReadOptions(**options), ID_ROLES).columns
    assert {role: (column.index, column.evidence) for role, column in columns.items()} == expected


def test_required_roles_change_the_schema_but_not_the_sample():
    sample = create_sample(None, "1,2,funny")
    before = infer_schema(sample, ReadOptions(), ID_ROLES)
    tag_schema = infer_schema(sample, ReadOptions(), ("item", "tag"))
    assert before.columns["event"] == SchemaColumn(2, "column 3", "content")
    assert tag_schema.columns["tag"] == SchemaColumn(2, "column 3", "content")
    assert "event" not in tag_schema.columns
    assert infer_schema(sample, ReadOptions(), ID_ROLES) == before


def test_part_without_a_header_inherits_columns_and_evidence():
    reference = infer_schema(create_sample("rating,item,user", "4,a,1"), ReadOptions(), ID_ROLES)
    schema = infer_part_schema(create_sample(None, "5,b,2"), ReadOptions(), ID_ROLES, reference)
    assert schema.columns["user"] == SchemaColumn(2, "column 3", "name")


@pytest.mark.parametrize(
    ("header", "options", "option_names", "value"),
    [
        ("user_id,customer_id,item,d,e,f", {}, ("user_column",), None),
        ("a,b,c,d,e,f", {}, ("user_column", "item_column"), None),
        ("a,b,c,d,e,f", {"item_column": "sku"}, ("item_column",), "sku"),
        ("a,b,c,d,e,f", {"time_column": 7}, ("time_column",), 7),
        (
            "a,b,c,d,e,f",
            {"user_column": 1, "item_column": "a"},
            ("user_column", "item_column"),
            "a",
        ),
    ],
)
def test_inference_error_has_the_source_options_and_value(header, options, option_names, value):
    with pytest.raises(DataError) as raised:
        infer_schema(create_sample(header, "1,2,3,4,5,6"), ReadOptions(**options), ID_ROLES)
    error = raised.value
    assert (error.source, error.options, error.value) == ("log", option_names, value)


def test_rating_names_exclude_amounts():
    assert all(map(is_rating, ["Book-Rating", "Stars (1-5)", "overall", "Bewertung", "评分"]))
    assert not any(map(is_rating, ["plays", "rating_count", "start", "value", "column 3"]))
