"""Text files in sections, where a line such as `17:` has an id that the next lines share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from howdah.core.messages import OptionRef
from howdah.core.options import ReadOptions
from howdah.io.formats.delimited import DelimitedTable
from howdah.io.inference.column_content import is_rating_scale
from howdah.io.inference.dialect import infer_basket_dialect
from howdah.io.inference.sample import SAMPLE_ROW_COUNT
from howdah.io.tables import BatchTask, ColumnSelection, FormatDescription, Table
from howdah.io.text_blocks import TextBlock, TextBlockReader

_SECTION_LINE = r"^([^\s,;|:]+):\s*$"
_NETFLIX_COLUMNS = ["movie", "user", "rating", "date"]


def has_sections(block: TextBlock) -> bool:
    """A title such as `Ratings:` is no section: it is not a number, and it is the only one."""
    if not re.match(rb"[^\s,;|:]+:\s*\n", block.data):
        return False
    lines = block.decode_first_lines(SAMPLE_ROW_COUNT)
    ids = [match[1] for line in lines if (match := re.match(_SECTION_LINE, line))]
    return bool(ids) and (ids[0].isdecimal() or len(ids) > 2)


class SectionTable(Table):
    """The id of the section is the first column."""

    def __init__(
        self,
        reader: TextBlockReader,
        first_block: TextBlock,
        later_blocks: Iterator[TextBlock],
        options: ReadOptions,
    ) -> None:
        self.name = reader.name
        lines = first_block.decode_first_lines(SAMPLE_ROW_COUNT)
        separator = infer_basket_dialect(lines, options.separator).separator
        blocks = _prepend_section_ids(chain([first_block], later_blocks), separator)
        options = replace(options, separator=separator, header=False)
        self._table = DelimitedTable(reader, next(blocks), blocks, options)
        self.sample = sample = replace(self._table.sample, layout="sections")
        if options.user_column or options.item_column:
            return
        types = [column.cell_type for column in sample.columns]
        if types != ["number"] * 3 + ["date"] or not is_rating_scale(sample.columns[2]):
            choices = [
                [OptionRef("user_column", user), OptionRef("item_column", 3 - user)]
                for user in (1, 2)
            ]
            raise sample.create_error(
                t"{self.name} is in sections, whose ids (column 1) may be users or items. "
                t"Set {choices[0]}, or {choices[1]}."
            )
        self.sample = replace(sample, header=_NETFLIX_COLUMNS)

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        return self._table.create_tasks(selection)

    def describe_format(self) -> FormatDescription:
        return self._table.describe_format() | {"format": "sections"}


def _prepend_section_ids(blocks: Iterator[TextBlock], separator: str) -> Iterator[TextBlock]:
    """A section's first line becomes blank, which preserves the line numbers."""
    last_id = ""
    for block in blocks:
        lines = block.split_lines()
        ids = lines.str.extract(_SECTION_LINE)
        is_row = ids.is_null() & (lines.str.strip_chars() != "")
        ids = ids.forward_fill().fill_null(last_id)
        last_id = ids[-1]
        rows = pl.select(pl.when(is_row).then(ids + separator + lines).otherwise(pl.lit("")))
        yield block._replace(data=f"{rows.to_series().str.join('\n').item()}\n".encode())
