from dataclasses import replace
from typing import Any

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import create_output_options, open_output
from howdah.cli.parameters import create_source_argument
from howdah.core import signatures
from howdah.core.options import ListOptions, SimilarOptions
lazy from howdah.cli import terminal
lazy from howdah.cli.precompilation import compile_ranking_concurrently
lazy from howdah.jobs.fit import load_or_fit_model
lazy from howdah.models.queries import query_similar_items
lazy from howdah.models.search import replace_titles


@define_command(
    "similar",
    signatures.SIMILAR,
    create_source_argument("SOURCE"),
    *create_output_options("mahout"),
)
def run_similar(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List the items most similar to each item. SOURCE is a log or a saved model.

    \b
    Example:
      howdah similar ratings.csv --catalog movies.csv --item 318
    """
    output, options = open_output(invocation, source, **output_options), invocation.options
    with compile_ranking_concurrently():
        model = load_or_fit_model(invocation.engine, source, options, [])
    query = options[SimilarOptions]
    query = replace(query, items=replace_titles(model.parameters, query.items))
    result = query_similar_items(model, query, options[ListOptions])
    output.write_table(result, lambda table: terminal.print_lists(table))
