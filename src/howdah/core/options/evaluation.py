"""How models are measured."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options
from howdah.core.options.model import ModelName, ModelOptions, SimilarityName
from howdah.core.types import LogSource, TableSource

type SplitName = Literal["time", "random", "last", "last-step", "new-items"]

_MAX_FOLDS = 20


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions(Options):
    split: Annotated[
        SplitName | None,
        Option("Rows to hold out; by default time, last-step with positions, else random.", "NAME"),
    ] = None
    folds: Annotated[
        int | None,
        Option(
            "Rolling dates of a time split.  [default: 4, fewer on a large log]",
            "N",
            (1, _MAX_FOLDS),
        ),
    ] = None
    split_at: Annotated[
        str | None, Option("Train before this date or time, and test from it on.", "DATE")
    ] = None
    test: Annotated[
        LogSource | None, Option("Test on this log, and train on all of the other.", "FILE")
    ] = None
    liked_from: Annotated[
        float | None,
        Option(
            "Count only held-out values of at least this.",
            "VALUE",
            (-limits.MAX_VALUE, limits.MAX_VALUE),
        ),
    ] = None
    seed: Annotated[int, Option("Seed of the random choices in a split.", "N", (0, 2**63))] = 0
    model: Annotated[
        ModelName | Iterable[ModelName], Option("Models to measure beside the baselines.")
    ] = ModelOptions.model
    similarity: Annotated[
        SimilarityName | Iterable[SimilarityName],
        Option("Similarity measures to compare.", "NAME", models=("knn",)),
    ] = ModelOptions.similarity
    recommendations: Annotated[
        TableSource | None,
        Option("Also score these lists, which were made from the training rows.", "FILE"),
    ] = None

    def validate_combination(self) -> None:
        split = OptionRef("split", self.split)
        conflicts = (
            (self.split and self.test is not None, OptionRef("split"), "test"),
            (self.split_at is not None and self.test is not None, OptionRef("split_at"), "test"),
            (self.folds and self.test is not None, OptionRef("folds"), "test"),
            (self.folds and self.split_at is not None, OptionRef("folds"), "split_at"),
            (self.folds and self.split not in (None, "time"), split, "folds"),
            (self.split_at is not None and self.split not in (None, "time"), split, "split_at"),
        )
        for is_conflict, option, other_name in conflicts:
            if is_conflict:
                raise UsageError(t"Set {option} or {OptionRef(other_name)}, not both.")
        if self.recommendations is not None and self.folds not in (None, 1):
            raise UsageError(
                t"{OptionRef('recommendations')} has the lists of one date, so "
                t"{OptionRef('folds')} must be 1."
            )
