"""Dense NumPy references for the models, and accessors that expose a model's arrays."""

import numpy as np
from scipy.special import xlogy
from scipy.stats import rankdata

from howdah.models.parameters import stack_blocks


def to_dense(matrix, column_count):
    result = np.zeros((matrix.row_count, column_count))
    for row, (start, stop) in enumerate(zip(matrix.starts, matrix.stops, strict=True)):
        result[row, matrix.columns[start:stop]] = matrix.values[start:stop]
    return result


def get_options(model):
    return model._fitted.parameters.options


def get_item_indices(model):
    return model._fitted.parameters.items.indices_by_id


def get_dense_weights(model):
    return to_dense(
        stack_blocks(list(model._fitted.weights.iterate())), len(get_item_indices(model))
    )


def build_ratings_matrix(frame, model):
    """Build the matrix from the table itself: its sorted users by the model's items."""
    users, items = frame["user"].unique().sort().to_list(), get_item_indices(model)
    matrix = np.zeros((len(users), len(items)))
    for user, item, value in frame.rows():
        matrix[users.index(user), items[str(item)]] = value
    return matrix


def select_top(scores, k):
    """Return the indices of the `k` largest positive scores. The lower index wins a tie."""
    order = np.argsort(-scores.astype(np.float32), kind="stable")[:k]
    return order[scores[order] > 1e-9]


def prune_rows(matrix, k):
    pruned = np.zeros_like(matrix)
    for row, scores in enumerate(matrix):
        pruned[row, select_top(scores, k)] = scores[select_top(scores, k)]
    return pruned


def compute_similarities(r, name):
    x = (r != 0).astype(float)
    c, a, n = x.T @ x, x.sum(0)[:, None], len(r)
    b = a.T
    with np.errstate(all="ignore"):
        centered = x * (r - r.sum(0) / x.sum(0))
        unit, unit_centered = (m / np.linalg.norm(m, axis=0) for m in (r, centered))
        cells = ((c, a, b), (a - c, a, n - b), (b - c, n - a, b), (n - a - b + c, n - a, n - b))
        g = 2 * sum(xlogy(k, np.where(k > 0, k * n / (row * col), 1)) for k, row, col in cells)
        similarities = {
            "cooccurrence": c,
            "tanimoto": c / (a + b - c),
            "cityblock": 1 / (1 + a + b - 2 * c),
            "loglikelihood": 1 - 1 / (1 + g),
            "cosine": unit.T @ unit,
            "pearson": unit_centered.T @ unit_centered,
            "euclidean": 1 / (1 + np.linalg.norm(r[:, :, None] - r[:, None], axis=0)),
        }[name]
    return np.where((c > 0) & ~np.eye(len(c), dtype=bool), np.nan_to_num(similarities), 0)


def solve_ridge(x, k, penalty=10, shrinkage=1, user_damping=0.5, item_damping=0.05):
    p = x.sum(0)
    g = x.T @ (x * x.sum(1, keepdims=True) ** -user_damping)
    w = np.zeros_like(g)
    for j in range(len(g)):
        near = select_top(np.where(np.arange(len(g)) == j, 0, g[:, j] / np.sqrt(p)), k)
        system = g[np.ix_(near, near)] + np.diag(penalty + shrinkage * g[near, near])
        w[near, j] = np.linalg.solve(system, g[near, j]) * (p[near] / p[j]) ** item_damping
    return w


def weigh_by_percentile(ratings):
    weights = ratings.copy()
    weights[ratings != 0] = 0.5 + (rankdata(ratings[ratings != 0]) - 0.5) / np.count_nonzero(
        ratings
    )
    return weights
