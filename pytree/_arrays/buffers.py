"""Arrays of any library to raw little-endian bytes and back."""

import importlib
import importlib.util
import math
import sys
from typing import Any

from .backends import BACKENDS, NUMPY, Target, backend_of, is_jax_device
from .backends import own_bytes as own_bytes
from .dtypes import numpy_dtype
from .stored import StoredArray, is_opaque, read_bytes


def raw_shape(array: Any) -> tuple[tuple[int, ...], int]:
    """The shape of what `to_bytes` gives, and the bytes in each element."""
    return (backend_of(array) or NUMPY).raw_shape(array)


def to_bytes(array: Any) -> memoryview:
    """An array's elements in row-major order. Only one that is not already so is copied."""
    return (backend_of(array) or NUMPY).to_bytes(array)


def read_array(stored: StoredArray, target: Target) -> Any:
    """An array in memory of its own, on its device. `Backend.wrap` gives it its class."""
    if is_opaque(stored):
        raise ValueError(
            f"no library has the dtype {stored.dtype} in the shape {list(stored.shape)}. "
            "pytree.load_lazy lists such a tensor, and at= reads the others"
        )
    backend = BACKENDS[target.traits.library]
    is_widened = target.traits.dtype != stored.dtype
    dtype = backend.dtype(target.traits.dtype)
    saved_dtype = numpy_dtype(stored.dtype) if is_widened else dtype
    if math.prod(stored.shape) * saved_dtype.itemsize != stored.nbytes:
        raise ValueError(f"it is damaged: {stored.nbytes:,} bytes are not a {stored!r}")
    array, buffer = backend.allocate(stored.shape, dtype)
    if not is_widened:
        stored._entry.read_into(buffer)
    elif buffer:
        numpy = sys.modules["numpy"]
        widened = numpy.frombuffer(buffer, numpy_dtype(target.traits.dtype))
        with numpy.errstate(invalid="ignore"):  # a signalling NaN is still a NaN
            widened[...] = numpy.frombuffer(read_bytes(stored), saved_dtype)
    return backend.place(array, target)


def check_device(device: Any) -> None:
    """Refuse a device now, so that the file is not blamed for it."""
    if not (device is None or is_jax_device(device)) and importlib.util.find_spec("torch"):
        importlib.import_module("torch").empty(0, device=device)
