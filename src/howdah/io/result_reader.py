"""Reading saved recommendations, in Howdah's output formats, Mahout's or another tool's table."""

import polars as pl

from howdah.core.errors import DataError
from howdah.core.options import ReadOptions
from howdah.io.inference.sample import match_column_names
from howdah.io.sources import format_source_name
from howdah.io.table_opener import open_tables
from howdah.io.tables import Table, read_text_columns

_ORDER_COLUMNS = ("rank", "score")
_MAHOUT_ENTRY = r"[^,:\[\]]+:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_MAHOUT_LIST = rf"^\[(?:{_MAHOUT_ENTRY}(?:,{_MAHOUT_ENTRY})*)?\]$"


def read_results(source: object) -> pl.DataFrame:
    """Return `user`, `item`, `score`, `rank` and, if present, `because`.

    A list is ordered by the source's ranks, else by its scores, else as in the source.
    """
    tables = open_tables(source, ReadOptions())
    frames = [_read_result_table(table) for table in tables if table.sample.rows]
    if not frames:
        name = format_source_name(source)
        raise DataError(f"{name} contains no recommendations.", source=name)
    frame = pl.concat(frames, how="diagonal").with_columns(pl.col("user").fill_null(""))
    numbers = {
        name: pl.col(name).cast(pl.Float64, strict=False)
        if name in frame
        else pl.lit(None, pl.Float64)
        for name in _ORDER_COLUMNS
    }
    frame = frame.drop_nulls("item").with_columns(**numbers)
    frame = frame.with_row_index("list").with_columns(pl.min("list").over("user"))
    frame = frame.sort("list", "rank", -pl.col("score"), nulls_last=True, maintain_order=True)
    rank = pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("user")
    return frame.drop("list").with_columns(pl.col("score").cast(pl.Float32), rank=rank)


def _read_result_table(table: Table) -> pl.DataFrame:
    sample, header = table.sample, [name.lower() for name in table.sample.header or ()]
    users = match_column_names("user", sample.columns)
    items = match_column_names("item", sample.columns)
    columns = {name: header.index(name) for name in (*_ORDER_COLUMNS, "because") if name in header}
    if users and items and (columns or sample.column_count == 2):  # a log has other columns
        frame = read_text_columns(table, {"user": users[0].index, "item": items[0].index} | columns)
        if sample.separator == ",":  # undo the CSV encoder's formula escaping
            frame = frame.with_columns(pl.all().str.replace(r"^'([-+=@])", "${1}"))
        return frame
    if header or sample.column_count < 2 or not sample.rows[0][1].startswith("["):
        raise DataError(
            f"{table.name} is not a result. That is a table of user, item and rank or score, or "
            "has Mahout's lines, like: 4<TAB>[50:4.5,181:4.2]",
            source=table.name,
        )
    return _read_mahout_lists(table)


def _read_mahout_lists(table: Table) -> pl.DataFrame:
    lists = read_text_columns(table, {"user": 0, "list": 1})
    malformed = lists.filter(~pl.col("list").str.contains(_MAHOUT_LIST).fill_null(False))
    if malformed.height:
        user, text = malformed.row(0)
        raise DataError(
            f'{table.name}: the list of user "{user}" is damaged.', source=table.name, value=text
        )
    entries = lists.select("user", entry=pl.col("list").str.strip_chars("[]").str.split(","))
    fields = pl.col("entry").replace("", None).str.split_exact(":", 1)
    fields = fields.struct.rename_fields(["item", "score"])
    return entries.explode("entry").with_columns(fields).unnest("entry")
