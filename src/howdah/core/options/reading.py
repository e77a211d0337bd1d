"""How logs are parsed."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options
from howdah.core.types import Column

type DecimalSeparator = Literal["point", "comma"]
type RepeatRule = Literal["latest", "sum", "max"]


def declare_column(contents: str) -> Option:
    return Option(f"Column of {contents}.", "COLUMN")


def check_sql_text(option_name: str, text: str | None) -> None:
    """A driver would truncate `text` at a NUL."""
    if text is not None and (not text.strip() or "\0" in text):
        raise UsageError(t"{OptionRef(option_name)} cannot be empty or contain a NUL character.")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """How a log is parsed. None means that the value is inferred from the file."""

    heading = "Reading (a COLUMN is a name, or a number from 1; what is not given is inferred)"

    table: Annotated[str | None, Option("Table or view of a database to read.", "NAME")] = None
    query: Annotated[str | None, Option("SELECT statement to read from a database.", "SQL")] = None
    user_column: Annotated[Column | None, declare_column("user ids")] = None
    item_column: Annotated[Column | None, declare_column("item ids")] = None
    basket_column: Annotated[Column | None, declare_column("order or invoice ids")] = None
    value_column: Annotated[
        Column | None, declare_column("ratings, counts or quantities, or none")
    ] = None
    time_column: Annotated[Column | None, declare_column("timestamps, or none")] = None
    position_column: Annotated[
        Column | None,
        declare_column("numbers that order each user's rows, instead of times. Never inferred"),
    ] = None
    event_column: Annotated[Column | None, declare_column("event types")] = None
    tag_column: Annotated[Column | None, declare_column("tags")] = None
    separator: Annotated[str | None, Option("Field separator: any text, or tab or space.")] = None
    header: Annotated[bool | None, Option("Whether the first row holds column names.")] = None
    encoding: Annotated[
        str | None, Option("Text encoding, if not UTF-8, UTF-16 or Latin-1.", "NAME")
    ] = None
    decimal: Annotated[
        DecimalSeparator | None, Option("Decimal separator, where 1,234 is ambiguous.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option("Order of day and month in dates like 01/02/2024.")
    ] = None
    baskets: Annotated[bool, Option("Read each line as one basket of items.")] = False
    layout: Annotated[
        Literal["rows", "adjacency", "matrix"] | None,
        Option("What a line holds: one interaction, a user and items, or a value for each item."),
    ] = None
    skip_bad_rows: Annotated[bool, Option("Skip and count invalid rows instead of failing.")] = (
        False
    )
    repeats: Annotated[
        RepeatRule | None,
        Option("How a user's rows for one item merge.  [default: sum for amounts, else latest]"),
    ] = None
    event_weight: Annotated[
        Mapping[str, float] | None,
        Option(
            "Use weights of event types as the values. Repeatable; other types weigh 1.",
            "EVENT=NUMBER",
            bounds=(-1e6, 1e6),
        ),
    ] = None

    def clear_table_selection(self) -> ReadOptions:
        """Return the options for another source, to which `table` and `query` do not apply."""
        return replace(self, table=None, query=None)

    def validate_combination(self) -> None:
        if self.table is not None and self.query is not None:
            raise UsageError(t"Set only one of {OptionRef('table')} and {OptionRef('query')}.")
        for name in ("table", "query"):
            check_sql_text(name, getattr(self, name))
        if self.position_column is not None and self.time_column is not None:
            raise UsageError(
                t"{OptionRef('position_column')} and {OptionRef('time_column')} both order the "
                t"rows. Set only one."
            )
        if self.baskets and self.layout:
            raise UsageError(t"Set only one of {OptionRef('baskets')} and {OptionRef('layout')}.")
        if self.separator is not None and not re.fullmatch(r'[^\r\n"]+', self.separator):
            raise UsageError(t"{OptionRef('separator')} cannot be empty, a line break or a quote.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise UsageError(
                t'{OptionRef("encoding")} "{self.encoding}" is not a known encoding.',
                value=self.encoding,
            ) from None
