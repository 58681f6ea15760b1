"""The work of `pytree show` and `pytree diff`."""
