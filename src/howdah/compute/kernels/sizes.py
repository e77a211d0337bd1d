"""The block sizes that the operations in simd.py work on."""

LANES = 64  # elements in a vector operation, and bits in its mask
CACHE_LINE_ELEMENTS = 16  # of four bytes each
COPY_BLOCK_BYTES = 32
