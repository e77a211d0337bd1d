"""Call every kernel on seeded inputs. As a script, save the results to the .npz path given."""

import sys

import numpy as np
import polars as pl

from howdah.compute.kernels import measures
from howdah.compute.kernels.cooccurrence import PairScoring, count_pairs, look_up_counts
from howdah.compute.kernels.lists import Caps, RankingPolicy, RankingScratch
from howdah.compute.kernels.ranking import RankingInputs, rank_items
from howdah.compute.kernels.reasons import ReasonScratch, ScoreFactors, find_reasons
from howdah.compute.kernels.regression import RegressionScratch, solve_neighborhoods
from howdah.compute.kernels.selection import MIN_SCORE
from howdah.compute.kernels.sequences import Sequences, mark_common_entries, summarize_repeats
from howdah.compute.kernels.signals import SignalScratch, gather_signals
from howdah.compute.kernels.top_entries import mark_top_entries
from howdah.compute.neighbor_search import Similarity, search_neighbors
from howdah.compute.sequence_ops import sort_sequences, stack_sequences
from howdah.compute.sparse_ops import transpose_matrix
from howdah.compute.vector_search import search_dense_vectors, search_sparse_vectors
from howdah.core.ids import IdMap
from howdah.core.sparse import SparseMatrix
from howdah.data.id_encoder import IdEncoder
from howdah.engines.local import LocalEngine
from howdah.jobs.mahout.pairs import PairPartitioner
from howdah.models.algorithms.blend.features import sum_statistics
from howdah.models.algorithms.blend.sampling import UserSequences
from howdah.models.algorithms.blend.transitions import fit_transitions

from helpers.dense import to_dense
from helpers.matrices import create_random_matrix, to_sparse
from helpers.search_paths import SEARCH_PATHS, force_search_path

USER_COUNT, ITEM_COUNT, K = 120, 500, 9


def run_all_kernels():
    # Densities vary by user and item, so that product rows are both dense and sparse.
    densities = np.outer(np.geomspace(1, 0.02, USER_COUNT), np.geomspace(1, 0.03, ITEM_COUNT))
    dense = create_random_matrix(0, USER_COUNT, ITEM_COUNT, densities)
    by_user, user_counts = to_sparse(dense), (dense != 0).sum(0)
    results = {}

    user_weights, counts = np.ones(USER_COUNT, np.int32), np.arange(USER_COUNT + 1.0)
    x_log_x = counts * np.log(np.maximum(counts, 1))
    for path in SEARCH_PATHS:
        for formula in (*measures.DISTANCES, measures.LOG_LIKELIHOOD, measures.TANIMOTO):
            measure = measures.Measure(formula, 1.0, MIN_SCORE, x_log_x)
            similarity = Similarity(measure, 1.0 * user_counts, user_weights)
            with force_search_path(path):
                graph = search_neighbors(by_user, similarity, K, exact=True)
            results[f"{path}_{formula}"] = to_dense(graph.to_matrix(), ITEM_COUNT)

    measure = measures.Measure(measures.PRODUCT, 1.0, MIN_SCORE, x_log_x)
    cosine = Similarity(measure, np.maximum(user_counts, 1) ** -0.5, user_weights)
    graph = search_neighbors(by_user, cosine, K, head_size=50, exact=True)
    graph = graph._replace(scores=graph.scores.astype(np.float32))
    weights = graph.to_matrix()
    results["cosine"] = to_dense(weights, ITEM_COUNT)

    ones, solutions = np.ones(ITEM_COUNT, np.float32), np.zeros_like(graph.scores)
    self_scores, scratch = ones * (user_counts < 3), RegressionScratch.create(ITEM_COUNT, K)
    solve_neighborhoods(graph, 5 * ones, ones, self_scores, 1e-6, 0, ITEM_COUNT, scratch, solutions)
    results["regression"] = solutions

    results |= run_ranking_kernels(by_user, weights)

    by_item, totals = transpose_matrix(by_user, ITEM_COUNT), np.zeros(ITEM_COUNT, np.uint32)
    pair_counts, items = np.zeros(ITEM_COUNT**2, np.uint32), np.arange(ITEM_COUNT, dtype=np.uint32)
    pairs = SparseMatrix(*np.zeros((2, ITEM_COUNT), np.int64), 0 * pair_counts, 0.0 * pair_counts)
    count_pairs(items, by_item, by_user, PairScoring(2, ones, ones), totals, pairs, pair_counts)
    results["pair_counts"] = np.zeros(graph.columns.shape, np.uint32)
    look_up_counts(pairs, pair_counts, graph.columns, totals, results["pair_counts"])

    results["top_entries"] = mask = np.zeros(len(by_user.columns), np.bool_)
    mark_top_entries(by_user, 3, 0, USER_COUNT, np.empty(ITEM_COUNT, np.int64), mask)

    vectors = np.abs(dense).astype(np.float32)
    nearest = search_sparse_vectors(to_sparse(vectors), range(USER_COUNT), USER_COUNT, K)
    results["nearest_sparse"] = to_dense(nearest, USER_COUNT)
    nearest = search_dense_vectors(vectors, range(USER_COUNT), USER_COUNT, K)
    results["nearest_dense"] = to_dense(nearest, USER_COUNT)

    encoder = IdEncoder()
    ids = pl.Series(
        [f"{'long' * (row % ITEM_COUNT % 20)}é{row % ITEM_COUNT}" for row in range(900)]
    )
    results["codes"], distinct_ids = encoder.finish([encoder.encode(ids)])
    partitioner = PairPartitioner.create(IdMap(distinct_ids), 3)
    partitions = zip(*partitioner.partition_slices(weights, 0), strict=True)
    chunks = [data for parts in partitions for _, data in partitioner.format_lines(parts)]
    results["pair_lines"] = np.frombuffer(b"".join(chunks), np.uint8)
    return results


