"""The one pipeline: a request is planned, run on the engine, and read into events."""
