"""Saving and loading files."""
