"""Text files with one list of items on each line: baskets, adjacency lines and libsvm lines."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl

from howdah.core.options import ReadOptions
from howdah.io.inference.dialect import (
    TAB_OR_COMMA,
    WHITESPACE,
    Dialect,
    has_mixed_separators,
    infer_basket_dialect,
    infer_dialect,
    unwrap_line,
)
from howdah.io.inference.layouts import ListLayout, detect_list_layout, has_id_names, is_list_header
from howdah.io.inference.sample import SAMPLE_ROW_COUNT, TableSample
from howdah.io.tables import (
    Batch,
    BatchTask,
    ColumnSelection,
    FormatDescription,
    Table,
    reject_nul_cells,
)
from howdah.io.text_blocks import TextBlock, TextBlockReader

_SAMPLE_LINE_COUNT = 200
_PADDING_CELLS = ["", "NA", "NaN", "nan"]


def infer_list_format(
    name: str, block: TextBlock, options: ReadOptions
) -> tuple[Dialect, ListLayout] | None:
    """Return None unless the lines of `block` are lists."""
    lines = block.decode_first_lines(_SAMPLE_LINE_COUNT)
    dialect = infer_basket_dialect(lines, options.separator)
    is_forced = options.baskets or options.layout == "adjacency"
    if dialect.is_wrapped:
        lines = list(map(unwrap_line, lines))
    first_row = dialect.split_record(lines[0])
    if not is_forced and has_id_names(first_row) and not is_list_header(first_row):
        return None
    if options.separator is None and has_mixed_separators(lines):  # as in `7<TAB>12,40,41`
        dialect = Dialect(TAB_OR_COMMA)
    rows = list(map(dialect.split_record, lines))
    if not is_forced and options.separator is None and len(set(map(len, rows))) > 1:
        # The separator may be part of the cells of a regular table, as spaces are of titles.
        other = infer_dialect(lines, None)
        if other.separator != dialect.separator:
            ((width, count),) = Counter(len(other.split_record(s)) for s in lines).most_common(1)
            if width > 1 and count >= 0.9 * len(lines):
                return None
    layout = detect_list_layout(name, rows, options)
    return (dialect, layout) if layout else None


class ListTable(Table):
    """Unless a line begins with a user, its number is the user id."""

    def __init__(
        self,
        reader: TextBlockReader,
        first_block: TextBlock,
        later_blocks: Iterator[TextBlock],
        list_format: tuple[Dialect, ListLayout],
        id_prefix: str,
    ) -> None:
        """`id_prefix` distinguishes the lines of different files."""
        self.name, self._reader, self._id_prefix = reader.name, reader, id_prefix
        self._dialect, self._layout = list_format
        self._blocks = chain([first_block], later_blocks)
        self._header_line = first_block.first_line if self._layout.has_header else 0
        has_users = self._layout.first_cell == "user"
        header = ["user" if has_users else "basket", "item", *["value"] * self._layout.has_values]
        lines = first_block.decode_first_lines(_SAMPLE_LINE_COUNT)
        head = first_block._replace(data="\n".join([*lines, ""]).encode())
        frame = self._parse_block(head, {name: index for index, name in enumerate(header)}).frame
        rows = frame.select(header).head(SAMPLE_ROW_COUNT).fill_null("").rows()
        sample = TableSample(self.name, header, list(map(list, rows)), len(header))
        layout = "adjacency" if has_users else "baskets"
        self.sample = replace(sample, layout=layout, layout_columns={"user": 0, "item": 1})

    def create_tasks(self, selection: ColumnSelection) -> Iterator[BatchTask]:
        for block in self._blocks:
            yield reject_nul_cells(partial(self._parse_block, block, selection), block.data)

    def describe_format(self) -> FormatDescription:
        return {
            "format": self.sample.layout,
            "separator": self._dialect.separator_name,
            "encoding": self._reader.encoding or "ascii",
        }

    def _parse_block(self, block: TextBlock, selection: ColumnSelection) -> Batch:
        frame = pl.DataFrame({"item": self._split_lines(block)})
        frame = frame.with_row_index("line", block.first_line)
        item, user = pl.col("item"), self._id_prefix + pl.col("line").cast(pl.String)
        if self._layout.first_cell == "user":
            user = item.list.first().str.strip_chars().str.strip_suffix(":").replace("", None)
        items = item.list.slice(int(self._layout.first_cell != "item"))
        frame = frame.select("line", user=user, item=items).explode("item")
        frame = frame.with_columns(item.str.strip_chars())
        frame = frame.filter(~item.is_in(_PADDING_CELLS), pl.col("line") != self._header_line)
        columns = [pl.col("user"), item]
        if self._layout.has_values:
            columns[1:] = item.str.replace(":[^:]*$", ""), item.str.extract(":([^:]*)$")
        selected = {name: columns[index] for name, index in selection.items()}
        return Batch(frame.select("line", **selected))

    def _split_lines(self, block: TextBlock) -> pl.Series:
        lines, separator = block.split_lines(), self._dialect.separator
        if b'"' in block.data or separator == TAB_OR_COMMA:
            texts = map(unwrap_line, lines) if self._dialect.is_wrapped else lines
            return pl.Series(list(map(self._dialect.split_record, texts)), dtype=pl.List(pl.String))
        if separator == WHITESPACE:
            return lines.str.extract_all("[^ \t]+")
        return lines.str.split(separator)