def run_ranking_kernels(by_user, weights):
    entry_count, items = len(by_user.columns), np.arange(ITEM_COUNT, dtype=np.uint32)
    times = np.random.default_rng(0).integers(30, size=entry_count) * 40_000.0
    sequences = sort_sequences(Sequences(by_user, times, np.zeros(entry_count, np.uint8)))
    engine, users = LocalEngine(), UserSequences(np.arange(USER_COUNT), sequences)
    statistics = sum_statistics(engine.distribute([users]), ITEM_COUNT, np.sort(times))
    (block,) = fit_transitions(engine, engine.distribute([sequences]), statistics[:, 0]).iterate()
    matrices, mask = SparseMatrix.stack_rows([weights, block.matrix]), np.zeros(entry_count, bool)
    mark_common_entries(
        by_user, sequences.matrix.truncate_rows(3), np.zeros(ITEM_COUNT, bool), mask
    )

    signals = SignalScratch.create(ITEM_COUNT, 5)
    histories = stack_sequences(sequences, np.ones((5, 2), np.float32), signals)
    groups, ones = to_sparse(items[:, None] % 7 == np.arange(7)), np.ones(ITEM_COUNT, np.float32)
    caps = Caps(np.full(7, 2), groups, transpose_matrix(groups, 7))
    policy = RankingPolicy(ones, ones, items, 0b101, False, caps)
    states = (np.arange(entry_count) % 3).astype(np.uint8)
    inputs = RankingInputs(histories, by_user, states, ones)
    lengths, lists = np.zeros(USER_COUNT, np.int64), np.zeros((USER_COUNT, 5), np.uint32)
    scores, scratch = np.zeros(lists.shape, np.float32), RankingScratch.create(ITEM_COUNT, 7)
    rank_items(inputs, matrices, policy, None, scratch, lengths, lists, scores)

    reasons = np.zeros((*lists.shape, 3), np.uint32)
    terms, factors = np.zeros(reasons.shape, np.float32), ScoreFactors(ones, ones, np.arange(2), 2)
    by_target = transpose_matrix(matrices, ITEM_COUNT)
    scratch = ReasonScratch.create(2 * ITEM_COUNT, 3 * ITEM_COUNT)
    find_reasons(
        histories, by_target, factors, lengths, lists, scores == 1, scratch, reasons, terms
    )
    repeats, last_times = np.zeros(lists.shape, np.int64), np.full(lists.shape, -np.inf)
    summarize_repeats(sequences, lengths, lists, signals.slots, repeats, last_times)
    values = np.zeros((USER_COUNT, 1, 5), np.float32)
    gather_signals(sequences, matrices, np.array([[2, 1]]), lists, signals, values)
    names = "statistics", "common", "lists", "scores", "reasons", "terms", "repeats", "signals"
    arrays = statistics, mask, lists, scores, reasons, terms, repeats, values
    return dict(zip(names, arrays, strict=True))


if __name__ == "__main__":
    np.savez(sys.argv[1], **run_all_kernels(), module_names=list(sys.modules))
