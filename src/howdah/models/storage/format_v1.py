"""Reading format version 1. docs/model-file.md has the layout."""

from howdah.core.options import ModelOptions
from howdah.core.sparse import Array
from howdah.data.protocols import Engine
from howdah.models.algorithms import ALGORITHMS
from howdah.models.histories import Histories, HistoryRows
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters, RowBlock
from howdah.models.storage import sections as codec
from howdah.models.storage.container import Container, require
from howdah.models.weighting import Histogram, Weighting, count_value_bins

# The file's keys, with the option of each. Renaming an option must not change them.
_OPTION_NAMES = {
    "model": "model",
    "neighbors": "neighbors",
    "similarity": "similarity",
    "binary": "binary",
    "half_life": "half_life",
    "penalty": "penalty",
    "shrinkage": "shrinkage",
    "user_damping": "user_damping",
    "item_damping": "item_damping",
    "smoothing": "smoothing",
    "sharpness": "sharpness",
}


def read_model(engine: Engine, container: Container) -> FittedModel:
    description, sections = container
    users = codec.decode_ids(sections["users"], description["user_type"])
    items = codec.decode_ids(sections["items"], description["item_type"])
    weights = codec.decode_matrix(sections, "weights", (len(items), len(items)))
    matrix = codec.decode_matrix(sections, "histories", (len(users), len(items)))
    values = sections["values"].view("<f4")
    require(len(values) in (0, len(matrix.columns)), "the values do not match the histories")
    settings = {key: description["settings"][key] for key in _OPTION_NAMES}
    settings["binary"] = bool(settings["binary"])  # its writer accepted any type
    options = ModelOptions(**{_OPTION_NAMES[key]: value for key, value in settings.items()})
    parameters = ModelParameters(
        options,
        items,
        codec.decode_finite(sections, "popularity", "<f8", len(items)),
        ALGORITHMS[options.model].ranks_by_popularity,
        codec.decode_catalog(sections, items.texts),
        weighting=_restore_weighting(options, values),
    )
    return FittedModel(
        engine,
        parameters,
        engine.distribute([RowBlock(0, weights)]),
        engine.distribute([Histories(users, HistoryRows(matrix, values))]),
        len(users),
        users.dtype,
    )


def _restore_weighting(options: ModelOptions, values: Array) -> Weighting:
    """The file has no weighting for fresh rows, but it has the values that determined one."""
    if not len(values) or options.binary or options.model == "popular":
        return Weighting()
    if options.model == "knn":
        return Weighting("value")
    return Weighting("percentile", Histogram.from_bin_counts(count_value_bins(values)))
