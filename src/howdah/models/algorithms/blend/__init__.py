"""`blend`: ridge, transitions, repeats, events, trends and text, weighed to predict held-out rows.

docs/models.md has the formulas.
"""

from collections.abc import Iterator
from operator import add

import numpy as np

from howdah.compute.kernels.sequences import Sequences
from howdah.core.options import ModelOptions, parse_duration_seconds
from howdah.core.progress import track_stage
from howdah.core.sparse import Array
from howdah.data.interactions import Interactions
from howdah.data.log_loader import PartitionedLog
from howdah.data.protocols import Dataset
from howdah.data.times import hash_users, sample_times
from howdah.models.algorithms.base import FitContext, FitResult, TuningMove, generate_binary_moves
from howdah.models.algorithms.blend.calibration import CalibrationInputs, calibrate_modes
from howdah.models.algorithms.blend.defaults import Schema, decode_weights, get_defaults
from howdah.models.algorithms.blend.detection import detect_signals
from howdah.models.algorithms.blend.features import (
    append_median_rows,
    compute_features,
    sum_statistics,
)
from howdah.models.algorithms.blend.matrices import MatrixFitter
from howdah.models.algorithms.blend.sampling import UserSequences, choose_holdout
from howdah.models.algorithms.blend.text import TextFitter
from howdah.models.algorithms.ridge import fit_ridge_weights, generate_ridge_moves
from howdah.models.algorithms.training_data import (
    TrainingData,
    build_training_matrix,
    prepare_training_data,
)
from howdah.models.histories import Histories, build_sequences
from howdah.models.signals import BlendParameters

_CUTOFF_QUANTILE = 0.9
# A smaller log is fitted twice: without the held-out rows and with them. A larger one loses
# nothing measurable by omitting them, as they are at most this share of it.
_MAX_REFIT_ROWS, _MAX_HELD_OUT_SHARE = 500_000, 0.02
_USERS, _REFIT_USERS = 4000, 16_000  # whose rows are held out; on sparse logs few yield examples


class Blend:
    ranks_by_popularity = False

    def fit(self, log: PartitionedLog, options: ModelOptions, context: FitContext) -> FitResult:
        data = prepare_training_data(log, options, "percentile")
        has_order, has_repeats = detect_signals(log, data)
        is_timed = has_order and not log.metadata.has_positions
        half_life = (
            parse_duration_seconds(options.half_life, "half_life") if options.half_life else None
        )
        catalog = context.catalog
        text = TextFitter(log, catalog) if catalog and catalog.text_columns else None
        schema = Schema(data.weighting.kind_count, has_order, is_timed, half_life, bool(text))
        needs_repeats = has_repeats and any(mode.allows_repeats for mode in context.modes)
        if not (schema.has_signals or needs_repeats):
            matrices = data.histories.map(build_training_matrix)
            return FitResult(data, fit_ridge_weights(log, matrices, options, context.cache))
        data = _add_sequences(log, data)
        fitter = MatrixFitter(
            log,
            data.histories,
            options,
            context.count_items(log),
            has_order,
            text,
            bool(context.modes),
        )
        fit = _fit_signals if schema.has_signals else _fit_repeats
        return fit(fitter, schema, data, context)

    def generate_tuning_moves(self, log: Interactions, is_time_split: bool) -> Iterator[TuningMove]:
        yield from generate_binary_moves(log)  # the decay is learned, so no half-life is tried
        yield from generate_ridge_moves(log)


def _add_sequences(log: PartitionedLog, data: TrainingData) -> TrainingData:
    weighting = data.weighting

    def add_to_partition(part: Interactions, histories: Histories) -> Histories:
        sequences = build_sequences(part, histories.rows.matrix.values, weighting)
        return Histories(histories.users, histories.rows._replace(sequences=sequences))

    histories = log.partitions.map_zipped(data.histories, add_to_partition).persist()
    return data._replace(histories=histories)


