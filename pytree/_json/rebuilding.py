"""Rebuilding a stored container. An unflatten function of the user's must not change its arrays."""

import importlib
from typing import Any

from .._arrays import buffers, info
from .._arrays.dtypes import numpy_dtype
from .._arrays.writes import construct
from .._core.classify import is_array
from .._core.engine.children import split
from .._core.flatten import tree_leaves_with_path
from .._core.instances import set_attributes
from .._core.keys import KeyPath
from .._core.nodes import Context, NodeDef
from .._text import name_of


def unflatten(nodedef: NodeDef, children: list[Any], context: Context) -> Any:
    """Call an unflatten function, and refuse a write to the children that are arrays."""
    arrays = list(filter(is_array, children))
    return construct(nodedef.type, arrays, lambda: nodedef.unflatten(list(children), context))


def rebuild(nodedef: NodeDef, children: list[Any], context: Context, attributes: Any) -> Any:
    """A container with the children and attributes that were just read."""
    if type(nodedef) is not NodeDef:
        built = nodedef.unflatten(children, context)
        return set_attributes(built, attributes) if attributes else built
    built = set_attributes(unflatten(nodedef, children, context), attributes)
    _, found = split(built, nodedef) if type(built) is nodedef.type else (None, children)
    # Values other than arrays may come back in another order, as those of a set do.
    if set(map(id, found)) != set(map(id, children)):
        saved, made = _arrays(children), _arrays(found)
        if saved.keys() != made.keys() or not all(_is_close(saved[at], made[at]) for at in saved):
            raise ValueError(
                f"the unflatten function of {name_of(nodedef.type)} changes its arrays, so the "
                "result would not be what was saved. Make it undo the flatten function and do no "
                "more. The file is whole"
            )
    return built


def _arrays(children: list[Any]) -> dict[KeyPath, Any]:
    return {path: leaf for path, leaf in tree_leaves_with_path(children) if is_array(leaf)}


def _is_close(saved: Any, made: Any) -> bool:
    """Whether two arrays differ by no more than rounding, as when a class keeps a logarithm."""
    if saved is made or info.shape(saved) != info.shape(made) or not info.has_values(saved):
        return info.shape(saved) == info.shape(made)
    if info.is_key(saved) or buffers.to_bytes(saved) == buffers.to_bytes(made):
        return buffers.to_bytes(saved) == buffers.to_bytes(made)
    numpy = importlib.import_module("numpy")
    ours, theirs = [
        numpy.frombuffer(buffers.to_bytes(x), numpy_dtype(info.dtype_name(x))).astype(complex)
        for x in (saved, made)
    ]
    rtol = 0 if "int" in info.dtype_name(saved) else 1e-5 if saved.dtype.itemsize > 2 else 2e-2
    return bool(numpy.allclose(theirs, ours, rtol, 1e-5, equal_nan=True))
