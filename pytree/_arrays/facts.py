"""Facts about torch, NumPy and JAX arrays, found without importing a library or reading data."""

import math
import sys
from collections.abc import Hashable
from typing import Any

from .._core.describe import short_dtype


def library(obj: Any) -> str | None:
    """Which of "torch", "numpy" and "jax" an array comes from, or None for any other value."""
    if type(obj) in (int, float, str, bool, type(None)):
        return None
    for module, name in (("torch", "Tensor"), ("numpy", "ndarray"), ("jax", "Array")):
        if isinstance(obj, getattr(sys.modules.get(module), name, ())):
            return module
    return "numpy" if is_numpy_scalar(obj) else None


def is_numpy_scalar(obj: Any) -> bool:
    """Whether a value is one of NumPy's scalars."""
    return isinstance(obj, getattr(sys.modules.get("numpy"), "generic", ()))


def dtype_name(array: Any) -> str:
    """A dtype's name in its library, such as "float32"."""
    return str(array.dtype).removeprefix("torch.")


def shape(array: Any) -> tuple[Any, ...]:
    """An array's shape, with "?" for each size of a nested tensor that has no single value."""
    try:
        return tuple(array.shape)
    except RuntimeError:
        return ("?",) * int(array.dim())


def shape_text(array: Any) -> str:
    """A shape as "[64,128]"."""
    return f"[{','.join(map(str, shape(array)))}]"


def elements(array: Any) -> int:
    """The number of elements."""
    return array.numel() if library(array) == "torch" else math.prod(array.shape)


def array_text(array: Any, source: str) -> str:
    """An array as "f32[64,128]", and what is unusual about it."""
    notes = []
    if source == "torch":
        if not array.is_cpu:
            notes.append(str(array.device))
        if array.requires_grad:
            notes.append("requires_grad")
    elif source == "jax" and not isinstance(array, sys.modules["jax"].core.Tracer):
        devices = [device for device in array.sharding.device_set if device.platform != "cpu"]
        if devices:
            notes.append(str(devices[0]) if len(devices) == 1 else f"{len(devices)} devices")
    text = short_dtype(array) + shape_text(array)
    return f"{text} ({', '.join(notes)})" if notes else text


def memory(array: Any) -> tuple[Hashable, tuple[int, ...]] | None:
    """Where an array starts and its strides in bytes, or None if it has no plain memory.

    Tied tensors are different objects, so id() would not find them.
    """
    source = library(array)
    if source == "numpy" and not is_numpy_scalar(array):
        return ("numpy", array.__array_interface__["data"][0]), array.strides
    if source != "torch":
        return None
    try:
        storage, size = array.untyped_storage(), array.element_size()
        # Meta and fake tensors all start at 0, but keep one Python object for each storage.
        base = id(storage) if storage.device.type == "meta" else storage.data_ptr()
        start = (str(array.device), base + size * array.storage_offset())
        return (start, tuple([size * step for step in array.stride()])) if base else None
    except (RuntimeError, NotImplementedError):  # sparse, nested, or wrapped by torch.func
        return None


def footprint(array: Any) -> Hashable:
    """Equal for arrays over the same elements, even if one is transposed or reshaped."""
    found, count = memory(array), elements(array)
    if found is None or not count:
        return id(array)
    start, strides = found
    span = sum([(size - 1) * step for size, step in zip(array.shape, strides, strict=True)])
    return start, str(array.dtype), count, span
