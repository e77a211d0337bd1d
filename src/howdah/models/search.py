"""Finding items by their titles."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from howdah.core.errors import UsageError
from howdah.core.ids import UNKNOWN_INDEX, normalize_id, to_collection
from howdah.core.messages import OptionRef, quote_text
from howdah.core.sparse import Array
from howdah.core.types import Ids
from howdah.data.catalog import Catalog
from howdah.data.text_folding import fold_texts
from howdah.models.parameters import ModelParameters

_MAX_WORDS, _MAX_QUERY_LENGTH = 10, 200
_MAX_LISTED_ITEMS = 10
_TITLE_RANK, _ID_RANK, _WORD_RANK, _PREFIX_RANK, _PART_RANK, _NO_MATCH = range(6)
_ARTICLES = "the|an?|l[ae]s?|el|il|der|die|das"
# The year and the inverted article of "Matrix, The (1999)", and the article of "The Matrix".
_AFFIXES = rf"^(?:the|an?)\s+|(?:,\s*(?:{_ARTICLES}))?(?:\s+\([^()]*\))*$"


class _TitleKeys(NamedTuple):
    """Forms of each title without letter case, accents or punctuation."""

    words: pl.Series  # with a space before and after each word
    compact: pl.Series  # without spaces
    name: pl.Series  # also without an article or final parentheses

    @classmethod
    def create(cls, titles: pl.Series) -> _TitleKeys:
        folded = fold_texts(titles).str.replace_all("&", " and ", literal=True)
        separators = r"[^\p{L}\p{M}\p{N}]+"
        words = folded.str.replace_all(separators, " ").str.strip_chars()
        name = folded.str.replace_all(_AFFIXES, "").str.replace_all(separators, "")
        return cls(" " + words + " ", words.str.replace_all(" ", "", literal=True), name)


_title_keys: WeakKeyDictionary[Catalog, _TitleKeys] = WeakKeyDictionary()


def _get_title_keys(catalog: Catalog) -> _TitleKeys:
    if catalog not in _title_keys:
        _title_keys[catalog] = _TitleKeys.create(catalog.titles)
    return _title_keys[catalog]


def replace_titles(parameters: ModelParameters, texts: Ids | None) -> list[str] | None:
    """Return `texts`, with an item's id for each that is no id but its title."""
    if texts is None:
        return None
    items, ids = parameters.items, list(map(normalize_id, to_collection(texts)))
    for position, text in enumerate(ids):
        is_unknown = items.get_index(text) == UNKNOWN_INDEX
        if is_unknown and (index := resolve_title(parameters, text)) is not None:
            ids[position] = items.texts[index]
    return ids


def resolve_title(parameters: ModelParameters, text: str) -> int | None:
    """Return the index of the item titled `text`, if any. Several matches are a UsageError.

    An exact match wins. The next ignores letter case, accents and punctuation, and the last also
    an article and a year.
    """
    if (catalog := parameters.catalog) is None:
        return None
    text = _clean_query(text)
    is_match, query = catalog.titles == text, _TitleKeys.create(pl.Series([text]))
    if not is_match.any() and query.compact.item():
        keys, has_title = _get_title_keys(catalog), catalog.titles != catalog.item_ids
        is_match = has_title & (keys.compact == query.compact)
        if not (is_match.any() or text.isdecimal()):  # a number is more likely an unknown id
            is_match = has_title & (keys.name == query.name) & (keys.name != "")
            if suffix := re.search(r"\([^()]*\)$", text):  # a year that is given must match
                is_match &= catalog.titles.str.contains(suffix[0], literal=True)
    matches = is_match.arg_true().to_list()
    if len(matches) > 1:
        listing = ", ".join(
            f"{quote_text(catalog.item_ids[index])} for {quote_text(catalog.titles[index])}"
            for index in matches[:_MAX_LISTED_ITEMS]
        )
        raise UsageError(
            f"{len(matches):,} items have the title {quote_text(text)}. Give an id: {listing}"
            + ("." if len(matches) <= _MAX_LISTED_ITEMS else ", and so on."),
            value=text,
        )
    return matches[0] if matches else None


class TitleIndex:
    def __init__(self, parameters: ModelParameters) -> None:
        self._catalog = parameters.catalog or Catalog.create_empty(parameters.items.texts)
        self._keys = _get_title_keys(self._catalog)
        self._lowercase_ids = self._catalog.item_ids.str.to_lowercase()

    def search_items(self, text: str, categories: Sequence[str] | None = None) -> Array:
        """Return the items whose titles hold all words or whose id is `text`.

        The order is: the whole title, the id, whole words, starts of words, and parts of words.
        Popular items are first within each group.
        """
        text = _clean_query(text)
        ranks = self._rank_titles(text[:_MAX_QUERY_LENGTH])
        is_id = (self._lowercase_ids == text.lower()).to_numpy()
        ranks[is_id] = np.minimum(ranks[is_id], _ID_RANK)
        if categories:
            if not self._catalog.category_names:
                raise UsageError(t"{OptionRef('category')} needs a catalogue with categories.")
            ranks[~self._catalog.mark_category_items(categories)] = _NO_MATCH
        items = np.flatnonzero(ranks != _NO_MATCH)
        return items[np.argsort(ranks[items], kind="stable")]

    def _rank_titles(self, text: str) -> Array:
        ranks = np.full(len(self._lowercase_ids), _NO_MATCH, np.uint8)
        query = _TitleKeys.create(pl.Series([text]))
        words = sorted(set(query.words.item().split()[:_MAX_WORDS]), key=len, reverse=True)
        if not words:
            ranks[self._catalog.titles.str.contains(text, literal=True).to_numpy()] = _PART_RANK
            return ranks
        titles = pl.DataFrame(self._keys._asdict()).with_row_index()
        for word in words:
            titles = titles.filter(pl.col("compact").str.contains(word, literal=True))
        # With optional spaces, `spiderman` matches `spider man`. Words hold no metacharacters.
        patterns, spaced = [" ?".join(word) for word in words], pl.col("words").str
        is_whole = (pl.col("compact") == query.compact.item()) | (
            pl.col("name") == query.name.item()
        )
        rank = (
            pl.when(is_whole)
            .then(_TITLE_RANK)
            .when(spaced.contains(f" {pattern} ") for pattern in patterns)
            .then(_WORD_RANK)
            .when(spaced.contains(f" {pattern}") for pattern in patterns)
            .then(_PREFIX_RANK)
            .when(spaced.contains(word, literal=True) for word in words)
            .then(_PART_RANK)
            .otherwise(_NO_MATCH)
        )
        ranks[titles["index"].to_numpy()] = titles.select(rank).to_series().to_numpy()
        return ranks


def _clean_query(text: str) -> str:
    return text.strip().encode(errors="replace").decode()  # Polars refuses a lone surrogate
