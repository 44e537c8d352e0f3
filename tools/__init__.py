"""Tool calls in each model's own syntax."""
