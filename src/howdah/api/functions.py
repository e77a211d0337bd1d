"""The calls that fit, load or query a model. Options are the command's, with underscores."""

from typing import Any, Literal, Unpack, overload

import polars as pl

from howdah.api import keywords
from howdah.api.calls import check_path, start_call
from howdah.api.model import Model
from howdah.core import signatures
from howdah.core.errors import UsageError
from howdah.core.forking import check_thread_pool
from howdah.core.options import CatalogOptions, ListOptions, RecommendOptions, SimilarOptions
from howdah.core.types import Id, Ids, LogSource, PathSource, SparkTable
from howdah.data.interactions import Interactions
from howdah.engines.local import LocalEngine
from howdah.jobs.fit import ModelSource, fit_model, load_or_fit_model
from howdah.models import queries
from howdah.models.storage import load_model
lazy from howdah.jobs.evaluation.evaluation import run_evaluation
lazy from howdah.jobs.show import build_user_reports, concatenate_reports
lazy from howdah.server import run_server

type Log = LogSource | Interactions
type Source = Log | Model[Any]


@overload
def fit(log: SparkTable, **options: Unpack[keywords.FitKeywords]) -> Model[Any]: ...
@overload
def fit(
    log: Log, *, engine: Literal["spark"], **options: Unpack[keywords.FitKeywords]
) -> Model[Any]: ...
@overload
def fit(
    log: Log, *, engine: Literal["local"] = ..., **options: Unpack[keywords.FitKeywords]
) -> Model: ...
def fit(log: Log, **options: Any) -> Model[Any]:
    """Fit a model to a log.

    Args:
        log: What `read` takes or returns, or a Spark table.
        **options: Model, catalog, reading and execution options.

    Returns:
        The model. After a Spark table or `engine="spark"`, its lists are Spark tables.

    Raises:
        UsageError: An option is unknown or invalid, or the chosen model does not use it.
        DataError: The log or the catalog is missing, damaged or ambiguous.
    """
    with start_call(signatures.FIT, options, log) as (engine, parsed):
        return Model(fit_model(engine, log, parsed), [log, *parsed[CatalogOptions].sources])


def load(path: PathSource, *, mapped: bool = False) -> Model:
    """Open a saved model.

    Args:
        path: A path or URL.
        mapped: Whether to map the file into memory instead of copying it. Processes then share it,
            but overwriting the file in place kills them.

    Returns:
        The model, on the local engine.

    Raises:
        DataError: The file is missing, damaged, or from a later release.
    """
    check_thread_pool()
    check_path("path", path)
    if not isinstance(mapped, bool):
        raise UsageError(f"mapped must be True or False, not {mapped!r}.", value=mapped)
    return Model(load_model(LocalEngine(), path, mapped=mapped))


@overload
def recommend(
    source: SparkTable, n: int = ..., **options: Unpack[keywords.RecommendKeywords]
) -> Any: ...
@overload
def recommend(
    source: Source,
    n: int = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.RecommendKeywords],
) -> Any: ...
@overload
def recommend(
    source: Source,
    n: int = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.RecommendKeywords],
) -> pl.DataFrame: ...
def recommend(source: Source, n: int = ListOptions.n, **options: Any) -> Any:
    """Run `fit` and `Model.recommend` in one call.

    Args:
        source: A log, a saved model or a `Model`.
        n: Items in each list.
        **options: Those of `fit` and of `Model.recommend`.

    Returns:
        The table of `Model.recommend`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        DataError: An input is missing, damaged or ambiguous.
    """
    with start_call(signatures.RECOMMEND, {"n": n, **options}, source) as (engine, parsed):
        model = load_or_fit_model(engine, unwrap_model(source), parsed, [parsed[ListOptions].mode])
        groups = parsed[RecommendOptions], parsed[ListOptions]
        return queries.query_recommendations(model, *groups).collect()


