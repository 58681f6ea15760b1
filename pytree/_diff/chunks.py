"""Two arrays of one shape as pairs of small flat chunks, so that comparing takes little memory."""

import importlib
import itertools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .._arrays import buffers, info, stored
from .._arrays.backends import own_bytes
from .._arrays.dtypes import numpy_dtype

# Elements in a chunk. Even widened to float64, the few that are alive at once fit a CPU's cache.
CHUNK = 2**17
_CHUNK_ON_GPU = 2**20  # each chunk on a GPU costs a round trip
_CHUNK_BYTES = 2**21  # for wide elements, such as text
_PACKED = re.compile(r"u?int[1-7]|bits.*|.*_x2")  # torch has no arithmetic for these


def _blocks(shape: Sequence[int], limit: int) -> Iterator[tuple[slice, ...]]:
    """Cut an array in row-major order. Each block has a slice for every axis."""
    whole = [slice(0, size) for size in shape]
    axis = next(axis for axis in range(len(shape) + 1) if math.prod(shape[axis:]) <= limit)
    if axis == 0:
        yield tuple(whole)
        return
    length = shape[axis - 1]
    step = limit // math.prod(shape[axis:])
    for outer in itertools.product(*map(range, shape[: axis - 1])):
        rows = [slice(index, index + 1) for index in outer]
        for start in range(0, length, step):
            yield (*rows, slice(start, min(start + step, length)), *whole[axis:])


def _numpy_dtype(name: str) -> Any:
    """NumPy's dtype of that name, or None if it has none."""
    try:
        return numpy_dtype(name)
    except (ValueError, ImportError):
        return None


def _from_bytes(data: Any, name: str, count: int) -> Any:
    """Bytes as a NumPy chunk. If it lacks the dtype, each element is opaque."""
    dtype = _numpy_dtype(name)
    if dtype is None:
        dtype = f"V{len(data) // count}"
    return importlib.import_module("numpy").ndarray(count, dtype, data)


def _to_numpy(chunk: Any, may_widen: bool = False) -> Any:
    if info.library(chunk) != "torch":
        return chunk
    if may_widen and _numpy_dtype(info.dtype_name(chunk)) is None:  # as without ml_dtypes
        chunk = chunk.cfloat() if chunk.is_complex() else chunk.float()
    return _from_bytes(buffers.to_bytes(chunk), info.dtype_name(chunk), len(chunk))


def _numpy_chunks(array: Any, limit: int) -> Iterator[Any]:
    array = sys.modules["numpy"].asarray(array)  # a matrix would keep its two axes
    for block in _blocks(array.shape, limit):
        yield array[(*block, ...)].ravel()


def _stored_chunks(array: Any, limit: int) -> Iterator[Any]:
    # The elements of a dtype that no library has may be smaller than a byte, so bytes stand in.
    shape = (array.nbytes,) if stored.is_opaque(array) else array.shape
    itemsize = array.nbytes // math.prod(shape)
    counts = [math.prod([s.stop - s.start for s in block]) for block in _blocks(shape, limit)]
    pieces = stored.read_pieces(array, [count * itemsize for count in counts])
    for data, count in zip(pieces, counts, strict=True):
        yield _from_bytes(data, array.dtype, count)


def _jax_chunks(array: Any, limit: int) -> Iterator[Any]:
    """Chunks on the host, since JAX may lack float64 and takes subnormal numbers for zero."""
    numpy = sys.modules["numpy"]
    # JAX keeps the host's copy of an array for as long as the array lives, hence `copy`.
    whole = array.addressable_data(0) if array.is_fully_replicated else array.copy()
    if not array.is_fully_replicated or whole.device.platform == "cpu":
        whole = numpy.asarray(whole)
    for block in _blocks(array.shape, limit):
        yield numpy.asarray(whole[block]).ravel()


def _numpy_view(tensor: Any) -> Any:
    """A contiguous CPU tensor as a NumPy array on the same memory. Any other is returned as it is.

    torch wakes all its threads for each step on each chunk, which on a busy machine is very slow.
    """
    name = info.dtype_name(tensor)
    data = own_bytes(tensor) if sys.modules.get("numpy") and _numpy_dtype(name) else None
    return tensor if data is None else _from_bytes(data, name, tensor.numel()).reshape(tensor.shape)


def _torch_chunks(tensor: Any, limit: int) -> Iterator[Any]:
    if (view := _numpy_view(tensor)) is not tensor:
        yield from _numpy_chunks(view, limit)
        return
    is_packed = _PACKED.fullmatch(info.dtype_name(tensor))
    for block in _blocks(tensor.shape, limit):
        # Other accelerators than CUDA's, such as Apple's, may lack float64.
        chunk = (tensor[block] if tensor.is_cuda else tensor[block].cpu()).ravel()
        yield _to_numpy(chunk) if is_packed else _numpy_view(chunk)


_CHUNKS = {
    "numpy": _numpy_chunks,
    "stored": _stored_chunks,
    "jax": _jax_chunks,
    "torch": _torch_chunks,
}


def paired_chunks(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    """Flat chunks of two dense arrays, in order: two NumPy arrays, or two tensors on one device."""
    elements = info.elements(left)
    if not elements:
        return
    sides = (left, right)
    itemsize = max([info.size_in_bytes(side) for side in sides]) // elements
    limit = max(1, min(CHUNK, _CHUNK_BYTES // max(itemsize, 1)))
    if all(getattr(side, "is_cuda", False) for side in sides):
        limit = _CHUNK_ON_GPU
    is_cast = info.dtype_name(left) != info.dtype_name(right)
    chunks = [_CHUNKS[info.library(side) or ""](side, limit) for side in sides]
    for a, b in zip(*chunks, strict=True):
        if info.library(a) == info.library(b) == "torch":
            yield a, b.to(a.device)
        else:
            yield _to_numpy(a, is_cast), _to_numpy(b, is_cast)
