"""Integer ids for tools that need them, with the two tables that map them back."""

import numpy as np
import polars as pl

from howdah.compute.sparse_ops import take_values
from howdah.core.messages import format_count
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import OverwriteOptions, ReadOptions
from howdah.core.progress import logger
from howdah.core.types import LogSource, PathSource
from howdah.data.id_encoder import EncodedIds, IdEncoder
from howdah.io.formats.encoders import write_frames
from howdah.io.log_reader import LogReader
from howdah.io.sinks import open_destination

_FILE_NAMES = ("triplets.csv", "users.csv", "items.csv")


def encode_log(source: LogSource, output: PathSource, options: ParsedOptions) -> None:
    """Number the ids from 1 in order of first appearance. Without values, each row gets 1."""
    overwrite = options[OverwriteOptions].overwrite
    destination = open_destination(
        output, overwrite=overwrite, inputs=[source], is_directory=True, own_files=_FILE_NAMES
    )
    reader = LogReader(source, options[ReadOptions], optional_roles=["value"], keep_value_text=True)
    encoders = {"user": IdEncoder(), "item": IdEncoder()}

    def encode_batch(frame: pl.DataFrame) -> tuple[pl.Series, dict[str, EncodedIds]]:
        values = frame.get_column("value", default=frame["user"].clear(frame.height))
        ids = {role: encoder.encode(frame[role]) for role, encoder in encoders.items()}
        return values.cast(pl.Categorical), ids

    batches = list(reader.map_batches(encode_batch))
    triplets, mappings = {}, []
    for role, encoder in encoders.items():
        indices, texts = encoder.finish([ids.pop(role) for _, ids in batches])
        order = pl.Series(indices).unique(maintain_order=True).to_numpy()
        numbers = np.empty(len(texts), np.uint32)
        numbers[order] = np.arange(1, len(texts) + 1)
        triplets[role] = take_values(numbers, indices)
        mappings.append(pl.DataFrame({role: texts.gather(order), "number": numbers[order]}))
    values = pl.concat(values for values, _ in batches)
    totals = (format_count(frame.height, frame.columns[0]) for frame in mappings)
    logger.info(reader.format_summary(*totals, without=() if values.count() else ("value",)))
    frames = pl.DataFrame(triplets).with_columns(value=values if values.count() else 1), *mappings
    with destination.open_directory() as directory:
        for name, frame in zip(_FILE_NAMES, frames, strict=True):
            with directory.create_file(name) as stream:
                write_frames([frame], stream, "csv", header=False)
    logger.info(f"Wrote {', '.join(_FILE_NAMES)} to {destination.name}.")
