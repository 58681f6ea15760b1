"""Between a tree and a flat dict of dotted names."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from .._core.flatten import tree_leaves_with_path
from .._core.keys import dotted, where
from .._core.nodes import IsLeaf, PyTree
from .._core.objects import describe
from .places import near_matches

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
