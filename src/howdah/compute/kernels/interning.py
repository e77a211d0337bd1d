"""A hash table from strings to codes. Unlike a library's, it prefetches across look-ups."""

from typing import NamedTuple

import numpy as np

from howdah.compute.kernels.compilation import kernel
from howdah.compute.kernels.simd import prefetch
from howdah.compute.kernels.strings import StringArray
from howdah.core.sparse import Array

_LOW_32_BITS = 0xFFFFFFFF


class HashedStrings(NamedTuple):
    strings: StringArray
    hashes: Array  # uint32


@kernel
def intern_strings(
    batch: HashedStrings, slots: Array, table: HashedStrings, count: int, out_codes: Array
) -> int:
    """Write each string's index in `table`, appending new strings to the `count` that it has.

    Return the new count. A slot is 0, or `hash << 32 | code + 1`. `slots` and `table` have capacity
    for every string of `batch`.
    """
    strings, hashes, interned = batch.strings, batch.hashes, table.strings
    mask, last_row = len(slots) - 1, len(out_codes) - 1
    for row in range(last_row + 1):
        # A look-up is three dependent loads, so each is prefetched 8 rows before the next.
        prefetch(slots, hashes[min(row + 24, last_row)] & mask)
        prefetch(
            interned.offsets, (slots[hashes[min(row + 16, last_row)] & mask] & _LOW_32_BITS) - 1
        )
        upcoming_slot = slots[hashes[min(row + 8, last_row)] & mask] & _LOW_32_BITS
        prefetch(interned.data, interned.offsets[max(upcoming_slot - 1, 0)])
        string = strings.data[strings.offsets[row] : strings.offsets[row + 1]]
        string_hash = hashes[row]
        slot = string_hash & mask
        while slots[slot]:
            code = (slots[slot] & _LOW_32_BITS) - 1
            if slots[slot] >> 32 & _LOW_32_BITS == string_hash:
                stored = interned.data[interned.offsets[code] : interned.offsets[code + 1]]
                differing_bits = np.uint8(len(stored) != len(string))
                for index in range(min(len(string), len(stored))):
                    differing_bits |= string[index] ^ stored[index]
                if not differing_bits:
                    break
            slot = slot + 1 & mask
        if not slots[slot]:
            slots[slot] = np.int64(string_hash) << 32 | count + 1
            table.hashes[count] = string_hash
            interned.offsets[count + 1] = interned.offsets[count] + len(string)
            stored = interned.data[interned.offsets[count] :]
            for index in range(len(string)):
                stored[index] = string[index]
            count += 1
        out_codes[row] = (slots[slot] & _LOW_32_BITS) - 1
    return count
