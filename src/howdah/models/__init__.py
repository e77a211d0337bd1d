"""Fitted models: their algorithms, queries and files."""
