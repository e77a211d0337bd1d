# /// script
# requires-python = "==3.14.*"  # the peers have no wheels for 3.15
# dependencies = ["implicit", "numpy", "polars", "scipy", "similaripy", "sparse-dot-topn"]
# ///
"""The whole job in another library, written for speed: knn.py PEER INPUT OUTPUT

Binary cosine, 100 neighbors, sum scoring, ten unseen items for each user. PEER `read` stops once
the matrix is built.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from polars_summaries import scan_log

LIST_LENGTH, NEIGHBOR_COUNT, THREAD_COUNT = 10, 100, os.process_cpu_count()


def encode_ids(ids):
    if ids.dtype == pl.String:
        labels = ids.unique(maintain_order=True)
        return ids.cast(pl.Enum(labels)).to_physical().cast(pl.Int32).to_numpy(), labels
    raw = ids.to_numpy()
    is_present = np.zeros(raw.max() + 1, bool)
    is_present[raw] = True
    return (np.cumsum(is_present, dtype=np.int32) - 1)[raw], pl.Series(np.flatnonzero(is_present))


def read_matrix(path):
    import scipy.sparse

    with ThreadPoolExecutor(2) as pool:
        (rows, users), (columns, items) = pool.map(
            encode_ids, scan_log(path).select("user", "item").collect()
        )
    matrix = scipy.sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    matrix.data[:] = 1
    return matrix, users, items


def normalize_columns(matrix, dtype):
    normalized = matrix.astype(dtype)
    normalized.data /= np.sqrt(np.bincount(matrix.indices)).astype(dtype)[matrix.indices]
    return normalized


def get_entries(top):
    rows = np.repeat(np.arange(top.shape[0], dtype=np.int32), np.diff(top.indptr))
    return rows, top.indices[: top.nnz], top.data[: top.nnz]


def run_sparse_dot_topn(matrix):
    import scipy.sparse
    from sparse_dot_topn import sp_matmul_topn

    normalized = normalize_columns(matrix, np.float32)
    weights = sp_matmul_topn(
        normalized.T.tocsr(), normalized, top_n=NEIGHBOR_COUNT + 1, n_threads=THREAD_COUNT
    )
    # It has no filter for seen items, so a large negative diagonal excludes them.
    weights = weights + scipy.sparse.identity(matrix.shape[1], np.float32, "csr") * np.float32(-1e9)
    return get_entries(
        sp_matmul_topn(
            matrix, weights, top_n=LIST_LENGTH, threshold=0.0, sort=True, n_threads=THREAD_COUNT
        )
    )


def run_similaripy(matrix):
    import similaripy

    options = {
        "num_threads": THREAD_COUNT,
        "block_size": 0,
        "format_output": "csr",
        "verbose": False,
    }
    weights = similaripy.cosine(matrix.T.tocsr(), matrix, k=NEIGHBOR_COUNT + 1, **options)
    rows, items, scores = get_entries(
        similaripy.dot_product(matrix, weights, k=LIST_LENGTH, filter_cols=matrix, **options)
    )
    order = np.lexsort((-scores, rows))
    return rows, items[order], scores[order]


def run_implicit(matrix):
    from implicit.nearest_neighbours import ItemItemRecommender

    model = ItemItemRecommender(K=NEIGHBOR_COUNT + 1, num_threads=THREAD_COUNT)
    model.fit(normalize_columns(matrix, np.float64), show_progress=False)
    items, scores = (
        np.zeros((matrix.shape[0], LIST_LENGTH), np.int32),
        np.zeros((matrix.shape[0], LIST_LENGTH)),
    )
    ones = matrix.data.astype(np.float64)
    for user in range(matrix.shape[0]):  # recommend() would slice the matrix in Python
        bounds = matrix.indptr[user : user + 2]
        top_items, values = model.scorer.recommend(
            bounds, matrix.indices, ones, K=LIST_LENGTH, remove_own_likes=True
        )
        items[user, : len(top_items)], scores[user, : len(top_items)] = top_items, values
    return np.nonzero(scores > 0)[0], items[scores > 0], scores[scores > 0]


def main(peer, path, output):
    matrix, users, items = read_matrix(path)
    if peer != "read":
        rows, columns, scores = globals()[f"run_{peer}"](matrix)
        lists = {
            "user": users.gather(rows),
            "item": items.gather(columns),
            "score": scores.astype(np.float32),
        }
        pl.DataFrame(lists).write_csv(output, separator="\t", quote_style="never")


if __name__ == "__main__":
    main(*sys.argv[1:])
