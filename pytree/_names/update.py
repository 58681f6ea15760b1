"""Replacing parts of a tree by name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .._core.describe import describe
from .._core.engine.children import definition
from .._core.keys import where
from .._core.nodes import IsLeaf
from .._objects.level import Memo, one_level
from .._objects.walk import Visit, walk
from .dotted import tree_to_dict
from .get import branches
from .places import Finder, Place

T = TypeVar("T")


def tree_update(
    tree: T, updates: Mapping[Any, Any], *, separator: str = ".", is_leaf: IsLeaf = None
) -> T:
    """Return a copy of a tree with some leaves or subtrees replaced.

    The registered containers are new, rebuilt as a map rebuilds them, and the leaves that you do
    not replace are shared with ``tree``. A name may also lead into any other mapping, sequence or
    record, or one of JAX's containers. That is copied if an update lies inside it, or else shared.

    Args:
        tree: The tree to start from. It is not changed.
        updates: The new values, each under a place as :func:`key_get` takes it.
        separator: What joins the parts of a dotted name.
        is_leaf: Where it returns true, the value is one leaf.

    Returns:
        The new tree.

    Raises:
        KeyError: The tree has nothing under a name. The message offers near matches.
        ValueError: A name fits two places, one update lies inside another, or the value for
            the first part of some keys does not have the rest of those keys.
        TypeError: ``updates`` is not a mapping, or an object on the way cannot be copied.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_update({"layers": [{"w": 1}, {"w": 2}]}, {"layers.1.w": 0})
        {'layers': [{'w': 1}, {'w': 0}]}

    See Also:
        :func:`tree_to_dict` gives the names, and :func:`key_get` reads one place.
    """
    if not isinstance(updates, Mapping):
        raise TypeError(f"updates must map names to values, but is {describe(updates)}.")
    finder = Finder(tree, lambda obj: branches(obj, is_leaf), separator)
    values = _values_by_place(updates, finder)
    ancestors = _ancestors(values)
    memo = Memo()

    def visit(path: list[Any], obj: Any, place: Any) -> "Visit[Any]":  # a trace cannot subscript it
        if place in values:
            return values[place]
        is_ancestor = place in ancestors
        level = one_level(obj, memo=memo) if is_ancestor or definition(obj, is_leaf) else None
        if level is None:
            return obj
        children = []
        for position, child in enumerate(level.children):
            below = place.children[position] if is_ancestor else None
            children.append((yield position, child, below))
        return level.rebuild(children, memo=memo)

    result: T = walk(visit, tree, finder.root, doing="updating the value")
    return result


def _overlap(first: Place, second: Place) -> ValueError:
    places = f"{where(first.path())} and {where(second.path())}"
    return ValueError(f"The updates at {places} overlap. Give only one of them.")


def _values_by_place(updates: Mapping[Any, Any], finder: Finder) -> dict[Place, Any]:
    values = {}
    for name, value in updates.items():
        found = finder.locate(name)
        if isinstance(found, Place):
            pairs = [(found, value)]
        else:
            is_flat = isinstance(value, Mapping) and set(value) == set(found)
            parts = value if is_flat else tree_to_dict(value, separator=finder.separator)
            if set(parts) != set(found):
                raise ValueError(
                    f"{describe(name)} is the first part of several keys, so its value must have "
                    f"the rest of each, {describe([*found])}, but has {describe([*parts])}."
                )
            pairs = [(place, parts[rest]) for rest, place in found.items()]
        for place, part in pairs:
            if place in values:
                raise _overlap(place, place)
            values[place] = part
    return values


def _ancestors(places: Mapping[Place, Any]) -> set[Place]:
    """All that lies above some places, none of which may lie above another."""
    found = set()
    for place in places:
        above = place.parent
        while above is not None and above not in found:
            if above in places:
                raise _overlap(above, place)
            found.add(above)
            above = above.parent
    return found
