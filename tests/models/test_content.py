"""Text vectors and their neighbors, compared with dense NumPy."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from howdah.compute import vector_search
from howdah.core.errors import DataError, UsageError
from howdah.core.parallel import use_threads
from howdah.data.catalog import Catalog
from howdah.models.algorithms import content
from howdah.models.algorithms.content import find_content_neighbors, vectorize_items

from helpers.dense import to_dense

ITEM_COUNT, CANDIDATE_COUNT, K = 900, 800, 10


def vectorize_columns(**columns):
    frame = pl.DataFrame(columns)
    catalog = Catalog.create_empty(pl.int_range(frame.height, eager=True).cast(pl.String))
    return vectorize_items(replace(catalog, attributes=frame), list(columns))


def create_items(kind):
    """Return a column with empty and repeated values, and its exact cosines."""
    rng = np.random.default_rng(0)
    if kind == "text":
        words = [rng.zipf(1.3, rng.integers(7)) % 500 for _ in range(ITEM_COUNT)]
        column = [" ".join(f"w{word}" for word in row) for row in words]
        vectors = np.zeros((ITEM_COUNT, 500))
        for row, row_words in enumerate(words):
            for word, count in Counter(row_words).items():
                vectors[row, word] = 1 + np.log(count)
        vectors *= 1 + np.log((1 + ITEM_COUNT) / (1 + (vectors > 0).sum(0)))
    else:
        vectors = rng.normal(size=(30, 19))[rng.integers(30, size=ITEM_COUNT)]
        vectors += 0.4 * rng.normal(size=vectors.shape)
        vectors[100:130], vectors[::50] = vectors[1], 0
        rows = [row.tolist() if row.any() else None for row in vectors]
        column = pl.Series(rows, dtype=pl.Array(pl.Float32, 19))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    cosines = vectors @ vectors[:CANDIDATE_COUNT].T
    np.fill_diagonal(cosines, 0)
    return column, cosines


def get_entries(matrix):
    spans = map(slice, matrix.starts, matrix.stops, strict=True)
    return [list(zip(-matrix.values[s], matrix.columns[s], strict=True)) for s in spans]


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("kind", ["text", "embedding"])
def test_neighbors_match_dense_cosines(kind, is_exact, monkeypatch):
    if not is_exact:
        monkeypatch.setattr(vector_search, "_TOTAL_BUDGET", 0)
        monkeypatch.setattr(vector_search, "_MIN_POSTINGS_BUDGET", 100)
        monkeypatch.setattr(vector_search, "_MIN_VECTOR_BUDGET", 100)
        monkeypatch.setattr(content, "_BATCH_BYTES", 3000)
    column, cosines = create_items(kind)
    vectors = vectorize_columns(text=column)
    neighbors = find_content_neighbors(vectors, slice(None), CANDIDATE_COUNT, K)
    actual = to_dense(neighbors, CANDIDATE_COUNT)
    np.testing.assert_allclose(actual, cosines * (actual != 0), atol=1e-5)
    best = np.sort(cosines.clip(0))[:, -K:]
    if is_exact:
        np.testing.assert_allclose(np.sort(actual)[:, -K:], best, atol=1e-5)
    assert actual.sum() > 0.97 * best.sum()
    entries = get_entries(neighbors)
    assert entries == [sorted(set(row)) for row in entries]
    with use_threads(1):
        for span in (slice(5, 77), slice(790, ITEM_COUNT), slice(3, 3)):
            part = find_content_neighbors(vectors, span, CANDIDATE_COUNT, K)
            assert get_entries(part) == entries[span]


@pytest.mark.parametrize("column", [["mug"] * 6, pl.Series(np.ones((6, 3), np.float32))])
def test_ties_go_to_lower_indices(column):
    vectors = vectorize_columns(text=column)
    assert find_content_neighbors(vectors, slice(1, 2), 5, 3).columns.tolist() == [0, 2, 3]
    assert find_content_neighbors(vectors, slice(None), 1, 99).lengths.tolist() == [0, *[1] * 5]


@pytest.mark.parametrize(
    ("text", "similar", "unrelated"),
    [
        ("CAFÉ crème", "cafe", "caf"),
        ("Straße", "STRASSE", "strass"),
        ("красная кружка", "Кружка", "круг"),
        ("无线蓝牙耳机", "蓝牙音箱", "牙线"),
        ("新型iPhone用", "iphone case", "phone"),
        ("赤いマグカップ", "ｶｯﾌﾟ麺", "プリン"),
        ("茶", "茶 set", "水"),
        ("เสื้อยืดสีแดง", "กางเกงสีแดง", "หมวก"),
        ("लाल किताब", "किताब", "कि"),
        ("<b>mug</b> &amp;", "mug", "<b>pen</b> &amp;"),
    ],
)
def test_text_in_any_script_finds_shared_words(text, similar, unrelated):
    vectors = vectorize_columns(text=[text, unrelated, similar, None])
    neighbors = find_content_neighbors(vectors, slice(1), 4, 3).to_contiguous()
    assert neighbors.columns.tolist() == [2]


def test_columns_of_any_type_are_joined():
    vectors = vectorize_columns(tags=[["a", "b"], None, ["c"]], year=[1995, 1995, None])
    assert vectors.lengths.tolist() == [3, 1, 1]


def test_unusable_columns_are_refused():
    with pytest.raises(UsageError, match="one embedding column"):
        vectorize_columns(text=["a"], vector=pl.Series(np.ones((1, 3), np.float32)))
    with pytest.raises(DataError, match='no item has a word in "text"'):
        vectorize_columns(text=[None, "?"])
