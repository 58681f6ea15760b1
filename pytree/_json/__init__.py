"""Values, classes and specs as JSON."""
