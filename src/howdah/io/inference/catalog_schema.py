"""Assigning a catalog's columns: the id, the title and the categories."""

import re
from dataclasses import dataclass

from howdah.io.inference.column_names import normalize_name, rank_name
from howdah.io.inference.sample import ColumnProfile, TableSample, match_column_names

# MovieLens 100K has no header, and an indicator column for each of these genres.
_MOVIELENS_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_MOVIELENS_COLUMN_COUNT, _MOVIELENS_FIRST_GENRE_INDEX, _MOVIELENS_MIN_INDICATORS = 24, 5, 15
_MIN_NAMED_INDICATORS = 5
_MAX_ID_CANDIDATES = 12
_NUMERIC_TEXT = re.compile(
    r"\W*\d[\W\deE]*|[A-Z]{3} [\d.,]+|[\d.,]+ [A-Z]{3}"
)  # a price or a vector


@dataclass(frozen=True)
class CatalogSchema:
    id_column: ColumnProfile
    title_column: ColumnProfile | None
    category_column: ColumnProfile | None
    indicator_categories: dict[int, str]  # by column index; empty if there is a `category_column`

    @property
    def columns(self) -> dict[str, ColumnProfile]:
        roles = {"id": self.id_column, "title": self.title_column, "category": self.category_column}
        return {role: column for role, column in roles.items() if column}

    @property
    def column_indices(self) -> set[int]:
        return {*(column.index for column in self.columns.values()), *self.indicator_categories}


def infer_catalog_schemas(
    sample: TableSample,
    id_column: ColumnProfile | None,
    title: ColumnProfile | None,
    category: ColumnProfile | None,
) -> list[CatalogSchema]:
    """Return a schema for each candidate id column, the most likely first.

    A column that is None is inferred. The reader selects a schema by matching the complete id
    columns against the log's items.
    """
    return [
        _complete_schema(sample, candidate, title, category)
        for candidate in ([id_column] if id_column else _find_id_candidates(sample))
    ]


def name_attributes(sample: TableSample) -> list[str]:
    """Return a distinct name for each column: its header, or else `column N`."""
    names: dict[str, str] = {}
    for column in sample.columns:
        name = column.name.strip()
        is_selector = re.fullmatch(r"(?s)\*|\^.*\$", name)  # Polars would expand it
        if not name or is_selector or name.lower() in names:
            name = f"column {column.index + 1}"
        while name.lower() in names:
            name += "_"
        names[name.lower()] = name
    return list(names.values())


def _find_id_candidates(sample: TableSample) -> list[ColumnProfile]:
    best_matches = match_column_names("item", sample.columns)
    by_name = [column for column in sample.columns if _has_id_name(column)]
    by_content = [c for c in sample.columns if c.distinct_ratio > 0.5 and not c.is_mostly_urls]
    # A log without a header may be its own catalog, and repeats the ids in its first two columns.
    by_position = sample.columns[: 1 if sample.header else 2]
    candidates = dict.fromkeys([*best_matches, *by_name, *by_content, *by_position])
    by_priority = sorted(candidates, key=lambda c: rank_name("title", c.name) is not None)
    return by_priority[:_MAX_ID_CANDIDATES]


def _complete_schema(
    sample: TableSample,
    id_column: ColumnProfile,
    title: ColumnProfile | None,
    category: ColumnProfile | None,
) -> CatalogSchema:
    """Infer whichever of the `title` and `category` columns is None."""
    unassigned = [column for column in sample.columns if column not in (id_column, title, category)]
    category = category or next(iter(match_column_names("category", unassigned)), None)
    title = title or next(iter(match_column_names("title", unassigned)), None)
    text_columns = [c for c in unassigned if c not in (title, category) and _is_plain_text(c)]
    if title is None and text_columns:
        multiword = [c for c in text_columns if any(" " in cell for cell in c.cells)]
        candidates = [c for c in multiword or text_columns if not _is_categorical(c)]
        title = max(candidates or text_columns, key=lambda column: column.distinct_ratio)
        text_columns.remove(title)
    if category is None and not sample.header:
        category = next(filter(_is_categorical, text_columns), None)
    indicators = {} if category else _find_indicator_categories(sample)
    return CatalogSchema(id_column, title, category, indicators)


def _has_id_name(column: ColumnProfile) -> bool:
    return normalize_name(column.name) == "id" or rank_name("item", column.name) is not None


def _is_plain_text(column: ColumnProfile) -> bool:
    is_value = column.is_boolean or all(map(_NUMERIC_TEXT.fullmatch, column.cells))
    return column.cell_type == "text" and not column.is_mostly_urls and not is_value


def _is_categorical(column: ColumnProfile) -> bool:
    cells = column.cells
    is_multivalued = sum("|" in cell for cell in cells) > len(cells) / 10
    return is_multivalued or column.distinct_ratio <= (0.5 if len(cells) > 20 else 0.9)


def _find_indicator_categories(sample: TableSample) -> dict[int, str]:
    """Return the category of each column that contains only 0 and 1, if there are enough."""
    indicators = [c for c in sample.columns if {"0"} <= c.distinct_cells <= {"0", "1"}]
    if sample.header:
        has_enough = len(indicators) >= _MIN_NAMED_INDICATORS
        return {column.index: column.label for column in indicators} if has_enough else {}
    has_enough = len(indicators) >= _MOVIELENS_MIN_INDICATORS
    if has_enough and sample.column_count == _MOVIELENS_COLUMN_COUNT:
        return dict(enumerate(_MOVIELENS_GENRES.split(), _MOVIELENS_FIRST_GENRE_INDEX))
    return {}
