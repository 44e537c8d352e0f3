"""Responses and conversations that outlive a restart."""
