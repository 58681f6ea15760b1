"""From a tree to its leaves, and back."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from .engine.children import expand
from .engine.choice import engine, python
from .engine.compiling import traced_as, tracing
from .engine.python import iterate
from .keys import KeyPath
from .nodes import IsLeaf, PyTree
from .registry import lookup
from .spec import TreeSpec, as_spec


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Split a tree into its leaves, from left to right, and its structure.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        ``(leaves, spec)``. Dicts give their values in insertion order, and ``None`` is a leaf.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_flatten({"w": 1, "layers": [2, None]})
        ([1, 2, None], TreeSpec({'w': *, 'layers': [*, *]}))

    See Also:
        :func:`tree_unflatten` is the inverse, and :func:`tree_flatten_with_path` adds paths.
    """
    return (python if tracing() else engine).flatten(tree, is_leaf, False, TreeSpec)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """Build a tree from leaves and a structure: the inverse of :func:`tree_flatten`.

    Args:
        leaves: One value for each leaf of the structure.
        treespec: One of this package's specs, or one of torch's.

    Returns:
        New containers around those very values.

    Raises:
        TypeError: ``treespec`` is not a spec.
        ValueError: There are too many or too few leaves.
        KeyError: A class in the spec is no longer registered.

    Example:
        >>> leaves, spec = pytree.tree_flatten({"w": 1, "layers": [2, 3]})
        >>> pytree.tree_unflatten([10 * x for x in leaves], spec)
        {'w': 10, 'layers': [20, 30]}

    See Also:
        :meth:`TreeSpec.unflatten` is the same as a method.
    """
    if type(treespec) is TreeSpec:
        return engine.unflatten(treespec._nodes, leaves, treespec._num_leaves)
    return _unflatten(leaves, treespec)


def _unflatten(leaves: Any, treespec: Any) -> PyTree:
    if isinstance(leaves, TreeSpec) and not isinstance(treespec, TreeSpec):
        return leaves.unflatten(treespec)  # JAX's order, which torch accepts too
    return as_spec(treespec).unflatten(leaves)


# On a small tree even a call to tracing() shows, so the quick way above does without it.
traced_as(tree_unflatten, _unflatten)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """Return the leaves of a tree, from left to right.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        A new list. Dicts give their values in insertion order.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_leaves({"w": 1, "betas": (0.9, 0.99)})
        [1, 0.9, 0.99]
        >>> pytree.tree_leaves({"w": 1, "betas": (0.9, 0.99)}, lambda x: isinstance(x, tuple))
        [1, (0.9, 0.99)]

    See Also:
        :func:`tree_flatten` also returns the structure.
    """
    return (python if tracing() else engine).leaves(tree, is_leaf)


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """Return the structure of a tree, without its leaves.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        A spec, which keeps no leaf alive.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_structure({"w": 1, "layers": [2, 3]})
        TreeSpec({'w': *, 'layers': [*, *]})

    See Also:
        :func:`tree_flatten` also returns the leaves.
    """
    return tree_flatten(tree, is_leaf)[1]


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """Yield the leaves of a tree, opening each container only when it is reached.

    To read all of them, :func:`tree_leaves` is much faster.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        An iterator over the leaves, from left to right.

    Raises:
        RecursionError: The iterator has reached a cycle, or has gone too deep.

    Example:
        >>> next(pytree.tree_iter({"w": 1, "layers": [2, 3]}))
        1

    See Also:
        :func:`tree_any` stops at the first leaf that passes a test.
    """
    return iterate(tree, is_leaf)


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether a value is a single leaf. An empty container is not.

    Args:
        tree: Any value.
        is_leaf: If it returns true for the value, that counts as a leaf.

    Returns:
        True if a map would pass the whole value to its function.

    Example:
        >>> [pytree.tree_is_leaf(x) for x in (1, None, "text", [])]
        [True, True, True, False]

    See Also:
        :func:`is_registered` asks it of a class.
    """
    return bool(is_leaf is not None and is_leaf(tree)) or lookup(type(tree)) is None


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """Return the leaves of a call's arguments: the positional ones, then the keywords.

    Args:
        *args: Any trees.
        **kwargs: More trees, in the order given.

    Returns:
        A new list.

    Raises:
        RecursionError: An argument contains itself, or is too deep.

    Example:
        >>> pytree.arg_tree_leaves(1, [2, 3], scale={"x": 4})
        [1, 2, 3, 4]

    See Also:
        :func:`tree_leaves` takes one tree.
    """
    return tree_leaves((args, kwargs))


AnyIsLeaf: TypeAlias = Callable[..., bool] | None


def passing_paths(is_leaf: Callable[..., bool]) -> Callable[[Any], bool]:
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
        is_leaf = passing_paths(is_leaf)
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
