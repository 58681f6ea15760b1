"""Two arrays of one shape as pairs of small flat pieces, so that comparing takes little memory."""

import importlib
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .._arrays import buffers, info, memory
from .._arrays.dtypes import numpy_dtype
from .._arrays.stored import read_pieces

# Elements in a piece. Even widened to float64, the few that are alive at once fit a CPU's cache.
PIECE = 2**17
_PIECE_ON_DEVICE = 2**20  # each piece on an accelerator costs a round trip
_BYTES = 2**21  # for wide elements, such as text


def _blocks(shape: Sequence[int], limit: int) -> Iterator[tuple[tuple[Any, ...], int]]:
    """Indices that cut an array in row-major order, each with its number of elements."""
    axis = next(axis for axis in range(len(shape) + 1) if math.prod(shape[axis:]) <= limit)
    inner = math.prod(shape[axis:])
    if axis == 0:
        yield (...,), inner
        return
    length, step = shape[axis - 1], limit // inner
    for outer in itertools.product(*map(range, shape[: axis - 1])):
        for start in range(0, length, step):
            yield (*outer, slice(start, start + step)), inner * min(step, length - start)


def _as_numpy(data: Any, name: str, count: int) -> Any:
    """Bytes as a NumPy array. If it lacks the dtype, each element is opaque."""
    numpy = importlib.import_module("numpy")
    try:
        dtype = numpy_dtype(name)
    except (ValueError, ImportError):
        dtype = numpy.dtype(f"V{len(data) // count}")
    return numpy.ndarray(count, dtype, data)


def to_numpy(piece: Any) -> Any:
    """A piece on the host."""
    if info.library(piece) == "torch":
        return _as_numpy(buffers.to_bytes(piece), info.dtype_name(piece), len(piece))
    return importlib.import_module("numpy").asanyarray(piece)


def _pieces(array: Any, limit: int) -> Iterator[Any]:
    library, shape = info.library(array), array.shape
    if library == "stored":
        itemsize = array.nbytes // math.prod(shape)
        for data in read_pieces(array, [count * itemsize for _, count in _blocks(shape, limit)]):
            yield _as_numpy(data, array.dtype, len(data) // itemsize)
        return
    if library == "jax" and not _on_accelerator(array) and len(array.devices()) == 1:
        array = sys.modules["numpy"].asarray(array)  # a view, which is much quicker to cut
    if type(array).__name__ == "matrix":  # which stays two-dimensional whatever is done to it
        array = array.A
    is_hollow = library == "torch" and memory.location(array) is None  # as a zero tensor is
    if library == "torch" and not is_hollow and "numpy" in sys.modules:
        array = _numpy_view(array)
    for index, _ in _blocks(shape, limit):
        piece = array[index].clone() if is_hollow else array[index]
        yield piece.dequantize().reshape(-1) if _quantized(piece) else piece.reshape(-1)


def _numpy_view(tensor: Any) -> Any:
    """A CPU tensor as a NumPy array on the same memory, if it can be one.

    torch wakes all its threads for each step on each piece, which on a busy machine is very slow.
    """
    if not tensor.is_cpu or tensor.is_quantized:
        return tensor
    count = memory.span(tensor.shape, tensor.stride()) + 1
    data = buffers.own_bytes(tensor.as_strided((count,), (1,)))
    flat = _as_numpy(data, info.dtype_name(tensor), count) if data else None
    if flat is None or flat.dtype.type is sys.modules["numpy"].void:
        return tensor
    strides = [step * flat.itemsize for step in tensor.stride()]
    return sys.modules["numpy"].ndarray(tensor.shape, flat.dtype, data, 0, strides)


def _quantized(array: Any) -> bool:
    return getattr(array, "is_quantized", False) is True


def _on_accelerator(array: Any) -> bool:
    if info.library(array) == "jax":
        return any(device.platform != "cpu" for device in array.devices())
    return info.library(array) == "torch" and not array.is_cpu


def paired(left: Any, right: Any) -> Iterator[tuple[Any, Any]]:
    """Flat pieces, in order. Both are of one library and on one device: their own if they can."""
    sides = left, right
    widest = max([info.size_in_bytes(side) for side in sides]) // info.elements(left)
    limit = max(1, min(PIECE, _BYTES // max(widest, 1)))
    together = info.library(left) == info.library(right)
    if together and all(map(_on_accelerator, sides)):
        limit = _PIECE_ON_DEVICE
    for a, b in zip(_pieces(left, limit), _pieces(right, limit), strict=True):
        if info.library(a) == info.library(b) == "torch":
            yield (a, b) if a.device == b.device else (a.cpu(), b.cpu())
        elif info.library(a) == info.library(b) == "jax" and a.devices() == b.devices():
            yield a, b
        else:
            yield to_numpy(a), to_numpy(b)
