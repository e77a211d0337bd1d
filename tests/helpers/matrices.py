"""Builders of matrices for tests that call the compute package directly."""

import numpy as np

from howdah.core.sparse import SparseMatrix


def create_random_matrix(seed, row_count, column_count, density):
    """Return a dense matrix of small integers, whose sums are exact in any order."""
    rng, shape = np.random.default_rng(seed), (row_count, column_count)
    return rng.choice([-1.0, 1.0, 2.0, 4.0], shape) * (rng.random(shape) < density)


def to_sparse(dense):
    rows, columns = np.nonzero(dense)
    values = dense[rows, columns].astype(np.float32)
    return SparseMatrix.from_lengths((dense != 0).sum(1), columns.astype(np.uint32), values)
