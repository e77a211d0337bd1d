"""Items that are only in the catalog, on every engine and through a saved model."""

from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import howdah
from howdah.core.options import ListOptions
from howdah.models.algorithms import item_matrix
from howdah.models.queries import rank_for_user
from howdah.models.ranking.reasons import describe_reasons
from howdah.models.ranking.rules import compile_rules
from howdah.models.signals import ReasonKind

from helpers.engines import ENGINE_NAMES, sort_lists
from helpers.new_items import NEW_ITEMS, create_shop

SOURCE = "log.csv --catalog catalog.csv --catalog-text text"
partitioned = pytest.mark.parametrize("engine", ENGINE_NAMES[1:], indirect=True)


def write_shop(*, is_timed=False):
    log, catalog = create_shop(is_timed=is_timed)
    log.write_csv("log.csv")
    catalog.write_csv("catalog.csv")
    Path("new.txt").write_text("\n".join(map(str, NEW_ITEMS)))


@partitioned
def test_partitioned_lists_match(engine, monkeypatch):
    if engine.name != "spark":  # where each block is a slow task
        monkeypatch.setattr(item_matrix, "BLOCK_ENTRIES", 5000)
    write_shop(is_timed=True)
    engine.assert_matches_one_partition("recommend", SOURCE, "--only new.txt --explain")


@pytest.mark.parametrize("engine", ["three partitions"], indirect=True)
def test_partitioned_similar_items_match(engine):
    write_shop()
    engine.assert_matches_one_partition("similar", SOURCE, check_row_order=True)


@pytest.mark.parametrize("engine", ENGINE_NAMES[:2], indirect=True)
def test_saved_model_matches(engine):
    write_shop()
    model = engine.fit("log.csv", catalog="catalog.csv", catalog_text="text")
    model.save("shop.model")
    loaded = howdah.load("shop.model")
    for query in (
        lambda model: model.recommend(only=NEW_ITEMS, explain=True),
        lambda model: model.recommend(history=NEW_ITEMS[:2]),
        lambda model: model.similar(),
    ):
        assert_frame_equal(sort_lists(query(loaded)), sort_lists(query(model)))


def test_similar_on_a_log_matches_a_saved_model(cli):
    write_shop(is_timed=True)
    cli("fit", SOURCE, "-o shop.model")
    assert cli("similar", SOURCE).rows == cli("similar shop.model").rows


def test_reasons_name_the_history_item(cli):
    write_shop()
    for query in (
        "recommend --history 150",
        "recommend --history 0 --only new.txt",
        "similar --item 150",
    ):
        command, _, item, *_ = query.split()
        rows = cli(command, SOURCE, query.removeprefix(command), "-n 3 --explain").rows[1:]
        assert len(rows) == 3
        assert all(f"described like Product {item}" in "\t".join(row) for row in rows)


def test_single_list_has_the_reasons_of_the_table():
    write_shop()
    model = howdah.fit("log.csv", catalog="catalog.csv", catalog_text="text")
    parameters = model._fitted.parameters
    rules = compile_rules(parameters, ListOptions(n=1), explain=True)
    reasons = rank_for_user(model._fitted, rules, None, [150]).lists.reasons
    kinds, items, texts = describe_reasons(parameters, reasons, 0)
    (index,) = (kinds == ReasonKind.CONTENT).nonzero()[0]
    assert parameters.items.texts[int(items[index])] == "150"
    assert texts[index] == "described like Product 150"
    assert model.recommend(history=[150], n=1, explain=True)[0, -1][int(index)] == texts[index]


def test_fresh_events_may_name_new_items(cli):
    write_shop()
    Path("events.csv").write_text("user,item\n999,150\n")
    fresh = cli("recommend", SOURCE, "--events events.csv --user 999").rows
    given = cli("recommend", SOURCE, "--history 150").rows
    assert [row[1:] for row in fresh] == [row[1:] for row in given]
