"""Reading and replacing parts of a tree by dotted name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from .._core.children import expand
from .._core.describe import describe
from .._core.keys import dotted, where
from .._core.nodes import IsLeaf, Node, PyTree
from .._core.places import Outline
from .._core.spec import from_nodes
from .._core.walk import Branches, visit_all
from .paths import tree_leaves_with_path

T = TypeVar("T")


def tree_to_dict(tree: PyTree, *, separator: str = ".", is_leaf: IsLeaf = None) -> dict[str, Any]:
    """Return a flat dict from each leaf's dotted name to the leaf.

    :func:`tree_update` puts any part of it back.

    Raises:
        ValueError: Two leaves would have the same name. The message gives both paths.

    Example:
        >>> pytree.tree_to_dict({"layers": [{"w": 1}, {"w": 2}]})
        {'layers.0.w': 1, 'layers.1.w': 2}
    """
    pairs = tree_leaves_with_path(tree, is_leaf)
    flat: dict[str, Any] = {}
    for path, leaf in pairs:
        name = dotted(path, separator)
        if name in flat:
            first = pairs[list(flat).index(name)][0]
            raise ValueError(
                f"The leaves at {where(first)} and {where(path)} would both be named "
                f"{describe(name)}. Rename a key, or pass another separator."
            )
        flat[name] = leaf
    return flat


def tree_update(
    tree: T, updates: Mapping[Any, Any], *, separator: str = ".", is_leaf: IsLeaf = None
) -> T:
    """Return a copy of a tree with some leaves or subtrees replaced.

    The containers are new, and the leaves that you do not replace are shared with ``tree``.

    Args:
        tree: The tree to start from. It is not changed.
        updates: The new values, by dotted name or by key path.
        separator: What joins the parts of a dotted name.
        is_leaf: Where it returns true, the value is one leaf.

    Raises:
        KeyError: The tree has nothing under a name. The message offers near matches.
        ValueError: A name fits two places, or one update lies inside another.

    Example:
        >>> pytree.tree_update({"layers": [{"w": 1}, {"w": 2}]}, {"layers.1.w": 0})
        {'layers': [{'w': 1}, {'w': 0}]}
    """
    if not isinstance(updates, Mapping):
        raise TypeError(f"updates must map names to values, but is {describe(updates)}.")
    rows: list[tuple[Any, Node | None, Sequence[Any] | None]] = []

    def visit(obj: Any, _: object) -> "Branches | None":  # torch.compile cannot trace this |
        level = expand(obj, is_leaf)
        rows.append((obj, None, None) if level is None else (obj, level.node, level.keys))
        return None if level is None else (level.keys, level.children)

    visit_all(tree, visit)
    outline = Outline([row[2] for row in rows], separator)
    places = [(outline.find(name), value) for name, value in updates.items()]
    order = sorted([index for index, _ in places])
    for outer, inner in zip(order, order[1:], strict=False):  # noqa: RUF007
        if inner < outline.ends[outer]:
            raise ValueError(
                f"The updates at {where(outline.path(outer))} and {where(outline.path(inner))} "
                "overlap. Give only one of them."
            )
    values = dict(places)
    nodes, leaves, index = [], [], 0
    while index < len(rows):
        obj, node, _ = rows[index]
        if index in values:
            obj, node = values[index], None
        if node is None:
            leaves.append(obj)
        nodes.append(node)
        index = outline.ends[index] if node is None else index + 1
    return from_nodes(nodes).unflatten(leaves)  # type: ignore[no-any-return]
