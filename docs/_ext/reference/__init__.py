"""The generated parts of the reference, and the links into and out of it."""
