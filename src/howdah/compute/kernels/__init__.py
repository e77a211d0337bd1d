"""Numba kernels: arrays and a row range in, arrays out. They neither validate nor allocate."""
