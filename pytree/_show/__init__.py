"""A tree as text, a table or a diagram."""
