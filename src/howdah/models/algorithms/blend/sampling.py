"""Samples of users, and the rows that are held out of them.

Users are taken in the order of their hashes, so the samples of partitions merge into the sample of
the whole log.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.sequences import TARGET_KIND, Sequences
from howdah.compute.sequence_ops import concatenate_sequences
from howdah.core.options import Horizon
from howdah.core.sparse import Array
from howdah.data.protocols import Dataset
from howdah.data.times import mix_hashes
from howdah.models.algorithms.blend.defaults import Schema

_SAMPLE_ROWS = 200_000
_MAX_COUNTED_LENGTH = 1000  # so that a few long histories do not use up a sample


class UserSequences(NamedTuple):
    hashes: Array  # of each user's id
    sequences: Sequences  # contiguous

    def select_users(self, users: Array | slice) -> UserSequences:
        return UserSequences(self.hashes[users], self.sequences.select_rows(users).to_contiguous())

    def hash_entries(self, keys: Array) -> Array:
        return mix_hashes(np.repeat(self.hashes, self.sequences.matrix.lengths), keys)


def _choose_users(hashes: Array, lengths: Array, max_users: int, extra_count: int = 0) -> Array:
    """Return the indices of a sample's users, and of the next `extra_count`."""
    users = np.argsort(hashes)
    row_counts = np.minimum(lengths[users[:max_users]], _MAX_COUNTED_LENGTH).cumsum()
    return users[: np.count_nonzero(row_counts <= _SAMPLE_ROWS) + extra_count]


def merge_samples(
    first: UserSequences, second: UserSequences, max_users: int = _SAMPLE_ROWS
) -> UserSequences:
    """Each sample must hold one more user than `trim_sample` leaves, or all of its partition's."""
    hashes = np.append(first.hashes, second.hashes)
    both = UserSequences(hashes, concatenate_sequences(first.sequences, second.sequences))
    return both.select_users(choose_candidates(hashes, both.sequences.matrix.lengths, max_users))


def choose_candidates(hashes: Array, lengths: Array, max_users: int = _SAMPLE_ROWS) -> Array:
    """Return a sample's users and the next one, who shows a later merge where the sample ends."""
    return _choose_users(hashes, lengths, max_users, extra_count=1)


def trim_sample(sample: UserSequences, max_users: int = _SAMPLE_ROWS) -> UserSequences:
    return sample.select_users(
        _choose_users(sample.hashes, sample.sequences.matrix.lengths, max_users)
    )


class Holdout(NamedTuple):
    schema: Schema
    cutoff: float  # the time after which `period` predicts; -inf without timestamps
    samples: Mapping[Horizon, UserSequences]

    @property
    def has_targets(self) -> bool:
        return any(len(sample.hashes) for sample in self.samples.values())

    def mark_targets(self, sample: UserSequences, horizon: Horizon) -> Array:
        """Mark the rows after the cutoff, the last step or, without an order, one target item."""
        matrix, times, kinds = sample.sequences
        if horizon == "period":
            is_target = times > self.cutoff
        elif self.schema.is_ordered:
            is_target = times == np.repeat(times[matrix.stops - 1], matrix.lengths)
        else:
            hashes = sample.hash_entries(matrix.columns) * (kinds == TARGET_KIND)
            is_target = hashes == np.maximum.reduceat(hashes, matrix.starts).repeat(matrix.lengths)
        return np.asarray(is_target)

    def remove_targets(self, part: UserSequences) -> UserSequences:
        is_kept = np.ones(len(part.sequences.times), np.bool_)
        for horizon, sample in self.samples.items():
            users = np.flatnonzero(np.isin(part.hashes, sample.hashes))
            entries = part.sequences.matrix.select_rows(users).get_entry_indices()
            is_kept[entries[self.mark_targets(part.select_users(users), horizon)]] = False
        return part._replace(sequences=part.sequences.filter_entries(is_kept))


def choose_holdout(
    users: Dataset[UserSequences],
    schema: Schema,
    cutoff: float,
    max_users: int,
    max_held_rows: float,
) -> Holdout:
    horizons: list[Horizon] = ["next", "period"] if schema.is_timed else ["next"]
    samples: dict[Horizon, UserSequences] = {}
    holdout = Holdout(schema, cutoff, samples)
    for horizon in horizons:
        candidates = users.aggregate(
            partial(
                _sample_eligible_users,
                schema=schema,
                cutoff=cutoff,
                horizon=horizon,
                max_users=max_users,
            ),
            partial(merge_samples, max_users=max_users),
        )
        sample = trim_sample(candidates, max_users)
        held_counts = sample.sequences.matrix.count_entries(holdout.mark_targets(sample, horizon))
        is_kept = held_counts.cumsum() - held_counts < max_held_rows / len(horizons)
        samples[horizon] = sample.select_users(np.flatnonzero(is_kept))
    return holdout


def _sample_eligible_users(
    part: UserSequences, schema: Schema, cutoff: float, horizon: Horizon, max_users: int
) -> UserSequences:
    """A user is eligible if they have both target rows and earlier rows."""
    matrix, times, kinds = part.sequences
    if not schema.is_ordered:
        users = np.flatnonzero(matrix.count_entries(kinds == TARGET_KIND) > 1)
    else:
        timed_counts = matrix.count_entries(times > -np.inf)
        users = np.flatnonzero(timed_counts > 1)
        first, last = times[(matrix.stops - timed_counts)[users]], times[matrix.stops[users] - 1]
        users = users[(last > cutoff) & (first <= cutoff if horizon == "period" else first < last)]
    chosen = choose_candidates(part.hashes[users], matrix.lengths[users], max_users)
    return part.select_users(users[chosen])
