"""Images in requests: from a URL to an embedding in the engine."""
