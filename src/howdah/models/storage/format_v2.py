"""Format version 2. docs/model-file.md has the layout.

The description's keys are the names of the options, so renaming one needs a mapping here.
"""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import IO, Any

import numpy as np

from howdah.compute.kernels.ranking import DISLIKED, SEEN
from howdah.compute.kernels.sequences import Sequences
from howdah.compute.kernels.signals import KIND
from howdah.core import limits
from howdah.core.options import ListMode, ModelOptions, ReadOptions, RuleOptions
from howdah.core.sparse import Array
from howdah.data.interactions import LogMetadata
from howdah.data.protocols import Dataset, Engine
from howdah.models.algorithms import ALGORITHMS
from howdah.models.histories import Histories, HistoryRows
from howdah.models.model import FittedModel, Sales
from howdah.models.parameters import ModelParameters, RowBlock
from howdah.models.rule_set import RuleSet
from howdah.models.signals import MATRIX_COUNT, BlendParameters, SignalWeights
from howdah.models.storage import sections as codec
from howdah.models.storage.container import Chunks, Container, require, write_container
from howdah.models.weighting import Histogram, Weighting


def write_model(stream: IO[bytes], model: FittedModel) -> None:
    parameters, metadata = model.parameters, model.parameters.metadata
    description = {
        "settings": _get_fields(parameters.options),
        "user_type": codec.format_id_type(model.user_dtype),
        "item_type": codec.format_id_type(parameters.items.dtype),
        "reading": _get_fields(metadata.options, "table", "query")  # a query may hold secrets
        | {"event_weight": _get_event_weights(metadata)},
        "log": _get_fields(metadata, "options"),
        "weighting": _get_fields(parameters.weighting, "histogram"),
        "text_columns": parameters.catalog.text_columns if parameters.catalog else [],
        "blend": parameters.blend and _describe_blend(parameters.blend),
    }
    # A partition without dislikes has no states of its own.
    has_states = model.histories.aggregate(lambda part: len(part.rows.states) > 0, max)
    histories = model.histories.map(lambda part: _encode_histories(part, has_states))
    weights = model.weights.map(lambda block: codec.encode_matrix("weights", block.matrix))
    with ExitStack() as stack:
        sections: dict[str, Chunks] = {
            **{name: [array.data] for name, array in _encode_items(parameters).items()},
            **codec.concatenate_sections(histories, stack),
            **codec.concatenate_sections(weights, stack),
        }
        for parts in _encode_sales(model, description):
            sections |= codec.concatenate_sections(parts, stack)
        write_container(stream, 2, description, sections)


def _encode_sales(
    model: FittedModel, description: dict[str, Any]
) -> Iterator[Dataset[codec.Sections]]:
    """Also add their keys to `description`."""

    def encode_partition(sales: Sales) -> codec.Sections:
        times = codec.encode_array(sales.times, "<f8")
        return codec.encode_matrix("sales", sales.matrix, has_values=False) | {"sales.times": times}

    if model.sales:
        description["last_time"] = model.sales.aggregate(lambda sales: sales.last_time, max)
        yield model.sales.map(encode_partition)
    if model.baskets:
        yield model.baskets.map(lambda part: codec.encode_matrix("baskets", part, has_values=False))


def _get_fields(instance: Any, *excluded: str) -> dict[str, Any]:
    return {f.name: getattr(instance, f.name) for f in fields(instance) if f.name not in excluded}


def _get_event_weights(metadata: LogMetadata) -> dict[str, float] | None:
    weights = metadata.options.event_weight or {}
    return {name: float(weight) for name, weight in weights.items()} or None


def _describe_blend(blend: BlendParameters) -> dict[str, Any]:
    modes = [
        mode._asdict() | {name: np.asarray(value).tolist() for name, value in w._asdict().items()}
        for mode, w in blend.weights.items()
    ]
    return {"is_timed": blend.is_timed, "feature_count": blend.features.shape[1], "modes": modes}


def _encode_items(parameters: ModelParameters) -> codec.Sections:
    sections = {
        "items": codec.encode_texts(parameters.items.texts),
        "popularity": codec.encode_array(parameters.popularity, "<f8"),
        "fill_weights": codec.encode_array(parameters.fill_weights, "<f8"),
        "histogram.values": codec.encode_array(parameters.weighting.histogram.values, "<f4"),
        "histogram.counts": codec.encode_array(parameters.weighting.histogram.counts, "<f8"),
    }
    if parameters.standing_rules:
        text = json.dumps([rules._asdict() for rules in parameters.standing_rules])
        sections["rules"] = np.frombuffer(text.encode(), np.uint8)
    if parameters.blend:
        sections["features"] = codec.encode_array(parameters.blend.features.ravel(), "<f4")
    return (
        {**sections, **codec.encode_catalog(parameters.catalog)} if parameters.catalog else sections
    )


def _encode_histories(histories: Histories, has_states: bool) -> codec.Sections:
    matrix, values, states, sequences = histories.rows
    if has_states and not len(states):
        states = np.full(len(matrix.columns), SEEN, np.uint8)
    sections = {
        "users": codec.encode_texts(histories.users.texts),
        **codec.encode_matrix("histories", matrix),
        "values": codec.encode_array(values, "<f4"),
        "states": states,
    }
    if sequences:
        sections |= codec.encode_matrix("sequences", sequences.matrix)
        sections["sequences.times"] = codec.encode_array(sequences.times, "<f8")
        sections["sequences.kinds"] = sequences.kinds
    return sections


