import json
from typing import Any

import click

from howdah.cli.command import Invocation, define_command
from howdah.cli.output import HEADING, OVERWRITE_OPTION, open_stdout
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
from howdah.core.option_schema import get_option_fields
from howdah.core.options import ModelOptions
from howdah.core.progress import logger
lazy from howdah.cli.terminal import print_plain_table
lazy from howdah.io.sinks import open_destination
lazy from howdah.jobs.evaluation.evaluation import run_evaluation
lazy from howdah.jobs.evaluation.metrics import METRIC_TITLES, SEGMENT_TITLES
lazy from howdah.jobs.evaluation.report import write_report
lazy from howdah.jobs.evaluation.results import Evaluation


@define_command(
    "evaluate",
    signatures.EVALUATE,
    create_source_argument("LOG"),
    Option("--json as_json", "Print the metrics as JSON.", HEADING, is_flag=True),
    Option(
        "--report",
        "Also write a page with charts.",
        HEADING,
        type=click.Path(),
        metavar="FILE.html",
    ),
    OVERWRITE_OPTION,
)
def run_evaluate(
    invocation: Invocation,
    source: str,
    as_json: bool = False,
    report: str | None = None,
    overwrite: bool = False,
) -> None:
    """Measure the quality of the lists on held-out rows, beside simple baselines.

    \b
    Example:
      howdah evaluate ratings.csv --model blend --model knn --report report.html
      howdah evaluate orders.csv --split-at 2024-03-01 --keep-seen
    """
    inputs = [source, *invocation.input_paths]
    destination = open_destination(report, overwrite=overwrite, inputs=inputs) if report else None
    evaluation = run_evaluation(invocation.engine, source, invocation.options)
    if destination:
        write_report(evaluation, destination)
        logger.info(f"Wrote the report to {destination.name}.")
    with open_stdout():
        if as_json:
            click.echo(json.dumps(evaluation.to_json(), indent=2))
        else:
            _print_evaluation(evaluation)


def _get_single_value(context: click.Context, parameter: click.Parameter, values: Any) -> object:
    if len(set(values)) > 1:
        raise click.BadParameter("it takes one value. Only --model and --similarity add rows.")
    return values[0] if values else None


def _refuse_repeated_model_options(command: click.Command) -> None:
    """click keeps the last of repeated values, which would pass for a comparison of them all."""
    for parameter in command.params:
        is_single = isinstance(parameter, Option) and not (parameter.multiple or parameter.is_flag)
        if is_single and parameter.name in get_option_fields(ModelOptions):
            parameter.multiple, parameter.callback = True, _get_single_value
            parameter.default = None if parameter.default is None else [parameter.default]


_refuse_repeated_model_options(run_evaluate)


def _print_evaluation(evaluation: Evaluation) -> None:
    titles = (f"{title}@{evaluation.n}" for title in METRIC_TITLES.values())
    rows = []
    for row in evaluation.rows:
        means = (
            f"{row[m]:.4f} ±{(row[f'{m}_high'] - row[f'{m}_low']) / 2:.4f}" for m in METRIC_TITLES
        )
        rows.append([row["model"], *means, f"{row['coverage']:.1%}", f"{row['seconds']:.2f} s"])
    click.echo("\n".join([evaluation.describe_split(), *evaluation.notes, ""]))
    print_plain_table(["model", *titles, "coverage", "time"], rows)
    if segments := evaluation.list_segments():
        click.echo()
        print_plain_table(
            [f"nDCG@{evaluation.n} of", *(SEGMENT_TITLES[name] for name in segments)],
            [
                [r["model"], *(f"{r[f'ndcg_{name}']:.4f}" for name in segments)]
                for r in evaluation.rows
            ],
        )
    lines = ["", "± and the ranges are 95% confidence intervals.", *evaluation.describe_verdicts()]
    click.echo("\n".join(lines))
