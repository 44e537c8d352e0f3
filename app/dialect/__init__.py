"""A model's dialect: its reasoning format and call syntax joined, learnt, checked and read."""
