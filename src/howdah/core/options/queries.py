"""What a model is asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options, get_option_fields
from howdah.core.types import Ids, IdSource, LogSource, TableSource

type Horizon = Literal["period", "next"]
_LIST_LENGTHS = 1, limits.MAX_LIST_LENGTH


class ListMode(NamedTuple):
    """What a list predicts. `blend` has separate weights for each mode."""

    horizon: Horizon
    allows_repeats: bool


@dataclass(frozen=True, kw_only=True)
class RuleOptions(Options):
    """What a list may hold. Given to `fit` or `serve`, they hold for every list."""

    heading = "Rules"

    only: Annotated[IdSource | None, Option("List only these items.", "FILE")] = None
    exclude: Annotated[
        IdSource | None, Option("Never list these items, or these pairs of user and item.", "FILE")
    ] = None
    category: Annotated[
        str | Iterable[str] | None, Option("List only items in these categories.", "NAME")
    ] = None
    where: Annotated[
        str | Iterable[str] | None,
        Option("List only items that meet this SQL condition, as in price < 20.", "CONDITION"),
    ] = None
    boost: Annotated[
        tuple[float, str] | Iterable[tuple[float, str]] | None,
        Option("Multiply the scores of matching items.", "FACTOR CONDITION", (0, 1e6)),
    ] = None
    max_per: Annotated[
        tuple[str, int] | Mapping[str, int] | Iterable[tuple[str, int]] | None,
        Option("Maximum items with one value of an attribute.", "COLUMN N", _LIST_LENGTHS),
    ] = None
    max_per_category: Annotated[
        int | None, Option("Maximum items of one category.", "N", _LIST_LENGTHS)
    ] = None
    min_new: Annotated[
        int, Option("Entries for items that have no rows yet.", "N", (0, limits.MAX_LIST_LENGTH))
    ] = 0
    novelty: Annotated[
        float, Option("Favor rarer items: 0.1 slightly, 1 strongly.", "X", (-1, 1))
    ] = 0.0

    def validate_combination(self) -> None:
        """Each repeatable rule becomes a tuple."""
        for name in ("where", "boost", "max_per"):
            if (value := getattr(self, name)) is None:
                continue
            is_pair = (
                name != "where"
                and isinstance(value, tuple | list)
                and value
                and _is_scalar(value[0])
            )
            if isinstance(value, Mapping):
                value = value.items()
            values = (value,) if is_pair or isinstance(value, str) else tuple(value)
            get_option_fields(RuleOptions)[name].validate_value(values)
            if len(values) > limits.MAX_REPEATED_RULES:
                raise UsageError(
                    t"{OptionRef(name)} may be given at most {limits.MAX_REPEATED_RULES} times."
                )
            if name != "where":
                values = tuple(tuple(_convert_number(part) for part in pair) for pair in values)
            object.__setattr__(self, name, values)


def _is_scalar(value: object) -> bool:
    return not isinstance(value, tuple | list)


def _convert_number(value: Any) -> object:
    """NumPy's scalars become Python's."""
    return value.item() if hasattr(value, "item") else value


@dataclass(frozen=True, kw_only=True)
class ListOptions(RuleOptions):
    """What each list predicts, and its length."""

    heading = "Lists"

    n: Annotated[int, Option("Items in each list.", "N", _LIST_LENGTHS, flags="-n")] = 10
    offset: Annotated[
        int, Option("Skip the first N entries of each list.", "N", (0, limits.MAX_LIST_LENGTH))
    ] = 0
    horizon: Annotated[
        Horizon, Option("Predict the coming days, or the very next interaction.")
    ] = "period"
    keep_seen: Annotated[bool, Option("Also list items that the user already has.")] = False
    only_seen: Annotated[bool, Option("List only items that the user already has.")] = False
    fill: Annotated[bool, Option("Fill short lists with popular items.")] = True

    @property
    def mode(self) -> ListMode:
        return ListMode(self.horizon, self.keep_seen or self.only_seen)


@dataclass(frozen=True, kw_only=True)
class RecommendOptions(Options):
    users: Annotated[IdSource | None, Option("Recommend only for these users.", "FILE")] = None
    history: Annotated[
        Ids | None,
        Option("Items of a new user, or items to add to each history, oldest first.", "ITEM"),
    ] = None
    events: Annotated[
        LogSource | None, Option("Fresh rows to add to the histories, with no refit.", "FILE")
    ] = None
    explain: Annotated[bool, Option("Add the reasons that contributed most.")] = False


@dataclass(frozen=True, kw_only=True)
class SimilarOptions(Options):
    items: Annotated[
        Ids | None, Option("List neighbors only for these items.", "ID", flags="--item")
    ] = None
    explain: Annotated[bool, Option("Add the reasons, and whether each entry is fill.")] = False


@dataclass(frozen=True, kw_only=True)
class ShowOptions(Options):
    recommendations: Annotated[
        TableSource | None,
        Option("Show this stored result: ours or Mahout's; a file, a directory or -.", "FILE"),
    ] = None
    first: Annotated[
        int, Option("Without a user, show the first N users.", "N", (1, limits.MAX_ROWS))
    ] = 3
