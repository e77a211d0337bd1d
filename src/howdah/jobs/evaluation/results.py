"""What an evaluation found, as sentences, a table and JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import polars as pl

from howdah.core.flags import format_flags
from howdah.core.messages import format_count
from howdah.core.options import EvaluationOptions, ListOptions, ModelOptions
from howdah.core.sparse import Array
from howdah.data.interactions import Interactions
from howdah.io.sources import format_source_name
from howdah.jobs.evaluation.folds import Fold, format_time
from howdah.jobs.evaluation.metrics import METRIC_TITLES, SEGMENT_TITLES, Metrics, compute_interval

_MIN_USERS_FOR_VERDICT = 20  # the normal interval is too narrow for fewer
_SPLIT_DESCRIPTIONS = {
    "random": "a random fifth of each user's items",
    "last": "each user's last item",
    "last-step": "each user's last step",
    "new-items": "a random tenth of the items, and listed only those",
    "test": "the test file",
}


@dataclass(frozen=True)
class ModelResult:
    options: ModelOptions | None  # None for lists that no model of ours makes
    label: str
    metrics: Metrics
    seconds: float
    is_baseline: bool

    @property
    def ndcg(self) -> Array:
        return self.metrics.get_values("ndcg")


class Comparison(NamedTuple):
    """The mean of the users' differences in nDCG, with its 95% confidence interval."""

    verdict: Literal["better", "worse", "undecided"]
    gain: float
    low: float
    high: float


def compare_results(result: ModelResult, other: ModelResult) -> Comparison:
    gain, low, high = interval = compute_interval(result.ndcg - other.ndcg, minimum=-1.0)
    if len(result.ndcg) < _MIN_USERS_FOR_VERDICT or low <= 0 <= high:
        return Comparison("undecided", *interval)
    return Comparison("better" if gain > 0 else "worse", *interval)


def _describe_comparison(result: ModelResult, other: ModelResult) -> str:
    verdict, gain, low, high = compare_results(result, other)
    relation = "undecided against" if verdict == "undecided" else f"{verdict} than"
    share = f", or {gain / other.ndcg.mean():+.0%}" if other.ndcg.any() else ""
    return (
        f"{result.label} is {relation} {other.label}: "
        f"nDCG {gain:+.4f} ({low:+.4f} to {high:+.4f}){share}."
    )


class FoldSummary(NamedTuple):
    date: str | None
    train_rows: int
    test_rows: int
    repeated_rows: int
    test_users: int
    unseen_users: int

    @classmethod
    def from_fold(cls, fold: Fold) -> FoldSummary:
        truth = fold.truth
        return cls(
            None if fold.start_time is None else format_time(fold.start_time),
            len(fold.split.train),
            len(truth.keys),
            int(truth.is_repeat.sum()),
            len(truth.users),
            int((truth.is_unseen & truth.has_list).sum()),
        )


@dataclass(frozen=True)
class Evaluation:
    source_name: str
    split_name: str
    list_options: ListOptions
    options: EvaluationOptions
    candidates: Interactions  # the last fold's rows of the items that coverage counts
    folds: list[FoldSummary]
    results: list[ModelResult]
    notes: list[str]  # on what was left out

    @property
    def n(self) -> int:
        return self.list_options.n

    @property
    def user_count(self) -> int:
        return len(self.results[0].ndcg)

    @cached_property
    def best_baseline(self) -> ModelResult:
        return max((r for r in self.results if r.is_baseline), key=lambda r: r.ndcg.mean())

    def describe_split(self) -> str:
        folds, liked_from = self.folds, self.options.liked_from
        subject = _SPLIT_DESCRIPTIONS.get(self.split_name, f"the rows from {folds[0].date} on")
        training = format_count(folds[-1].train_rows, "interaction")
        if len(folds) > 1:
            subject += f", in {len(folds)} consecutive folds"
            training = f"the rows before each fold, {folds[0].train_rows:,} to {training}"
        items = format_count(sum(fold.test_rows for fold in folds), "item")
        items += "" if liked_from is None else f" valued {liked_from:g} or more"
        users = format_count(self.user_count, "user")
        sentences = [f"Held out {subject}: {items} of {users}. Trained on {training}."]
        if self.list_options.horizon == "next" and self.split_name in ("time", "test"):
            sentences.append("Only each user's next step counts.")
        if repeat_count := sum(fold.repeated_rows for fold in folds):
            sentences.append(f"The targets include {format_count(repeat_count, 'repeat')}.")
        if unseen_count := sum(fold.unseen_users for fold in folds):
            users = format_count(unseen_count, "unseen user")
            sentences.append(f"Scored {users} from the first half of their steps.")
        return " ".join(sentences)

    def describe_verdicts(self) -> list[str]:
        """Compare each model with the best baseline, and the best model with the second."""
        by_options: dict[ModelOptions | None, ModelResult] = {}  # tuning may have changed nothing
        for result in self.results:
            if not result.is_baseline:
                by_options.setdefault(result.options, result)
        models = list(by_options.values())
        sentences = [_describe_comparison(model, self.best_baseline) for model in models]
        if len(models) > 1:
            first, second, *_ = sorted(models, key=lambda result: -result.ndcg.mean())
            sentences.append(_describe_comparison(first, second))
        if models and self.user_count < _MIN_USERS_FOR_VERDICT:
            sentences.append(f"A verdict needs {_MIN_USERS_FOR_VERDICT} test users.")
        return sentences

    def list_segments(self) -> list[str]:
        """Return the pairs of segments in which both have targets."""
        row, names = self.rows[0], list(SEGMENT_TITLES)
        pairs = (names[:2], names[2:])
        return [
            n for pair in pairs if all(row[f"ndcg_{n}"] is not None for n in pair) for n in pair
        ]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return list(map(self._build_row, self.results))

    def _build_row(self, result: ModelResult) -> dict[str, Any]:
        row: dict[str, Any] = {"model": result.label}
        by_user, exposure = result.metrics
        for name in METRIC_TITLES:
            interval = compute_interval(result.metrics.get_values(name))
            row[name], row[f"{name}_low"], row[f"{name}_high"] = interval
        row |= {
            "coverage": self.candidates.items.texts.is_in(exposure["item"].implode()).mean(),
            "seconds": round(result.seconds, 3),
            "options": format_flags(result.options.list_changes()) if result.options else "",
        }
        for name in (f"{m}_{segment}" for m in ("ndcg", "recall") for segment in SEGMENT_TITLES):
            row[name] = by_user[name].mean()
        values = self.best_baseline.label, *compare_results(result, self.best_baseline)
        names = "baseline", "verdict", "ndcg_gain", "ndcg_gain_low", "ndcg_gain_high"
        return row | {
            n: None if result.is_baseline else v for n, v in zip(names, values, strict=True)
        }

    def to_frame(self) -> pl.DataFrame:
        texts = "model", "options", "baseline", "verdict"
        schema = {name: pl.String if name in texts else pl.Float64 for name in self.rows[0]}
        return pl.DataFrame(self.rows, schema)

    def to_json(self) -> dict[str, Any]:
        return {
            "split": self.split_name,
            "test": None if self.options.test is None else format_source_name(self.options.test),
            "liked_from": self.options.liked_from,
            "seed": self.options.seed,
            "n": self.n,
            "horizon": self.list_options.horizon,
            "train_rows": self.folds[-1].train_rows,
            "test_rows": sum(fold.test_rows for fold in self.folds),
            "test_users": self.user_count,
            "folds": [fold._asdict() for fold in self.folds],
            "notes": self.notes,
            "models": self.rows,
        }
