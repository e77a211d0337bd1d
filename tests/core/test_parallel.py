import subprocess
import sys
from itertools import count, islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from howdah.core import parallel


def test_map_ordered_reads_few_inputs_ahead():
    inputs = count()
    with parallel.use_threads(2):
        assert list(islice(parallel.map_ordered(abs, inputs), 5)) == [0, 1, 2, 3, 4]
    assert next(inputs) <= 5 + 5


@given(st.lists(st.integers(0, 3 * parallel.RANGE_COST), max_size=200), st.integers(1, 4))
def test_ranges_cover_each_row_once_within_the_cost_limit(costs, thread_count):
    with parallel.use_threads(thread_count):
        ranges = list(parallel.map_ranges(None, np.array(costs), range))
    assert [row for rows in ranges for row in rows] == list(range(len(costs)))
    assert all(len(r) <= 1 or sum(costs[r.start : r.stop]) <= parallel.RANGE_COST for r in ranges)


def test_polars_binds_numpy_before_any_thread_starts():
    script = (
        "import polars, howdah.core.parallel, numpy; assert polars._dependencies.numpy is numpy"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
