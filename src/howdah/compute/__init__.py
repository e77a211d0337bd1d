"""Threaded drivers for the kernels: sparse operations and the neighbor search."""
