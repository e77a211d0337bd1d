"""Mahout's two item-based jobs, as a thin layer over our reader, search and ranker."""
