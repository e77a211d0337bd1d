"""Scoring histories against item weights, under the rules of a query."""
