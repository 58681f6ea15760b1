"""Arrays of any library to raw little-endian bytes and back."""

import importlib
import importlib.util
import math
import sys
from typing import Any

from .._text import error_needing_path
from . import info, memory
from .backends import BACKENDS, Target, Traits, backend_named, is_jax_device
from .backends import own_bytes as own_bytes
from .dtypes import numpy_dtype
from .stored import StoredArray, is_opaque, read_bytes

# Text of width 0 takes no room in a file, so nothing else bounds the work that it can cause.
MAX_EMPTY_ELEMENTS = 1_000_000


def traits(array: Any) -> Traits:
    """The traits of an array that can be stored. Any other is refused."""
    if type(array) is StoredArray:
        raise error_needing_path(
            "A StoredArray holds no data. Read it first: "
            "pytree.tree_map_only(pytree.StoredArray, pytree.StoredArray.read, tree)."
        )
    if not memory.has_values(array):
        raise error_needing_path(
            "A meta, fake, traced or not yet initialised array has no data. Give it values on a "
            "real device, outside any transform."
        )
    found = BACKENDS[info.library(array) or ""].traits(array)
    if array.dtype.itemsize == 0 and info.elements(array) > MAX_EMPTY_ELEMENTS:
        raise error_needing_path(f"So many elements of the dtype {array.dtype} cannot be stored.")
    return found


def raw_shape(array: Any) -> tuple[tuple[int, ...], int]:
    """The shape of what `to_bytes` gives, and the bytes in each element."""
    if info.is_key(array):
        jax = sys.modules["jax"]
        array = jax.eval_shape(jax.random.key_data, array)
    return tuple(array.shape), array.dtype.itemsize


def to_bytes(array: Any) -> memoryview:
    """An array's elements in row-major order. Only one that is not already so is copied."""
    if not info.elements(array):
        return memoryview(b"")
    return BACKENDS[info.library(array) or "numpy"].to_bytes(array)


def read_array(stored: StoredArray, target: Target) -> Any:
    """An array in memory of its own, on its device. `Backend.wrap` gives it its class."""
    if is_opaque(stored):
        raise ValueError(
            f"no library has the dtype {stored.dtype} in the shape {list(stored.shape)}. "
            "pytree.load_lazy lists such a tensor, and at= reads the others"
        )
    backend = backend_named(target.traits.library)
    is_widened = target.traits.dtype != stored.dtype
    dtype = backend.dtype(target.traits.dtype)
    saved_dtype = numpy_dtype(stored.dtype) if is_widened else dtype
    if math.prod(stored.shape) * saved_dtype.itemsize != stored.nbytes:
        raise ValueError(
            f"it is damaged: {stored.nbytes:,} bytes are not an array of {stored.dtype} with "
            f"shape {list(stored.shape)}"
        )
    array, buffer = backend.allocate(stored.shape, dtype)
    if not is_widened:
        stored._entry.read_into(buffer)
    elif buffer:
        numpy = sys.modules["numpy"]
        widened = numpy.frombuffer(buffer, numpy_dtype(target.traits.dtype))
        with numpy.errstate(invalid="ignore"):  # a signalling NaN is still a NaN
            widened[...] = numpy.frombuffer(read_bytes(stored), saved_dtype)
    return backend.place(array, target)


def plain_library(written_by: str | None, device: Any) -> str:
    """What to load another tool's file as, given the "format" in its metadata."""
    if is_jax_device(device):
        return "jax"
    return "numpy" if written_by == "np" or not importlib.util.find_spec("torch") else "torch"


def check_device(device: Any) -> None:
    """Refuse a device now, so that the file is not blamed for it."""
    if device is None or is_jax_device(device) or not importlib.util.find_spec("torch"):
        return
    torch = importlib.import_module("torch")
    try:
        torch.device(device)
    except (TypeError, RuntimeError) as error:
        raise type(error)(
            'device takes a torch device or its name, such as "cuda:0", or a JAX device or '
            f"sharding, but not {device!r:.100}."
        ) from error
    torch.empty(0, device=device)
