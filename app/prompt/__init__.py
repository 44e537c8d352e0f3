"""From items to token ids: adapt the history to the template, render it, tokenize it."""
