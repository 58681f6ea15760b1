"""Calling a function on every leaf."""

import functools
import types
import typing
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from .._core.classify import is_container_class, jax_knows
from .._core.describe import describe
from .._core.engine.choice import engine, python
from .._core.engine.compiling import tracing
from .._core.flatten import AnyIsLeaf, passing_paths, tree_leaves_with_path
from .._core.nodes import IsLeaf, PyTree
from .._core.registry import lookup

Types: TypeAlias = type[Any] | tuple[type[Any], ...] | types.UnionType
Selector: TypeAlias = tuple[type[Any], ...] | types.UnionType | Callable[[Any], bool]
Fn: TypeAlias = Callable[[Any], Any]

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
    if keep_ties or type(func) is Selective:
        func, test = with_test(func)
        return _map(func, tree, rests, is_leaf, test, keep_ties)
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, False, True)


def map_only(
    type_or_types_or_pred: type[Any] | Selector, /
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that makes a function pass over the values it is not meant for.

    The function may take several leaves. The first decides, and is the result where it is not
    selected. It finds arrays inside leaves as :func:`tree_map_only` does.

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
    test = as_test(type_or_types_or_pred)
    return lambda func: Selective(func, test)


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

    It also looks for arrays inside each leaf that is a mapping, a sequence or a record (a
    dataclass, an attrs class, a pydantic model or a namespace), or that JAX would open, though its
    class is not registered. One in which nothing is selected stays the same object. A torch module
    stays a leaf.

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
        TypeError: The first argument is neither a type nor a predicate, ``is_leaf`` is not
            callable, or an object that holds a selected array cannot be copied.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> batch = collections.UserDict(x=np.ones(2), name="run")
        >>> pytree.tree_map_only(np.ndarray, np.negative, [batch, 1])
        [{'x': array([-1., -1.]), 'name': 'run'}, 1]

    See Also:
        :func:`map_only` does the same over several trees.
    """
    check_one_tree(is_leaf)
    return _map(func, tree, (), is_leaf, as_test(type_or_types_or_pred), keep_ties)


def tree_map_with_path(
    func: Callable[..., Any],
    tree: PyTree,
    *rests: PyTree,
    is_leaf: AnyIsLeaf = None,
    is_leaf_takes_path: bool = False,
    keep_ties: bool = False,
) -> PyTree:
    """Map as :func:`tree_map` does, with each leaf's path as the first argument of ``func``.

    Args:
        func: Called with a path, the leaf there, then what each of ``rests`` has there.
        tree: The tree that gives the result its structure.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        is_leaf_takes_path: Call ``is_leaf`` with the path and the value, not the value alone.
        keep_ties: Call ``func`` once for arrays that are tied, with the first of their paths, and
            tie the results.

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
    if keep_ties:
        paths = [path for path, _ in tree_leaves_with_path(tree, is_leaf, is_leaf_takes_path)]
    if is_leaf_takes_path and is_leaf is not None:
        is_leaf = passing_paths(is_leaf)
    if keep_ties:
        return _map(func, tree, rests, is_leaf, None, True, paths)
    return (python if tracing() else engine).map(func, tree, rests, is_leaf, True, True)


def as_test(selector: Any) -> Fn:
    """A type, a tuple or union of types, or a predicate, as a predicate."""
    if isinstance(selector, (type, tuple, types.UnionType)) or (
        typing.get_origin(selector) is typing.Union
    ):
        return lambda x: isinstance(x, selector)
    if callable(selector):
        return selector  # type: ignore[no-any-return]
    raise TypeError(
        f"Expected a type, a tuple or union of types, or a predicate, not {describe(selector)}."
    )


def check_one_tree(is_leaf: Any) -> None:
    """Refuse a second tree that has landed in `is_leaf`."""
    if is_leaf is not None and not callable(is_leaf):
        raise TypeError(
            f"is_leaf must be callable, but is {describe(is_leaf)}. This function takes one "
            "tree. For several, write tree_map(map_only(kind)(func), tree, other)."
        )


class Selective:
    """What `map_only` makes. A map does the selecting itself, so that is_leaf and ties hold."""

    def __init__(self, func: Callable[..., Any], test: Fn) -> None:
        if not tracing():
            functools.update_wrapper(self, func)
        self.func = func
        self.test = test

    def __call__(self, value: Any, *rests: Any) -> Any:
        cls = type(value)
        if (is_container_class(cls) or jax_knows(cls)) and lookup(cls) is None:
            return _map(self.func, value, rests, None, self.test, False)
        return self.func(value, *rests) if self.test(value) else value


def with_test(func: Any) -> tuple[Callable[..., Any], Fn | None]:
    """A function, and its test if `map_only` made it."""
    return (func.func, func.test) if type(func) is Selective else (func, None)


def _map(
    func: Any,
    tree: PyTree,
    rests: Sequence[PyTree],
    is_leaf: IsLeaf,
    test: Fn | None,
    keep_ties: bool,
    paths: Any = None,
) -> PyTree:
    """A map that must see all its arguments before the first call."""
    # These are imported on first use, as the tools are. A plain map needs neither.
    from .selecting import Selection

    selection = Selection(tree, rests, is_leaf, test)
    columns, firsts = selection.columns, {}
    if keep_ties:
        from .ties import equal_rows, reused

        firsts = dict(equal_rows(columns))
    results: list[Any] = []
    try:
        for arguments in zip(*columns) if paths is None else zip(paths, *columns):  # noqa: B905
            if firsts and len(results) in firsts:
                results.append(reused(results, firsts[len(results)], columns))
            else:
                results.append(func(*arguments))
    except Exception as error:
        selection.failed(error, len(results))
        raise
    return selection.rebuild(results)
