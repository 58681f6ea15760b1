"""From the leaves of a tree to one answer."""

from collections.abc import Callable
from typing import Any

from .._core.engine import errors
from .._core.engine.python import iterate
from .._core.flatten import tree_flatten
from .._core.nodes import IsLeaf, PyTree
from .._text import SCALARS
from .level import can_open, has_array
from .map import Fn, Types
from .selecting import Selection

_NO_INITIAL: Any = object()


def _any_gives(answer: bool, kinds: Types, pred: Fn, tree: PyTree, is_leaf: IsLeaf) -> bool:
    others = []
    for number, leaf in enumerate(iterate(tree, is_leaf)):
        if isinstance(leaf, kinds):
            try:
                if bool(pred(leaf)) is answer:
                    return True
            except Exception as error:
                Selection(tree, (), is_leaf).failed(error, number)
                raise
        elif type(leaf) not in SCALARS:
            others.append(leaf)
    # Looking inside leaves comes last, as the answer is often known without it.
    classes = [cls for cls in set(map(type, others)) if can_open(cls)] if others else ()
    if not classes or not has_array([x for x in others if type(x) in classes], or_lazy=True):
        return False
    selection = Selection(tree, (), is_leaf, lambda x: isinstance(x, kinds), rebuilds=False)
    for row, origin in enumerate(selection.origins or ()):
        try:
            if type(origin) is not int and bool(pred(selection.columns[0][row])) is answer:
                return True
        except Exception as error:
            selection.failed(error, row)
            raise
    return False


def tree_all(pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for every leaf, stopping at the first for which it does not.

    Args:
        pred: Called with one leaf at a time. Its result must be usable as a bool.
        tree: The tree whose leaves are tested.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The answer, which is True for a tree with no leaves.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_all(lambda x: x > 0, {"a": 1, "b": [2, 3]})
        True

    See Also:
        :func:`tree_all_only` tests leaves of some types, and :func:`tree_any` asks the other
        question.
    """
    return not _any_gives(False, object, pred, tree, is_leaf)


def tree_any(pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for some leaf, stopping at the first for which it does.

    Args:
        pred: Called with one leaf at a time. Its result must be usable as a bool.
        tree: The tree whose leaves are tested.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The answer, which is False for a tree with no leaves.

    Raises:
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_any(lambda x: x is None, {"a": 1, "b": [None]})
        True

    See Also:
        :func:`tree_any_only` tests leaves of some types, and :func:`tree_all` asks the other
        question.
    """
    return _any_gives(True, object, pred, tree, is_leaf)


def tree_all_only(type_or_types: Types, /, pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for every leaf of the given types.

    It finds arrays inside leaves as :func:`tree_map_only` does.

    Args:
        type_or_types: A type, or a tuple or union of types. Other leaves are passed over.
        pred: Called with one leaf at a time. Its result must be usable as a bool.
        tree: The tree whose leaves are tested.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The answer, which is True if no leaf has such a type.

    Raises:
        RecursionError: The tree contains itself, or is too deep.
        TypeError: ``type_or_types`` is not a type.

    Example:
        >>> pytree.tree_all_only(int, lambda x: x > 0, [1, "name", 2])
        True

    See Also:
        :func:`tree_all` tests every leaf.
    """
    return not _any_gives(False, type_or_types, pred, tree, is_leaf)


def tree_any_only(type_or_types: Types, /, pred: Fn, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Return whether ``pred`` holds for some leaf of the given types.

    It finds arrays inside leaves as :func:`tree_map_only` does.

    Args:
        type_or_types: A type, or a tuple or union of types. Other leaves are passed over.
        pred: Called with one leaf at a time. Its result must be usable as a bool.
        tree: The tree whose leaves are tested.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The answer, which is False if no leaf has such a type.

    Raises:
        RecursionError: The tree contains itself, or is too deep.
        TypeError: ``type_or_types`` is not a type.

    Example:
        >>> pytree.tree_any_only(int, lambda x: x < 0, [1, "name", -2.0])
        False

    See Also:
        :func:`tree_any` tests every leaf.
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

    Returns:
        What ``func`` returned last, or the starting value if it was never called.

    Raises:
        TypeError: The tree has no leaves and there is no ``initial``.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_reduce(max, {"a": 1, "b": [7, 3]})
        7

    See Also:
        :func:`tree_all` and :func:`tree_any` stop as soon as they know.
    """
    leaves, spec = tree_flatten(tree, is_leaf)
    if initial is _NO_INITIAL and not leaves:
        raise TypeError("tree_reduce needs an initial value for a tree with no leaves.")
    total = initial
    for number, leaf in enumerate(leaves):
        try:
            total = leaf if number == 0 and initial is _NO_INITIAL else func(total, leaf)
        except Exception as error:
            errors.failed_leaf(error, spec._nodes, number, tree)
            raise
    return total
