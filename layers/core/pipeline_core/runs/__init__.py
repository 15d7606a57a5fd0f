"""Carrying a paid task to its end."""
