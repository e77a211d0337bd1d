from typing import Any

from howdah.cli.command import Invocation, define_command
from howdah.cli.commands.recommend import merge_user_options
from howdah.cli.output import create_output_options, open_output
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
lazy from howdah.cli import terminal
lazy from howdah.cli.precompilation import compile_ranking_concurrently
lazy from howdah.jobs import shop_queries
lazy from howdah.models.search import replace_titles


@define_command(
    "together", signatures.TOGETHER, create_source_argument("SOURCE"), *create_output_options()
)
def run_together(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List the items that are bought together. SOURCE is a log or a saved model.

    \b
    Examples:
      howdah together orders.csv -o pairs.csv
      howdah together shop.howdah --item pasta --item sauce
    """
    output = open_output(invocation, source, **output_options)
    with compile_ranking_concurrently():
        result = shop_queries.run_together(
            invocation.engine, source, invocation.options, replace_titles
        )
    output.write_table(result, lambda table: terminal.print_lists(table))


@define_command(
    "trending", signatures.TRENDING, create_source_argument("SOURCE"), *create_output_options()
)
def run_trending(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List the items with the most users lately. SOURCE is a log or a saved model.

    \b
    Examples:
      howdah trending orders.csv --window 30d --catalog products.csv --category Garden
      howdah trending shop.howdah --rising
    """
    output = open_output(invocation, source, **output_options)
    with compile_ranking_concurrently():
        result = shop_queries.run_trending(invocation.engine, source, invocation.options)
    output.write_table(result, lambda table: terminal.print_summary(table))


@define_command(
    "rank",
    signatures.RANK,
    create_source_argument("SOURCE"),
    Option("--user", "Rank only for this user. Repeatable.", metavar="ID", multiple=True),
    *create_output_options("mahout"),
    rewrite_values=merge_user_options,
)
def run_rank(invocation: Invocation, source: str, **output_options: Any) -> None:
    """Order given items for each user. SOURCE is a log or a saved model.

    \b
    Example:
      howdah rank shop.howdah --candidates search-results.txt --user 4
    """
    output = open_output(invocation, source, **output_options)
    with compile_ranking_concurrently():
        result = shop_queries.run_rank(
            invocation.engine, source, invocation.options, replace_titles
        )
    output.write_table(result, lambda table: terminal.print_lists(table))


@define_command(
    "audience", signatures.AUDIENCE, create_source_argument("SOURCE"), *create_output_options()
)
def run_audience(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List the users most likely to want an item. SOURCE is a log or a saved model.

    \b
    Example:
      howdah audience shop.howdah --item 318 -n 1000 -o newsletter.csv
    """
    output = open_output(invocation, source, **output_options)
    with compile_ranking_concurrently():
        result = shop_queries.run_audience(
            invocation.engine, source, invocation.options, replace_titles
        )
    output.write_table(result, lambda table: terminal.print_lists(table))
