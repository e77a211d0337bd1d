"""Fresh rows, added to a fitted model."""

from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import howdah
from howdah.data.indexer import reindex_items
from howdah.data.log_loader import load_log
from howdah.models.histories import Histories, build_history_rows, build_sequences

from helpers.inputs import write_file
from helpers.sequences import create_ordered_log

LOG = create_ordered_log(3, 150, 30).with_columns(pl.col("user").cast(str))
LOG = LOG.with_columns(rating=pl.col("time") % 5 + 1.0, quantity=pl.col("time") % 3 + 1.0)
LAST_TIME = LOG["time"].max()


@pytest.fixture(
    scope="module",
    params=[
        {"value_column": "rating"},
        {"value_column": "quantity", "target_event": "buy"},
        {"value_column": "rating", "model": "knn"},
    ],
    ids=str,
)
def model(request):
    return howdah.fit(LOG, **request.param)


def replace_histories(model, frame):
    """Return the model with histories built from a whole log, and its weights unchanged."""
    fitted, parameters = model._fitted, model._fitted.parameters
    keep_events = bool(parameters.weighting.event_kinds)
    log = load_log(fitted.engine, frame, parameters.metadata.options, keep_events=keep_events)
    log = reindex_items(log.get_only_partition(), parameters.items)
    rows = build_history_rows(log, parameters.weighting)
    rows = rows._replace(sequences=build_sequences(log, rows.matrix.values, parameters.weighting))
    histories = fitted.engine.distribute([Histories(log.users, rows)])
    return howdah.Model(replace(fitted, histories=histories))


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["1", "2", "new"]),
            st.integers(0, 29),
            st.integers(LAST_TIME + 1, LAST_TIME + 3),
            st.sampled_from(["buy", "view"]),
            st.sampled_from([None, 3.0, 5.0]),
            st.sampled_from([1.0, 4.0]),
        ),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_events_give_the_lists_of_histories_that_held_them(model, rows, keep_seen):
    events = pl.DataFrame(rows, LOG.schema, orient="row")
    # The earlier rows of a disliked item are not stored, so they do not return if it is liked.
    disliked = LOG.filter(pl.col("rating") <= 2).select("user", "item")
    events = events.join(disliked.with_columns(rating=3.0), ["user", "item", "rating"], "anti")
    events = events.join(disliked.with_columns(rating=5.0), ["user", "item", "rating"], "anti")
    options = {"users": ["1", "2", "new"], "keep_seen": keep_seen, "horizon": "next"}
    expected = replace_histories(model, pl.concat([LOG, events])).recommend(**options)
    assert_frame_equal(model.recommend(events=events, **options), expected)


def test_history_is_events_in_the_order_given():
    model = howdah.fit(LOG.select("user", "item", "time"))
    events = pl.DataFrame(
        {"user": "1", "item": [9, 4, 9], "time": [LAST_TIME + n for n in (1, 2, 3)]}
    )
    assert_frame_equal(
        *(model.recommend(users="1", **o) for o in ({"events": events}, {"history": [9, 4, 9]}))
    )


def test_command_adds_new_users_and_reports_unknown_items(cli):
    LOG.select("user", "item", "time").write_csv("log.csv")
    cli("fit log.csv -o model")
    write_file("events.csv", "user,item\nnew,5\nother,no such item\n")
    result = cli("recommend model --events events.csv -n 1 --horizon next")
    assert len(result.rows) == 1 + 152
    assert ["new", "6"] in [row[:2] for row in result.rows]
    assert "1 row whose item the model lacks" in result.err
    write_file("renamed.csv", "b;a\n5;new\nno such item;other\n")
    flags = "--events renamed.csv --user-column a --item-column b -n 1 --horizon next"
    assert cli("recommend model", flags).out == result.out
    for empty in ("", "user,item,time\n"):
        assert (
            cli("recommend model --events", write_file("e.csv", empty)).out
            == cli("recommend model").out
        )
