"""Leaves together with the paths that lead to them."""

from collections.abc import Callable, Mapping
from typing import Any

from .._core.children import child_keys, split
from .._core.describe import describe
from .._core.engine import engine, python, tracing
from .._core.errors import place
from .._core.keys import NOT_A_KEY, KeyPath, MappingKey, SequenceKey, adopt
from .._core.nodes import BUILTINS, IsLeaf, PyTree
from .._core.registry import lookup
from .._core.spec import TreeSpec


def tree_flatten_with_path(
    tree: PyTree, is_leaf: IsLeaf = None
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """Split a tree into ``(path, leaf)`` pairs and its structure.

    A path is a tuple of keys, one for each container on the way down. The children of a class
    that was registered without keys get their positions.

    Example:
        >>> pytree.tree_flatten_with_path({"a": [7]})
        ([((MappingKey(key='a'), SequenceKey(idx=0)), 7)], TreeSpec({'a': [*]}))
    """
    return (python if tracing() else engine).flatten(tree, is_leaf, True, TreeSpec)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Return a ``(path, leaf)`` pair for each leaf.

    Example:
        >>> for path, leaf in pytree.tree_leaves_with_path({"a": [7, 8]}):
        ...     print(pytree.keystr(path), leaf)
        ['a'][0] 7
        ['a'][1] 8
    """
    return tree_flatten_with_path(tree, is_leaf)[0]


def tree_map_with_path(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """Map as :func:`tree_map` does, with each leaf's path as the first argument of ``func``.

    Example:
        >>> pytree.tree_map_with_path(lambda path, x: pytree.keystr(path), {"a": [7]})
        {'a': ["['a'][0]"]}
    """
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, True, True)


def key_get(obj: Any, kp: KeyPath) -> Any:
    """Return what stands at a key path.

    A missing step raises what the container raises, with the path so far as a note.

    Example:
        >>> pytree.key_get({"a": [7, 8]}, (pytree.MappingKey("a"), pytree.SequenceKey(1)))
        8
    """
    path = []
    for key in kp:
        path.append(key)
        try:
            obj = _child(obj, adopt(key))
        except Exception as error:
            place(error, path, "fetching the value")
            raise
    return obj


def _child(obj: Any, key: Any) -> Any:
    nodedef = lookup(type(obj))
    if nodedef is None or nodedef.type in BUILTINS or nodedef.fields is not None:
        return _get(obj, key)
    # A registered class may index by something else (a batch by sample, say), or not at all.
    if nodedef.flatten_with_keys is None:
        return split(obj, nodedef)[1][key.idx] if isinstance(key, SequenceKey) else _get(obj, key)
    if isinstance(obj, Mapping) and isinstance(key, MappingKey):
        return _get(obj, key)
    node, children = split(obj, nodedef)
    for other, child in zip(child_keys(obj, node, nodedef), children, strict=True):
        if other == key:
            return child
    return _get(obj, key)


def _get(obj: Any, key: Any) -> Any:
    if not hasattr(key, "get"):
        raise AttributeError(NOT_A_KEY.format(describe(key)))  # torch's class
    return key.get(obj)
