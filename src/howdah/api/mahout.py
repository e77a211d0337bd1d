"""Mahout's two jobs. Each option is Mahout's flag in snake case."""

from typing import Unpack

from howdah.api.calls import check_path, start_call
from howdah.api.keywords import RecommenderJobKeywords, SimilarityJobKeywords
from howdah.core import signatures
from howdah.core.types import LogSource, PathSource
from howdah.jobs.mahout.jobs import run_recommender_job, run_similarity_job


def recommenditembased(
    log: LogSource, output: PathSource, **options: Unpack[RecommenderJobKeywords]
) -> None:
    """Run Mahout's RecommenderJob, and write its lists in Mahout's layout.

    Args:
        log: What `read` takes, or a Spark table.
        output: The directory to create.
        **options: Mahout's options, `overwrite`, and reading and execution options.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: An input is missing, damaged or ambiguous.
        OutputError: A directory exists or cannot be written.
    """
    check_path("output", output)
    with start_call(signatures.RECOMMENDER_JOB, options, log) as (engine, parsed):
        run_recommender_job(engine, log, output, parsed)


def itemsimilarity(
    log: LogSource, output: PathSource, **options: Unpack[SimilarityJobKeywords]
) -> None:
    """Run Mahout's ItemSimilarityJob, and write its pairs in Mahout's layout.

    Args:
        log: What `read` takes, or a Spark table.
        output: The directory to create.
        **options: Mahout's options, `overwrite`, and reading and execution options.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: An input is missing, damaged or ambiguous.
        OutputError: The directory exists or cannot be written.
    """
    check_path("output", output)
    with start_call(signatures.SIMILARITY_JOB, options, log) as (engine, parsed):
        run_similarity_job(engine, log, output, parsed)
