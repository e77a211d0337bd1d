"""Pure functions that infer a dialect, a header and column roles from the first rows."""
