"""Reading and replacing parts of a tree by dotted name."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from .._core.attributes import attributes, set_attributes
from .._core.children import Level, expand
from .._core.compiling import tracing
from .._core.describe import describe
from .._core.keys import dotted, where
from .._core.nodes import IsLeaf, PyTree
from .._core.places import Finder, Group, Outline, near_matches
from .._core.spec import from_nodes
from .._core.tuples import is_namedtuple_instance
from .._core.walk import Branches, visit_all
from .paths import key_get, tree_leaves_with_path

T = TypeVar("T")
Patterns: TypeAlias = str | Iterable[str] | None


def _patterns(given: Patterns) -> list[str]:
    patterns = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"Expected a pattern such as '*.bias' or several, not {describe(given)}.")
    return patterns


def _selected(flat: dict[str, Any], include: Patterns, exclude: Patterns) -> dict[str, Any]:
    from fnmatch import fnmatchcase  # here, to keep `import pytree` quick

    chosen = set(flat) if include is None else set()
    for pattern in _patterns(include):
        names = [name for name in flat if fnmatchcase(name, pattern)]
        if not names:
            # The usual slip is a part of a name, with no star around it.
            wider = f"*{pattern.strip('*')}*"
            part = [name for name in flat if fnmatchcase(name, wider)]
            hint = f" A pattern must fit the whole name, as {describe(wider)} would."
            raise KeyError(
                f"No name matches {describe(pattern)}.{hint if part else ''}"
                + (near_matches(pattern, part or flat) or f" Some names: {describe([*flat][:3])}.")
            )
        chosen.update(names)
    dropped = _patterns(exclude)
    return {
        name: leaf
        for name, leaf in flat.items()
        if name in chosen and not any(fnmatchcase(name, pattern) for pattern in dropped)
    }


def tree_to_dict(
    tree: PyTree,
    *,
    separator: str = ".",
    is_leaf: IsLeaf = None,
    include: Patterns = None,
    exclude: Patterns = None,
) -> dict[str, Any]:
    """Return a flat dict from each leaf's dotted name to the leaf.

    Args:
        tree: Any value. One that is not a registered container is a single leaf.
        separator: What joins the parts of a name.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        include: Keep only the names that match this ``fnmatch`` pattern, or one of several. A
            pattern must fit the whole name, and ``*`` crosses dots.
        exclude: Then leave out the names that match this pattern, or one of several.

    Returns:
        A new dict, from left to right. An empty container has no leaves, and so no entry.

    Raises:
        KeyError: A pattern in ``include`` matches nothing. The message offers near matches.
        ValueError: Two leaves would have the same name. The message gives both paths.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> tree = {"layers": [{"w": 1, "b": 0}, {"w": 2}]}
        >>> pytree.tree_to_dict(tree)
        {'layers.0.w': 1, 'layers.0.b': 0, 'layers.1.w': 2}
        >>> pytree.tree_to_dict(tree, include="*.w", exclude="layers.0.*")
        {'layers.1.w': 2}

    See Also:
        :func:`tree_update` puts any part of it back, and :func:`tree_from_dict` nests it.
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
    return flat if include is None and exclude is None else _selected(flat, include, exclude)


def tree_from_dict(flat: Mapping[str, Any], *, separator: str = ".") -> dict[str, Any]:
    """Return nested dicts for a flat dict of dotted names, such as a ``state_dict``.

    Args:
        flat: Values by dotted name. They are not looked into.
        separator: What joins the parts of a name.

    Returns:
        New dicts with string keys, in the order of ``flat``. A part such as ``"0"`` stays a key.

    Raises:
        TypeError: ``flat`` is not a mapping with string keys.
        ValueError: One name is the first part of another, or the separator is empty.

    Example:
        >>> pytree.tree_from_dict({"fc.weight": 1, "fc.bias": 2, "layers.0.w": 3})
        {'fc': {'weight': 1, 'bias': 2}, 'layers': {'0': {'w': 3}}}

    See Also:
        :func:`tree_to_dict` is the inverse, and :func:`tree_update` fills a tree that has lists
        or classes.
    """
    if not isinstance(flat, Mapping):
        raise TypeError(f"Expected a dict of values by dotted name, not {describe(flat)}.")
    root: dict[str, Any] = {}
    made = {id(root): ""}  # the dicts made here, each with the first name that passed through it
    for name, value in flat.items():
        if not isinstance(name, str):
            raise TypeError(f"A dotted name is a str, but one key is {describe(name)}.")
        node, parts = root, name.split(separator)
        for depth, part in enumerate(parts, 1):
            if part not in node:
                node[part] = value if depth == len(parts) else {}
                made |= {} if depth == len(parts) else {id(node[part]): name}
            elif depth == len(parts) or id(node[part]) not in made:
                other = made.get(id(node[part]), separator.join(parts[:depth]))
                raise ValueError(
                    f"{describe(other)} and {describe(name)} cannot both be nested, as one name "
                    "is the first part of the other. Rename one, or pass another separator."
                )
            node = node[part]
    return root


def tree_update(
    tree: T, updates: Mapping[Any, Any], *, separator: str = ".", is_leaf: IsLeaf = None
) -> T:
    """Return a copy of a tree with some leaves or subtrees replaced.

    The containers are new, and the leaves that you do not replace are shared with ``tree``.
    A ``state_dict`` keeps its ``_metadata``.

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
    rows: list[tuple[Any, Level | None]] = []

    def visit(obj: Any, _: object) -> "Branches | None":  # torch.compile cannot trace this |
        level = expand(obj, is_leaf)
        rows.append((obj, level))
        return None if level is None else (level.keys, level.children)

    visit_all(tree, visit)
    outline = Outline([None if level is None else level.keys for _, level in rows])
    values = _by_place(updates, outline, separator)
    nodes, leaves, with_attributes, number = [], [], [], 0
    while number < len(rows):
        obj, level = (values[number], None) if number in values else rows[number]
        if level is None:
            leaves.append(obj)
        elif (type(obj) is OrderedDict or is_namedtuple_instance(obj)) and not tracing():
            with_attributes += [number] if attributes(obj) else []
        nodes.append(None if level is None else level.node)
        number = outline.ends[number] if level is None else number + 1
    result: T = from_nodes(nodes).unflatten(leaves)
    for number in with_attributes:
        set_attributes(key_get(result, tuple(outline.path(number))), attributes(rows[number][0]))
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
