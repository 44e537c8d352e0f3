"""Chat Completions, as a projection of the Responses model."""
