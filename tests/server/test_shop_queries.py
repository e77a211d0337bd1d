"""/together, /trending, /rank and /audience equal the library."""

import pytest

import howdah

from helpers.serving import run_server
from helpers.shop import write_shop

CANDIDATES = ["x", "P18", "P01", "P09", "P01", "P23"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    write_shop(directory)
    model = howdah.fit(directory / "orders.csv", catalog=directory / "products.csv", exclude="P03")
    model.save(directory / "shop.howdah")
    with run_server(directory, directory / "shop.howdah", "--workers", 1) as server:
        yield model, server.client


def assert_entries_equal(entries, frame, **renamed):
    assert frame.height
    for name in frame.columns:
        if key := renamed.get(name, name):
            expected = frame[name].to_list()
            is_float = frame[name].dtype.is_float()
            assert [e[key] for e in entries] == (pytest.approx(expected) if is_float else expected)


def fetch_both_ways(client, path, **values):
    reply = client.get(path, params=values).raise_for_status().json()
    assert client.post(path, json=values).json() == reply
    return reply


@pytest.mark.parametrize("rules", [{}, {"where": "price < 30", "n": 2, "offset": 1}])
def test_routes_equal_the_library(rules, shop):
    model, client = shop
    reply = fetch_both_ways(client, "/together", item=["P01", "P08", "x"], sort="count", **rules)
    expected = model.together(["P01", "P08"], sort="count", **rules)
    assert_entries_equal(reply["items"], expected, item="cart_item", together="item")
    assert reply["unknown_items"] == ["x"]
    assert "P03" not in expected["together"]
    for options in ({}, {"rising": True, "window": "30d"}, {}):
        reply = fetch_both_ways(client, "/trending", **options, **rules)
        assert_entries_equal(reply["items"], model.trending(**options, **rules))
    reply = fetch_both_ways(client, "/rank", user="1001", candidates=CANDIDATES, **rules)
    assert_entries_equal(reply["items"], model.rank(CANDIDATES, users="1001", **rules), user=None)
    assert reply["unknown_items"] == ["x"]
    item = expected["together"][0]
    reply = client.get("/audience", params={"item": item, **rules}).json()
    assert_entries_equal(reply["users"], model.audience(item, **rules), item=None, title=None)


def test_rank_batch_has_shared_and_own_candidates(shop):
    _, client = shop
    batch = [{"user": "1000"}, {"history": ["P22"], "candidates": ["P02", "P23"]}]
    body = {"batch": batch, "candidates": ["P23", "P02", "P03"], "explain": True}
    lists = client.post("/rank", json=body).json()["lists"]
    actual = [[entry["item"] for entry in listing["items"]] for listing in lists]
    assert actual == [["P02", "P23"], ["P23", "P02"]]
    assert lists[1]["items"][0]["because"][0]["item"] == "P22"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/together", 422),
        ("/together?item=x", 404),
        ("/together?item=", 404),
        ("/together?item=P01&min_count=0", 422),
        ("/together?item=P01&offset=1000", 200),
        ("/trending?window=soon", 422),
        ("/trending?keep_seen=true", 422),
        ("/rank?user=1000", 422),
        ("/rank?user=01000&candidates=P01", 404),
        ("/rank?candidates=", 200),
        ("/audience?item=x", 404),
        ("/audience?item=P01&offset=1000", 200),
        ("/audience?item=P03", 200),
    ],
)
def test_status_of_invalid_and_empty_requests(path, status, shop):
    assert shop[1].get(path).status_code == status


def test_rank_batch_is_limited(shop):
    body = {"batch": [{}] * 1000, "candidates": list(map(str, range(101)))}
    assert shop[1].post("/rank", json=body).status_code == 422
