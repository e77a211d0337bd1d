"""Mahout's two commands, and the options that only Hadoop's command line has."""

import re
from pathlib import Path

from howdah.cli.command import Invocation, Values, define_command
from howdah.cli.parameters import Option, PathArgument
from howdah.core import signatures
from howdah.core.errors import UsageError
from howdah.core.progress import logger
lazy from howdah.jobs.mahout.jobs import run_recommender_job, run_similarity_job

_PACKAGE = "org.apache.mahout.cf.taste.hadoop"
COMMANDS_BY_CLASS_NAME = {
    f"{_PACKAGE}.item.RecommenderJob": "recommenditembased",
    f"{_PACKAGE}.similarity.item.ItemSimilarityJob": "itemsimilarity",
    "RecommenderJob": "recommenditembased",
    "ItemSimilarityJob": "itemsimilarity",
}
_LAST_PHASE = 4
_IGNORED_OPTIONS = ("conf", "jt", "files", "libjars", "archives")
_PROPERTIES = {
    "inputs": ("mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"),
    "output": ("mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"),
    "filesystem": ("fs.defaultFS", "fs.default.name"),
}
_HADOOP = "Hadoop's generic options"
_PARAMETERS = (
    Option(
        "--input -i inputs",
        "The log: files, directories or globs, separated by commas.",
        multiple=True,
        metavar="LOG",
    ),
    Option("--output -o output", "Directory to create.", metavar="DIR"),
    Option("--tempDir temp_dir", "Accepted. Nothing is written there.", metavar="DIR"),
    Option("--startPhase start_phase", "", type=int, hidden=True),
    Option("--endPhase end_phase", "", type=int, hidden=True),
    Option("--sequencefileOutput sequence_file", "", is_flag=True, hidden=True),
    Option(
        "-D properties",
        "Input, output and file system properties apply; others are ignored.",
        _HADOOP,
        multiple=True,
        metavar="KEY=VALUE",
    ),
    Option("-fs filesystem", "File system of the paths that name none.", _HADOOP, metavar="URL"),
    *(Option(f"-{name} {name}", "", multiple=True, hidden=True) for name in _IGNORED_OPTIONS),
)


def _apply_hadoop_options(values: Values) -> None:
    values.pop("temp_dir", None)
    _refuse_unsupported(values)
    _apply_properties(values)
    filesystem = values.pop("filesystem", "")
    # A comma separates inputs, unless it is part of a name that exists.
    paths = [
        p for text in values["inputs"] for p in ([text] if Path(text).exists() else text.split(","))
    ]
    values["inputs"] = [_resolve_path(path, filesystem) for path in paths]
    values["output"] = _resolve_path(values["output"], filesystem)
    for name, value in values.items():
        if isinstance(value, PathArgument):
            values[name] = PathArgument(_resolve_path(value.text, filesystem))


def _refuse_unsupported(values: Values) -> None:
    if values.pop("sequence_file", False):
        raise UsageError("--sequencefileOutput is not supported: Howdah writes text.")
    skips_start, skips_end = (
        values.pop("start_phase", 0) > 0,
        values.pop("end_phase", _LAST_PHASE) < _LAST_PHASE,
    )
    if skips_start or skips_end:
        flag = "--startPhase" if skips_start else "--endPhase"
        raise UsageError(f"{flag} is not supported: Howdah runs the whole job in one phase.")


def _apply_properties(values: Values) -> None:
    """A flag overrides the property that means the same."""
    properties = dict(text.partition("=")[::2] for text in values.pop("properties", ()))
    for name, keys in _PROPERTIES.items():
        if value := next(filter(None, [properties.pop(key, None) for key in keys]), None):
            values.setdefault(name, [value] if name == "inputs" else value)
    for flag, name in (("--input", "inputs"), ("--output", "output")):
        if not values.get(name):
            raise UsageError(f"{flag} is required.")
    if ignored := [
        *properties,
        *(f"-{name}" for name in _IGNORED_OPTIONS if values.pop(name, None)),
    ]:
        logger.info(f"Ignored Hadoop's {', '.join(ignored)}.")


def _resolve_path(path: str, filesystem: str) -> str:
    if "://" in path or not re.match("(?!file:).+://", filesystem):
        return path
    if not path.startswith("/"):
        raise UsageError(f"With a default file system, {path} must be an absolute path.")
    return f"{filesystem.rstrip('/')}{path}"


@define_command(
    "recommenditembased",
    signatures.RECOMMENDER_JOB,
    *_PARAMETERS,
    rewrite_values=_apply_hadoop_options,
)
def run_recommenditembased(invocation: Invocation, inputs: list[str], output: str) -> None:
    """Run Mahout's RecommenderJob, with its flags, scores and output.

    Mahout's weighted average ranks poorly. For far better lists in the same layout, use:
    howdah recommend LOG --format mahout

    \b
    Example:
      howdah recommenditembased -s SIMILARITY_COOCCURRENCE --input u.data --output output
    """
    run_recommender_job(invocation.engine, inputs, output, invocation.options)


@define_command(
    "itemsimilarity", signatures.SIMILARITY_JOB, *_PARAMETERS, rewrite_values=_apply_hadoop_options
)
def run_itemsimilarity(invocation: Invocation, inputs: list[str], output: str) -> None:
    """Run Mahout's ItemSimilarityJob, with its flags, scores and output.

    \b
    Example:
      howdah itemsimilarity -s SIMILARITY_COSINE --input u.data --output similarities
    """
    run_similarity_job(invocation.engine, inputs, output, invocation.options)
