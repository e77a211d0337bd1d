"""The options of `together`, `trending`, `rank` and `audience`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options
from howdah.core.options.model import parse_duration_seconds
from howdah.core.types import Ids, IdSource

type PairOrder = Literal["lift", "count", "confidence"]


@dataclass(frozen=True, kw_only=True)
class TogetherOptions(Options):
    items: Annotated[
        Ids | None, Option("List only what completes a cart of these items.", "ID", flags="--item")
    ] = None
    min_count: Annotated[
        int, Option("Minimum number of baskets with both items.", "N", (1, limits.MAX_ROWS))
    ] = 3
    sort: Annotated[PairOrder, Option("Measure that orders each list.")] = "lift"


@dataclass(frozen=True, kw_only=True)
class TrendingOptions(Options):
    window: Annotated[
        str, Option("Length of the period that ends at the log's last row.", "DURATION")
    ] = "7d"
    rising: Annotated[bool, Option("Order by growth over the previous window.")] = False

    def validate_combination(self) -> None:
        parse_duration_seconds(self.window, "window")


@dataclass(frozen=True, kw_only=True)
class RankOptions(Options):
    candidates: Annotated[
        IdSource | None, Option("Items to order, or pairs of user and item. Required.", "FILE")
    ] = None
    n: Annotated[
        int | None,
        Option("Items in each list.  [default: all]", "N", (1, limits.MAX_LIST_LENGTH), flags="-n"),
    ] = None

    def validate_combination(self) -> None:
        if self.candidates is None:
            raise UsageError(t"Set {OptionRef('candidates')} to the items to order.")


@dataclass(frozen=True, kw_only=True)
class AudienceOptions(Options):
    items: Annotated[
        Ids | None, Option("Item to find users for. Required.", "ID", flags="--item")
    ] = None
    n: Annotated[
        int, Option("Users in each list.", "N", (1, limits.MAX_LIST_LENGTH), flags="-n")
    ] = 10
    keep_seen: Annotated[bool, Option("Also list users who already have the item.")] = False
    fill: Annotated[bool, Option("Fill short lists with the most active users.")] = True

    def validate_combination(self) -> None:
        if self.items is None:
            raise UsageError(t"Set {OptionRef('items')} to the item to find users for.")
