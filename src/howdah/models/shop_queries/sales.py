"""The rows of a log that `together` and `trending` count, grouped by user and by basket."""

from dataclasses import replace

import numpy as np
import polars as pl

from howdah.compute.kernels.sequences import TARGET_KIND
from howdah.compute.sparse_ops import group_by_key
from howdah.core.ids import IdMap
from howdah.core.options import ModelOptions
from howdah.core.sparse import NO_ROWS, NO_VALUES, Array, SparseMatrix
from howdah.data.catalog import Catalog
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.log_rows import NO_BASKET_ID
from howdah.data.protocols import Dataset
from howdah.data.times import find_time_range
from howdah.models.histories import Histories, HistoryRows
from howdah.models.model import FittedModel, Sales
from howdah.models.parameters import ModelParameters, RowBlock
from howdah.models.weighting import Weighting, fit_weighting

_CREDIT_NOTE_ID = r"^[Cc]\d+$"
_RETURN_TOLERANCE = 1e-6  # relative to a line's amount, which was rounded to float32


def get_sales(model: FittedModel) -> Dataset[Sales]:
    """A model of format 1 has only its histories."""

    def convert_histories(histories: Histories) -> Sales:
        matrix = histories.rows.matrix
        return Sales(matrix.with_values(NO_VALUES).filter_entries(matrix.values > 0))

    return model.sales or model.histories.map(convert_histories)


def get_baskets(model: FittedModel) -> Dataset[SparseMatrix]:
    """No basket is empty or repeats an item. Without a basket column, each user is a basket."""

    def merge_user_rows(sales: Sales) -> SparseMatrix:
        matrix = sales.matrix.filter_entries(sales.matrix.mark_first_occurrences())
        return matrix.select_rows(np.flatnonzero(matrix.lengths))

    return model.baskets or get_sales(model).map(merge_user_rows)


def create_counting_model(
    log: PartitionedLog, options: ModelOptions, catalog: Catalog | None
) -> FittedModel:
    """Return a model without weights or histories, whose items the rules can be applied to."""
    items = IdMap(catalog.item_ids, log.items.dtype) if catalog else log.items
    popularity = np.pad(log.user_counts.astype(float), (0, len(items) - len(log.items)))
    weighting = fit_weighting(log, options, "percentile")
    parameters = ModelParameters(
        options, items, popularity, catalog=catalog, weighting=weighting, metadata=log.metadata
    )
    weights = log.engine.distribute([RowBlock(0, SparseMatrix.create_empty(len(items)))])
    histories = log.partitions.map(lambda _: Histories(IdMap.create_empty(), HistoryRows(NO_ROWS)))
    return FittedModel(log.engine, parameters, weights, histories, log.user_count, log.user_dtype)


def add_sales(model: FittedModel, log: PartitionedLog) -> FittedModel:
    """Every algorithm counts the same rows, so the dislikes are those that `ridge` would have."""
    weighting = model.parameters.weighting
    if weighting.dislike_below is None:
        weighting = fit_weighting(log, model.parameters.options, "percentile")
    has_timestamps = log.has_times and not log.metadata.has_positions
    last_time = find_time_range(log).last if has_timestamps else np.inf
    id_counts = log.sum_arrays(_count_basket_ids)
    _, number_count, credit_note_count = id_counts
    # Among invoice numbers, a number with the prefix C is a cancellation.
    has_credit_notes = number_count > 0 < credit_note_count == id_counts[0] - number_count
    has_baskets = bool(id_counts[0])

    def build_partition(part: Interactions) -> tuple[Sales, SparseMatrix]:
        is_counted = _mark_counted_rows(part, weighting, has_credit_notes)
        rows, entries = part.rows, slice(None) if is_counted.all() else is_counted
        sales = Sales(rows.by_user.with_values(NO_VALUES).filter_entries(is_counted))
        if rows.times is not None and np.isfinite(last_time):
            sales = Sales(sales.matrix, rows.times[entries], last_time)
        if rows.baskets is None or rows.basket_ids is None:
            return sales, SparseMatrix.create_empty(0)
        return sales, _group_baskets(sales.matrix, rows.baskets[entries], rows.basket_ids.texts)

    parts = log.partitions.map(build_partition).persist()
    baskets = parts.map(lambda part: part[1]) if has_baskets else None
    return replace(model, sales=parts.map(lambda part: part[0]), baskets=baskets)


def _count_basket_ids(log: Interactions) -> Array:
    """Count all basket ids, those that are integers, and those of credit notes."""
    if log.rows.basket_ids is None:
        return np.zeros(3, np.int64)
    ids = log.rows.basket_ids.texts
    others = ids.filter(ids.cast(pl.UInt64, strict=False).is_null())
    credit_note_count = others.str.contains(_CREDIT_NOTE_ID).sum()
    return np.array(
        [len(ids) - (NO_BASKET_ID in others), len(ids) - len(others), credit_note_count]
    )


