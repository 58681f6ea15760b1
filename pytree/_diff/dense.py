"""Unusual arrays as ordinary ones with the same values, for comparing."""

import sys
from typing import Any

from .._arrays import info, memory
from .._arrays.info import is_sharded
from .._text import class_name, error_needing_path


def _local(tensor: Any, other: Any) -> Any:
    """The part of a DTensor that this process has, if comparing that says anything."""
    layouts = [(getattr(t, "device_mesh", 0), getattr(t, "placements", 0)) for t in (tensor, other)]
    if is_sharded(tensor) and (
        layouts[0] != layouts[1] or any(place.is_partial() for place in tensor.placements)
    ):
        raise error_needing_path(
            f"A {class_name(tensor)} can be compared only with one that is sharded alike. Call "
            ".full_tensor() on it first, on every rank."
        )
    return tensor.to_local()


def _plain(array: Any, other: Any) -> Any:
    if info.is_key(array):
        return sys.modules["jax"].random.key_data(array)
    if info.library(array) != "torch":
        return array.__array__() if info.is_numpy_scalar(array) else array
    tensor = (_local(array, other) if hasattr(array, "placements") else array).detach()
    memory.refuse_freed(tensor)
    if type(tensor) is not sys.modules["torch"].Tensor and not memory.is_wrapper(tensor):
        tensor = tensor.as_subclass(sys.modules["torch"].Tensor)
    if tensor.is_quantized and "channel" in str(tensor.qscheme()):  # which cannot be cut
        return tensor.dequantize()
    return tensor.to_dense() if tensor.is_mkldnn else tensor


def is_sparse(array: Any) -> bool:
    """Whether a tensor has one of the sparse layouts."""
    return "sparse" in str(getattr(array, "layout", "")) and info.library(array) == "torch"


def _entries(sparse: Any, other: Any) -> tuple[Any, Any]:
    """Two tensors' values wherever either has one. The first is sparse."""
    torch = sys.modules["torch"]
    a = sparse.to_sparse_coo().coalesce()
    b = other.to_sparse_coo() if is_sparse(other) else other.to_sparse(a.sparse_dim())
    b = b.coalesce().to(a.device)
    if a.sparse_dim() != b.sparse_dim():
        return a.to_dense(), b.to_dense()
    indices = torch.cat([a.indices(), b.indices()], 1)
    _, places = indices.unique(dim=1, return_inverse=True)
    split, size = len(a.values()), int(places.max()) + 1 if len(places) else 0
    return tuple(
        side.values().new_zeros(size, *side.values().shape[1:]).index_put_((own,), side.values())
        for side, own in ((a, places[:split]), (b, places[split:]))
    )


def dense_pairs(left: Any, right: Any) -> list[tuple[Any, Any]]:
    """The dense arrays that hold what two arrays hold. Two in a pair may differ in shape."""
    a, b = _plain(left, right), _plain(right, left)
    if getattr(a, "is_nested", False) or getattr(b, "is_nested", False):
        return list(zip(a.unbind(), b.unbind(), strict=True))
    if is_sparse(a) and info.library(b) == "torch":
        return [_entries(a, b)]
    if is_sparse(b) and info.library(a) == "torch":
        return [_entries(b, a)[::-1]]
    return [(a.to_dense() if is_sparse(a) else a, b.to_dense() if is_sparse(b) else b)]
