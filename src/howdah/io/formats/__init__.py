"""A table reader for each input format, and the encoders of the output formats."""
