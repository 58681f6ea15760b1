"""Executed pages: running them, showing their cells, and offering them as downloads."""
