"""What an array is (torch, NumPy, JAX, or only a header), its bytes, and comparing two."""
