"""Choosing among the text formats, by a file's first block."""

import io
import re
from itertools import chain, dropwhile

from howdah.core.options import ReadOptions
from howdah.io.archives import TableKind
from howdah.io.formats.baskets import ListTable, infer_list_format
from howdah.io.formats.delimited import DelimitedTable
from howdah.io.formats.json_documents import convert_json_document, is_json_document
from howdah.io.formats.jsonl import JsonLinesTable
from howdah.io.formats.reshaped import format_id_prefix
from howdah.io.formats.sections import SectionTable, has_sections
from howdah.io.sources import SourceFile
from howdah.io.tables import Table
from howdah.io.text_blocks import TextBlock, TextBlockReader


def open_text_table(
    file: SourceFile,
    stream: io.BufferedReader,
    options: ReadOptions,
    kind: TableKind,
    previous_table: Table | None,
    has_multiple_files: bool,
) -> Table | None:
    """Return None for a blank file."""
    name, is_local_file = file.name, bool(file.path) and stream.seekable()
    reader = TextBlockReader(name, stream, options.encoding, is_local_file=is_local_file)
    blocks = dropwhile(lambda block: block.data.isspace(), reader.read_blocks())
    first_block = next(blocks, None)
    if first_block is None:
        return None
    if blank_lines := re.match(rb"\s*\n", first_block.data):
        first_line = first_block.first_line + blank_lines[0].count(b"\n")
        first_block = TextBlock(first_block.data[blank_lines.end() :], first_line)
    if re.match(rb'\s*(?:\[\s*)?\{\s*"', first_block.data):
        if not is_json_document(first_block):
            return JsonLinesTable(name, first_block, blocks, explode_items=kind == "log")
        records = convert_json_document(name, chain([first_block], blocks))
        table = JsonLinesTable(name, next(records), records, explode_items=kind == "log")
        table.row_noun, table.format_name = "record", "json"
        return table
    is_inferred = kind == "log" and options.layout is None
    if is_inferred and not options.baskets and has_sections(first_block):
        return SectionTable(reader, first_block, blocks, options)
    has_id_option = options.user_column is not None or options.item_column is not None
    if options.baskets or options.layout == "adjacency" or (is_inferred and not has_id_option):
        list_format = infer_list_format(name, first_block, options)
        if list_format:
            id_prefix = format_id_prefix(name, has_multiple_files)
            return ListTable(reader, first_block, blocks, list_format, id_prefix)
    return DelimitedTable(
        reader,
        first_block,
        blocks,
        options,
        previous_table=previous_table,
        allow_single_column=kind == "ids",
    )
