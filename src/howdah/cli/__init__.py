"""The command line: parse, run one job, format. Heavy modules are imported lazily."""
