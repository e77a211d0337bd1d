"""JSON Lines files, with one object on each line. A nested field is a column such as `user.id`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain
from typing import Any

import polars as pl

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.io.inference.column_names import rank_name
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample
from howdah.io.tables import (
    BadRow,
    Batch,
    BatchTask,
    ColumnSelection,
    FormatDescription,
    Table,
    build_batch,
)
from howdah.io.text_blocks import TextBlock

type _FieldPath = tuple[str, ...]
type _Row = dict[_FieldPath, str | None]


class JsonLinesTable(Table):
    """The columns are the fields of the sampled objects."""

    format_name = "jsonl"

    def __init__(
        self,
        name: str,
        first_block: TextBlock,
        later_blocks: Iterator[TextBlock],
        *,
        explode_items: bool = False,
    ) -> None:
        """With `explode_items`, an object that has an array of items gives a row for each."""
        self.name, self._blocks = name, chain([first_block], later_blocks)
        lines = first_block.decode_first_lines(SAMPLE_ROW_COUNT)
        records = [record for record in map(_parse_line, lines) if isinstance(record, dict)]
        if not records:
            raise DataError(
                f"{name} starts like JSON, but does not have one object on each line.", source=name
            )
        self._item_array = _find_item_array(records) if explode_items else None
        rows = [row for record in records for row in self._flatten_record(record)]
        paths = dict.fromkeys(chain.from_iterable(rows))
        parents = {path[:length] for path in paths for length in range(1, len(path))}
        self._paths = [path for path in paths if path not in parents][: limits.MAX_COLUMNS]
        cells = [[row.get(path) or "" for path in self._paths] for row in rows[:SAMPLE_ROW_COUNT]]
        self.sample = TableSample(name, list(map(".".join, self._paths)), cells, len(self._paths))

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        return (partial(self._parse_block, block, selection) for block in self._blocks)

    def describe_format(self) -> FormatDescription:
        return {"format": self.format_name}

    def _flatten_record(self, record: dict[str, Any]) -> list[_Row]:
        entries = record.get(self._item_array) if self._item_array else None
        variants = [{self._item_array: e} for e in entries] if isinstance(entries, list) else [{}]
        return [dict(_flatten_fields(record | variant)) for variant in variants]

    def _parse_block(self, block: TextBlock, selection: ColumnSelection) -> Batch:
        paths = [self._paths[index] for index in selection.values()]
        indices = {name: index for index, name in enumerate(selection)}
        lines = block.split_lines()
        is_flat = lines.str.contains(r"^\{[^{\[]*$").all()
        is_shallow = is_flat or lines.str.count_matches(r"[{\[]").lt(limits.MAX_JSON_DEPTH).all()
        if is_shallow and not self._item_array:
            with suppress(pl.exceptions.PolarsError):  # Polars gives no line number
                cells = pl.read_ndjson(block.data, schema=_build_schema(paths))
                cells = cells.select(**dict(zip(selection, map(_select_field, paths), strict=True)))
                has_nested_values = any(column.str.contains(r"^[\[{]").any() for column in cells)
                if cells.height == len(lines) and not has_nested_values:
                    return build_batch(cells, indices, block.first_line)
        rows, line_numbers, bad_rows = [], [], []
        for line, text in enumerate(lines, block.first_line):
            record = _parse_line(text) if text.strip() else {}
            if isinstance(record, str):
                bad_rows.append(BadRow(line, record))
                continue
            for row in self._flatten_record(record):
                rows.append([row.get(path) for path in paths])
                line_numbers.append(line)
        cells = pl.DataFrame(rows, dict.fromkeys(selection, pl.String), orient="row")
        frame = build_batch(cells, indices, 0).frame
        row_lines = pl.Series("line", line_numbers, pl.Int64).gather(frame["line"])
        return Batch(frame.with_columns(row_lines), tuple(bad_rows))


def _build_schema(paths: Iterable[_FieldPath]) -> dict[str, Any]:
    children: dict[str, list[_FieldPath]] = {}
    for path in paths:
        children.setdefault(path[0], []).extend([path[1:]] if path[1:] else [])
    return {
        key: pl.Struct(_build_schema(nested)) if nested else pl.String
        for key, nested in children.items()
    }


def _select_field(path: _FieldPath) -> pl.Expr:
    field = pl.col(path[0])
    for key in path[1:]:
        field = field.struct.field(key)
    return field


def _find_item_array(records: list[dict[str, Any]]) -> str | None:
    """Return the key of the array of items, unless the objects have an item of their own."""
    ranks: dict[str | None, int] = {}
    for record in records:
        for key, value in record.items():
            is_array = isinstance(value, list)
            for entry in value[:1] if is_array else [value]:
                for path, _ in _flatten_fields({key: entry}):
                    if (rank := rank_name("item", ".".join(path))) is not None:
                        array = key if is_array else None
                        ranks[array] = min(rank, ranks.get(array, rank))
    return None if None in ranks else min(ranks, key=ranks.__getitem__, default=None)


def _flatten_fields(
    record: dict[Any, Any], parent: _FieldPath = ()
) -> Iterator[tuple[_FieldPath, str | None]]:
    for key, value in record.items():
        path = (*parent, key.encode(errors="replace").decode())
        if isinstance(value, dict):
            yield from _flatten_fields(value, path)
        else:
            yield path, _format_value(value)


def _parse_line(line: str) -> dict[str, Any] | str:
    """Return the object, or the reason why `line` is invalid."""
    brackets = re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", line))
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
    if max(depths, default=0) > limits.MAX_JSON_DEPTH:
        return f"the JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH}"
    try:
        record = json.loads(line, parse_int=str, parse_constant=str)
    except ValueError:
        record = None
    return record if isinstance(record, dict) else "the line is not a JSON object"


def _format_value(value: object) -> str | None:
    if isinstance(value, list):
        return "|".join(filter(None, map(_format_value, value)))
    if value is None or isinstance(value, dict):
        return None
    text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
    return text.encode(errors="replace").decode()  # a JSON string can contain a lone surrogate
