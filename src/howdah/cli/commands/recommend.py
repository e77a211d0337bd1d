from dataclasses import replace
from typing import Any

from howdah.cli.command import Invocation, Values, define_command
from howdah.cli.output import create_output_options, open_output
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
from howdah.core.errors import UsageError
from howdah.core.options import ListOptions, RecommendOptions
lazy from howdah.cli import terminal
lazy from howdah.cli.precompilation import compile_ranking_concurrently
lazy from howdah.jobs.fit import load_or_fit_model
lazy from howdah.models.queries import query_recommendations
lazy from howdah.models.search import replace_titles


def merge_user_options(values: Values) -> None:
    if "user" in values:
        if "users" in values:
            raise UsageError("Set --user or --users, not both.")
        values["users"] = values.pop("user")


@define_command(
    "recommend",
    signatures.RECOMMEND,
    create_source_argument("SOURCE"),
    Option("--user", "Recommend only for this user. Repeatable.", metavar="ID", multiple=True),
    *create_output_options("mahout"),
    rewrite_values=merge_user_options,
)
def run_recommend(invocation: Invocation, source: str, **output_options: Any) -> None:
    """List the best unseen items for every user. SOURCE is a log or a saved model.

    \b
    Examples:
      howdah recommend ratings.csv -o recommendations.csv
      howdah recommend ratings.csv --catalog movies.csv --user 4 --explain
      howdah recommend films.howdah --history 318 --history 858
    """
    output, options = open_output(invocation, source, **output_options), invocation.options
    with compile_ranking_concurrently():
        model = load_or_fit_model(invocation.engine, source, options, [options[ListOptions].mode])
    query = options[RecommendOptions]
    query = replace(query, history=replace_titles(model.parameters, query.history))
    result = query_recommendations(model, query, options[ListOptions])
    output.write_table(result, lambda table: terminal.print_lists(table))
