"""The calls for bought together, trending, re-ranking and audiences, from a log or a model."""

from typing import Any, Literal, Unpack, overload

import polars as pl

from howdah.api import keywords
from howdah.api.calls import start_call
from howdah.api.functions import Source, unwrap_model
from howdah.core import signatures
from howdah.core.options import ListOptions
from howdah.core.types import Ids, IdSource, SparkTable
from howdah.jobs import shop_queries


@overload
def together(
    source: SparkTable,
    items: Ids | None = ...,
    n: int = ...,
    **options: Unpack[keywords.TogetherKeywords],
) -> Any: ...
@overload
def together(
    source: Source,
    items: Ids | None = ...,
    n: int = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.TogetherKeywords],
) -> Any: ...
@overload
def together(
    source: Source,
    items: Ids | None = ...,
    n: int = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.TogetherKeywords],
) -> pl.DataFrame: ...
def together(
    source: Source, items: Ids | None = None, n: int = ListOptions.n, **options: Any
) -> Any:
    """Answer `Model.together`. From a log, it fits no model.

    Args:
        source: A log, a saved model or a `Model`.
        items: A cart to complete. By default, every item gets a list.
        n: Items in each list.
        **options: Those of `Model.together`, and the catalog and reading options.

    Returns:
        The table of `Model.together`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        UnknownIdError: One of `items` is not in the model.
        DataError: An input is missing, damaged or ambiguous.
    """
    values = {"items": items, "n": n, **options}
    with start_call(signatures.TOGETHER, values, source) as (engine, parsed):
        return shop_queries.run_together(engine, unwrap_model(source), parsed).collect()


@overload
def trending(
    source: SparkTable, n: int = ..., **options: Unpack[keywords.TrendingKeywords]
) -> Any: ...
@overload
def trending(
    source: Source,
    n: int = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.TrendingKeywords],
) -> Any: ...
@overload
def trending(
    source: Source,
    n: int = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.TrendingKeywords],
) -> pl.DataFrame: ...
def trending(source: Source, n: int = ListOptions.n, **options: Any) -> Any:
    """Answer `Model.trending`. From a log, it fits no model.

    Args:
        source: A log, a saved model or a `Model`.
        n: Items in the list.
        **options: Those of `Model.trending`, and the catalog and reading options.

    Returns:
        The table of `Model.trending`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        DataError: An input is missing, damaged or ambiguous, or the log has no timestamps.
    """
    values = {"n": n, **options}
    with start_call(signatures.TRENDING, values, source) as (engine, parsed):
        return shop_queries.run_trending(engine, unwrap_model(source), parsed).collect()


@overload
def rank(
    source: SparkTable,
    candidates: IdSource,
    n: int | None = ...,
    **options: Unpack[keywords.RankKeywords],
) -> Any: ...
@overload
def rank(
    source: Source,
    candidates: IdSource,
    n: int | None = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.RankKeywords],
) -> Any: ...
@overload
def rank(
    source: Source,
    candidates: IdSource,
    n: int | None = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.RankKeywords],
) -> pl.DataFrame: ...
def rank(source: Source, candidates: IdSource, n: int | None = None, **options: Any) -> Any:
    """Run `fit` and `Model.rank` in one call.

    Args:
        source: A log, a saved model or a `Model`.
        candidates: Item ids, or a table or `pathlib.Path` of items or of user and item pairs.
        n: Items in each list; by default all candidates.
        **options: Those of `fit` and of `Model.rank`.

    Returns:
        The table of `Model.rank`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        DataError: An input is missing, damaged or ambiguous.
    """
    values = {"candidates": candidates, "n": n, **options}
    with start_call(signatures.RANK, values, source) as (engine, parsed):
        return shop_queries.run_rank(engine, unwrap_model(source), parsed).collect()


@overload
def audience(
    source: SparkTable, items: Ids, n: int = ..., **options: Unpack[keywords.AudienceKeywords]
) -> Any: ...
@overload
def audience(
    source: Source,
    items: Ids,
    n: int = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.AudienceKeywords],
) -> Any: ...
@overload
def audience(
    source: Source,
    items: Ids,
    n: int = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.AudienceKeywords],
) -> pl.DataFrame: ...
def audience(source: Source, items: Ids, n: int = ListOptions.n, **options: Any) -> Any:
    """Run `fit` and `Model.audience` in one call.

    Args:
        source: A log, a saved model or a `Model`.
        items: The items to find users for.
        n: Users in each list.
        **options: Those of `fit` and of `Model.audience`.

    Returns:
        The table of `Model.audience`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        UnknownIdError: One of `items` is not in the model.
        DataError: An input is missing, damaged or ambiguous.
    """
    values = {"items": items, "n": n, **options}
    with start_call(signatures.AUDIENCE, values, source) as (engine, parsed):
        return shop_queries.run_audience(engine, unwrap_model(source), parsed).collect()
