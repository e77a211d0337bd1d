"""Fitting the weights of signals and features, so that held-out rows rank high."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.lists import RankingPolicy
from howdah.compute.kernels.sequences import TARGET_KIND, Sequences
from howdah.compute.kernels.signals import SignalScratch, gather_signals
from howdah.compute.sequence_ops import stack_sequences
from howdah.compute.top_products import argsort_scores, multiply_top
from howdah.core.options import ListMode
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_ROWS, Array, SparseMatrix
from howdah.data.partitioning import collect_partitions
from howdah.data.protocols import Dataset, Engine
from howdah.models.algorithms.blend.defaults import Defaults, Schema, decode_weights, get_defaults
from howdah.models.algorithms.blend.likelihood import Examples, minimize_loss
from howdah.models.algorithms.blend.sampling import Holdout
from howdah.models.parameters import RowBlock, stack_blocks
from howdah.models.signals import POPULARITY_FEATURE, compute_popularity_shares

_CANDIDATE_COUNT = 128
_MAX_LABELED_USERS = 1500
_USERS_PER_BATCH = 2000
_TIMED_ROUNDS = 2  # trends differ most between logs, so the defaults choose poor candidates there
_ENTRY_COST = 500


class CalibrationInputs(NamedTuple):
    """The features and scales are those of a fit without the held-out rows."""

    schema: Schema
    features: Array
    matrix_scales: Array
    holdout: Holdout


class _Task(NamedTuple):
    matrices: SparseMatrix
    inputs: CalibrationInputs
    defaults: Defaults
    histories: Sequences
    excluded_items: SparseMatrix
    target_keys: Array  # sorted; the user's row << 32 | the item


def calibrate_modes(
    engine: Engine,
    blocks: Dataset[RowBlock],
    inputs: CalibrationInputs,
    modes: Collection[ListMode],
) -> dict[ListMode, Array]:
    """Return the best point for each mode."""
    distinct_modes = sorted({inputs.schema.normalize_mode(mode) for mode in modes})
    if not distinct_modes:
        return {}
    matrices, shared = blocks.broadcast(stack_blocks), engine.broadcast(inputs)
    points = collect_partitions(
        engine.distribute(distinct_modes),
        lambda mode: _calibrate_mode(matrices.value, shared.value, mode),
    )
    return {
        mode: points[distinct_modes.index(inputs.schema.normalize_mode(mode))] for mode in modes
    }


def _calibrate_mode(matrices: SparseMatrix, inputs: CalibrationInputs, mode: ListMode) -> Array:
    defaults, sample = get_defaults(inputs.schema, mode), inputs.holdout.samples[mode.horizon]
    is_target = inputs.holdout.mark_targets(sample, mode.horizon)
    histories = sample.sequences.filter_entries(~is_target)
    targets = sample.sequences.matrix.filter_entries(
        is_target & (sample.sequences.kinds == TARGET_KIND)
    )
    keys = np.sort(targets.get_row_indices().astype(np.int64) << 32 | targets.columns)
    if not len(keys):
        return defaults.point
    seen = histories.matrix.filter_entries(histories.kinds == TARGET_KIND)
    task = _Task(
        matrices, inputs, defaults, histories, NO_ROWS if mode.allows_repeats else seen, keys
    )
    point = defaults.point
    for _ in range(_TIMED_ROUNDS if inputs.schema.is_timed else 1):
        point = minimize_loss(_collect_examples(task, point), defaults.point, defaults.lower_bounds)
    return point


def _find_candidates(task: _Task, point: Array) -> tuple[Array, Array, Array, Array]:
    """Return the first users with a target among their best items under `point`.

    With them come those items, and masks of the targets and of the valid candidates.
    """
    features, item_count = task.inputs.features, len(task.inputs.features)
    weights = decode_weights(task.defaults, point, task.inputs.matrix_scales)
    prior, base_scores = weights.compute_prior(features), weights.compute_base_scores(features)
    policy = RankingPolicy(prior, base_scores, argsort_scores(base_scores * prior))
    scratch = SignalScratch.create(item_count, task.defaults.basis_count)
    has_rows = features[:, POPULARITY_FEATURE] > 0
    k, parts, labeled_count = min(_CANDIDATE_COUNT, item_count), [], 0
    for start in range(0, task.histories.matrix.row_count, _USERS_PER_BATCH):
        rows = slice(start, start + _USERS_PER_BATCH)
        stacked = stack_sequences(task.histories.select_rows(rows), weights.table, scratch)
        excluded = task.excluded_items.select_rows(rows)
        lists = multiply_top(stacked, task.matrices, item_count, k, excluded, policy)
        users, candidates = start + np.arange(lists.row_count), lists.columns.reshape(-1, k)
        is_valid = (np.arange(k) < lists.lengths[:, None]) & has_rows[candidates]
        keys = users[:, None] << 32 | candidates
        is_hit = is_valid & (
            task.target_keys.take(task.target_keys.searchsorted(keys), mode="clip") == keys
        )
        is_labeled = is_hit.any(axis=1)
        parts.append([array[is_labeled] for array in (users, candidates, is_hit, is_valid)])
        if (labeled_count := labeled_count + is_labeled.sum()) >= _MAX_LABELED_USERS:
            break
    users, candidates, is_hit, is_valid = (
        np.concatenate(arrays)[:_MAX_LABELED_USERS] for arrays in zip(*parts, strict=True)
    )
    return users, candidates, is_hit, is_valid


def _collect_examples(task: _Task, point: Array) -> Examples:
    features = task.inputs.features
    users, candidates, is_hit, is_valid = _find_candidates(task, point)
    histories, signals = task.histories.select_rows(users), task.defaults.signals
    values = np.empty((len(users), len(signals) + 1, candidates.shape[1]), np.float32)

    def gather_range(start: int, stop: int, scratch: SignalScratch) -> None:
        rows = slice(start, stop)
        sequences = histories.select_rows(rows)
        gather_signals(sequences, task.matrices, signals, candidates[rows], scratch, values[rows])

    run_ranges(
        None,
        _ENTRY_COST * (histories.matrix.lengths + len(signals)),
        gather_range,
        lambda: SignalScratch.create(len(features), task.defaults.basis_count),
    )
    values[:, :-1] *= task.inputs.matrix_scales[signals[:, 1], None].astype(np.float32)
    values[:, -1] = compute_popularity_shares(features)[candidates]
    labels = np.where(is_valid, is_hit / np.sqrt(is_hit.sum(axis=1, keepdims=True)), -1)
    item_features = np.ascontiguousarray(features[candidates].transpose(0, 2, 1))
    return Examples(values, item_features, labels.astype(np.float32))
