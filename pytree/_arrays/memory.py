"""Where an array's elements are, and whether two arrays have the same ones."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from .._core.classify import loaded

# An address space, the address of an array's first element there, and its strides in bytes.
Location: TypeAlias = tuple[Hashable, int, tuple[int, ...]]
# A step in bytes for each of some arrays, and how often they take it.
Axis: TypeAlias = tuple[tuple[int, ...], int]
POINTERS = "pointers"  # the address space of the host and CUDA, whose pointers never coincide


def plain_tensors() -> tuple[type, ...]:
    """The classes of tensors that do nothing of their own."""
    return loaded("torch", "Tensor"), loaded("torch.nn", "Parameter")


def is_sharded_tensor(array: Any) -> bool:
    """Whether a tensor is a ShardedTensor, which answers little but its shape and dtype."""
    return isinstance(array, loaded("torch.distributed._shard.sharded_tensor", "ShardedTensor"))


def _inner_tensors(array: Any) -> list[Any]:
    """The tensors that hold the values of a subclass such as DTensor. Others have none."""
    if not hasattr(type(array), "__tensor_flatten__"):
        return []
    names, _ = array.__tensor_flatten__()
    parts = [getattr(array, name) for name in names]
    return [part for part in parts if isinstance(part, loaded("torch", "Tensor"))]


def _storage_start(tensor: Any) -> tuple[Hashable, int] | None:
    """A tensor's address space, and where its storage starts there."""
    if is_sharded_tensor(tensor):
        return None
    try:
        storage = tensor.untyped_storage()
        # Meta and fake tensors all start at 0, and on MPS a pointer names a buffer. But each
        # storage keeps one Python object.
        if storage.device.type not in ("cpu", "cuda"):
            return id(storage), 0
        return (POINTERS, storage.data_ptr()) if storage.data_ptr() else None
    except (RuntimeError, ValueError):  # sparse, lazy, or wrapped by torch.func
        return None


def storage_key(array: Any) -> Hashable:
    """Equal for all tensors on one storage. No size is read, as one may be symbolic."""
    if inner := _inner_tensors(array):
        return storage_key(inner[0]) if inner[0].numel() else "empty"
    return (isinstance(array, loaded("torch", "Tensor")) and _storage_start(array)) or id(array)


def location(array: Any) -> Location | None:
    """Where an array is, or None if it has no elements in plain memory."""
    if isinstance(array, loaded("numpy", "ndarray")):
        is_masked = type(array).__name__ == "MaskedArray"  # two may share data and differ in mask
        return None if is_masked or not array.size else (POINTERS, array.ctypes.data, array.strides)
    if not isinstance(array, loaded("torch", "Tensor")) or _inner_tensors(array):
        return None
    base = _storage_start(array)
    if base is None or array.is_nested or not array.numel():
        return None
    (space, start), size = base, array.element_size()
    strides = tuple([size * int(step) for step in array.stride()])
    return space, start + size * int(array.storage_offset()), strides


@functools.lru_cache(1024)
def traversal(shape: Sequence[int], *strides: Sequence[int]) -> tuple[list[int], tuple[Axis, ...]]:
    """How a pass over the first of some arrays, in the order of memory, moves through each.

    It gives how far from each one's first element the pass begins, and its axes, outermost first.
    """
    offsets, axes = [0] * len(strides), []
    for size, *steps in zip(shape, *strides, strict=True):
        if steps[0] < 0:
            offsets = [at + (size - 1) * step for at, step in zip(offsets, steps, strict=True)]
            steps = [-step for step in steps]
        if size > 1 and any(steps):
            axes.append((tuple(steps), size))
    runs: list[Axis] = []
    for own, size in sorted(axes):
        last, length = runs[-1] if runs else ((), 0)
        if own == tuple([step * length for step in last]):
            runs[-1] = last, length * size
        else:
            runs.append((own, size))
    return offsets, tuple(runs[::-1])


def _pass_over(*arrays: Any) -> Hashable:
    """`traversal` with addresses, or None unless the arrays have one shape and plain memory."""
    places = [place for place in map(location, arrays) if place is not None]
    if len(places) < len(arrays) or arrays[0].shape != arrays[-1].shape:
        return None
    offsets, axes = traversal(tuple(map(int, arrays[0].shape)), *[place[2] for place in places])
    starts = [(space, start + at) for (space, start, _), at in zip(places, offsets, strict=True)]
    return tuple(starts), axes


def _by_inner_tensors(array: Any, key: Callable[[Any], Hashable]) -> Hashable:
    """A key for an array that has no `location`."""
    # A rank whose shard is empty must find the same ties as the others.
    inner = _inner_tensors(array)
    keys = [key(part) if part.numel() else id(part.untyped_storage()) for part in inner]
    return tuple(keys) if inner else id(array)


def identity(array: Any) -> Hashable:
    """Equal for the very same view of the same memory, in one object or two."""
    found = location(array)
    if found is None:
        return _by_inner_tensors(array, identity), str(getattr(array, "placements", ""))
    signs = (array.is_conj(), array.is_neg()) if hasattr(array, "is_conj") else None
    return found, tuple(map(int, array.shape)), array.dtype, signs


def elements_key(array: Any) -> Hashable:
    """Equal for arrays over the same elements, even if one is transposed or reshaped."""
    found = _pass_over(array)
    if found is None:
        return _by_inner_tensors(array, elements_key)
    return found, dtype_key(array.dtype)


@functools.lru_cache(256)  # NumPy is slow to write one
def dtype_key(dtype: Any) -> str:
    """Equal for a dtype of torch's and NumPy's of the same name."""
    return str(dtype).removeprefix("torch.")


def pairs_key(array: Any, other: Any) -> Hashable:
    """Equal for two pairs of arrays in which the same elements stand side by side."""
    found = _pass_over(array, other)
    if found is None:
        is_number = all(size == 1 for size in other.shape)
        return identity(other), None if is_number else identity(array)
    is_conjugate = [getattr(side, "is_conj", bool)() for side in (array, other)]
    return found, other.dtype, is_conjugate[0] == is_conjugate[1]
