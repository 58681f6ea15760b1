"""Reading and replacing parts of a tree by name."""
