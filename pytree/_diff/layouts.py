"""Sharded, sparse and other unusual arrays as dense ones with the same values, for comparing."""

import sys
from typing import Any

from .._arrays import info
from .._text import class_name, error_needing_path


def is_sparse(array: Any) -> bool:
    """Whether an array is a tensor with one of the sparse layouts."""
    return info.library(array) == "torch" and "sparse" in str(array.layout)


def _local_shard(tensor: Any, other: Any) -> Any:
    """The part of a DTensor that this process has, if comparing that says anything."""
    sharding = getattr(other, "device_mesh", None), getattr(other, "placements", None)
    is_unlike = info.is_sharded(tensor) and sharding != (tensor.device_mesh, tensor.placements)
    if is_unlike or any(placement.is_partial() for placement in tensor.placements):
        raise error_needing_path(
            f"A {class_name(tensor)} can be compared only with one that is sharded alike. Call "
            ".full_tensor() on it first, on every rank."
        )
    return tensor.to_local()


def _plain(array: Any, other: Any) -> Any:
    if info.library(array) == "jax" and info.is_key(array):
        return sys.modules["jax"].random.key_data(array)
    if info.library(array) != "torch":
        return array
    tensor = (_local_shard(array, other) if hasattr(array, "placements") else array).detach()
    info.refuse_freed(tensor)
    if type(tensor) is not sys.modules["torch"].Tensor and not info.is_wrapper(tensor):
        tensor = tensor.as_subclass(sys.modules["torch"].Tensor)
    if tensor.is_mkldnn:
        return tensor.to_dense()
    return tensor.dequantize() if tensor.is_quantized else tensor


def _sparse_values(a: Any, b: Any) -> tuple[Any, Any]:
    """Two sparse tensors' values wherever either has one, so that neither is made dense."""
    a, b = a.to_sparse_coo().coalesce(), b.to_sparse_coo().coalesce().to(a.device)
    indices = sys.modules["torch"].cat([a.indices(), b.indices()], 1)
    _, places = indices.unique(dim=1, return_inverse=True)
    shape = (int(places.max()) + 1 if len(places) else 0, *a.values().shape[1:])
    split = len(a.values())
    return (
        a.values().new_zeros(shape).index_put_((places[:split],), a.values()),
        b.values().new_zeros(shape).index_put_((places[split:],), b.values()),
    )


def dense_pair(left: Any, right: Any) -> tuple[Any, Any]:
    """Two dense arrays that differ as these do. Their shape may be another."""
    a = _plain(left, right)
    b = _plain(right, left)
    if is_sparse(a) and is_sparse(b) and a.sparse_dim() == b.sparse_dim():
        return _sparse_values(a, b)
    return a.to_dense() if is_sparse(a) else a, b.to_dense() if is_sparse(b) else b
