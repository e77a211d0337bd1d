"""Logs and catalogs in memory, and the protocols that engines implement."""
