"""Use cases, each written once for every engine."""
