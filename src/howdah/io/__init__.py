"""Input and output: sources, table formats, schema inference, readers and sinks."""
