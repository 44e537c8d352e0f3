"""Models: finding their files, and making them ready to serve."""
