"""Replacing parts of a tree by name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .._core.engine.children import FlattenedNode, expand
from .._core.engine.walk import Branches, visit_all
from .._core.keys import where
from .._core.nodes import IsLeaf, Node
from .._core.objects import describe
from .._core.spec import from_nodes
from .dotted import tree_to_dict
from .places import Finder, Group, Outline

T = TypeVar("T")


def tree_update(
    tree: T, updates: Mapping[Any, Any], *, separator: str = ".", is_leaf: IsLeaf = None
) -> T:
    """Return a copy of a tree with some leaves or subtrees replaced.

    The containers are new, and the leaves that you do not replace are shared with ``tree``.
    They are rebuilt as a map rebuilds them.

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
        TypeError: ``updates`` is not a mapping.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_update({"layers": [{"w": 1}, {"w": 2}]}, {"layers.1.w": 0})
        {'layers': [{'w': 1}, {'w': 0}]}

    See Also:
        :func:`tree_to_dict` gives the names, and :func:`key_get` reads one place.
    """
    if not isinstance(updates, Mapping):
        raise TypeError(f"updates must map names to values, but is {describe(updates)}.")
    rows: list[tuple[Any, FlattenedNode | None]] = []

    def visit(obj: Any, _: object) -> "Branches | None":  # torch.compile cannot trace this |
        level = expand(obj, is_leaf)
        rows.append((obj, level))
        return None if level is None else (level.keys, level.children)

    visit_all(tree, visit)
    outline = Outline([None if level is None else level.keys for _, level in rows])
    values = _by_place(updates, outline, separator)
    nodes: list[Node | None] = []
    leaves = []
    number = 0
    while number < len(rows):
        obj, level = rows[number]
        if number in values or level is None:
            nodes.append(None)
            leaves.append(values.get(number, obj))
            number = outline.ends[number]
        else:
            nodes.append(level.node)
            number += 1
    result: T = from_nodes(nodes).unflatten(leaves)
    return result


def _by_place(updates: Mapping[Any, Any], outline: Outline, separator: str) -> dict[int, Any]:
    """The new values by the number of the node that each replaces."""
    finder, places = Finder(0, outline.branches, separator), []
    for name, value in updates.items():
        found = finder.find(name)
        if type(found) is not Group:
            places.append((found, value))
            continue
        is_flat = isinstance(value, Mapping) and set(value) == set(found)
        parts = value if is_flat else tree_to_dict(value, separator=separator)
        if set(parts) != set(found):
            raise ValueError(
                f"{describe(name)} is the first part of several keys, so its value must have the "
                f"rest of each, {describe([*found])}, but has {describe([*parts])}."
            )
        places += [(found[rest], parts[rest]) for rest in found]
    order = sorted([number for number, _ in places])
    for outer, inner in zip(order, order[1:], strict=False):  # noqa: RUF007
        if inner < outline.ends[outer]:
            raise ValueError(
                f"The updates at {where(outline.path(outer))} and {where(outline.path(inner))} "
                "overlap. Give only one of them."
            )
    return dict(places)
