"""A result whose rows are computed as they are written or collected."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import add
from typing import NamedTuple

import polars as pl

from howdah.core.messages import Message, MessageText, format_count
from howdah.core.progress import logger
from howdah.data.protocols import Dataset, Engine
from howdah.io.sinks import PartitionWriter, Sink


class ResultBatch(NamedTuple):
    frame: pl.DataFrame
    list_count: int = 0
    filled_count: int = 0  # of the lists that hold fill
    pure_fill_count: int = 0  # of those that hold nothing else


@dataclass(frozen=True)
class ResultTable:
    """Every partition yields at least one batch. It can be consumed once."""

    engine: Engine
    batches: Dataset[Iterable[ResultBatch]]
    create_template: Callable[[], pl.DataFrame]  # an empty frame with the result's columns
    diagnose_pure_fill: Callable[[], MessageText] | None = None  # if few lists should be pure fill

    def iterate_batches(self) -> Iterator[ResultBatch]:
        """Yield all batches in this process. The engine must not be distributed."""
        totals: Counter[str] = Counter()
        yield from _count_lists(chain.from_iterable(self.batches.iterate()), totals)
        self._log_fill(totals)

    def collect(self) -> object:
        """Return a table of the engine's own type."""
        if not self.engine.is_distributed:
            first, *others = (batch.frame for batch in self.iterate_batches())
            return pl.concat([first, *others]) if others else first
        frames = self.batches.map(lambda batches: (batch.frame for batch in batches))
        return self.engine.create_table(frames, self.create_template())

    def write(self, sink: Sink) -> int:
        """Write all rows in one transaction, and return their count."""
        with sink.begin() as writer:
            if sink.is_partitioned:
                return self._write_partitions(writer)
            return writer(0, (batch.frame for batch in self.iterate_batches()))

    def _write_partitions(self, writer: PartitionWriter) -> int:
        def write_partition(index: int, batches: Iterable[ResultBatch]) -> Counter[str]:
            totals: Counter[str] = Counter()
            frames = (batch.frame for batch in _count_lists(batches, totals))
            totals["rows"] = writer(index, frames)
            return totals

        totals: Counter[str] = self.batches.map_indexed(write_partition).aggregate(Counter, add)
        self._log_fill(totals)
        return totals["rows"]

    def _log_fill(self, totals: Counter[str]) -> None:
        if not totals["filled"]:
            return
        lists, pure_count = format_count(totals["lists"], "list"), totals["pure fill"]
        logger.info(f"Filled {totals['filled']:,} of {lists} with popular items.")
        if self.diagnose_pure_fill and pure_count > totals["lists"] / 2:
            problem = f"{pure_count:,} of {lists} hold only popular items. Was the log misread? "
            logger.warning(Message(problem, self.diagnose_pure_fill()))


def _count_lists(batches: Iterable[ResultBatch], totals: Counter[str]) -> Iterator[ResultBatch]:
    for batch in batches:
        totals["lists"] += batch.list_count
        totals["filled"] += batch.filled_count
        totals["pure fill"] += batch.pure_fill_count
        yield batch
