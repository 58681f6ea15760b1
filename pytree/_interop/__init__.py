"""Sharing classes with torch's and JAX's registries."""
