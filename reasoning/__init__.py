"""Where a model's thinking starts and ends, and how much of it there is."""
