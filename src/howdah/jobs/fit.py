"""Getting a model: by fitting one to a log, or by loading a saved one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, TypeGuard

from howdah.core.errors import UsageError
from howdah.core.messages import Message, OptionRef
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import (
    CatalogOptions,
    ListMode,
    ListOptions,
    ModelOptions,
    ReadOptions,
    TuningOptions,
    check_models_use_options,
)
from howdah.core.progress import logger
from howdah.core.types import LogSource, PathSource
from howdah.data.catalog_reader import load_catalog, resolve_catalog_source
from howdah.data.interactions import AMBIGUOUS_DATES, Interactions
from howdah.data.log_loader import load_log
from howdah.data.protocols import Engine
from howdah.io.sources import find_source_files, is_model_file, is_path
from howdah.jobs.standing_rules import add_standing_rules, read_standing_rules
from howdah.models.model import ALL_MODES, FittedModel, train_model
from howdah.models.weighting import log_dislikes
lazy from howdah.jobs.evaluation.tuning import tune_options
lazy from howdah.models.shop_queries.sales import add_sales, create_counting_model
lazy from howdah.models.storage import load_model

type CountingQuery = Literal["together", "trending"]
type ModelSource = LogSource | Interactions | FittedModel

_CATALOG_READ_OPTIONS = ("encoding", "skip_bad_rows")


def fit_model(
    engine: Engine,
    source: LogSource | Interactions,
    options: ParsedOptions,
    modes: Collection[ListMode] = ALL_MODES,
    *,
    only_query: CountingQuery | None = None,
) -> FittedModel:
    """A model for all `modes` also answers `together` and `trending`.

    With `only_query` it answers only that one, and nothing is learned.
    """
    model_options, tune = options[ModelOptions], options[TuningOptions].tune
    given_names = options.get_given_names(ModelOptions)
    check_models_use_options([model_options.model], given_names)
    counts_only = only_query is not None
    keeps_sales = counts_only or modes == ALL_MODES
    if tune and engine.is_distributed:
        raise UsageError(
            t"{OptionRef('tune', True)} runs locally. Tune on a sample, and use its result."
        )
    options = resolve_catalog_source(options, source)
    for catalog_source in filter(is_path, options[CatalogOptions].sources):
        find_source_files(catalog_source)  # a mistyped path fails before the log is read
    log = load_log(
        engine,
        source,
        options[ReadOptions],
        binary=model_options.binary,
        timed=keeps_sales
        or tune
        or bool(model_options.half_life)
        or model_options.model == "blend",
        keep_baskets=keeps_sales,
        pairs_only=only_query == "together",
        keep_events=model_options.target_event is not None,
    )
    if log.metadata.has_ambiguous_dates and model_options.model == "blend" and not counts_only:
        logger.warning(Message(t"The model ignores the log's times: {AMBIGUOUS_DATES}."))
    has_text = bool(options[CatalogOptions].text_columns)
    catalog = load_catalog(options, log.items.texts, keep_new_items=has_text)
    rules = read_standing_rules(options, log.items, catalog)
    if tune:
        whole_log, mode = log.get_only_partition(), options[ListOptions].mode
        model_options = tune_options(engine, whole_log, model_options, given_names, mode)
    if counts_only:
        model = create_counting_model(log, model_options, catalog)
    else:
        model = train_model(log, model_options, catalog, modes=modes)
    log_dislikes(model.parameters.weighting, model_options)
    return add_standing_rules(add_sales(model, log) if keeps_sales else model, rules)


def load_or_count_sales(
    engine: Engine, source: ModelSource, options: ParsedOptions, query: CountingQuery
) -> FittedModel:
    """The model will be asked only for `query`."""
    if _is_model(source):
        return open_fitted_model(engine, source, options)
    assert not isinstance(source, FittedModel)
    return fit_model(engine, source, options, only_query=query)


def _is_model(source: ModelSource) -> TypeGuard[PathSource | FittedModel]:
    return isinstance(source, FittedModel) or (is_path(source) and is_model_file(source))


def load_or_fit_model(
    engine: Engine, source: ModelSource, options: ParsedOptions, modes: Collection[ListMode]
) -> FittedModel:
    """The model will be asked only for `modes`."""
    if _is_model(source):
        return open_fitted_model(engine, source, options)
    assert not isinstance(source, FittedModel)
    return fit_model(engine, source, options, modes)


def open_fitted_model(
    engine: Engine, source: PathSource | FittedModel, options: ParsedOptions
) -> FittedModel:
    """Of the fitting options, only those of the catalog apply, and those of reading to events."""
    if engine.is_distributed:
        raise UsageError(
            t"{OptionRef('engine', 'spark')} needs the log. A saved model runs locally."
        )
    read_names = options.get_given_names(ReadOptions)
    fixed_names = options.get_given_names(ModelOptions, TuningOptions)
    fixed_names += [name for name in options.given_names if name == "catalog_text"]
    if not (has_events := "events" in options.given_names):
        fixed_names += [name for name in read_names if name not in _CATALOG_READ_OPTIONS]
    if fixed_names:
        raise UsageError(
            t"{OptionRef(fixed_names[0])} cannot change a fitted model. Set it when fitting."
        )
    model = source if isinstance(source, FittedModel) else load_model(engine, source)
    if has_events:
        changes = {name: getattr(options[ReadOptions], name) for name in read_names}
        metadata = model.parameters.metadata
        metadata = replace(metadata, options=replace(metadata.options, **changes))
        model = replace(model, parameters=replace(model.parameters, metadata=metadata))
    catalog = load_catalog(options, model.parameters.items.texts, base=model.parameters.catalog)
    return model.with_catalog(catalog) if catalog else model
