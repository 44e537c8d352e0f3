"""From what a client sent to the history that the model reads."""
