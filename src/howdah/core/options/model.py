"""How a model is fitted."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef, join_messages
from howdah.core.option_schema import Option, Options, get_option_fields

type ModelName = Literal["blend", "ridge", "knn", "popular"]
type SimilarityName = Literal[
    "cosine", "cooccurrence", "loglikelihood", "tanimoto", "cityblock", "pearson", "euclidean"
]
_SECONDS_BY_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365.25 * 86400}
_RIDGE = ("blend", "ridge")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """The hyperparameters, which are saved with a model. docs/models.md gives the formulas."""

    heading = "Model"

    model: Annotated[ModelName, Option("Model to fit.")] = "blend"
    neighbors: Annotated[
        int,
        Option("Neighbors kept for each item.", "N", (1, limits.MAX_NEIGHBORS), (*_RIDGE, "knn")),
    ] = 100
    similarity: Annotated[
        SimilarityName, Option("Similarity measure.", "NAME", models=("knn",))
    ] = "cosine"
    binary: Annotated[bool, Option("Ignore the log's values.")] = False
    dislike_below: Annotated[
        float | None,
        Option(
            "Values below X are dislikes.  [default: on a rating scale, up to 40% of its top]",
            "X",
            (-limits.MAX_VALUE, limits.MAX_VALUE),
            _RIDGE,
        ),
    ] = None
    target_event: Annotated[
        str | Iterable[str] | None,
        Option("Predict this event type. Only it makes an item seen; others are signals.", "NAME"),
    ] = None
    half_life: Annotated[
        str | None, Option("Halve an interaction's weight after this time, as in 30d.", "DURATION")
    ] = None
    penalty: Annotated[float, Option("Constant L2 penalty.", "X", (0.01, 1e9), _RIDGE)] = 10.0
    shrinkage: Annotated[
        float, Option("Additional penalty in proportion to an item's usage.", "X", (0, 1e3), _RIDGE)
    ] = 1.0
    user_damping: Annotated[
        float, Option("Exponent that lowers the weight of active users.", "X", (0, 1), _RIDGE)
    ] = 0.5
    item_damping: Annotated[
        float, Option("Exponent that lowers the scores of popular items.", "X", (-1, 1), _RIDGE)
    ] = 0.05
    smoothing: Annotated[
        float, Option("Weight of second-order neighbors.", "X", (0, 100), _RIDGE)
    ] = 0.0
    sharpness: Annotated[
        float, Option("Exponent applied to the item weights.", "X", (0.5, 2), _RIDGE)
    ] = 1.0

    def validate_combination(self) -> None:
        if self.half_life is not None:
            parse_duration_seconds(self.half_life, "half_life")
        if self.binary and self.dislike_below:
            raise UsageError(
                t"{OptionRef('dislike_below')} needs the values, which {OptionRef('binary', True)} "
                t"ignores."
            )
        if self.target_event is not None:  # a sorted tuple is hashable, and equal in any order
            names = [self.target_event] if isinstance(self.target_event, str) else self.target_event
            events = tuple(sorted({str(name).strip().lower() for name in names}))
            object.__setattr__(self, "target_event", events or None)

    def select_model(self, model: ModelName) -> ModelOptions:
        """Return the options for `model`, with the defaults of those that it does not use."""
        fields = get_option_fields(ModelOptions).values()
        used_names = (f.name for f in fields if model in (f.option.models or [model]))
        values: dict[str, Any] = {name: getattr(self, name) for name in used_names}
        return replace(ModelOptions(**values), model=model)

    def list_changes(self) -> list[OptionRef]:
        """Return the options that differ from their defaults."""
        return [
            OptionRef(name, element)
            for name, field in get_option_fields(ModelOptions).items()
            if (value := getattr(self, name)) != field.default
            for element in (value if isinstance(value, tuple) else [value])
        ]


@dataclass(frozen=True, kw_only=True)
class TuningOptions(Options):
    heading = "Model"

    tune: Annotated[bool, Option("Search for the best hyperparameters, and print them.")] = False


def check_models_use_options(models: Collection[str], given_names: Iterable[str]) -> None:
    """Refuse an option that every one of `models` would ignore."""
    for name in given_names:
        users = get_option_fields(ModelOptions)[name].option.models
        if users and not set(users).intersection(models):
            alternatives = join_messages(" or ", [OptionRef("model", user) for user in users])
            raise UsageError(t"{OptionRef(name)} needs {alternatives}.")


def parse_duration_seconds(duration: str, option_name: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]+)", duration.strip().lower())
    if not match or match[2] not in _SECONDS_BY_UNIT or not 0 < float(match[1]) < math.inf:
        raise UsageError(
            t'{OptionRef(option_name)} "{duration}" is not a positive duration. Write a number and '
            t"one of {', '.join(_SECONDS_BY_UNIT)}, as in 30d.",
            value=duration,
        )
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]]
