"""Holding rows out, measuring lists against them, and tuning."""
