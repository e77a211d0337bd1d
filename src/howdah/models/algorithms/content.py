"""Vectors of the items' catalog text or embeddings, and each item's nearest items by cosine."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import count_keys
from howdah.compute.vector_search import normalize_rows, search_dense_vectors, search_sparse_vectors
from howdah.core.errors import DataError, UsageError
from howdah.core.messages import OptionRef, format_names
from howdah.core.parallel import map_ordered
from howdah.core.sparse import Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.id_encoder import IdEncoder
from howdah.data.text_folding import fold_texts

# A row of unit length for each item, or of zeros for an item without text or an embedding.
type ItemVectors = SparseMatrix | Array

# The scripts that have no spaces between words, and Hangul, which attaches particles to them.
_UNSEGMENTED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}]&&\w]"
)
_WORD = rf"[\w--{_UNSEGMENTED}]+"
_MARKUP = r"</?[a-z][^<>]{0,500}>|&(?:[a-z]{2,6}|#[0-9]{2,5});"
_BATCH_BYTES = 1 << 21


def vectorize_items(catalog: Catalog, columns: Sequence[str]) -> ItemVectors:
    """Return the TF-IDF vectors of the text in `columns`, or those of one embedding column.

    A term's weight is (1 + ln count) * (1 + ln((1 + items) / (1 + items with the term))).
    """
    attributes = [catalog.get_attribute(column, "catalog_text") for column in columns]
    names = format_names([attribute.name for attribute in attributes])
    if any(attribute.dtype == pl.Array for attribute in attributes):
        if len(attributes) > 1:
            raise UsageError(
                t"{OptionRef('catalog_text')} takes text columns or one embedding column, but "
                t"not {names} together."
            )
        return _normalize_embeddings(attributes[0])
    texts = [
        pl.lit(column.list.join(" ") if column.dtype == pl.List else column.cast(pl.String))
        for column in attributes
    ]
    joined = pl.select(pl.concat_str(texts, separator=" ", ignore_nulls=True)).to_series()
    vectors = _vectorize_texts(joined)
    if not len(vectors.columns):
        raise DataError(t"{OptionRef('catalog_text')}: no item has a word in {names}.")
    return vectors


def find_content_neighbors(
    vectors: ItemVectors, sources: slice, candidate_count: int, k: int
) -> SparseMatrix:
    """Return each source's `k` nearest other items among the first `candidate_count`.

    A row has positive float32 cosines in descending order, and ties by ascending index. It does not
    depend on `sources`. See compute/vector_search.py for the approximation.
    """
    item_count = vectors.row_count if isinstance(vectors, SparseMatrix) else len(vectors)
    rows, candidate_count = range(item_count)[sources], min(candidate_count, item_count)
    if not (rows and candidate_count and k):
        return SparseMatrix.create_empty(len(rows))
    if isinstance(vectors, SparseMatrix):
        return search_sparse_vectors(vectors, rows, candidate_count, min(k, candidate_count))
    return search_dense_vectors(vectors, rows, candidate_count, min(k, candidate_count))


def _normalize_embeddings(column: pl.Series) -> Array:
    vectors = np.array(column.to_numpy(), np.float32, order="C")
    vectors[column.is_null().to_numpy()] = 0
    normalize_rows(vectors)
    return vectors


def _vectorize_texts(texts: pl.Series) -> SparseMatrix:
    sizes = np.cumsum(texts.str.len_bytes().to_numpy(), dtype=np.int64) // _BATCH_BYTES
    bounds = [0, *(np.flatnonzero(np.diff(sizes)) + 1).tolist(), len(texts)]
    batches = [texts[start:stop] for start, stop in pairwise(bounds)]
    encoder, parts, lengths = IdEncoder(), [], []
    for batch, terms in zip(batches, map_ordered(_extract_terms, batches), strict=True):
        if terms.height:
            parts.append(encoder.encode(terms["term"]))
        lengths.append(np.bincount(terms["row"].to_numpy(), minlength=len(batch)))
    if not parts:
        return SparseMatrix.create_empty(len(texts))
    codes, vocabulary = encoder.finish(parts)
    occurrences = SparseMatrix.from_lengths(np.concatenate(lengths), codes)
    spans = [slice(start, stop) for start, stop in pairwise(bounds)]
    vectors = SparseMatrix.stack_rows(
        list(map_ordered(_count_terms, map(occurrences.select_rows, spans)))
    )
    frequencies = count_keys(vectors.columns, len(vocabulary))
    keys = pl.DataFrame({"frequency": frequencies, "term": vocabulary})
    order = keys.select(pl.arg_sort_by("frequency", "term")).to_series().to_numpy()
    term_indices = np.argsort(order).astype(np.uint32)
    inverse_frequencies = 1 + np.log((1 + len(texts)) / (1 + frequencies))
    for span in spans:
        _weigh_terms(vectors.select_rows(span), term_indices, inverse_frequencies)
    return vectors


def _count_terms(batch: SparseMatrix) -> SparseMatrix:
    """Return the count of each distinct column in each of the adjacent rows of `batch`."""
    codes = batch.columns[batch.starts[0] : batch.stops[-1]]
    keys, counts = np.unique(
        batch.get_row_indices().astype(np.int64) << 32 | codes, return_counts=True
    )
    lengths = np.bincount(keys >> 32, minlength=batch.row_count)
    return SparseMatrix.from_lengths(lengths, keys.astype(np.uint32), counts.astype(np.float32))


def _weigh_terms(batch: SparseMatrix, term_indices: Array, inverse_frequencies: Array) -> None:
    """Replace codes and counts with sorted term indices and normalized weights, in place."""
    entries, rows = slice(batch.starts[0], batch.stops[-1]), batch.get_row_indices()
    order = np.argsort(rows.astype(np.int64) << 32 | term_indices[batch.columns[entries]])
    codes = batch.columns[entries][order]
    weights = (1 + np.log(batch.values[entries][order])) * inverse_frequencies[codes]
    batch.columns[entries] = term_indices[codes]
    batch.values[entries] = weights / np.sqrt(np.bincount(rows, weights**2))[rows]


def _extract_terms(texts: pl.Series) -> pl.DataFrame:
    """Return the `row` and `term` of each occurrence, sorted by row."""
    folded = fold_texts(texts).str.replace_all(_MARKUP, " ")
    frame = folded.to_frame("term").with_row_index("row")

    def extract_matches(source: pl.DataFrame, pattern: str, offset: int = 0) -> pl.DataFrame:
        text = pl.col("term").str.slice(offset) if offset else pl.col("term")
        return source.with_columns(text.str.extract_all(pattern)).explode("term").drop_nulls()

    is_ascii = pl.col("term").str.len_bytes() == pl.col("term").str.len_chars()
    runs = extract_matches(frame.filter(~is_ascii), f"{_UNSEGMENTED}+")
    # Matches do not overlap, so the bigrams at even and at odd offsets are extracted separately.
    bigrams = [extract_matches(runs, "..|^.$"), extract_matches(runs, "..", 1)]
    terms = pl.concat([extract_matches(frame, _WORD), *bigrams])
    return terms if runs.is_empty() else terms.sort("row")
