"""Where an array's elements are: which arrays are tied, and which tensors own what they claim."""

import operator
import sys
from collections.abc import Hashable, Sequence
from typing import Any

from .._text import error_needing_path
from . import info


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How far the last element is from the first."""
    return sum(map(operator.mul, shape, strides)) - sum(strides)


def location(array: Any) -> tuple[Hashable, tuple[int, ...]] | None:
    """Where an array starts and its strides in bytes, or None if it has no plain memory."""
    source = info.library(array)
    if source not in ("torch", "numpy") or info.is_numpy_scalar(array):
        return None
    if not info.elements(array):
        return None
    if source == "numpy":
        masked = type(array).__name__ == "MaskedArray"  # two may share data and differ in mask
        return None if masked else (("numpy", array.ctypes.data), array.strides)
    if array.is_nested:
        return None
    try:
        storage, size = array.untyped_storage(), array.element_size()
        # Meta and fake tensors all start at 0, but keep one Python object for each storage.
        base = id(storage) if storage.device.type == "meta" else storage.data_ptr()
        start = (array.device, base + size * array.storage_offset())
        return (start, tuple([size * step for step in array.stride()])) if base else None
    except (RuntimeError, NotImplementedError):  # sparse, nested, or wrapped by torch.func
        return None


def identity(array: Any) -> Hashable:
    """Equal for tied arrays: the very same view of the same memory, in one object or two."""
    found = location(array)
    if found is None:
        return id(array)
    signs = (array.is_conj(), array.is_neg()) if info.library(array) == "torch" else None
    return found, tuple(array.shape), array.dtype, signs


def footprint(array: Any) -> Hashable:
    """Equal for arrays over the same elements, even if one is transposed or reshaped."""
    found = location(array)
    if found is None:
        return id(array)
    start, strides = found
    return start, array.dtype, info.elements(array), span(array.shape, strides)


def has_values(array: Any) -> bool:
    """False for an array that is only a shape: a meta, fake or lazy tensor, or a JAX tracer."""
    if info.library(array) != "torch":
        return not info.is_tracer(array)
    if info.is_uninitialised(array):
        return False
    try:
        return bool(array.untyped_storage().device.type != "meta")
    except (RuntimeError, NotImplementedError):
        return not array.is_meta


def is_wrapper(tensor: Any) -> bool:
    """Whether a tensor's class runs operations itself. Its storage may not hold its values."""
    plain = sys.modules["torch"].Tensor
    return type(tensor).__torch_dispatch__ is not plain.__torch_dispatch__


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
