"""The queries beside `recommend` and `similar`: together, trending, rank and audience."""
