"""The calls that read, describe or convert a log. `count` and `tags` start without Numba."""

from typing import Any, Literal, Unpack, overload

import polars as pl

from howdah.api import keywords
from howdah.api.calls import check_path, start_call
from howdah.core import signatures
from howdah.core.options import CountKey, ReadOptions, SummaryOptions
from howdah.core.types import LogSource, PathSource, SparkTable
from howdah.jobs import summaries
lazy from howdah.data.interactions import Interactions
lazy from howdah.data.log_loader import load_log
lazy from howdah.jobs.encoding import encode_log
lazy from howdah.jobs.inspection import LogReport, inspect_log


def read(source: LogSource, **options: Unpack[keywords.ReadKeywords]) -> Interactions:
    """Read and index a log, so that several models can be fitted to it.

    Args:
        source: A path, glob or URL, or several; a Polars, pandas or Arrow table; or a SciPy matrix.
        **options: Reading options and `threads`.

    Returns:
        One interaction for each distinct pair of user and item.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: The log is missing, damaged or ambiguous.
    """
    with start_call(signatures.READ, options, source) as (engine, parsed):
        return load_log(engine, source, parsed[ReadOptions], keep_baskets=True).get_only_partition()


def inspect(log: LogSource, **options: Unpack[keywords.InspectKeywords]) -> LogReport:
    """Report how a log is read, and what it holds.

    Args:
        log: What `read` takes.
        **options: Reading options and `threads`.

    Returns:
        The dictionary that `howdah inspect --json` prints.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: The log is missing, damaged or ambiguous.
    """
    with start_call(signatures.INSPECT, options, log) as (engine, parsed):
        return inspect_log(engine, log, parsed[ReadOptions])


def encode(log: LogSource, output: PathSource, **options: Unpack[keywords.EncodeKeywords]) -> None:
    """Write a log with integer ids: triplets.csv, users.csv and items.csv.

    Args:
        log: What `read` takes.
        output: The directory to create.
        **options: `overwrite`, reading options and `threads`.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: The log is missing, damaged or ambiguous.
        OutputError: The directory exists or cannot be written.
    """
    check_path("output", output)
    with start_call(signatures.ENCODE, options, log) as (_, parsed):
        encode_log(log, output, parsed)


@overload
def count(
    log: SparkTable, by: CountKey = ..., **options: Unpack[keywords.CountKeywords]
) -> Any: ...
@overload
def count(
    log: LogSource,
    by: CountKey = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.CountKeywords],
) -> Any: ...
@overload
def count(
    log: LogSource,
    by: CountKey = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.CountKeywords],
) -> pl.DataFrame: ...
def count(log: LogSource, by: CountKey = SummaryOptions.by, **options: Any) -> Any:
    """Count the rows of each item, user or tag.

    Args:
        log: What `read` takes, or a Spark table.
        by: "item", "user" or "tag".
        **options: `top`, `fold_case`, and catalog, reading and execution options.

    Returns:
        The key and count, the largest count first, and title with a catalog.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: An input is missing, damaged or ambiguous.
    """
    with start_call(signatures.COUNT, {"by": by, **options}, log) as (engine, parsed):
        return summaries.count_rows(engine, log, parsed).collect()


@overload
def tags(log: SparkTable, **options: Unpack[keywords.TagsKeywords]) -> Any: ...
@overload
def tags(
    log: LogSource, *, engine: Literal["spark"], **options: Unpack[keywords.TagsKeywords]
) -> Any: ...
@overload
def tags(
    log: LogSource, *, engine: Literal["local"] = ..., **options: Unpack[keywords.TagsKeywords]
) -> pl.DataFrame: ...
def tags(log: LogSource, **options: Any) -> Any:
    """Collect each item's distinct tags.

    Args:
        log: What `read` takes, or a Spark table.
        **options: `fold_case`, and catalog, reading and execution options.

    Returns:
        The columns item and tags, the most used tag first, and title with a catalog.

    Raises:
        UsageError: An option is unknown or invalid.
        DataError: An input is missing, damaged or ambiguous.
    """
    with start_call(signatures.TAGS, options, log) as (engine, parsed):
        return summaries.collect_tags(engine, log, parsed).collect()
