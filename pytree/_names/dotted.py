"""Between a tree and a flat dict of dotted names."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, TypeAlias

from .._core.classify import jax_knows
from .._core.describe import describe
from .._core.engine.compiling import run_while_tracing
from .._core.flatten import tree_leaves_with_path
from .._core.keys import dotted, where
from .._core.nodes import IsLeaf, PyTree
from .._core.registry import lookup
from .._objects.level import can_open
from .._text import class_name
from .places import near_matches

Patterns: TypeAlias = str | Iterable[str] | None


def pattern_list(given: Patterns) -> list[str]:
    """One pattern, several or none, as a list."""
    patterns = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"Expected a pattern such as '*.bias' or several, not {describe(given)}.")
    return patterns


def fits(name: str, pattern: str, separator: str = ".") -> bool:
    """Whether a name fits a pattern whole, or lies below a name that does."""
    below = pattern + separator
    # A key may hold a bracket or a star, so a pattern also stands for itself.
    if name == pattern or (separator and name.startswith(below)):
        return True
    if "*" not in pattern and "?" not in pattern and "[" not in pattern:
        return False
    return fnmatchcase(name, pattern) or bool(separator and fnmatchcase(name, below + "*"))


@run_while_tracing
def _matching(names: tuple[str, ...], patterns: tuple[str, ...], separator: str) -> tuple[str, ...]:
    """The names that fit any of some patterns, each of which must fit one."""
    by_part: dict[str, list[str]] = {}
    for name in names if separator and patterns else ():
        for part in set(name.split(separator)):
            by_part.setdefault(part, []).append(name)
    found: list[str] = []
    for pattern in patterns:
        # A name that matches has each of the pattern's literal parts, so few need a look.
        parts = pattern.split(separator) if separator and "[" not in pattern else ()
        literal = [by_part.get(part, []) for part in parts if "*" not in part and "?" not in part]
        own = [name for name in min([names, *literal], key=len) if fits(name, pattern, separator)]
        if not own:
            raise KeyError(_no_match(names, pattern, separator))
        found += own
    return tuple(found)


def _no_match(names: Sequence[str], pattern: str, separator: str) -> str:
    # The usual slip is a part of a name, with no star around it.
    wider = f"*{pattern.strip('*')}*"
    similar = [name for name in names if fits(name, wider, separator)]
    rule = f" A pattern must fit a name from its start, as {describe(wider)} would."
    hint = rule if similar else ""
    offer = near_matches(pattern, similar or names) or f" Some names: {describe([*names[:3]])}."
    return f"No name matches {describe(pattern)}.{hint}{offer}"


def select_names(
    names: Iterable[str], include: Patterns, exclude: Patterns, separator: str = "."
) -> list[str]:
    """The names that the patterns of `tree_to_dict` keep, in their order."""
    names = tuple(names)
    kept = names if include is None else _matching(names, tuple(pattern_list(include)), separator)
    chosen = set(kept) - set(_matching(names, tuple(pattern_list(exclude)), separator))
    return [name for name in names if name in chosen]


def _refuse_closed(tree: Any) -> None:
    """Refuse a root that is one leaf although it holds the arrays that were surely meant."""
    if lookup(type(tree)) is not None:
        return
    if jax_knows(type(tree)):
        fix = 'Call pytree.share_with("jax").'
    elif callable(getattr(type(tree), "state_dict", None)):
        fix = "Pass its .state_dict()."
    elif can_open(type(tree)):
        fix = f"Call pytree.register_container({class_name(tree)})."
    else:
        return
    raise TypeError(f"A {class_name(tree)} is a single leaf, so it has no names inside. {fix}")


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
        tree: A container, such as a ``state_dict``.
        separator: What joins the parts of a name.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        include: Keep only what this name or ``fnmatch`` pattern selects, or one of several. It
            selects each name that it fits whole, and all below that name. ``*`` crosses dots.
        exclude: Then leave out what this name or pattern selects, or one of several.

    Returns:
        A new dict, from left to right. An empty container has no leaves, and so no entry.

    Raises:
        KeyError: A pattern matches nothing. The message offers near matches.
        TypeError: ``tree`` is a module, or another object that hides its content.
        ValueError: Two leaves would have the same name. The message gives both paths.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> tree = {"layers": [{"w": 1, "b": 0}, {"w": 2}]}
        >>> pytree.tree_to_dict(tree)
        {'layers.0.w': 1, 'layers.0.b': 0, 'layers.1.w': 2}
        >>> pytree.tree_to_dict(tree, include="*.w", exclude="layers.0")
        {'layers.1.w': 2}

    See Also:
        :func:`tree_update` puts any part of it back, and :func:`tree_from_dict` nests it.
    """
    if is_leaf is None or not is_leaf(tree):
        _refuse_closed(tree)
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
    if include is None and exclude is None:
        return flat
    return {name: flat[name] for name in select_names(flat, include, exclude, separator)}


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
    for name in flat:
        if not isinstance(name, str):
            raise TypeError(f"A dotted name is a str, but one key is {describe(name)}.")
    paths = [tuple(name.split(separator)) for name in flat]
    for first, second in pairwise(sorted(paths)):
        if second[: len(first)] == first:
            names = " and ".join([describe(separator.join(path)) for path in (first, second)])
            raise ValueError(
                f"{names} cannot both be nested, as one name is the first part of the other. "
                "Rename one, or pass another separator."
            )
    root: dict[str, Any] = {}
    for path, value in zip(paths, flat.values(), strict=True):
        node = root
        for part in path[:-1]:
            node = node.setdefault(part, {})
        node[path[-1]] = value
    return root
