"""Errors, options, limits and the small types that every layer shares."""
