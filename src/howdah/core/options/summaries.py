"""What `count` and `tags` report."""

from dataclasses import dataclass
from typing import Annotated, Literal

from howdah.core import limits
from howdah.core.option_schema import Option, Options

type CountKey = Literal["item", "user", "tag"]


@dataclass(frozen=True, kw_only=True)
class SummaryOptions(Options):
    by: Annotated[CountKey, Option("Key whose rows are counted.")] = "item"
    top: Annotated[int | None, Option("Keep only the first N.", "N", (1, limits.MAX_ROWS))] = None
    fold_case: Annotated[bool, Option("Merge tags that differ only in letter case.")] = False
