"""Functions over trees: flatten, map, paths, names and reshape."""