def _mark_counted_rows(log: Interactions, weighting: Weighting, has_credit_notes: bool) -> Array:
    rows = log.rows
    is_counted = np.ones(len(rows), np.bool_)
    has_values = log.has_values and weighting.method != "binary"
    has_amounts = has_values and log.metadata.value_kind == "amount" and rows.has_values
    # The sum of a pair's amounts can be negative although its latest purchase was kept.
    if has_values and (not has_amounts or weighting.dislike_below):
        is_counted &= log.spread_to_rows(weighting.weigh_values(log.by_user.values)[0] > 0)
    if weighting.event_kinds and rows.events is not None:
        is_counted &= (weighting.get_kinds(log.metadata.event_names) == TARGET_KIND)[rows.events]
    if not has_amounts and not has_credit_notes:
        return is_counted
    amounts = rows.by_user.values if has_amounts else np.ones(len(rows), np.float32)
    if has_credit_notes and rows.basket_ids is not None and rows.baskets is not None:
        is_credit_note = rows.basket_ids.texts.str.contains(_CREDIT_NOTE_ID).to_numpy()
        amounts = np.where(is_credit_note[rows.baskets], -np.abs(_fill_amounts(amounts)), amounts)
        if not has_amounts:  # `together` then reads no times, so the invoice numbers give the order
            numbers = rows.basket_ids.texts.str.strip_chars_start("Cc").cast(
                pl.Float64, strict=False
            )
            rows = replace(rows, times=numbers.to_numpy()[rows.baskets])
    is_counted &= ~(amounts <= 0)
    if (amounts < 0).any():
        is_counted[_find_returned_rows(rows, amounts, is_counted)] = False
    return is_counted


def _fill_amounts(amounts: Array) -> Array:
    return np.where(np.isnan(amounts), np.float32(1), amounts)


def _find_returned_rows(rows: Interactions, amounts: Array, is_purchase: Array) -> Array:
    """Return the indices of the purchases whose whole amount was returned.

    A return applies to its own basket first, and then to the user's latest earlier purchases of
    the item. Without times, every return is later than every purchase.
    """
    starts = np.flatnonzero(np.append(rows.by_user.mark_first_occurrences(), True))
    pairs = np.unique(starts.searchsorted(np.flatnonzero(amounts < 0), "right") - 1)
    groups = SparseMatrix(starts[pairs], starts[pairs + 1], rows.by_user.columns)
    entries = groups.get_entry_indices()
    lines = pl.DataFrame(
        {
            "entry": entries,
            "pair": groups.get_row_indices(),
            "amount": _fill_amounts(amounts[entries]).astype(np.float64),
            "time": np.zeros(len(entries)) if rows.times is None else rows.times[entries],
            "basket": pl.repeat(NO_BASKET_ID, len(entries), eager=True)
            if rows.basket_ids is None or rows.baskets is None
            else rows.basket_ids.texts.gather(rows.baskets[entries]),
        }
    ).filter(is_purchase[entries] | (amounts[entries] < 0))
    amount, basket, time = pl.col("amount"), pl.col("basket"), pl.col("time")
    # A line without a basket is a group of its own.
    steps = (
        lines.with_columns(time.fill_nan(None))
        .group_by("pair", basket, pl.when(basket == NO_BASKET_ID).then("entry").alias("line"))
        .agg("entry", amount.sum(), time.min(), tolerance=_RETURN_TOLERANCE * amount.max())
        .with_columns(time.fill_null(amount.sign() * -np.finfo(float).max))
        .sort("pair", time, amount < 0, basket.str.len_bytes(), basket, amount)
    )
    # A purchase is gone once the running total falls back to its value before that purchase.
    total = amount.cum_sum()
    remainder = (total.cum_min(reverse=True) - (total - amount)).over("pair")
    returned: Array = (
        steps.filter(remainder <= pl.col("tolerance").abs())["entry"].explode().to_numpy()
    )
    return returned


def _group_baskets(by_user: SparseMatrix, basket_indices: Array, ids: pl.Series) -> SparseMatrix:
    """Return a row for each distinct pair of a basket id and a user."""
    lines = group_by_key(basket_indices, len(ids), by_user.columns, by_user.get_row_indices())
    if (index := ids.index_of(NO_BASKET_ID)) is not None:
        lines = lines.select_rows(np.delete(np.arange(len(ids)), index)).to_contiguous()
    # The sort is stable, so each id's lines are still grouped by user and then by item.
    starts = np.flatnonzero(lines._replace(columns=lines.values).mark_first_occurrences())
    baskets = SparseMatrix.from_lengths(np.diff(starts, append=len(lines.columns)), lines.columns)
    return baskets.filter_entries(baskets.mark_first_occurrences())
