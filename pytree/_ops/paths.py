"""Leaves together with the paths that lead to them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .._core.children import expand, opened, split
from .._core.compiling import tracing
from .._core.describe import describe
from .._core.engine import engine, python
from .._core.errors import place
from .._core.keys import NOT_A_KEY, KeyPath, MappingKey, SequenceKey, adopt, label
from .._core.nodes import BUILTINS, PyTree
from .._core.places import Finder, Group
from .._core.registry import lookup
from .._core.spec import TreeSpec

AnyIsLeaf: TypeAlias = Callable[..., bool] | None


def _given_paths(is_leaf: Callable[..., bool]) -> Callable[[Any], bool]:
    """An `is_leaf` for one walk of an engine, which asks once about each value, in pre-order."""
    pending: list[KeyPath] = [()]

    def ask(obj: Any) -> bool:
        path = pending.pop()
        if is_leaf(path, obj):
            return True
        if level := expand(obj):
            pending.extend([(*path, key) for key in level.keys][::-1])
        return False

    return ask


def tree_flatten_with_path(
    tree: PyTree, is_leaf: AnyIsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """Split a tree into ``(path, leaf)`` pairs and its structure.

    A path is a tuple of keys, one for each container on the way down. The children of a class
    that was registered without keys get their positions.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        is_leaf_takes_path: Call ``is_leaf`` with the path and the value, not the value alone.

    Returns:
        ``(pairs, spec)``, with the pairs from left to right.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_flatten_with_path({"a": [7]})
        ([((MappingKey(key='a'), SequenceKey(idx=0)), 7)], TreeSpec({'a': [*]}))

    See Also:
        :func:`keystr` writes a path as text, and :func:`key_get` follows one.
    """
    if is_leaf_takes_path and is_leaf is not None:
        is_leaf = _given_paths(is_leaf)
    return (python if tracing() else engine).flatten(tree, is_leaf, True, TreeSpec)


def tree_leaves_with_path(
    tree: PyTree, is_leaf: AnyIsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """Return a ``(path, leaf)`` pair for each leaf.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        is_leaf_takes_path: Call ``is_leaf`` with the path and the value, not the value alone.

    Returns:
        A new list, from left to right.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> for path, leaf in pytree.tree_leaves_with_path({"a": [7, 8]}):
        ...     print(pytree.keystr(path), leaf)
        ['a'][0] 7
        ['a'][1] 8

    See Also:
        :func:`tree_to_dict` gives dotted names in place of paths.
    """
    return tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def tree_map_with_path(
    func: Callable[..., Any],
    tree: PyTree,
    *rests: PyTree,
    is_leaf: AnyIsLeaf = None,
    is_leaf_takes_path: bool = False,
) -> PyTree:
    """Map as :func:`tree_map` does, with each leaf's path as the first argument of ``func``.

    Args:
        func: Called with a path, the leaf there, then what each of ``rests`` has there.
        tree: The tree that gives the result its structure.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        is_leaf_takes_path: Call ``is_leaf`` with the path and the value, not the value alone.

    Returns:
        New containers around what ``func`` returned.

    Raises:
        ValueError: One of ``rests`` does not match. ``func`` has not been called yet.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map_with_path(lambda path, x: pytree.keystr(path), {"a": [7]})
        {'a': ["['a'][0]"]}

    See Also:
        :func:`keystr` writes a path as text.
    """
    if is_leaf_takes_path and is_leaf is not None:
        is_leaf = _given_paths(is_leaf)
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, True, True)


def key_get(obj: Any, kp: KeyPath | str) -> Any:
    """Return what stands at a place in a tree.

    Args:
        obj: The tree.
        kp: A key path, a dotted name, or the text that :func:`keystr` and the errors print.

    Returns:
        The leaf or subtree. For the first parts of the keys of a flat ``state_dict``, it is a new
        dict of those entries, under the rest of their keys.

    Raises:
        KeyError: The tree has nothing under a name. The message offers near matches. A key path
            raises what the container raises, with the path so far as a note.
        ValueError: A name fits two places.

    Example:
        >>> tree = {"a": [7, 8], "model": {"fc.weight": 1, "fc.bias": 2}}
        >>> pytree.key_get(tree, (pytree.MappingKey("a"), pytree.SequenceKey(1)))
        8
        >>> pytree.key_get(tree, "a.1"), pytree.key_get(tree, "['a'][1]")
        (8, 8)
        >>> pytree.key_get(tree, "model.fc")
        {'weight': 1, 'bias': 2}

    See Also:
        :func:`tree_update` replaces what stands there, and :func:`load` takes the same as ``at``.
    """
    if isinstance(kp, str):
        return _find(obj, kp)
    root, kp = obj, tuple(kp)
    path = []
    for key in kp:
        path.append(key)
        try:
            obj = _child(obj, adopt(key))
        except Exception as error:
            stem = f"{label(key)}." if isinstance(obj, Mapping) and len(path) == len(kp) else ""
            if stem and any(isinstance(own, str) and own.startswith(stem) for own in obj):
                return _find(root, kp)
            place(error, path, "fetching the value")
            raise
    return obj


def _branches(obj: Any) -> tuple[Sequence[Any], Sequence[Any]] | None:
    level = expand(obj)
    return level and (level.keys, level.children)


def _find(tree: PyTree, name: Any) -> Any:
    found = Finder(tree, _branches).find(name)
    return dict(found) if type(found) is Group else found


def _child(obj: Any, key: Any) -> Any:
    nodedef = lookup(type(obj))
    if nodedef is None or nodedef.type in BUILTINS or nodedef.fields is not None:
        return _get(obj, key)
    # A registered class may index by something else (a batch by sample, say), or not at all.
    if nodedef.flatten_with_keys is None:
        return split(obj, nodedef)[1][key.idx] if isinstance(key, SequenceKey) else _get(obj, key)
    if isinstance(obj, Mapping) and isinstance(key, MappingKey):
        return _get(obj, key)
    _, keys, children = opened(obj, nodedef)
    for other, child in zip(keys, children, strict=True):
        if other == key:
            return child
    return _get(obj, key)


def _get(obj: Any, key: Any) -> Any:
    if not hasattr(key, "get"):
        raise AttributeError(NOT_A_KEY.format(describe(key)))  # torch's class
    return key.get(obj)
