"""Fresh rows, read and weighed as a model's log was."""

from dataclasses import replace
from operator import add

import numpy as np

from howdah.core.errors import EmptyError
from howdah.core.ids import UNKNOWN_INDEX, IdMap
from howdah.core.messages import Message, OptionRef, format_count
from howdah.core.progress import logger
from howdah.core.types import LogSource
from howdah.data.indexer import index_rows
from howdah.data.log_loader import open_log, read_rows
from howdah.data.log_rows import LogRows
from howdah.data.protocols import Dataset
from howdah.models.histories import FRESH_TIME, Histories, build_history_rows, build_sequences
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters


def load_events(model: FittedModel, source: LogSource) -> Dataset[Histories] | None:
    """Return the fresh histories, partitioned as the model's are, or None if there are no rows."""
    engine, parameters = model.engine, model.parameters
    keep_events, count = bool(parameters.weighting.event_kinds), model.histories.partition_count
    options = parameters.metadata.options.clear_table_selection()
    options = replace(options, baskets=False)  # a basket names no user
    try:
        reader = open_log(
            source, options, binary=parameters.options.binary, keep_events=keep_events
        )
        rows, _ = read_rows(engine, reader, count, keep_events=keep_events, is_whole_log=False)
    except EmptyError:
        return None
    logger.info(reader.format_summary())
    shared = engine.broadcast(parameters)
    results = rows.map(lambda part: index_events(shared.value, part)).persist()
    if unknown_count := results.aggregate(lambda result: result[1], add):
        logger.warning(
            Message(
                t"{OptionRef('events')} has {format_count(unknown_count, 'row')} whose item the "
                t"model lacks. Fit it again to use those."
            )
        )
    return results.map(lambda result: result[0])


def index_events(parameters: ModelParameters, rows: LogRows) -> tuple[Histories, int]:
    """Return the histories of all users of `rows`, and the number of rows with an unknown item."""
    items = parameters.items.get_indices(rows.items.texts)[rows.item_indices]
    metadata = replace(parameters.metadata, event_names=rows.metadata.event_names)
    known = replace(rows, items=parameters.items, item_indices=items.astype(np.uint32))
    known = replace(known.select_rows(items != UNKNOWN_INDEX), metadata=metadata)
    log = index_rows(known, keep_item_indices=True)
    fresh = build_history_rows(log, parameters.weighting)
    if parameters.blend:
        sequences = build_sequences(
            log, fresh.matrix.values, parameters.weighting, None, FRESH_TIME
        )
        fresh = fresh._replace(sequences=sequences)
    fresh = fresh.select_known_rows(log.users.get_indices(rows.users.texts))
    return Histories(IdMap(rows.users.texts), fresh), len(rows) - len(known)
