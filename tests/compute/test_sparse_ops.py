"""Sparse operations and the cost model against NumPy."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah.compute import sparse_ops
from howdah.compute.cost_model import estimate_product_cost
from howdah.core.parallel import use_threads
from howdah.core.sparse import NO_VALUES

from helpers.dense import to_dense
from helpers.matrices import create_random_matrix, to_sparse

SEEDS, LENGTHS, KEY_COUNTS = st.integers(0, 999), st.integers(0, 300), st.integers(1, 40)


@pytest.fixture(autouse=True, params=[1, 3])
def split_small_inputs_across_threads(request):
    with (
        use_threads(request.param),
        patch.multiple(sparse_ops, _MIN_CHUNK_ENTRIES=16, _KEYS_PER_ROW=7),
    ):
        yield


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("length", [0, 600_000])
def test_take_values_equals_indexing(dtype, length):
    rng = np.random.default_rng(0)
    source = rng.normal(0, 1000, 50).astype(dtype)
    indices = rng.integers(50, size=length, dtype=np.uint32)
    actual = sparse_ops.take_values(source, indices)
    np.testing.assert_array_equal(actual, source[indices], strict=True)


def test_take_values_can_overwrite_its_indices():
    source, indices = np.array([7, 8, 9], np.uint32), np.array([2, 0, 0, 1], np.uint32)
    assert sparse_ops.take_values(source, indices, out=indices) is indices
    assert indices.tolist() == [9, 7, 7, 8]


@given(SEEDS, LENGTHS, KEY_COUNTS)
def test_counts_and_sums_equal_a_dense_indicator_product(seed, length, key_count):
    rng = np.random.default_rng(seed)
    keys, values = rng.integers(key_count, size=length, dtype=np.uint32), rng.normal(size=length)
    indicator = keys == np.arange(key_count)[:, None]
    np.testing.assert_array_equal(sparse_ops.count_keys(keys, key_count), indicator.sum(1))
    for power in (1, 2):
        actual = sparse_ops.sum_by_key(keys, key_count, values, power)
        np.testing.assert_allclose(actual, indicator @ values**power, atol=1e-12)


@given(SEEDS, LENGTHS, KEY_COUNTS, st.sampled_from([None, np.float32, np.float64]))
def test_group_by_key_equals_a_stable_sort(seed, length, key_count, dtype):
    rng = np.random.default_rng(seed)
    keys, columns = rng.integers(key_count, size=(2, length), dtype=np.uint32)
    values = rng.normal(size=length).astype(dtype) if dtype else NO_VALUES
    actual = sparse_ops.group_by_key(keys, key_count, columns, values)
    order = np.argsort(keys, kind="stable")
    np.testing.assert_array_equal(actual.lengths, np.bincount(keys, minlength=key_count))
    np.testing.assert_array_equal(actual.columns, columns[order])
    np.testing.assert_array_equal(actual.values, values[order] if dtype else values, strict=True)


@given(SEEDS, st.integers(0, 30), KEY_COUNTS, st.sampled_from([1, -2]))
def test_transpose_equals_the_dense_transpose(seed, row_count, column_count, row_step):
    dense, rows = create_random_matrix(seed, row_count, column_count, 0.3), np.s_[::row_step]
    matrix = to_sparse(dense).select_rows(np.arange(row_count)[rows])
    actual = sparse_ops.transpose_matrix(matrix, column_count)
    np.testing.assert_array_equal(to_dense(actual, matrix.row_count), dense[rows].T)
    np.testing.assert_array_equal(actual.columns, np.nonzero(dense[rows].T)[1])


def test_product_cost_counts_each_rows_terms():
    left, right = create_random_matrix(1, 20, 30, 0.4), create_random_matrix(2, 30, 25, 0.3)
    terms, matrix = (left != 0) * (right != 0).sum(1), to_sparse(left)
    actual = estimate_product_cost(matrix, to_sparse(right))
    np.testing.assert_array_equal(actual.term_counts, terms.sum(1))
    largest_columns = matrix.columns[actual.largest_entries]
    np.testing.assert_array_equal(terms[np.arange(20), largest_columns], terms.max(1))
    assert (actual.costs > actual.term_counts).all()
