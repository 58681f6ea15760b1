"""Facts about arrays, found without importing a library or reading data."""

import functools
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

from .._core.classify import loaded
from .._text import SCALARS, class_name, error_needing_path, short_dtype
from .memory import is_sharded_tensor
from .stored import StoredArray

_LAZY = "torch.nn.parameter", "UninitializedTensorMixin"
# The commonest classes, which grows by torch's and NumPy's own as they are met.
_LIBRARIES: dict[type, str | None] = {**dict.fromkeys(SCALARS), StoredArray: "stored"}


def library(obj: Any) -> str | None:
    """Where an array is from: "torch", "numpy", "jax" or "stored". None for any other value."""
    if type(obj) in _LIBRARIES:
        return _LIBRARIES[type(obj)]
    for module, name in (("torch", "Tensor"), ("numpy", "ndarray"), ("jax", "Array")):
        if isinstance(obj, loaded(module, name)):
            if type(obj) is loaded(module, name) or type(obj) is loaded("torch.nn", "Parameter"):
                _LIBRARIES[type(obj)] = module
            return module
    return "numpy" if is_numpy_scalar(obj) else None


def is_numpy_scalar(obj: Any) -> bool:
    """Whether a value is one of NumPy's scalars."""
    return type(obj) not in _LIBRARIES and isinstance(obj, loaded("numpy", "generic"))


def is_uninitialised(array: Any) -> bool:
    """Whether a tensor belongs to a lazy module that has not run yet, and so has no shape."""
    return type(array) not in _LIBRARIES and isinstance(array, loaded(*_LAZY))


def is_key(array: Any) -> bool:
    """Whether an array holds JAX's random keys."""
    return library(array) not in ("torch", "numpy") and str(array.dtype).startswith("key<")


def dtype_name(array: Any) -> str:
    """A dtype's name, such as "float32", which is the same in each library and byte order."""
    return _name(array.dtype) if library(array) else str(array.dtype).removeprefix("torch.")


@functools.lru_cache(256)  # NumPy is slow to write one
def _name(dtype: Any) -> str:
    is_swapped = getattr(dtype, "byteorder", "") == ">"
    return str(dtype.newbyteorder("<") if is_swapped else dtype).removeprefix("torch.")


def shape(array: Any) -> tuple[Any, ...]:
    """An array's shape, with "?" for each size that has no single value."""
    if is_uninitialised(array):
        return ("?",)
    if library(array) == "torch" and not is_sharded_tensor(array) and array.is_nested:
        return (array.size(0), *"?" * (array.dim() - 1))
    return tuple(array.shape)


def shape_text(array: Any) -> str:
    """A shape as "[64,128]"."""
    return f"[{','.join(map(str, shape(array)))}]"


def elements(array: Any) -> int:
    """The number of elements."""
    if library(array) != "torch" or is_sharded_tensor(array):
        return int(math.prod(array.shape))
    return 0 if is_uninitialised(array) else int(array.numel())


def size_in_bytes(array: Any) -> int:
    """What the elements would take in one dense block."""
    itemsize = getattr(array.dtype, "itemsize", None)
    return elements(array) * itemsize if itemsize else int(getattr(array, "nbytes", 0))


def array_text(array: Any) -> str:
    """An array as "f32[64,128]", and what is unusual about it."""
    source, notes = library(array), []
    if is_uninitialised(array):
        notes.append("not yet initialised")
    elif source is None or is_sharded_tensor(array):
        notes.append(class_name(array))
    elif source == "torch":
        notes += [] if array.is_cpu else [str(array.device)]
        notes += ["requires_grad"] if array.requires_grad else []
    elif source == "jax" and not is_tracer(array):
        devices = [device for device in array.sharding.device_set if device.platform != "cpu"]
        if devices:
            notes.append(str(devices[0]) if len(devices) == 1 else f"{len(devices)} devices")
    text = short_dtype(array) + shape_text(array)
    return f"{text} ({', '.join(notes)})" if notes else text


def is_tracer(array: Any) -> bool:
    """Whether a value stands for a JAX array inside a transform."""
    return isinstance(array, loaded("jax.core", "Tracer"))


def is_sharded(array: Any) -> bool:
    """Whether other processes hold some of a tensor."""
    return any(not place.is_replicate() for place in getattr(array, "placements", ()))


def has_values(array: Any) -> bool:
    """False for an array that is only a shape: a meta, fake or lazy tensor, or a JAX tracer."""
    if library(array) != "torch":
        return not is_tracer(array)
    if is_uninitialised(array):
        return False
    try:
        return bool(array.untyped_storage().device.type != "meta")
    except (RuntimeError, NotImplementedError):
        return not array.is_meta


def is_wrapper(tensor: Any) -> bool:
    """Whether a tensor's class runs operations itself. Its storage may not hold its values."""
    plain = sys.modules["torch"].Tensor
    return type(tensor).__torch_dispatch__ is not plain.__torch_dispatch__


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How far the last element is from the first."""
    return sum(map(operator.mul, shape, strides)) - sum(strides)


def refuse_freed(tensor: Any) -> None:
    """Refuse a tensor that reaches past its storage. torch itself may crash on one."""
    if tensor.is_nested or is_wrapper(tensor):
        return
    try:
        held = tensor.untyped_storage().nbytes()
        last = tensor.storage_offset() + span(tensor.shape, tensor.stride())
    except (RuntimeError, NotImplementedError):
        return
    if tensor.numel() and held < (last + 1) * tensor.element_size():
        raise error_needing_path(
            "The tensor's storage has been freed or shrunk, as sharded training does between "
            "steps. Gather or restore it first."
        )


def owned_address(tensor: Any) -> int | None:
    """The address of a tensor's elements, if it owns them as they are in one block on the host."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_nested:
        return None
    if not (tensor.is_cpu and tensor.is_contiguous()) or tensor.is_conj() or tensor.is_neg():
        return None
    try:
        storage = tensor.untyped_storage()
        base = storage.data_ptr()
    except (RuntimeError, NotImplementedError):  # a zero tensor, or one wrapped by torch.func
        return None
    start = tensor.storage_offset() * tensor.element_size()
    return int(base + start) if base and start + tensor.nbytes <= storage.nbytes() else None
