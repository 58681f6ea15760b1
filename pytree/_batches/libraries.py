"""Which values of a batch are arrays, and of which library."""

from typing import Any

from .._arrays import info
from .._arrays.backends import BACKENDS, TORCH, Backend
from .._text import SCALARS

_PLAIN = {*SCALARS, dict, list, tuple}


def library_of(value: Any) -> Backend | None:
    """Which library stacks and indexes a value. A TensorDict counts as one of torch's arrays."""
    if type(value) in _PLAIN:
        return None
    name = info.library(value)
    if name is None:
        is_like_tensor = hasattr(type(value), "__torch_function__") and hasattr(value, "shape")
        return TORCH if is_like_tensor else None
    return None if name == "numpy" and info.is_numpy_scalar(value) else BACKENDS.get(name)


def plain(value: Any) -> Any:
    """An array or one of NumPy's scalars as Python's lists and numbers. Anything else as it is."""
    return value.tolist() if info.library(value) else value
