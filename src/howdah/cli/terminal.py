"""Tables on a terminal. Every cell is plain text, so no title is parsed as markup or escapes."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from howdah.core.messages import format_count
from howdah.data.results import ResultTable
from howdah.io.formats.encoders import escape_controls
lazy from howdah.jobs.inspection import LogReport

_MAX_LISTS = 20
_MAX_HISTORY_ITEMS = 30
_MAX_SUMMARY_ROWS = 50
_BAR_WIDTH = 24
_LIST_HEADINGS = {  # by the column of a list's entries
    "item": "For user",
    "similar": "Like item",
    "together": "Together with item",
    "user": "Audience of",
}
_STYLES = {"title": "bold", "because": "dim", "rank": "dim", "": "cyan"}
_WRAPPED_COLUMNS = ("title", "because", "tags", "item", "similar", "together", "tag")


def _create_console(**settings: Any) -> Console:
    return Console(highlight=False, markup=False, emoji=False, **settings)


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(_format_cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else escape_controls(str(value))


def _build_table(frame: pl.DataFrame, title: str | None = None) -> Table:
    heading = title and Text(escape_controls(title), "bold")
    table = Table(
        title=heading, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    for name, dtype in frame.schema.items():
        is_number = dtype.is_numeric() and name not in ("user", "item", "similar", "together")
        table.add_column(
            Text(escape_controls(name)),
            justify="right" if is_number else "left",
            style=_STYLES.get(name),
            no_wrap=name not in _WRAPPED_COLUMNS,
            overflow="fold",
        )
    for row in frame.iter_rows():
        table.add_row(*(Text(_format_cell(value)) for value in row))
    return table


def _add_bars(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    maximum = max(frame[column].to_list(), default=0) or 1
    eighths = (round(8 * _BAR_WIDTH * count / maximum) for count in frame[column])
    bars = ["█" * (length // 8) + " ▏▎▍▌▋▊▉"[length % 8].strip() for length in eighths]
    return frame.with_columns(pl.Series("", bars, pl.String))


def print_plain_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns that are never wrapped, so that a pipe gets the same text."""
    table = Table(*header, box=None, pad_edge=False, header_style=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    _create_console(width=1000).print(table)


def print_lists(result: ResultTable) -> None:
    """Print the first lists, each under its user or item."""
    batches = result.iterate_batches()
    first_batch, console = next(batches), _create_console()
    list_count = first_batch.list_count + sum(batch.list_count for batch in batches)
    frame = first_batch.frame.filter(
        (pl.col("rank") == pl.col("rank").min()).cum_sum() <= _MAX_LISTS
    )
    key, entry = frame.columns[:2]
    for _, rows in frame.group_by(
        (pl.col("rank") == pl.col("rank").min()).cum_sum(), maintain_order=True
    ):
        name, hidden = rows[key][0], [key, "title"] if entry == "user" else [key]
        heading = "For a new user" if name is None else f"{_LIST_HEADINGS[entry]} {name}"
        if rows[key].n_unique() > 1:  # each entry names its strongest item of the cart
            heading, hidden = "To complete the cart", []
        others = pl.exclude(*hidden, "rank", "score", "because")
        console.print(
            _build_table(rows.select("rank", others, "^score$", "^because$"), heading), ""
        )
    if frame.is_empty():
        console.print("Nothing to list.")
    if list_count > _MAX_LISTS:
        console.print(
            f"The first {_MAX_LISTS} of {list_count:,} lists. Write them all with -o FILE."
        )


def print_summary(result: ResultTable, max_rows: int | None = None) -> None:
    frame, console = pl.concat(batch.frame for batch in result.iterate_batches()), _create_console()
    head = frame.head(max_rows or _MAX_SUMMARY_ROWS)
    console.print(_build_table(_add_bars(head, "count") if "count" in head.columns else head))
    if frame.height > head.height:
        console.print(
            f"The first {head.height} of {frame.height:,} rows. Write them all with -o FILE."
        )


def print_user_report(user: str, history: pl.DataFrame, recommended: pl.DataFrame) -> None:
    console, omitted_count = _create_console(), history.height - _MAX_HISTORY_ITEMS
    heading = f"User {escape_controls(user)} has {format_count(history.height, 'item')}"
    console.print(Text(heading, "bold underline"))
    console.print(
        _build_table(history.head(_MAX_HISTORY_ITEMS).select("item", "^title$", "^value$"))
    )
    console.print(f"and {omitted_count:,} more\n" if omitted_count > 0 else "")
    console.print(
        _build_table(recommended, "Recommended") if recommended.height else "No recommendations."
    )
    console.print()


def print_log_report(report: LogReport) -> None:
    console = _create_console()
    dialect = ", ".join(
        f"{key.replace('_', ' ')} {_format_cell(value)}"
        for key, value in report["dialect"].items()
        if value
    )
    skipped = (
        f"{count:,} {'bad' if cause == 'bad' else f'with no {cause}'}"
        for cause, count in report["skipped_for"].items()
    )
    facts = {
        "Read as": dialect.replace("format ", "").replace("header True", "with a header"),
        "Columns": ", ".join(
            f"{role} = {column['name']}" for role, column in report["columns"].items()
        ),
        "Rows": f"{report['rows']:,}",
        "Users": f"{report['users']:,}",
        "Items": f"{report['items']:,}",
        "Repeats": f"{report['repeats']:,}",
        "Left out": ", ".join(skipped) or "none",
        "Period": " to ".join(report["period"] or []),
    }
    console.print(Text(escape_controls(report["source"]), "bold underline"))
    for name, fact in facts.items():
        if fact:
            console.print(Text.assemble((name.ljust(10), "dim"), escape_controls(fact)))
    console.print()
    console.print(
        _build_table(pl.DataFrame(report["first_rows"]).rename(str.capitalize), "First rows")
    )
    for title, bins, bin_label, count_label in (
        ("Values", report["values"], "value", "pairs"),
        ("Items per user", report["items_per_user"], "items", "users"),
        ("Users per item", report["users_per_item"], "users", "items"),
    ):
        if bins:
            bounds = ([_format_cell(b["least"]), _format_cell(b["most"])] for b in bins)
            ranges = [" to ".join(dict.fromkeys(pair)) for pair in bounds]
            frame = pl.DataFrame({bin_label: ranges, count_label: [b["count"] for b in bins]})
            console.print()
            console.print(_build_table(_add_bars(frame, count_label), title))
