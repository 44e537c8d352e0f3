"""What an operator sees of the server at work: its log and its metrics."""
