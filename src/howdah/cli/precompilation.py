"""In a first run, a second process compiles the ranking while this one compiles the fitting."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from howdah.compute.kernels.compilation import is_uncached
from howdah.compute.kernels.ranking import rank_items
from howdah.core.ids import IdMap
from howdah.core.options import ListOptions, ModelOptions
from howdah.core.parallel import get_thread_count
from howdah.core.sparse import SparseMatrix
from howdah.models.parameters import ModelParameters
from howdah.models.ranking.ranker import Ranker, RankingBatch
from howdah.models.ranking.rules import compile_rules


@contextmanager
def compile_ranking_concurrently() -> Iterator[None]:
    """Nothing waits for the child. If it is late or fails, this process compiles the ranking."""
    if get_thread_count() == 1 or not is_uncached(rank_items):
        yield
        return
    command, devnull = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull) as child:
        try:
            yield
        finally:
            child.kill()


def _rank_one_item() -> None:
    parameters = ModelParameters(ModelOptions(), IdMap(pl.Series(["item"])), np.ones(1))
    rules = compile_rules(parameters, ListOptions())
    ranker = Ranker(parameters, SparseMatrix.create_empty(1))
    ranker.rank_batch(RankingBatch.from_items(np.zeros(1, np.uint32), rules), rules)


if __name__ == "__main__":
    _rank_one_item()
