"""Where item attributes come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from howdah.core.option_schema import Option, Options
from howdah.core.options.reading import check_sql_text, declare_column
from howdah.core.types import Column, TableSource


@dataclass(frozen=True, kw_only=True)
class CatalogOptions(Options):
    heading = "Catalogue"

    catalog: Annotated[
        TableSource | Sequence[TableSource] | None,
        Option("Table of item titles, categories and other attributes, joined on the id.", "FILE"),
    ] = None
    catalog_table: Annotated[
        str | None,
        Option("Table or view of the catalogue's database, by default the log's.", "NAME"),
    ] = None
    catalog_id: Annotated[Column | None, declare_column("item ids in the catalogue")] = None
    catalog_title: Annotated[Column | None, declare_column("titles")] = None
    catalog_category: Annotated[Column | None, declare_column("categories, separated by |")] = None
    catalog_text: Annotated[
        Column | Sequence[Column] | None, declare_column("text or embedding vectors to learn from")
    ] = None

    def validate_combination(self) -> None:
        check_sql_text("catalog_table", self.catalog_table)

    @property
    def sources(self) -> list[object]:
        """The elements of `catalog`."""
        return _to_list(self.catalog)

    @property
    def text_columns(self) -> list[Column]:
        """The elements of `catalog_text`."""
        return _to_list(self.catalog_text)


def _to_list[T](value: T | Sequence[T] | None) -> list[T]:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]
