from howdah.cli.command import Invocation, define_command
from howdah.cli.output import HEADING, OVERWRITE_OPTION
from howdah.cli.parameters import Option, create_source_argument
from howdah.core import signatures
from howdah.core.progress import logger
lazy from howdah.io.sinks import open_destination
lazy from howdah.jobs.fit import fit_model
lazy from howdah.models.storage import save_model


@define_command(
    "fit",
    signatures.FIT,
    create_source_argument("LOG"),
    Option("-o --output", "Model file to write.", HEADING, required=True, metavar="MODEL"),
    OVERWRITE_OPTION,
)
def run_fit(invocation: Invocation, source: str, output: str, overwrite: bool = False) -> None:
    """Fit a model and save it as one file, with the histories and the catalogue.

    \b
    Example:
      howdah fit ratings.csv --catalog movies.csv -o films.howdah
    """
    inputs = [source, *invocation.input_paths]
    destination = open_destination(output, overwrite=overwrite, inputs=inputs)
    save_model(fit_model(invocation.engine, source, invocation.options), destination)
    logger.info(f"Wrote the model to {destination.name}.")
