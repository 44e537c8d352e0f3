"""The one model of a turn: request, items, events and errors."""
