"""Comparing two trees."""
