"""Calling a function on every leaf."""

import functools
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from .._arrays.ties import once_per_tie
from .engine.choice import engine, python
from .engine.compiling import tracing
from .flatten import AnyIsLeaf, passing_paths
from .nodes import IsLeaf, PyTree
from .objects import describe

Types: TypeAlias = type[Any] | tuple[type[Any], ...] | types.UnionType
Selector: TypeAlias = tuple[type[Any], ...] | types.UnionType | Callable[[Any], bool]
Fn: TypeAlias = Callable[[Any], Any]

T = TypeVar("T")
if TYPE_CHECKING:
    import typing_extensions

    L = typing_extensions.TypeVar("L", default=Any)  # Any, where a predicate selects
else:
    L = TypeVar("L")


class OnAny(Protocol):
    """Lets any function through, without hiding from a lambda the type that it is given."""

    def __call__(self, leaf: Any, /) -> Any:
        """Take one leaf."""


def tree_map(
    func: Callable[..., Any],
    tree: PyTree,
    *rests: PyTree,
    is_leaf: IsLeaf = None,
    keep_ties: bool = False,
) -> PyTree:
    """Return a tree of the same structure with ``func`` applied to each leaf.

    An exception from ``func`` reaches you unchanged, with the leaf's path as a note.

    Args:
        func: Called with each leaf of ``tree``, then what each of ``rests`` has in that place.
        tree: The tree that gives the result its structure.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: Call ``func`` once for arrays that are tied, and tie the results. Arrays are
            tied if they are the same view of the same memory, as shared weights are.

    Returns:
        New containers around what ``func`` returned.

    Raises:
        ValueError: One of ``rests`` does not match. ``func`` has not been called yet.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
        {'a': 11, 'b': [22]}

    See Also:
        :func:`tree_map_only` selects leaves, :func:`tree_map_with_path` passes their paths, and
        :func:`tree_map_` works in place.
    """
    if keep_ties:
        func = once_per_tie(func)
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, False, True)


def tree_map_(
    func: Callable[..., Any],
    tree: T,
    *rests: PyTree,
    is_leaf: IsLeaf = None,
    keep_ties: bool = False,
) -> T:
    """Call ``func`` on each leaf for its effect, and return ``tree`` itself.

    Args:
        func: Called with each leaf of ``tree``, then what each of ``rests`` has in that place.
        tree: The tree whose leaves ``func`` changes.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: Call ``func`` once for arrays that are tied, so that shared weights are not
            updated twice.

    Returns:
        ``tree``. What ``func`` returns is dropped.

    Raises:
        ValueError: One of ``rests`` does not match. ``func`` has not been called yet.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map_(torch.Tensor.zero_, {"w": torch.ones(2)})
        {'w': tensor([0., 0.])}

    See Also:
        :func:`tree_map` builds a new tree.
    """
    if keep_ties:
        func = once_per_tie(func)
    (python if tracing() else engine).map(func, tree, rests, is_leaf, False, False)
    return tree


def _test(selector: Any) -> Callable[[Any], Any]:
    is_union = isinstance(selector, types.UnionType) or typing.get_origin(selector) is typing.Union
    if isinstance(selector, (type, tuple)) or is_union:
        return lambda x: isinstance(x, selector)
    if callable(selector):
        return selector  # type: ignore[no-any-return]
    raise TypeError(
        f"Expected a type, a tuple or union of types, or a predicate, not {describe(selector)}."
    )


def _only(selector: Any, func: Fn, is_leaf: Any, keep_ties: bool) -> Fn:
    if is_leaf is not None and not callable(is_leaf):
        raise TypeError(
            f"is_leaf must be callable, but is {describe(is_leaf)}. This function takes one "
            "tree. For several, write tree_map(map_only(kind)(func), tree, other)."
        )
    call = once_per_tie(func) if keep_ties else func
    if isinstance(selector, type):  # the common case, with one call fewer for each leaf
        return lambda x: call(x) if isinstance(x, selector) else x
    test = _test(selector)
    return lambda x: call(x) if test(x) else x


def map_only(
    type_or_types_or_pred: type[Any] | Selector, /
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that makes a function pass over the values it is not meant for.

    The function may take several leaves. The first decides, and is the result where it is not
    selected.

    Args:
        type_or_types_or_pred: A type, a tuple or union of types, or a predicate on a leaf.

    Returns:
        The decorator.

    Raises:
        TypeError: The argument is neither a type nor a predicate.

    Example:
        >>> add = pytree.map_only(int)(lambda x, y: x + y)
        >>> pytree.tree_map(add, {"step": 1, "name": "a"}, {"step": 2, "name": "b"})
        {'step': 3, 'name': 'a'}

    See Also:
        :func:`tree_map_only` is the short form for one tree.
    """
    test = _test(type_or_types_or_pred)

    def decorate(func: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(func)(lambda x, *rests: func(x, *rests) if test(x) else x)

    return decorate


def tree_map_only(
    type_or_types_or_pred: type[L] | Selector,
    /,
    func: Callable[[L], Any] | OnAny,
    tree: PyTree,
    is_leaf: IsLeaf = None,
    *,
    keep_ties: bool = False,
) -> PyTree:
    """Map over the leaves that a type or a predicate selects, and keep the others as they are.

    Args:
        type_or_types_or_pred: A type, a tuple or union of types, or a predicate on a leaf.
        func: Called with each selected leaf.
        tree: The tree to map over.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: Call ``func`` once for arrays that are tied, and tie the results. Arrays are
            tied if they are the same view of the same memory, as shared weights are.

    Returns:
        A new tree. The leaves that were not selected are shared with ``tree``.

    Raises:
        TypeError: The first argument is neither a type nor a predicate, or ``is_leaf`` is not
            callable.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map_only(int, lambda x: x + 1, {"step": 1, "name": "run"})
        {'step': 2, 'name': 'run'}

    See Also:
        :func:`map_only` does the same over several trees.
    """
    return tree_map(_only(type_or_types_or_pred, func, is_leaf, keep_ties), tree, is_leaf=is_leaf)


def tree_map_only_(
    type_or_types_or_pred: type[L] | Selector,
    /,
    func: Callable[[L], Any] | OnAny,
    tree: T,
    is_leaf: IsLeaf = None,
    *,
    keep_ties: bool = False,
) -> T:
    """Call ``func`` on the selected leaves for its effect, and return ``tree`` itself.

    Args:
        type_or_types_or_pred: A type, a tuple or union of types, or a predicate on a leaf.
        func: Called with each selected leaf.
        tree: The tree to map over.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: Call ``func`` once for arrays that are tied, and tie the results. Arrays are
            tied if they are the same view of the same memory, as shared weights are.

    Returns:
        ``tree``. What ``func`` returns is dropped.

    Raises:
        TypeError: The first argument is neither a type nor a predicate, or ``is_leaf`` is not
            callable.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map_only_(torch.Tensor, torch.Tensor.zero_, [torch.ones(1), "name"])
        [tensor([0.]), 'name']

    See Also:
        :func:`tree_map_only` builds a new tree.
    """
    return tree_map_(_only(type_or_types_or_pred, func, is_leaf, keep_ties), tree, is_leaf=is_leaf)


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
        is_leaf = passing_paths(is_leaf)
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, True, True)
