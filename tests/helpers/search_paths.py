"""Forcing each path of the neighbor search, which only large logs reach otherwise."""

import math
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from howdah.compute import neighbor_search
from howdah.compute.kernels.neighbors import NO_ANCHOR
from howdah.compute.kernels.products import ProductScratch

SEARCH_PATHS = ("rows", "anchors", "triangle")
_TERM_BUFFERS = (
    "columns",
    "sparse_totals",
    "previous_stamps",
    "statistics",
    "scores",
    "maxima",
    "keys",
)


@contextmanager
def force_search_path(name):
    """Run this process's searches on path `name`, and assert on exit that its kernel ran.

    `search_neighbors_between` has no triangle path.
    """
    assert name in SEARCH_PATHS
    executed_paths, term_counts = set(), [0]
    search_rows, search_triangle = neighbor_search.search_rows, neighbor_search.search_triangle

    def record_row_search(inputs, factors, self_columns, anchors, *arguments):
        executed_paths.add("anchors" if (anchors.entries != NO_ANCHOR).any() else "rows")
        return search_rows(inputs, factors, self_columns, anchors, *arguments)

    def record_triangle_search(*arguments):
        executed_paths.add("triangle")
        return search_triangle(*arguments)

    def anchor_all_targets(anchor_lengths, target_term_counts, column_count):
        term_counts.append(int(target_term_counts.max()))
        return anchor_lengths > 0

    def create_enlarged_scratch(column_count, dtype):
        """An anchored row is always a term list, and a dense log's would overflow the scratch."""
        scratch = ProductScratch.create(column_count, dtype)
        capacity = len(scratch.columns) + max(term_counts)
        return scratch._replace(
            **{field: np.empty(capacity, getattr(scratch, field).dtype) for field in _TERM_BUFFERS}
        )

    with patch.multiple(
        neighbor_search,
        search_rows=record_row_search,
        search_triangle=record_triangle_search,
        ProductScratch=SimpleNamespace(create=create_enlarged_scratch),
        _should_search_triangle=lambda *_: name == "triangle",
        _mark_anchored_targets=anchor_all_targets,
        _LARGE_SEARCH_TERMS=0 if name == "anchors" else math.inf,
    ):
        yield
    assert name in executed_paths, f"Expected the {name} path, but ran {sorted(executed_paths)}."
