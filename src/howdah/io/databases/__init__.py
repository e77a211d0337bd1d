"""SQLite and PostgreSQL: connecting, and selecting and reading tables."""
