"""Where an array's elements are: which arrays are tied, and which tensors own what they claim."""

import operator
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._text import error_needing_path
from . import info


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How far the last element is from the first."""
    return sum(map(operator.mul, shape, strides)) - sum(strides)


def _inner_tensors(array: Any) -> list[Any]:
    """The tensors that hold the values of a subclass such as DTensor. Others have none."""
    if not hasattr(type(array), "__tensor_flatten__"):
        return []
    names, _ = array.__tensor_flatten__()
    return [part for name in names if info.library(part := getattr(array, name))]


def _base(array: Any) -> tuple[Hashable, int] | None:
    """An array's address space and where its storage starts there, if it has plain memory."""
    source = info.library(array)
    if source == "numpy" and not info.is_numpy_scalar(array):
        is_masked = type(array).__name__ == "MaskedArray"  # two may share data and differ in mask
        return None if is_masked else ("cpu", array.ctypes.data)
    if source != "torch" or info.is_uninitialised(array) or array.is_nested:
        return None
    try:
        storage = array.untyped_storage()
        # Meta and fake tensors all start at 0, and on MPS a pointer names a buffer. But each
        # storage keeps one Python object.
        if storage.device.type not in ("cpu", "cuda"):
            return id(storage), 0
        return (str(storage.device), storage.data_ptr()) if storage.data_ptr() else None
    except (RuntimeError, NotImplementedError):  # sparse, or wrapped by torch.func
        return None


def address_space(array: Any) -> Hashable:
    """Equal for all arrays that could share memory. No size is read, as one may be symbolic."""
    if inner := _inner_tensors(array):
        return address_space(inner[0]) if info.elements(inner[0]) else "empty"
    space, _ = _base(array) or (id(array), 0)
    return space


def location(array: Any) -> tuple[tuple[Hashable, int], tuple[int, ...]] | None:
    """Where an array starts and its strides in bytes, or None if it has no plain memory."""
    base = None if _inner_tensors(array) else _base(array)
    if base is None or not info.elements(array):
        return None
    if info.library(array) == "numpy":
        return base, array.strides
    (space, start), size = base, array.element_size()
    strides = tuple([size * int(step) for step in array.stride()])
    return (space, start + size * int(array.storage_offset())), strides


def _by_inner_tensors(array: Any, key: Callable[[Any], Hashable]) -> Hashable:
    """A key for an array that has no `location`."""
    # A rank whose shard is empty must find the same ties as the others.
    inner = _inner_tensors(array)
    keys = [key(part) if info.elements(part) else id(part.untyped_storage()) for part in inner]
    return tuple(keys) if inner else id(array)


def identity(array: Any) -> Hashable:
    """Equal for the very same view of the same memory, in one object or two."""
    found = location(array)
    if found is None:
        return _by_inner_tensors(array, identity), str(getattr(array, "placements", ""))
    signs = (array.is_conj(), array.is_neg()) if info.library(array) == "torch" else None
    return found, tuple(map(int, array.shape)), array.dtype, signs


def _traversal(shape: Sequence[int], *views: Any) -> Hashable:
    """How a pass over the first of some `location`s, in the order of memory, moves through each."""
    starts = [start for (_, start), _ in views]
    axes = []
    for size, *steps in zip(map(int, shape), *[strides for _, strides in views], strict=True):
        if steps[0] < 0:
            starts = [start + (size - 1) * step for start, step in zip(starts, steps, strict=True)]
            steps = [-step for step in steps]
        if size > 1 and any(steps):
            axes.append((tuple(steps), size))
    runs: list[tuple[tuple[int, ...], int]] = []
    for own, size in sorted(axes):
        last, length = runs[-1] if runs else ((), 0)
        if own == tuple([step * length for step in last]):
            runs[-1] = last, length * size
        else:
            runs.append((own, size))
    return tuple([space for (space, _), _ in views]), tuple(starts), tuple(runs)


def footprint(array: Any) -> Hashable:
    """Equal for arrays over the same elements, even if one is transposed or reshaped."""
    found = location(array)
    if found is None:
        return _by_inner_tensors(array, footprint)
    return _traversal(array.shape, found), info.dtype_name(array)


def pairing(array: Any, other: Any) -> Hashable:
    """Equal for two pairs of arrays in which the same elements stand side by side."""
    views = location(array), location(other)
    if None in views or array.shape != other.shape:
        return identity(other), None if info.elements(other) == 1 else identity(array)
    is_conjugate = [getattr(side, "is_conj", bool)() for side in (array, other)]
    return _traversal(array.shape, *views), other.dtype, is_conjugate[0] == is_conjugate[1]


def extent(array: Any) -> tuple[Hashable, int, int] | None:
    """An address space, and the range of it within which an array's elements lie."""
    found = location(array)
    if found is None:
        return None
    (space, start), strides = found
    reach = [(int(size) - 1) * step for size, step in zip(array.shape, strides, strict=True)]
    first = start + sum([distance for distance in reach if distance < 0])
    return space, first, first + sum(map(abs, reach)) + array.dtype.itemsize


def share_elements(array: Any, other: Any) -> bool:
    """Whether two arrays whose extents meet have an element in common. Without NumPy, they may."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return True
    outlines = []
    for side in (array, other):
        (_, start), strides = location(side) or ((None, 0), ())
        interface = {
            "data": (start + 64, True),  # never read, but must not be null
            "shape": tuple(map(int, side.shape)),
            "strides": strides,
            "typestr": f"|V{side.dtype.itemsize}",
        }
        outlines.append(numpy.asarray(types.SimpleNamespace(__array_interface__=interface)))
    return bool(numpy.shares_memory(*outlines))


def shift(array: Any, other: Any) -> Hashable:
    """Equal for two pairs of arrays if each element of the first has the same one beside it."""
    ours, theirs = location(array), location(other)
    if ours is None or theirs is None or array.shape != other.shape:
        return identity(array), identity(other)
    ((_, start), strides), ((space, other_start), other_strides) = ours, theirs
    size, other_size = array.dtype.itemsize, other.dtype.itemsize
    if [step * other_size for step in strides] != [step * size for step in other_strides]:
        return identity(array), identity(other)
    return space, other.dtype, other_start * size - start * other_size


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
