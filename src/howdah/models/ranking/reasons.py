"""The reasons of ranked lists, as text."""

import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.core.messages import format_count
from howdah.core.sparse import Array
from howdah.models.parameters import ModelParameters
from howdah.models.signals import ReasonKind

MAX_REASONS = 3
_MAX_SHORT_LENGTH = 100
_SECONDS_PER_DAY = 86400
_EPOCH_DAY, _MAX_DAY = datetime.date(1970, 1, 1).toordinal(), datetime.date.max.toordinal()
_NO_DAY = 0
_CONTENT_PREFIX = "described like "
_KINDS = tuple(ReasonKind)


class Reasons(NamedTuple):
    """The largest terms of each entry's score. A missing reason has a contribution of 0."""

    codes: Array  # (list, rank, reason); the kind times the item count, plus the item
    contributions: Array
    repeat_counts: Array | None = None  # (list, rank); how often the user has had the item
    last_times: Array | None = None


def describe_reasons(
    parameters: ModelParameters, reasons: Reasons, row: int
) -> tuple[Array, Array, dict[int, str]]:
    """Return the kinds and items of one list's reasons, flattened, and the texts of some.

    A history item has no text, as its label describes it.
    """
    kinds, items = np.divmod(reasons.codes[row].ravel(), len(parameters.items))
    indices = kinds.nonzero()[0]
    details = [(0, _NO_DAY)] * len(indices)
    if reasons.repeat_counts is not None:
        details = np.column_stack(_get_repeats(parameters, reasons, row))[
            indices // MAX_REASONS
        ].tolist()
    texts = {
        index: (
            f"{_CONTENT_PREFIX}{parameters.labels[int(items[index])]}"
            if kind == ReasonKind.CONTENT
            else _format_reason(parameters, _KINDS[kind], *detail)
        )
        for index, kind, detail in zip(
            indices.tolist(), kinds[indices].tolist(), details, strict=True
        )
    }
    return kinds, items, texts


def build_reason_column(parameters: ModelParameters, reasons: Reasons, mask: Array) -> pl.Series:
    """Return a list for each marked entry: of text under `blend`, and otherwise of labels."""
    labels = _get_labels(parameters)
    codes, counts = reasons.codes[mask], np.count_nonzero(reasons.contributions[mask], axis=1)
    if not len(codes):
        return pl.Series([], dtype=pl.List(labels.dtype))
    if len(mask) == 1 and len(codes) <= _MAX_SHORT_LENGTH:
        return _build_short_column(parameters, reasons, labels, counts.tolist())
    item_count = len(labels)
    is_content = codes // item_count == ReasonKind.CONTENT
    if (is_text := (codes >= item_count) & ~is_content).any():
        keys = (codes[is_text] // item_count).astype(np.int64) << 56
        if reasons.repeat_counts is not None:
            repeat_counts, days = _get_repeats(parameters, reasons, mask)
            details = (repeat_counts << 24 | days)[np.nonzero(is_text)[0]]
            keys |= details * (keys >> 56 == ReasonKind.REPEAT)
        keys, indices = np.unique(keys, return_inverse=True)
        texts = [
            _format_reason(parameters, _KINDS[key >> 56], key >> 24 & 0xFFFFFFFF, key & 0xFFFFFF)
            for key in keys.tolist()
        ]
        codes[is_text] = len(labels) + indices
        labels = labels.clone().append(pl.Series(texts, dtype=pl.String))
    if is_content.any():
        items, indices = np.unique(codes[is_content] % item_count, return_inverse=True)
        codes[is_content] = len(labels) + indices
        labels = labels.clone().append(_CONTENT_PREFIX + labels.gather(items))
    padded = labels.gather(codes.ravel()).reshape(codes.shape).cast(pl.List(labels.dtype))
    if counts.min() == MAX_REASONS:
        return padded
    frame = pl.DataFrame({"labels": padded, "count": counts})
    return frame.select(pl.col("labels").list.head(pl.col("count"))).to_series()


def _build_short_column(
    parameters: ModelParameters, reasons: Reasons, labels: pl.Series, counts: list[int]
) -> pl.Series:
    """For one short list, this takes a quarter of the time of Polars' list expressions."""
    _, items, texts = describe_reasons(parameters, reasons, 0)
    padded = labels[pl.Series(values=items)]
    if texts:
        values = [texts.get(index, label) for index, label in enumerate(padded.to_list())]
        padded = pl.Series(values=values, dtype=pl.String)
    lists = [padded.slice(MAX_REASONS * index, count) for index, count in enumerate(counts)]
    return pl.Series(values=lists)  # with a dtype, Polars would convert each element


def _get_labels(parameters: ModelParameters) -> pl.Series:
    """A model whose reasons can be text has text in every list, so that columns keep one type."""
    if not parameters.blend or parameters.catalog:
        return parameters.labels
    return parameters.items.texts


def _get_repeats(
    parameters: ModelParameters, reasons: Reasons, entries: int | Array
) -> tuple[Array, Array]:
    """Return how often the user has had each entry's item, and the ordinal of the last day."""
    assert reasons.repeat_counts is not None and reasons.last_times is not None
    days = np.floor(reasons.last_times[entries] / _SECONDS_PER_DAY) + _EPOCH_DAY
    is_date = (days > _NO_DAY) & (days <= _MAX_DAY) & (not parameters.metadata.has_positions)
    return reasons.repeat_counts[entries], np.where(is_date, days, _NO_DAY).astype(np.int64)


def _format_reason(parameters: ModelParameters, kind: ReasonKind, count: int, day: int) -> str:
    if kind == ReasonKind.TRENDING:
        return "trending" if parameters.blend and parameters.blend.is_timed else "popular"
    if kind == ReasonKind.BROWSED:
        return "browsed before"
    date = f", last on {datetime.date.fromordinal(day)}" if day != _NO_DAY else ""
    return f"bought before ({format_count(count, 'time')}{date})"
