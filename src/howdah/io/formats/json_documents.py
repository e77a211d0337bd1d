"""Converting a file that is one JSON document to JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any

from howdah.core import limits
from howdah.core.errors import DataError
from howdah.io.inference.column_names import is_known_name
from howdah.io.inference.layouts import has_id_names
from howdah.io.text_blocks import TextBlock

_BLOCK_RECORD_COUNT = 1 << 16


def is_json_document(block: TextBlock) -> bool:
    """Match an array of objects, an object on several lines, or one object of containers."""
    if re.match(rb'\s*\[\s*\{\s*"|\s*\{\s*\n\s*"', block.data):
        return True
    first_line, _, remainder = block.data.partition(b"\n")
    if not re.match(rb'\s*\{\s*"', first_line):
        return False
    if remainder.strip():
        return first_line.rstrip().endswith((b",", b"{", b"[")) and remainder[:1] != b"{"
    return bool(re.search(rb'"\s*:\s*[\[{]', first_line))


def convert_json_document(name: str, blocks: Iterable[TextBlock]) -> Iterator[TextBlock]:
    """Yield blocks with one record on each line. The whole document is held in memory."""
    try:
        document = json.loads(b"".join(block.data for block in blocks), parse_int=str)
        records = _extract_records(document)
        for index, batch in enumerate(batched(records or [{}], _BLOCK_RECORD_COUNT, strict=False)):
            data = "".join(f"{json.dumps(record)}\n" for record in batch).encode()
            yield TextBlock(data, 1 + index * _BLOCK_RECORD_COUNT)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{name} line {error.lineno} is not valid JSON: {error.msg}.",
            source=name,
            line=error.lineno,
        ) from None
    except RecursionError:
        raise DataError(
            f"{name} is nested deeper than the limit of {limits.MAX_JSON_DEPTH}.", source=name
        ) from None


def _extract_records(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    values = list(document.values())
    arrays = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    is_envelope = len(arrays) == 1 and has_id_names(list(arrays[0][0]))
    if sum(map(is_known_name, document)) >= 2 and not is_envelope:
        if all(isinstance(v, list) and len(v) == len(values[0]) for v in values):  # by column
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):  # by pandas
            return [{name: cells[row] for name, cells in document.items()} for row in values[0]]
        return [document]
    if len(arrays) == 1:  # an envelope, such as {"data": [...]}
        return arrays[0]
    if not all(isinstance(value, dict | list) for value in values):
        return [document]
    return [record for key, value in document.items() for record in _expand_history(key, value)]


def _expand_history(user: str, history: dict[str, Any] | list[Any]) -> Iterator[dict[str, Any]]:
    """`history` maps items to values, or lists items or records. A record may name its own user."""
    if isinstance(history, dict):
        if sum(map(is_known_name, history)) >= 2:  # records by row number
            yield history
        else:
            yield from ({"user": user, "item": k, "value": v} for k, v in history.items())
        return
    for entry in history:
        yield {"user": user} | (entry if isinstance(entry, dict) else {"item": entry})
