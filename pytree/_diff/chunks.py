"""Two arrays of one shape as pairs of small flat chunks, so that comparing takes little memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from .._arrays import buffers, info, stored
from .._arrays.backends import backend_of
from .._arrays.dtypes import from_bytes, numpy_dtype_if_any

# Elements in a chunk. Even widened to float64, the few that are alive at once fit a CPU's cache.
CHUNK = 2**17
_CHUNK_ON_GPU = 2**20  # each chunk on a GPU costs a round trip
_CHUNK_BYTES = 2**21  # for wide elements, such as text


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


def _to_numpy(chunk: Any, may_widen: bool = False) -> Any:
    if info.library(chunk) != "torch":
        return chunk
    if may_widen and numpy_dtype_if_any(info.dtype_name(chunk)) is None:  # as without ml_dtypes
        chunk = chunk.cfloat() if chunk.is_complex() else chunk.float()
    return from_bytes(buffers.to_bytes(chunk), info.dtype_name(chunk), len(chunk))


def _stored_chunks(array: Any, limit: int) -> Iterator[Any]:
    # The elements of a dtype that no library has may be smaller than a byte, so bytes stand in.
    shape = (array.nbytes,) if stored.is_opaque(array) else array.shape
    itemsize = array.nbytes // math.prod(shape)
    counts = [math.prod([s.stop - s.start for s in block]) for block in _blocks(shape, limit)]
    chunks = stored.read_chunks(array, [count * itemsize for count in counts])
    for data, count in zip(chunks, counts, strict=True):
        yield from_bytes(data, array.dtype, count)


def _chunks(array: Any, limit: int) -> Iterator[Any]:
    if backend := backend_of(array):
        return backend.chunks(array, _blocks(array.shape, limit))
    return _stored_chunks(array, limit)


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
    chunks = [_chunks(side, limit) for side in sides]
    for a, b in zip(*chunks, strict=True):
        if info.library(a) == info.library(b) == "torch":
            yield a, b.to(a.device)
        else:
            yield _to_numpy(a, is_cast), _to_numpy(b, is_cast)
