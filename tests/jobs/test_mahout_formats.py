"""Mahout's text formats: sorted similarity pairs, and Java's notation for floats."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from howdah.core.ids import IdMap
from howdah.core.sparse import SparseMatrix
from howdah.engines.local import LocalEngine
from howdah.io.formats.encoders import format_java_floats
from howdah.jobs.mahout import pairs
from howdah.models.parameters import RowBlock


def format_pairs(matrix, ids):
    engine = LocalEngine()
    blocks = engine.distribute([RowBlock(0, matrix)])
    log = SimpleNamespace(engine=engine, partitions=blocks, items=IdMap(pl.Series(ids)))
    (chunks,) = pairs.format_similarities(log, blocks).iterate()
    return list(chunks)


def patch_sizes(size):
    return patch.multiple(
        pairs, _PAIRS_PER_PARTITION=size, _PAIRS_PER_SLICE=8 * size, _OUTPUT_CHUNK_BYTES=size
    )


def test_size_constants_control_partitions_slices_and_chunks():
    """The property test below depends on these patches."""
    columns = np.tile(np.arange(40, dtype=np.uint32), 40)
    matrix = SparseMatrix.from_lengths(np.full(40, 40), columns, np.ones(len(columns)))
    partitioner_type = pairs.PairPartitioner
    spy = patch.object(
        partitioner_type,
        "partition_pairs",
        autospec=True,
        side_effect=partitioner_type.partition_pairs,
    )
    with patch_sizes(50), spy as partition_pairs:
        chunks = format_pairs(matrix, list(map(str, range(40))))
    assert partition_pairs.call_count > 1
    assert partition_pairs.call_args.args[0].partition_count > 1
    assert max(len(chunk.data) for chunk in chunks) <= 50 + len("39\t39\t1.0\n")


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 40, 5000]),
    st.sampled_from(["", "é", "a\tb", "long" * 30]),
    st.sampled_from([50, 10**6]),
)
def test_pairs_are_unique_and_sorted_for_any_partition_size(
    seed, item_count, prefix, partition_size
):
    rng = np.random.default_rng(seed)
    ids = [f"{prefix}{index}" for index in rng.permutation(item_count)]
    lengths = rng.multinomial(rng.integers(2000), np.ones(item_count) / item_count)
    columns = rng.integers(item_count, size=lengths.sum(), dtype=np.uint32)
    matrix, sort_key = SparseMatrix.from_lengths(lengths, columns), str if prefix else int
    id_pairs = [
        tuple(sorted((ids[row], ids[column]), key=sort_key))
        for row, column in zip(matrix.get_row_indices(), columns, strict=True)
    ]
    scores = {pair: float(rng.choice([0.5, 0.1 + rng.random()])) for pair in id_pairs}
    with patch_sizes(partition_size):
        chunks = format_pairs(matrix.with_values(np.array([scores[p] for p in id_pairs])), ids)
    expected = [
        "\t".join([*(item.replace("\t", "\\t") for item in pair), repr(scores[pair])])
        for pair in sorted(scores, key=lambda pair: tuple(map(sort_key, pair)))
    ]
    assert b"".join(chunk.data for chunk in chunks).decode().splitlines() == expected
    assert sum(chunk.row_count for chunk in chunks) == len(expected)


def test_floats_use_java_notation():
    doubles = [
        5.0,
        0.7905694150420948,
        0.001,
        9.999999999999998e-4,
        5.684e-14,
        1e7,
        9999999.0,
        1.2345e21,
        -2e-5,
    ]
    assert format_java_floats(pl.Series(doubles)).to_list() == [
        *("5.0", "0.7905694150420948", "0.001", "9.999999999999998E-4", "5.684E-14"),
        *("1.0E7", "9999999.0", "1.2345E21", "-2.0E-5"),
    ]
    assert format_java_floats(pl.Series([4.8327274, 1e-4], dtype=pl.Float32)).to_list() == [
        "4.8327274",
        "1.0E-4",
    ]


@given(st.lists(st.floats(2.0**-100, 2.0**100, width=32), min_size=1))
def test_formatted_floats_round_trip(numbers):
    formatted = format_java_floats(pl.Series(numbers, dtype=pl.Float32))
    assert formatted.str.contains(r"^\d+\.\d+$|^[1-9]\.\d+E-?\d+$").all()
    assert np.array(formatted.to_list(), np.float32).tolist() == numbers
