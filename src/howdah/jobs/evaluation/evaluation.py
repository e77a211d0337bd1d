"""One evaluation: some models and the baselines, measured on each fold of a log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from howdah.core.errors import UsageError
from howdah.core.ids import IdMap, to_collection
from howdah.core.messages import Message, OptionRef, format_count
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import (
    CatalogOptions,
    EvaluationOptions,
    ListOptions,
    ModelOptions,
    ReadOptions,
    RuleOptions,
    check_models_use_options,
)
from howdah.core.progress import logger
from howdah.core.types import LogSource
from howdah.data.catalog import Catalog
from howdah.data.catalog_reader import load_catalog, resolve_catalog_source
from howdah.data.interactions import AMBIGUOUS_DATES, Interactions
from howdah.data.log_loader import index_log, load_log, open_log
from howdah.data.protocols import Engine
from howdah.io.log_reader import LogReader
from howdah.io.result_reader import read_results
from howdah.io.sources import format_source_name
from howdah.jobs.evaluation.baselines import (
    POPULAR,
)
from howdah.jobs.evaluation.folds import (
    DEFAULT_FOLD_COUNT,
    SplitPlan,
    choose_fold_count,
    choose_split_name,
    generate_folds,
)
from howdah.jobs.evaluation.ground_truth import Task
from howdah.jobs.evaluation.results import Evaluation, FoldSummary
from howdah.jobs.evaluation.runner import FoldRunner
from howdah.jobs.standing_rules import read_standing_rules
from howdah.models.rule_set import RuleSet


def run_evaluation(
    engine: Engine, source: LogSource | Interactions, options: ParsedOptions
) -> Evaluation:
    options = resolve_catalog_source(options, source)
    evaluation, model_options = options[EvaluationOptions], options[ModelOptions]
    models = _list_models(options)
    if evaluation.split == "new-items" and not options[CatalogOptions].text_columns:
        raise UsageError(
            t"{OptionRef('split', 'new-items')} needs {OptionRef('catalog')} and "
            t"{OptionRef('catalog_text')}, since only its text can rank an item without rows."
        )
    lists = None if evaluation.recommendations is None else read_results(evaluation.recommendations)
    keep_events = model_options.target_event is not None
    log = load_log(engine, source, options[ReadOptions], keep_events=keep_events)
    notes: list[str] = []
    plan = _plan_split(engine, log.get_only_partition(), options, notes)
    task = Task.from_options(
        model_options, options[ListOptions].mode, evaluation.liked_from, evaluation.seed
    )._replace(
        counts_unlisted_users=plan.name == "test",
        listed_users=None if lists is None else IdMap(lists["user"].unique()),
    )
    catalog, rules = _load_catalog_and_rules(options, log.items, plan)
    runner = FoldRunner(options, models, plan, task, catalog, rules, lists)
    summaries, omissions = [], Counter[str]()
    for fold in generate_folds(engine, log.get_only_partition(), plan, task):
        runner.measure_fold(fold)
        summaries.append(FoldSummary.from_fold(fold))
        omissions += fold.truth.omissions
        candidates = fold.split.test if plan.name == "new-items" else fold.split.train
    results = runner.pool_results()
    return Evaluation(
        format_source_name(source),
        plan.name,
        options[ListOptions],
        evaluation,
        candidates,
        summaries,
        results,
        [*notes, *_describe_omissions(omissions, task), *runner.notes],
    )


def _list_models(options: ParsedOptions) -> dict[str, ModelOptions]:
    """By label. `popular` is among them only if a half-life sets it apart from the baseline."""
    evaluation = options[EvaluationOptions]
    names: list[Any] = list(to_collection(evaluation.model))
    similarities: list[Any] = list(dict.fromkeys(to_collection(evaluation.similarity)))
    # `dislike_below` also selects the targets, so it has an effect with any model.
    given_names = set(options.get_given_names(ModelOptions)) - {"dislike_below"}
    check_models_use_options(names, sorted(given_names))
    if options[CatalogOptions].text_columns and not {"blend", POPULAR} & set(names):
        raise UsageError(t"{OptionRef('catalog_text')} needs {OptionRef('model', 'blend')}.")
    models = {}
    for name in names:
        selected = options[ModelOptions].select_model(name)
        if name == "knn":
            for similarity in similarities:
                label = f"knn, {similarity}" if len(similarities) > 1 else name
                models[label] = replace(selected, similarity=similarity)
        elif name != POPULAR:
            models[name] = selected
        elif selected.half_life:
            models[f"{name}, {selected.half_life}"] = selected
    return models


def _plan_split(
    engine: Engine, log: Interactions, options: ParsedOptions, notes: list[str]
) -> SplitPlan:
    evaluation = options[EvaluationOptions]
    if evaluation.test is not None:
        return SplitPlan("test", test=_load_test_log(engine, evaluation.test, options))
    is_dated = evaluation.split_at is not None or evaluation.folds is not None
    name = evaluation.split or ("time" if is_dated else choose_split_name(log))
    if name == "random" and not evaluation.split and log.metadata.has_ambiguous_dates:
        logger.warning(
            Message(t"The split is random, and ignores the log's times: {AMBIGUOUS_DATES}.")
        )
    if name == "random" and options[ListOptions].mode.allows_repeats:
        notes.append(
            "A random split holds out all rows of a user's item, so no target is a repeat."
        )
    if name != "time" or evaluation.split_at is not None or evaluation.recommendations is not None:
        return SplitPlan(name, date=evaluation.split_at)
    fold_count = evaluation.folds or choose_fold_count(log)
    if not evaluation.folds and fold_count < DEFAULT_FOLD_COUNT:
        folds = format_count(fold_count, "fold")
        notes.append(f"The log is large, so it has {folds} instead of {DEFAULT_FOLD_COUNT}.")
    return SplitPlan(name, fold_count)


def _load_test_log(engine: Engine, source: LogSource, options: ParsedOptions) -> Interactions:
    """It needs no event column, even with a target event."""
    reader, keep_events = open_log(source, options[ReadOptions].clear_table_selection()), False
    if options[ModelOptions].target_event is not None:
        required, optional = reader.request.required_roles, reader.request.optional_roles
        reader = LogReader(source, reader.options, required, (*optional, "event"))
        keep_events = "event" in reader.labels
    return index_log(engine, reader, keep_events=keep_events).get_only_partition()


def _load_catalog_and_rules(
    options: ParsedOptions, items: IdMap, plan: SplitPlan
) -> tuple[Catalog | None, RuleSet]:
    """Each file is read once, and is checked against the whole log."""
    if plan.test is not None:
        items = IdMap(pl.concat([items.texts, plan.test.items.texts]).unique(maintain_order=True))
    has_text = bool(options[CatalogOptions].text_columns)
    catalog = load_catalog(options, items.texts, keep_new_items=has_text)
    options = replace(options, groups={RuleOptions: options[ListOptions]})
    return catalog, read_standing_rules(options, items, catalog)


def _describe_omissions(omissions: Counter[str], task: Task) -> Iterator[str]:
    if omissions["users"]:
        effect = (
            "They get no list, and count as 0"
            if task.counts_unlisted_users
            else "They are left out"
        )
        users = format_count(omissions["users"], "test user")
        yield f"No history precedes the rows of {users}. {effect}."
    if omissions["dislikes"] and task.liked_from is None:
        pairs = format_count(omissions["dislikes"], "test pair")
        yield f"Left out {pairs} whose value is a dislike or weighs 0."
    if omissions["seen"]:
        pairs = format_count(omissions["seen"], "test pair")
        state = "disliked" if task.mode.allows_repeats else "had"
        yield f"Left out {pairs} whose item the user already {state}."
