"""Unusual arrays as ordinary ones with the same values, for comparing."""

import sys
from typing import Any

from .._arrays import info, memory
from .._text import class_name, error_needing_path


def _sharding(tensor: Any) -> tuple[Any, Any]:
    return getattr(tensor, "device_mesh", None), getattr(tensor, "placements", None)


def _local(tensor: Any, other: Any) -> Any:
    """The part of a DTensor that this process has, if comparing that says anything."""
    is_partial = any(placement.is_partial() for placement in tensor.placements)
    is_unlike = _sharding(tensor) != _sharding(other)
    if is_partial or (info.is_sharded(tensor) and is_unlike):
        raise error_needing_path(
            f"A {class_name(tensor)} can be compared only with one that is sharded alike. Call "
            ".full_tensor() on it first, on every rank."
        )
    return tensor.to_local()


def has_remote_shards(array: Any) -> bool:
    """Whether other ranks hold elements of a DTensor that this one lacks."""
    return info.is_sharded(array) and array.to_local().shape != array.shape


def _plain(array: Any, other: Any) -> Any:
    if info.is_key(array):
        return sys.modules["jax"].random.key_data(array)
    if info.is_numpy_scalar(array):
        return array.__array__()
    if info.library(array) != "torch":
        return array
    if hasattr(array, "placements"):
        array = _local(array, other)
    tensor = array.detach()
    memory.refuse_freed(tensor)
    if type(tensor) is not sys.modules["torch"].Tensor and not memory.is_wrapper(tensor):
        tensor = tensor.as_subclass(sys.modules["torch"].Tensor)
    if tensor.is_quantized and "channel" in str(tensor.qscheme()):  # which cannot be cut
        return tensor.dequantize()
    return tensor.to_dense() if tensor.is_mkldnn else tensor


def is_sparse(array: Any) -> bool:
    """Whether a tensor has one of the sparse layouts."""
    return info.library(array) == "torch" and "sparse" in str(array.layout)


def _dense(array: Any) -> Any:
    return array.to_dense() if is_sparse(array) else array


def _spread(values: Any, places: Any, size: int) -> Any:
    return values.new_zeros(size, *values.shape[1:]).index_put_((places,), values)


def _stored_values(sparse: Any, other: Any) -> tuple[Any, Any]:
    """Two tensors' values wherever either has one. The first is sparse."""
    a = sparse.to_sparse_coo().coalesce()
    b = other.to_sparse_coo() if is_sparse(other) else other.to_sparse(a.sparse_dim())
    b = b.coalesce().to(a.device)
    if a.sparse_dim() != b.sparse_dim():
        return a.to_dense(), b.to_dense()
    indices = sys.modules["torch"].cat([a.indices(), b.indices()], 1)
    _, places = indices.unique(dim=1, return_inverse=True)
    size = int(places.max()) + 1 if len(places) else 0
    split = len(a.values())
    return _spread(a.values(), places[:split], size), _spread(b.values(), places[split:], size)


def dense_pairs(left: Any, right: Any) -> list[tuple[Any, Any]]:
    """The dense arrays that hold what two arrays hold. Two in a pair may differ in shape."""
    a = _plain(left, right)
    b = _plain(right, left)
    if getattr(a, "is_nested", False) or getattr(b, "is_nested", False):
        return list(zip(a.unbind(), b.unbind(), strict=True))
    if is_sparse(a) and info.library(b) == "torch":
        return [_stored_values(a, b)]
    if is_sparse(b) and info.library(a) == "torch":
        return [_stored_values(b, a)[::-1]]
    return [(_dense(a), _dense(b))]