def _get_user_sequences(histories: Histories) -> UserSequences:
    assert histories.rows.sequences
    return UserSequences(hash_users(histories.users), histories.rows.sequences)


def _fit_repeats(
    fitter: MatrixFitter, schema: Schema, data: TrainingData, context: FitContext
) -> FitResult:
    """Where only repeats carry a signal, W stays that of `ridge`, so no row can be held out."""
    item_count = len(fitter.log.items)
    users = data.histories.map(_get_user_sequences)
    statistics = sum_statistics(users, item_count, np.empty(0))
    matrices = fitter.fit_matrices(users, statistics, context.cache)
    weights = {
        mode: decode_weights(
            defaults := get_defaults(schema, mode), defaults.point, matrices.scales
        )
        for mode in context.modes
        if mode.allows_repeats
    }
    features = compute_features(statistics, schema)
    features = append_median_rows(features, fitter.item_count)
    return FitResult(data, matrices.blocks, BlendParameters(features, weights, False))


def _fit_signals(
    fitter: MatrixFitter, schema: Schema, data: TrainingData, context: FitContext
) -> FitResult:
    item_count, cache = len(fitter.log.items), context.cache
    users = data.histories.map(_get_user_sequences)
    row_count = users.aggregate(lambda part: len(part.sequences.times), add)
    times = _sample_sorted_times(users, row_count) if schema.is_timed else np.empty(0)
    cutoff = times[int(_CUTOFF_QUANTILE * (len(times) - 1))] if len(times) else -np.inf
    is_refitted = row_count <= _MAX_REFIT_ROWS
    if is_refitted:
        holdout = choose_holdout(users, schema, cutoff, _REFIT_USERS, np.inf)
    else:
        holdout = choose_holdout(users, schema, cutoff, _USERS, _MAX_HELD_OUT_SHARE * row_count)

    def select_earlier_rows(part: UserSequences) -> UserSequences:
        sequences: Sequences = part.sequences.filter_entries(part.sequences.times <= cutoff)
        return part._replace(sequences=sequences)

    earlier = users.map(select_earlier_rows if schema.is_timed else holdout.remove_targets)
    statistics = sum_statistics(users, item_count, times, schema.half_life)
    earlier_statistics = sum_statistics(
        earlier, item_count, times[times <= cutoff], schema.half_life
    )
    if is_refitted:
        matrices = inner = fitter.fit_matrices(users, statistics, cache)
        if holdout.has_targets and context.modes:
            inner = fitter.fit_matrices(
                earlier, earlier_statistics, cache.get_child("inner"), is_final=False
            )
    else:
        kept, kept_statistics = earlier, earlier_statistics
        if schema.is_timed:
            del earlier, kept
            kept = users.map(holdout.remove_targets)
            kept_statistics = sum_statistics(kept, item_count, np.empty(0))
        matrices = inner = fitter.fit_matrices(kept, kept_statistics, cache)
    inner_features = compute_features(earlier_statistics, schema)
    inner_features = np.pad(inner_features, ((0, fitter.item_count - item_count), (0, 0)))
    inputs = CalibrationInputs(schema, inner_features, inner.scales, holdout)
    with track_stage("Calibrating"):
        points = calibrate_modes(fitter.log.engine, inner.blocks, inputs, context.modes)
    weights = {
        mode: decode_weights(get_defaults(schema, mode), point, matrices.scales)
        for mode, point in points.items()
    }
    features = compute_features(statistics, schema)
    features = append_median_rows(features, fitter.item_count)
    return FitResult(data, matrices.blocks, BlendParameters(features, weights, schema.is_timed))


def _sample_sorted_times(users: Dataset[UserSequences], row_count: int) -> Array:
    def sample_partition(part: UserSequences) -> Array:
        return sample_times(part.sequences.matrix, part.sequences.times, part.hashes, row_count)

    return np.sort(users.aggregate(sample_partition, np.append))
