"""Grammars for llguidance, made from the same syntax that the parser reads. They know text, not tokens."""