def read_model(engine: Engine, container: Container) -> FittedModel:
    description, sections = container
    users = codec.decode_ids(sections["users"], description["user_type"])
    items = codec.decode_ids(sections["items"], description["item_type"])
    options = ModelOptions(**description["settings"])
    blend = description["blend"] and _decode_blend(description["blend"], sections, len(items))
    fill_count = len(items) if len(sections["fill_weights"]) else 0
    log = description["log"] | {"event_names": tuple(description["log"]["event_names"])}
    parameters = ModelParameters(
        options,
        items,
        codec.decode_finite(sections, "popularity", "<f8", len(items)),
        ALGORITHMS[options.model].ranks_by_popularity,
        codec.decode_catalog(sections, items.texts, tuple(map(str, description["text_columns"]))),
        codec.decode_finite(sections, "fill_weights", "<f8", fill_count),
        _decode_weighting(description["weighting"], sections),
        LogMetadata(ReadOptions(**description["reading"]), **log),
        blend,
        _decode_rules(sections),
    )
    shape = (MATRIX_COUNT if blend else 1) * len(items), len(items)
    weights = RowBlock(0, codec.decode_matrix(sections, "weights", shape))
    rows = _decode_history_rows(sections, (len(users), len(items)), has_sequences=bool(blend))
    datasets = engine.distribute([weights]), engine.distribute([Histories(users, rows)])
    model = FittedModel(engine, parameters, *datasets, len(users), users.dtype)
    return _decode_sales(model, container) if "sales.times" in sections else model


def _decode_sales(model: FittedModel, container: Container) -> FittedModel:
    (description, sections), item_count = container, len(model.parameters.items)
    shape = model.user_count, item_count
    matrix = codec.decode_matrix(sections, "sales", shape, has_values=False, may_repeat=True)
    sales = Sales(matrix, sections["sales.times"].view("<f8"), float(description["last_time"]))
    require(len(sales.times) in (0, len(matrix.columns)), "its sales are misaligned")
    baskets = None
    if "baskets.lengths" in sections:
        shape = len(sections["baskets.lengths"]) // 4, item_count
        matrix = codec.decode_matrix(sections, "baskets", shape, has_values=False)
        baskets = model.engine.distribute([matrix])
    return replace(model, sales=model.engine.distribute([sales]), baskets=baskets)


def _decode_rules(sections: codec.Sections) -> tuple[RuleSet, ...]:
    if "rules" not in sections:
        return ()
    rule_sets = tuple(RuleSet(**rules) for rules in json.loads(sections["rules"].tobytes()))
    for rules in rule_sets:  # the options check the types and bounds
        RuleOptions(
            category=rules.categories,
            where=rules.conditions,
            boost=rules.boosts,
            max_per=rules.caps,
            max_per_category=rules.max_per_category,
            min_new=rules.min_new,
            novelty=rules.novelty,
        )
        ids = [*(rules.only or ()), *rules.excluded_items, *filter(None, rules.excluded_users)]
        is_aligned = len(rules.excluded_items) == len(rules.excluded_users)
        require(is_aligned and set(map(type, ids)) <= {str}, "a rule has invalid ids")
    return rule_sets


def _decode_weighting(description: dict[str, Any], sections: codec.Sections) -> Weighting:
    count = len(sections["histogram.values"]) // 4
    values = codec.decode_finite(sections, "histogram.values", "<f4", count)
    counts = codec.decode_finite(sections, "histogram.counts", "<f8", count).astype(np.int64)
    weighting = Weighting(histogram=Histogram(values, counts), **description)
    kinds = weighting.event_kinds.values()
    require(all(kind in range(limits.MAX_EVENT_TYPES) for kind in kinds), "a kind is out of range")
    weighting.weigh_values(values[:1])  # it raises an error for a field of the wrong type
    return weighting


def _decode_blend(
    description: dict[str, Any], sections: codec.Sections, item_count: int
) -> BlendParameters:
    shape, weights = (item_count, description["feature_count"]), {}
    features = codec.decode_finite(sections, "features", "<f4", math.prod(shape)).reshape(shape)
    for mode in description["modes"]:
        table, exponents = np.array(mode["table"], np.float32), np.array(mode["exponents"], float)
        base, popular = float(mode["base"]), float(mode["popular"])
        has_shapes = table.shape[1:] == (MATRIX_COUNT,) and exponents.shape == shape[1:] != (0,)
        is_finite = np.isfinite([*table.ravel(), *exponents, base, popular]).all()
        is_in_range = (
            KIND <= len(table) <= KIND + limits.MAX_EVENT_TYPES and min(base, popular) >= 0
        )
        require(has_shapes and is_finite and is_in_range, "its signal weights are invalid")
        key = ListMode(mode["horizon"], mode["allows_repeats"])
        weights[key] = SignalWeights(table, base, popular, exponents)
    return BlendParameters(features, weights, bool(description["is_timed"]))


def _decode_history_rows(
    sections: codec.Sections, shape: tuple[int, int], *, has_sequences: bool
) -> HistoryRows:
    matrix = codec.decode_matrix(sections, "histories", shape)
    values, states = sections["values"].view("<f4"), sections["states"]
    require({len(values), len(states)} <= {0, len(matrix.columns)}, "its histories are misaligned")
    require(states.max(initial=SEEN) <= DISLIKED, "a state is out of range")
    if not has_sequences:
        return HistoryRows(matrix, values, states)
    rows = codec.decode_matrix(sections, "sequences", shape, may_repeat=True)
    times: Array = sections["sequences.times"].view("<f8")
    kinds = sections["sequences.kinds"]
    require(len(times) == len(kinds) == len(rows.columns), "its sequences are misaligned")
    return HistoryRows(matrix, values, states, Sequences(rows, times, kinds))
