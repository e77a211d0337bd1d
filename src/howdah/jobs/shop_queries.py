"""`together`, `trending`, `rank` and `audience`, from any source and parsed options."""

from collections.abc import Callable
from dataclasses import replace

from howdah.core.option_schema import ParsedOptions
from howdah.core.options import (
    AudienceOptions,
    ListMode,
    ListOptions,
    RankOptions,
    RecommendOptions,
    TogetherOptions,
    TrendingOptions,
)
from howdah.core.types import Ids
from howdah.data.protocols import Engine
from howdah.data.results import ResultTable
from howdah.jobs.fit import ModelSource, load_or_count_sales, load_or_fit_model
from howdah.models.parameters import ModelParameters
lazy from howdah.models.shop_queries.audience import query_audience
lazy from howdah.models.shop_queries.candidates import query_ranking
lazy from howdah.models.shop_queries.together import query_together
lazy from howdah.models.shop_queries.trending import query_trending

# The command also takes titles for ids.
type IdResolver = Callable[[ModelParameters, Ids | None], Ids | None]


def _keep_ids(parameters: ModelParameters, ids: Ids | None) -> Ids | None:
    return ids


def run_together(
    engine: Engine, source: ModelSource, options: ParsedOptions, resolve_ids: IdResolver = _keep_ids
) -> ResultTable:
    model = load_or_count_sales(engine, source, options, "together")
    query = options[TogetherOptions]
    query = replace(query, items=resolve_ids(model.parameters, query.items))
    return query_together(model, query, options[ListOptions])


def run_trending(engine: Engine, source: ModelSource, options: ParsedOptions) -> ResultTable:
    model = load_or_count_sales(engine, source, options, "trending")
    return query_trending(model, options[TrendingOptions], options[ListOptions])


def run_rank(
    engine: Engine, source: ModelSource, options: ParsedOptions, resolve_ids: IdResolver = _keep_ids
) -> ResultTable:
    query, subjects, lists = options[RankOptions], options[RecommendOptions], options[ListOptions]
    model = load_or_fit_model(engine, source, options, [ListMode(lists.horizon, True)])
    subjects = replace(subjects, history=resolve_ids(model.parameters, subjects.history))
    return query_ranking(model, query, subjects, lists)


def run_audience(
    engine: Engine, source: ModelSource, options: ParsedOptions, resolve_ids: IdResolver = _keep_ids
) -> ResultTable:
    query, lists = options[AudienceOptions], options[ListOptions]
    model = load_or_fit_model(engine, source, options, [ListMode(lists.horizon, query.keep_seen)])
    query = replace(query, items=resolve_ids(model.parameters, query.items))
    return query_audience(model, query, lists)
