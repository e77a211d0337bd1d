"""Mahout's filtering and sampling of ratings. Each function works on any partition of users."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.top_entries import mark_top_entries
from howdah.core.ids import hash_pairs_to_uniform
from howdah.core.options.mahout import MahoutOptions
from howdah.core.parallel import run_ranges
from howdah.core.sparse import NO_VALUES, Array, SparseMatrix
from howdah.data.interactions import Interactions


class Preferences(NamedTuple):
    """The indices of the users with enough ratings, and their ratings other than 0."""

    users: Array
    ratings: SparseMatrix


class Sampling(NamedTuple):
    expected_count: int | None  # for users and items alike, as since Mahout 0.9
    max_per_user: int | None  # exactly, as before
    seed: int


def select_preferences(log: Interactions, options: MahoutOptions) -> Preferences:
    ratings = log.by_user.with_values(NO_VALUES)
    if log.has_values and not options.boolean_data:
        values = np.nan_to_num(log.by_user.values, nan=1.0)
        ratings = ratings.with_values(values).filter_entries(values != 0)
    users = np.flatnonzero(ratings.lengths >= options.min_prefs_per_user)
    return Preferences(users, ratings.select_rows(users).to_contiguous())


def sample_ratings(
    log: Interactions, preferences: Preferences, item_counts: Array, sampling: Sampling
) -> SparseMatrix:
    """`item_counts` has the number of ratings of each item, in all partitions."""
    ratings = preferences.ratings
    if not (sampling.expected_count or sampling.max_per_user):
        return ratings
    users = log.users.texts.gather(preferences.users)
    uniform = hash_pairs_to_uniform(users, log.items.texts, ratings, sampling.seed)
    mask = np.ones(len(uniform), np.bool_)
    if sampling.expected_count:
        user_counts = np.repeat(ratings.lengths, ratings.lengths)
        mask &= (
            uniform * np.maximum(user_counts, item_counts[ratings.columns])
            < sampling.expected_count
        )
    if sampling.max_per_user:
        mask &= ratings.rank_entries(uniform) < sampling.max_per_user
    return ratings.filter_entries(mask)


def select_largest_ratings(ratings: SparseMatrix, k: int) -> SparseMatrix:
    """Keep each row's `k` ratings of the largest magnitude, and their ties."""
    if not len(ratings.values):
        return ratings.with_values(np.ones(len(ratings.columns), np.float32))
    mask = np.empty(len(ratings.values), np.bool_)
    run_ranges(
        None,
        ratings.lengths * 5,
        lambda start, stop, keys: mark_top_entries(ratings, k, start, stop, keys, mask),
        lambda: np.empty(ratings.lengths.max(), np.int64),
    )
    return ratings.filter_entries(mask)
