"""The library's public calls. Each validates its options, runs one job, and returns the result."""
