"""Measuring the models and the baselines on one fold at a time, to bound the memory."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from howdah.core.errors import DataError
from howdah.core.ids import IdMap
from howdah.core.messages import OptionRef, format_count
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import ListOptions, ModelOptions, TuningOptions
from howdah.data.catalog import Catalog
from howdah.jobs.evaluation.baselines import (
    FREQUENT,
    POPULAR,
    TRENDING,
    Baselines,
    choose_half_life,
)
from howdah.jobs.evaluation.folds import Fold, SplitPlan
from howdah.jobs.evaluation.ground_truth import Task
from howdah.jobs.evaluation.metrics import (
    Metrics,
    measure_model,
    measure_stored_lists,
    pool_metrics,
)
from howdah.jobs.evaluation.results import ModelResult
from howdah.jobs.evaluation.tuning import tune_options
from howdah.jobs.standing_rules import add_standing_rules
from howdah.models.model import FittedModel, train_model
from howdah.models.rule_set import RuleSet

_STORED_LABEL = "recommendations"
_TEXT_MODELS = ("blend", "popular")


@dataclass
class FoldRunner:
    options: ParsedOptions
    models: dict[str, ModelOptions]  # by label
    plan: SplitPlan
    task: Task
    catalog: Catalog | None  # of the whole log
    rules: RuleSet
    stored_lists: pl.DataFrame | None
    notes: list[str] = field(default_factory=list)
    _tuned: dict[str, ModelOptions] = field(default_factory=dict)
    _results: dict[str, list[ModelResult]] = field(default_factory=lambda: defaultdict(list))
    _start_time: float = 0.0

    def measure_fold(self, fold: Fold) -> None:
        given = self.options[ListOptions]
        list_options = ListOptions(
            n=given.n,
            offset=given.offset,
            horizon=given.horizon,
            keep_seen=given.keep_seen,
            only_seen=given.only_seen,
            fill=given.fill,
        )
        self._start_time = time.perf_counter()
        for label, initial in self.models.items():
            metrics = measure_model(self._train_model(fold, initial), fold.truth, list_options)
            self._record_result(label, initial, metrics)
            if self.options[TuningOptions].tune:
                if label not in self._tuned:  # the first fold's training rows precede all test rows
                    self._tuned[label] = self._tune_model(fold, initial)
                if (tuned := self._tuned[label]) != initial:
                    model = self._train_model(fold, tuned)
                    metrics = measure_model(model, fold.truth, list_options)
                    del model
                self._record_result(f"{label}, tuned", tuned, metrics)
        if self.stored_lists is not None:
            self._measure_stored_lists(self.stored_lists, fold)
        self._measure_baselines(fold, list_options)

    def pool_results(self) -> list[ModelResult]:
        """Drop a baseline that some fold lacks, since it has other users than the rest."""
        results = [
            replace(
                folds[-1],
                metrics=pool_metrics([fold.metrics for fold in folds]),
                seconds=sum(fold.seconds for fold in folds),
            )
            for folds in self._results.values()
            if len(folds) == len(self._results[POPULAR])
        ]
        if all(result.label != TRENDING for result in results):
            self.notes.append(
                "There is no trending baseline: it needs timestamps, and a split by them."
            )
        return results

    def _record_result(
        self, label: str, options: ModelOptions | None, metrics: Metrics, is_baseline: bool = False
    ) -> None:
        seconds = time.perf_counter() - self._start_time
        self._start_time += seconds
        self._results[label].append(ModelResult(options, label, metrics, seconds, is_baseline))

    def _train_model(self, fold: Fold, options: ModelOptions) -> FittedModel:
        catalog = self.catalog
        if catalog:
            catalog = _select_catalog_items(catalog, fold.log.items, options.model in _TEXT_MODELS)
        model = train_model(fold.log, options, catalog, modes=[self.task.mode])
        if self.plan.name == "new-items":
            model = add_standing_rules(model, RuleSet(only=fold.split.test.items.texts.to_list()))
        has_text = bool(catalog and catalog.text_columns)
        return add_standing_rules(model, self.rules._replace(min_new=self.rules.min_new * has_text))

    def _tune_model(self, fold: Fold, initial: ModelOptions) -> ModelOptions:
        name = self.plan.name
        return tune_options(
            fold.log.engine,
            fold.split.train,
            initial,
            self.options.get_given_names(ModelOptions),
            self.task.mode,
            split_name=None if name == "test" or name == "new-items" else name,
            liked_from=self.task.liked_from,
            seed=self.task.seed,
            n=self.options[ListOptions].n,
        )

    def _measure_stored_lists(self, lists: pl.DataFrame, fold: Fold) -> None:
        truth, option = fold.truth, OptionRef("recommendations")
        for role, ids in (("user", IdMap(truth.users)), ("item", truth.items)):
            if not lists[role].is_in(ids.texts.implode()).any():
                hint = ids.suggest_spelling(lists[role].head(5).to_list())
                raise DataError(t"No {role} of {option} is in the test rows.{hint}")
        if missing_count := (~truth.users.is_in(lists["user"].unique().implode())).sum():
            users = format_count(int(missing_count), "test user")
            self.notes.append(f"The recommendations have no list for {users}, who count as 0.")
        metrics = measure_stored_lists(lists, truth, self.options[ListOptions].n)
        self._record_result(_STORED_LABEL, None, metrics)

    def _measure_baselines(self, fold: Fold, options: ListOptions) -> None:
        popular = ModelOptions(model="popular")
        baselines = Baselines(self._train_model(fold, popular), fold, self.task)
        scores = baselines.count_users()
        self._record_result(POPULAR, popular, baselines.measure_scores(scores, options), True)
        if half_life := choose_half_life(fold, self.plan, self.task, options.n):
            (scores,) = baselines.compute_trends([half_life])
            metrics = baselines.measure_scores(scores, options)
            self._record_result(TRENDING, replace(popular, half_life=half_life), metrics, True)
        if self.task.mode.allows_repeats:
            metrics = baselines.measure_scores(scores, options, own_items_first=True)
            self._record_result(FREQUENT, None, metrics, True)


def _select_catalog_items(catalog: Catalog, items: IdMap, uses_text: bool) -> Catalog:
    """Return `items` and, if `uses_text`, the others that have text.

    Those are sorted by id, since their order in `catalog` depends on the test rows.
    """
    indices = IdMap(catalog.item_ids).get_indices(items.texts)
    text_columns = catalog.text_columns if uses_text else ()
    if text_columns:
        columns = (catalog.get_attribute(name, "catalog_text") for name in text_columns)
        is_new = np.any([column.is_not_null().to_numpy() for column in columns], axis=0)
        is_new[indices] = False
        order = catalog.item_ids.arg_sort().to_numpy()
        indices = np.append(indices, order[is_new[order]])
    attributes = catalog.attributes
    return Catalog(
        catalog.titles.gather(indices),
        catalog.category_names,
        catalog.categories.select_rows(indices).to_contiguous(),
        catalog.item_ids.gather(indices),
        attributes[indices] if attributes.width else pl.DataFrame(height=len(indices)),
        text_columns,
    )
