"""Finding items by their titles."""

from types import SimpleNamespace

import polars as pl
import pytest

from howdah.core.errors import UsageError
from howdah.core.ids import IdMap
from howdah.models.search import TitleIndex, resolve_title

from helpers.catalogs import read_catalog

TITLES = {  # by descending popularity
    "a1": "Titanic (1997)",
    "a2": "Spider-Man 2 (2004)",
    "a3": "Wall Street (1987)",
    "a4": "It's a Wonderful Life (1946)",
    "a5": "Some Like It Hot (1959)",
    "a6": "Ocean's Eleven (2001)",
    "a7": "Spider-Man (2002)",
    "a8": "WALL·E (2008)",
    "a9": "Matrix Reloaded, The (2003)",
    "b1": "Matrix, The (1999)",
    "b2": "It (2017)",
    "b3": "Ocean's Eleven (1960)",
    "b4": "Misérables, Les (1995)",
    "b5": "Fast & Furious (2009)",
    "b6": "Taxi Tour",
    "b7": "300 (2007)",
    "b8": "TAXI TOUR!",
    "Sku-X": None,
}
FRAME = pl.DataFrame(
    {"id": [*TITLES], "title": [*TITLES.values()], "genre": ["Old"] * 9 + ["New"] * 9}
)
PARAMETERS = SimpleNamespace(catalog=read_catalog(FRAME, FRAME["id"]), items=IdMap(FRAME["id"]))


def search_ids(text, categories=None):
    return FRAME["id"].gather(TitleIndex(PARAMETERS).search_items(text, categories)).to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ocean\u2019s eleven", ["a6", "b3"]),
        ("oceans eleven", ["a6", "b3"]),
        ("1960 OCEAN", ["b3"]),
        ("spiderman", ["a7", "a2"]),
        ("wall-e", ["a8", "a3"]),
        ("it", ["b2", "a5", "a4", "a1"]),
        ("the matrix", ["b1", "a9"]),
        ("les miserables", ["b4"]),
        ("fast and furious", ["b5"]),
        ("A7", ["a7"]),
        ("sku-x", ["Sku-X"]),
        ("!", ["b8"]),
        ("(.*\ud800", []),
        (" ", [*TITLES]),
    ],
    ids=ascii,
)
def test_search_puts_the_best_match_first(text, expected):
    assert search_ids(text) == expected


def test_category_filters_titles_and_ids():
    assert (search_ids("it", ["old"]), search_ids("a7", ["New"])) == (["a5", "a4", "a1"], [])


def test_search_without_a_catalog_matches_ids():
    index = TitleIndex(SimpleNamespace(catalog=None, items=IdMap(pl.Series(["Oat milk", "Milk"]))))
    assert index.search_items("milk").tolist() == [1, 0]
    with pytest.raises(UsageError, match="needs a catalogue"):
        index.search_items("milk", ["Dairy"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Taxi Tour", "b6"),
        ("oceans eleven 1960", "b3"),
        ("miserables, les (1995)", "b4"),
        ("The Matrix", "b1"),
        ("The Matrix (1999)", "b1"),
        *((text, None) for text in ("Titanic (1953)", "Titan", "300", "skux", "?")),
    ],
)
def test_title_resolves_to_one_item(text, expected):
    index = resolve_title(PARAMETERS, text)
    assert (index if index is None else FRAME["id"][index]) == expected


@pytest.mark.parametrize(
    ("text", "listing"), [("taxi tour", '"b6" for "Taxi Tour", "b8"'), ("Ocean's Eleven", "1960")]
)
def test_ambiguous_title_lists_the_items(text, listing):
    with pytest.raises(UsageError, match=listing):
        resolve_title(PARAMETERS, text)
