"""Two arrays of one shape as pairs of small flat pieces, so that comparing takes little memory."""

import importlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .._arrays import buffers, info, memory, stored
from .._arrays.dtypes import numpy_dtype
from .._text import error_needing_path

# Elements in a piece. Even widened to float64, the few that are alive at once fit a CPU's cache.
PIECE = 2**17
_PIECE_ON_GPU = 2**20  # each piece on a GPU costs a round trip
_PIECE_BYTES = 2**21  # for wide elements, such as text


def cast(piece: Any, dtype: str) -> Any:
    """A NumPy or torch piece in the dtype of that name."""
    if info.library(piece) == "torch":
        return piece.to(getattr(sys.modules["torch"], dtype))
    return piece.astype(dtype, copy=False)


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


def _block_shape(block: Sequence[slice]) -> list[int]:
    return [part.stop - part.start for part in block]


def _numpy_dtype(name: str) -> Any:
    """NumPy's dtype of that name, or None if it has none."""
    try:
        return numpy_dtype(name)
    except (ValueError, ImportError):
        return None


def _from_bytes(data: Any, name: str, count: int) -> Any:
    """Bytes as a NumPy piece. If it lacks the dtype, each element is opaque."""
    dtype = _numpy_dtype(name)
    if dtype is None:
        dtype = f"V{len(data) // count}"
    return importlib.import_module("numpy").ndarray(count, dtype, data)


def _to_numpy(piece: Any) -> Any:
    if info.library(piece) != "torch":
        return piece
    name = info.dtype_name(piece)
    if _numpy_dtype(name) is None and name.startswith(("bfloat", "float8")):  # without ml_dtypes
        return _to_numpy(piece.float())
    return _from_bytes(buffers.to_bytes(piece), name, len(piece))


def _stored_pieces(array: Any, limit: int) -> Iterator[Any]:
    itemsize = array.nbytes // math.prod(array.shape)
    counts = [math.prod(_block_shape(block)) for block in _blocks(array.shape, limit)]
    pieces = stored.read_pieces(array, [count * itemsize for count in counts])
    for data, count in zip(pieces, counts, strict=True):
        yield _from_bytes(data, array.dtype, count)


def _jax_pieces(array: Any, limit: int) -> Iterator[Any]:
    """Pieces on the host, since JAX may lack float64 and takes subnormal numbers for zero."""
    numpy = sys.modules["numpy"]
    if not (array.is_fully_addressable or array.is_fully_replicated):
        raise error_needing_path(
            "Other processes hold parts of this array. Gather it first, on every process, with "
            "jax.experimental.multihost_utils.process_allgather."
        )
    shards = {}  # by the range that each covers along each axis, so that replicas count once
    for shard in array.addressable_shards:
        bounds = [part.indices(size) for part, size in zip(shard.index, array.shape, strict=True)]
        is_on_host = shard.device.platform == "cpu"  # where a NumPy view is much quicker to cut
        shards[tuple(bounds)] = numpy.asarray(shard.data) if is_on_host else shard.data
    if len(shards) == 1:
        [whole] = shards.values()
        for block in _blocks(array.shape, limit):
            yield numpy.asarray(whole[block]).reshape(-1)
        return
    for block in _blocks(array.shape, limit):
        piece = numpy.empty(_block_shape(block), array.dtype)
        for covered, data in shards.items():
            in_shard = []
            in_piece = []
            for part, (start, stop, _) in zip(block, covered, strict=True):
                first = max(part.start, start)
                last = max(min(part.stop, stop), first)
                in_shard.append(slice(first - start, last - start))
                in_piece.append(slice(first - part.start, last - part.start))
            if all(_block_shape(in_shard)):
                piece[tuple(in_piece)] = data[tuple(in_shard)]
        yield piece.reshape(-1)


def _numpy_pieces(array: Any, limit: int) -> Iterator[Any]:
    if type(array).__name__ == "matrix":  # which stays two-dimensional whatever is done to it
        array = array.A
    for block in _blocks(array.shape, limit):
        yield array[(*block, ...)].reshape(-1)


def _numpy_view(tensor: Any) -> Any:
    """A CPU tensor as a NumPy array on the same memory, or None if it cannot be one.

    torch wakes all its threads for each step on each piece, which on a busy machine is very slow.
    """
    if "numpy" not in sys.modules or not tensor.is_cpu or tensor.is_quantized:
        return None
    dtype = _numpy_dtype(info.dtype_name(tensor))
    count = memory.span(tensor.shape, tensor.stride()) + 1
    data = buffers.own_bytes(tensor.as_strided((count,), (1,)))
    if dtype is None or data is None:
        return None
    strides = [step * dtype.itemsize for step in tensor.stride()]
    return sys.modules["numpy"].ndarray(tensor.shape, dtype, data, 0, strides)


def _torch_pieces(tensor: Any, limit: int) -> Iterator[Any]:
    has_memory = memory.location(tensor) is not None  # a zero tensor has none
    view = _numpy_view(tensor) if has_memory else None
    if view is not None:
        yield from _numpy_pieces(view, limit)
        return
    for block in _blocks(tensor.shape, limit):
        piece = tensor[block] if has_memory else tensor[block].clone()
        if piece.is_quantized:
            piece = piece.dequantize()
        if not piece.is_cuda:  # other accelerators, such as Apple's, may lack float64
            piece = piece.cpu()
        yield piece.reshape(-1)


_PIECES = {
    "stored": _stored_pieces,
    "jax": _jax_pieces,
    "numpy": _numpy_pieces,
    "torch": _torch_pieces,
}


def paired(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    """Flat pieces, in order: two NumPy arrays, or two tensors on one device."""
    elements = info.elements(left)
    if not elements:
        return
    sides = (left, right)
    itemsize = max([info.size_in_bytes(side) for side in sides]) // elements
    limit = max(1, min(PIECE, _PIECE_BYTES // max(itemsize, 1)))
    if all(info.library(side) == "torch" and side.is_cuda for side in sides):
        limit = _PIECE_ON_GPU
    pieces = [_PIECES[info.library(side) or ""](side, limit) for side in sides]
    for a, b in zip(*pieces, strict=True):
        if not info.library(a) == info.library(b) == "torch":
            yield _to_numpy(a), _to_numpy(b)
        elif a.device == b.device:
            yield a, b
        else:
            yield a.cpu(), b.cpu()
