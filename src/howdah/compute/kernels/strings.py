"""A column of strings in the layout that kernels read."""

from typing import NamedTuple

import numpy as np
import polars as pl

from howdah.compute.kernels.sizes import COPY_BLOCK_BYTES
from howdah.core.sparse import Array


class StringArray(NamedTuple):
    """String s is the UTF-8 bytes `data[offsets[s]:offsets[s + 1]]`."""

    offsets: Array
    data: Array

    @classmethod
    def from_series(cls, strings: pl.Series) -> StringArray:
        """Pad `data` with COPY_BLOCK_BYTES, so that `copy_block` can read past the last string."""
        offsets = np.zeros(len(strings) + 1, np.int64)
        np.cumsum(strings.str.len_bytes().to_numpy(), out=offsets[1:])
        data = np.zeros(offsets[-1] + COPY_BLOCK_BYTES, np.uint8)
        data[: offsets[-1]] = np.frombuffer(strings.str.join().cast(pl.Binary).item(), np.uint8)
        return cls(offsets, data)