@overload
def similar(
    source: SparkTable,
    items: Ids | None = ...,
    n: int = ...,
    **options: Unpack[keywords.SimilarKeywords],
) -> Any: ...
@overload
def similar(
    source: Source,
    items: Ids | None = ...,
    n: int = ...,
    *,
    engine: Literal["spark"],
    **options: Unpack[keywords.SimilarKeywords],
) -> Any: ...
@overload
def similar(
    source: Source,
    items: Ids | None = ...,
    n: int = ...,
    *,
    engine: Literal["local"] = ...,
    **options: Unpack[keywords.SimilarKeywords],
) -> pl.DataFrame: ...
def similar(
    source: Source, items: Ids | None = None, n: int = ListOptions.n, **options: Any
) -> Any:
    """Run `fit` and `Model.similar` in one call.

    Args:
        source: A log, a saved model or a `Model`.
        items: The items to list neighbors for; by default all.
        n: Items in each list.
        **options: Those of `fit` and of `Model.similar`.

    Returns:
        The table of `Model.similar`.

    Raises:
        UsageError: An option is unknown or invalid, or cannot apply to a fitted model.
        UnknownIdError: One of `items` is not in the log.
        DataError: An input is missing, damaged or ambiguous.
    """
    values = {"items": items, "n": n, **options}
    with start_call(signatures.SIMILAR, values, source) as (engine, parsed):
        model = load_or_fit_model(engine, unwrap_model(source), parsed, [])
        return queries.query_similar_items(
            model, parsed[SimilarOptions], parsed[ListOptions]
        ).collect()


def show(
    source: Source, user: Id | None = None, **options: Unpack[keywords.ShowKeywords]
) -> pl.DataFrame:
    """Put users' histories beside their recommendations.

    Args:
        source: A log, a saved model or a `Model`.
        user: The user to show; by default the `first` few.
        **options: `recommendations`, `first`, `n`, the rules, and those of `fit`.

    Returns:
        A row for each item, whose column list is "history" or "recommended".

    Raises:
        UsageError: An option is unknown or invalid.
        UnknownIdError: The user is not in the log.
        DataError: An input is missing, damaged or ambiguous.
    """
    with start_call(signatures.SHOW, options, source) as (engine, parsed):
        return concatenate_reports(build_user_reports(engine, unwrap_model(source), user, parsed))


def evaluate(
    log: Log, n: int = ListOptions.n, **options: Unpack[keywords.EvaluateKeywords]
) -> pl.DataFrame:
    """Hold rows out, and measure one or several models beside the baselines.

    Args:
        log: What `read` takes or returns.
        n: Items in each list.
        **options: `split`, `split_at`, `folds`, `test`, `liked_from`, `seed`, `recommendations`,
            the rules, and those of `fit`.

    Returns:
        A row for each model and baseline, with metrics, 95% intervals and the verdict.

    Raises:
        UsageError: An option is unknown or invalid, or none of the models uses it.
        DataError: An input is unreadable, or the split leaves nothing to predict.
    """
    with start_call(signatures.EVALUATE, {"n": n, **options}, log) as (engine, parsed):
        return run_evaluation(engine, log, parsed).to_frame()


def serve(source: Source, **options: Unpack[keywords.ServeKeywords]) -> None:
    """Answer HTTP requests until SIGINT or SIGTERM.

    Call it on the main thread, under `if __name__ == "__main__":`, since it spawns processes.

    Args:
        source: A log, a `Model`, or a saved model, which is reloaded when its file changes.
            So is a `catalog` file, with any source.
        **options: `host`, `port`, `allow_host`, `workers`, and those of `fit`.

    Raises:
        UsageError: An option is unknown or invalid, or `host` needs a token.
        DataError: An input is missing, damaged or ambiguous.
        HowdahError: The serve extra is missing, or the port is in use.
    """
    with start_call(signatures.SERVE, options, source) as (engine, parsed):
        run_server(engine, unwrap_model(source), parsed)


def unwrap_model(source: Source) -> ModelSource:
    return source._fitted if isinstance(source, Model) else source
