"""Subroutines that the drivers cannot reach with these inputs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from howdah.compute.kernels.products import DENSE_ROW, ProductScratch, multiply_row
from howdah.compute.kernels.selection import MIN_SCORE, select_top_keys
from howdah.core.sparse import SparseMatrix

from helpers.dense import select_top


@njit
def select_scratch_keys(scratch, k):
    return select_top_keys(
        scratch.scores, scratch.all_columns, k, MIN_SCORE, scratch.maxima, scratch.keys
    )


@njit
def multiply_first_row(matrix, column_count, scratch):
    rows = matrix.columns[:1]
    return multiply_row(rows, np.ones(1), matrix, None, None, column_count, scratch, 0, -1)


@given(
    st.integers(0, 999), st.integers(0, 3000), st.integers(1, 300), st.sampled_from([2, 50, 10**6])
)
def test_selection_equals_a_stable_sort(seed, score_count, k, score_limit):
    scratch = ProductScratch.create(score_count, np.float32)
    scratch.scores[:] = 1e9  # elements past `score_count` are read, and must be ignored
    scores = scratch.scores[:score_count]
    scores[:] = np.random.default_rng(seed).integers(-1, score_limit, score_count)
    key_count = select_scratch_keys(scratch, k)
    columns = 0xFFFFFFFF - (scratch.keys[:key_count] & 0xFFFFFFFF)
    assert sorted(columns) == sorted(select_top(scores, k))


def test_offsets_past_2_to_the_31_address_the_correct_entries(tmp_path):
    lengths = np.array([2**31 + 5, 2], np.uint32)
    columns = np.asarray(np.memmap(tmp_path / "sparse-file", np.uint32, "w+", shape=2**31 + 7))
    columns[-2:] = 1, 3
    matrix = SparseMatrix.from_lengths(lengths, columns).select_rows(slice(1, 2))
    scratch = ProductScratch.create(99, float)
    assert multiply_first_row(matrix, 4, scratch) == DENSE_ROW
    assert scratch.dense_totals[:4].tolist() == [0, 1, 0, 1]
    assert multiply_first_row(matrix, 99, scratch) == 2
    assert scratch.columns[:2].tolist() == [1, 3]
