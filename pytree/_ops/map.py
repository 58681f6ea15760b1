"""Calling a function on every leaf."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeAlias

from .._core import explain
from .._core.describe import describe
from .._core.engine import engine, python, tracing
from .._core.nodes import IsLeaf, PyTree
from .flatten import tree_flatten

Types: TypeAlias = type[Any] | tuple[type[Any], ...] | types.UnionType
Fn: TypeAlias = Callable[[Any], Any]

_NO_INITIAL: Any = object()


def tree_map(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """Return a tree of the same structure with ``func`` applied to each leaf.

    An exception from ``func`` reaches you unchanged, with the leaf's path as a note.

    Args:
        func: Called with each leaf of ``tree``, then what each of ``rests`` has in that place.
        tree: The tree that gives the result its structure.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true for a part of ``tree``, that part is one leaf.

    Raises:
        ValueError: One of ``rests`` does not match. ``func`` has not been called yet.

    Example:
        >>> pytree.tree_map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
        {'a': 11, 'b': [22]}
    """
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, False, True)


def tree_map_(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """Call ``func`` on each leaf for its effect, and return ``tree`` itself.

    The arguments are those of :func:`tree_map`.

    Example:
        >>> pytree.tree_map_(torch.Tensor.zero_, {"w": torch.ones(2)})
        {'w': tensor([0., 0.])}
    """
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, False, False)


def _only(selector: Types | Callable[[Any], bool]) -> Callable[[Fn], Fn]:
    test: Any = selector
    is_union = isinstance(test, types.UnionType) or typing.get_origin(test) is typing.Union
    if isinstance(test, (type, tuple)) or is_union:
        return lambda func: lambda x: func(x) if isinstance(x, test) else x
    if callable(test):
        return lambda func: lambda x: func(x) if test(x) else x
    raise TypeError(
        f"Expected a type, a tuple or union of types, or a predicate, not {describe(test)}."
    )


def map_only(type_or_types_or_pred: Types | Callable[[Any], bool], /) -> Callable[[Fn], Fn]:
    """Return a decorator that makes a function pass over the values it is not meant for.

    Args:
        type_or_types_or_pred: A type, a tuple or union of types, or a predicate.

    Example:
        >>> double = pytree.map_only(int)(lambda x: 2 * x)
        >>> double(2), double("a")
        (4, 'a')
    """
    only = _only(type_or_types_or_pred)
    return lambda func: functools.wraps(func)(only(func))


def tree_map_only(
    type_or_types_or_pred: Types | Callable[[Any], bool],
    /,
    func: Fn,
    tree: PyTree,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """Map over the leaves that a type or a predicate selects, and keep the others as they are.

    Example:
        >>> pytree.tree_map_only(int, lambda x: x + 1, {"step": 1, "name": "run"})
        {'step': 2, 'name': 'run'}
    """
    return tree_map(_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_map_only_(
    type_or_types_or_pred: Types | Callable[[Any], bool],
    /,
    func: Fn,
    tree: PyTree,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """Call ``func`` on the selected leaves for its effect, and return ``tree`` itself.

    Example:
        >>> pytree.tree_map_only_(torch.Tensor, torch.Tensor.zero_, [torch.ones(1), "name"])
        [tensor([0.]), 'name']
    """
    return tree_map_(_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def _any_gives(answer: bool, kinds: Types, pred: Fn, tree: PyTree, is_leaf: IsLeaf) -> bool:
    leaves, spec = tree_flatten(tree, is_leaf)
    for number, leaf in enumerate(leaves):
        try:
            if isinstance(leaf, kinds) and bool(pred(leaf)) is answer:
                return True
        except Exception as error:
            explain.failed_leaf(error, spec._nodes, number, tree)
            raise
    return False


def tree_all(pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for every leaf, stopping at the first for which it does not.

    Example:
        >>> pytree.tree_all(lambda x: x > 0, {"a": 1, "b": [2, 3]})
        True
    """
    return not _any_gives(False, object, pred, tree, is_leaf)


def tree_any(pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for some leaf, stopping at the first for which it does.

    Example:
        >>> pytree.tree_any(lambda x: x is None, {"a": 1, "b": [None]})
        True
    """
    return _any_gives(True, object, pred, tree, is_leaf)


def tree_all_only(type_or_types: Types, /, pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for every leaf of the given types.

    Example:
        >>> pytree.tree_all_only(int, lambda x: x > 0, [1, "name", 2])
        True
    """
    return not _any_gives(False, type_or_types, pred, tree, is_leaf)


def tree_any_only(type_or_types: Types, /, pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for some leaf of the given types.

    Example:
        >>> pytree.tree_any_only(int, lambda x: x < 0, [1, "name", -2.0])
        False
    """
    return _any_gives(True, type_or_types, pred, tree, is_leaf)


def tree_reduce(
    func: Callable[[Any, Any], Any],
    tree: PyTree,
    initial: Any = _NO_INITIAL,
    *,
    is_leaf: IsLeaf = None,
) -> Any:
    """Combine the leaves into one value, from left to right.

    Args:
        func: Called with the result so far and the next leaf.
        tree: The tree whose leaves are combined.
        initial: The value to start from. Without it, that is the first leaf.
        is_leaf: Where it returns true, the value is one leaf.

    Raises:
        TypeError: The tree has no leaves and there is no ``initial``.

    Example:
        >>> pytree.tree_reduce(max, {"a": 1, "b": [7, 3]})
        7
    """
    leaves, spec = tree_flatten(tree, is_leaf)
    if initial is _NO_INITIAL and not leaves:
        raise TypeError("tree_reduce needs an initial value for a tree with no leaves.")
    total = initial
    for number, leaf in enumerate(leaves):
        try:
            total = leaf if number == 0 and initial is _NO_INITIAL else func(total, leaf)
        except Exception as error:
            explain.failed_leaf(error, spec._nodes, number, tree)
            raise
    return total
