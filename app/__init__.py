"""Everything with I/O. The engine's process imports from here too, so this file imports nothing."""
