"""What an array is (torch, NumPy, JAX, or only a header), its memory and its bytes."""
