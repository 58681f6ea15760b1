"""The printer: trees as text that wraps to a width."""

from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple, TextIO, TypeAlias

from .._arrays import info
from .._core.classify import is_array, is_container_class
from .._core.describe import brackets, describe, key_prefix, own_text
from .._core.keys import GetAttrKey, MappingKey
from .._core.nodes import BUILTINS, MAX_DEPTH, IsLeaf, Options, PyTree
from .._core.registry import LEAVES, lookup
from .._objects.containers import ContainerDef
from .._objects.level import Level, one_level
from .._objects.walk import Visit, walk
from .._text import SCALARS, class_name, clip, error_needing_path, printable_lines

# A container's brackets, how many children it has, and each shown one's key, label and value.
_Layout: TypeAlias = tuple[str, str, int, list[tuple[Any, str, Any]]]

_MAX_INDENTS = 32  # past this, a deep tree's text would grow with the square of its depth
_MAX_TEXT = 200


def _builtin_layout(obj: Any, limit: int | None) -> _Layout:
    """The common case, quickly: a position stands for each key, and the rest is never read."""
    cls, size = type(obj), len(obj)
    setting = obj.maxlen if cls is deque else obj.default_factory if cls is defaultdict else None
    opening, closing = brackets(cls, size, (), setting)
    if not isinstance(obj, dict):
        return opening, closing, size, [(n, "", x) for n, x in enumerate(islice(obj, limit))]
    children: list[Any] = []
    for key, child in islice(obj.items(), limit):
        label = f"{key!r}: " if type(key) is str else key_prefix(MappingKey(key))
        children.append((len(children), label, child))
    return opening, closing, size, children


def _layout(obj: Any, keys: Any, values: list[Any], limit: int | None) -> _Layout:
    opening, closing = brackets(type(obj), len(values), keys)
    children = [(key, key_prefix(key), x) for key, x in zip(keys[:limit], values, strict=False)]
    return opening, closing, len(values), children


def _hook_layout(obj: Any, shown: Any, limit: int | None) -> _Layout | str:
    """What a `pretty_fn` asked for."""
    if isinstance(shown, str):
        return printable_lines(shown)
    if not isinstance(shown, Mapping):
        raise error_needing_path(
            f"The pretty_fn of {class_name(obj)} must return a str or a mapping, "
            f"not {describe(shown)}."
        )
    return _layout(obj, [GetAttrKey(str(name)) for name in shown], list(shown.values()), limit)


def _open(obj: Any, limit: int | None, is_leaf: IsLeaf) -> _Layout | str | None:
    """How to write a container, the text of an array or a hook, or None for any other value."""
    cls = type(obj)
    nodedef = lookup(cls)
    definition = nodedef or LEAVES.get(cls)
    if definition is not None and definition.pretty is not None:
        return _hook_layout(obj, definition.pretty(obj), limit)
    if cls in BUILTINS:
        layout = _builtin_layout(obj, limit)
    elif nodedef is None and is_array(obj):
        return info.array_text(obj)
    elif not (nodedef and nodedef.constant) and (level := one_level(obj)):
        layout = _layout(obj, *level.fields(), limit)
    elif is_container_class(cls):  # a constant or a registered leaf, whose repr prints arrays
        layout = _layout(obj, *Level(obj, ContainerDef(cls, Options()), False).fields(), limit)
    else:
        return None
    if nodedef is None or (is_leaf is not None and is_leaf(obj)):
        opening, closing, size, children = layout
        return f"<{opening}", f"{closing}>", size, children
    return layout


def _cycle_text(path: list[Any], obj: Any, prefix: str) -> str:
    return f"{prefix}<cycle: {class_name(obj)}>"


class _Lines(NamedTuple):
    """The text of a container that needs a line for each child."""

    pieces: list[Any]  # nested, since to join them at every level would take quadratic time
    joined: str  # on one line, as it may yet fit beside its parent. A newline if it cannot


def _wrapped(opening: str, texts: list[Any], closing: str, depth: int, width: int) -> str | _Lines:
    """A container's text, on one line if that fits."""
    indent, joined = "  " * (depth if depth < _MAX_INDENTS else _MAX_INDENTS), texts
    if _Lines in map(type, texts):
        joined = [text if type(text) is str else text.joined for text in texts]
    line = f"{opening}{', '.join(joined)}{closing}"
    room = width - len(indent) - (depth > 0)  # the root has no comma
    if not texts or (len(line) <= room and "\n" not in line):
        return line
    inner = "\n" + "  " * min(depth + 1, _MAX_INDENTS)
    pieces = [opening]
    for text in texts:
        pieces += inner, text.replace("\n", inner) if type(text) is str else text.pieces, ","
    pieces += "\n", indent, closing.lstrip(",")
    return _Lines(
        ["".join(pieces)] if joined is texts else pieces, line if len(line) <= width else "\n"
    )


def _joined(pieces: list[Any]) -> str:
    """Nested lists of text as one. They are emptied, as Python 3.13 would recurse to free them."""
    texts, pending = [], [pieces]
    while pending:
        piece: Any = pending.pop()
        if type(piece) is str:
            texts.append(piece)
        else:
            pending += piece[::-1]
            piece.clear()
    return "".join(texts)


def tree_pformat(
    tree: PyTree,
    *,
    width: int = 88,
    max_children: int | None = 20,
    max_depth: int | None = 10,
    is_leaf: IsLeaf = None,
) -> str:
    """Return a tree as readable text, with arrays written as ``f32[64,128]``.

    No array data is read and no constructor runs. Any mapping, sequence or record is opened, and
    so are JAX's containers. One that ``tree_flatten`` takes for a leaf is put in angle brackets.
    A cycle is marked where it closes.

    Args:
        tree: Any value.
        width: A container that does not fit this many columns gets a line for each child.
        max_children: How many children of a container to show; the rest are counted. ``None``
            shows them all, and also leaves long reprs whole.
        max_depth: How many levels of containers to open, or ``None`` for all.
        is_leaf: Where it returns true, the value is shown as one leaf.

    Returns:
        The text, with no newline at its end.

    Raises:
        ValueError: A limit is negative.
        TypeError: A ``pretty_fn`` returns neither a string nor a mapping.
        RecursionError: ``max_depth`` is ``None`` and the tree is too deep.

    Example:
        >>> pytree.tree_pformat({"w": np.ones((64, 128)), "steps": [1, 2, 3]}, max_children=2)
        "{'w': f64[64,128], 'steps': [1, 2, ... 1 more]}"

    See Also:
        :func:`tree_pprint` prints it, and :func:`tree_summary` adds sizes.
    """
    for name, limit in (("width", width), ("max_children", max_children), ("max_depth", max_depth)):
        if limit is not None and limit < 0:
            raise ValueError(f"{name} cannot be negative, but is {limit}.")
    leaf_text = own_text if max_children is None else lambda obj: clip(own_text(obj), _MAX_TEXT)

    def visit(path: list[Any], obj: Any, prefix: str) -> "Visit[Any]":
        depth = len(path)
        layout = _open(obj, 0 if depth == max_depth else max_children, is_leaf)
        if not isinstance(layout, tuple):
            return prefix + (leaf_text(obj) if layout is None else layout)
        opening, closing, size, children = layout
        texts = []
        for key, label, child in children:
            is_quick = type(child) in SCALARS and depth < MAX_DEPTH  # there the walk must refuse
            texts.append(label + leaf_text(child) if is_quick else (yield key, child, label))
        if len(texts) < size:
            texts.append(f"... {size - len(texts):,} more")
        return _wrapped(prefix + opening, texts, closing, depth, width)

    text = walk(visit, tree, "", on_cycle=_cycle_text, doing="printing the value")
    return text if isinstance(text, str) else _joined(text.pieces)


def tree_pprint(
    tree: PyTree,
    *,
    width: int = 88,
    max_children: int | None = 20,
    max_depth: int | None = 10,
    is_leaf: IsLeaf = None,
    file: TextIO | None = None,
) -> None:
    """Print a tree, with each array as its dtype and shape, such as ``f32[64,128]``.

    Args:
        tree: Any value.
        width: A container that does not fit this many columns gets a line for each child.
        max_children: How many children of a container to show; the rest are counted. ``None``
            shows them all, and also leaves long reprs whole.
        max_depth: How many levels of containers to open, or ``None`` for all.
        is_leaf: Where it returns true, the value is shown as one leaf.
        file: Where to write. By default, that is standard output.

    Raises:
        ValueError: A limit is negative.
        TypeError: A ``pretty_fn`` returns neither a string nor a mapping.
        RecursionError: ``max_depth`` is ``None`` and the tree is too deep.

    Example:
        >>> state = {"w": np.ones((4, 2), np.float32), "step": 3}
        >>> pytree.tree_pprint(state, width=20)
        {
          'w': f32[4,2],
          'step': 3,
        }

    See Also:
        :func:`tree_pformat` returns the text, and :func:`tree_diagram` draws the tree.
    """
    text = tree_pformat(
        tree, width=width, max_children=max_children, max_depth=max_depth, is_leaf=is_leaf
    )
    print(text, file=file)


def one_line(value: Any) -> str:
    """A value on one short line, with its print hooks, for tables. It never raises."""
    try:
        text = tree_pformat(value, width=10_000, max_children=6, max_depth=2)
    except Exception:
        text = f"<{class_name(value)}>"
    return clip(" ".join(text.split()) if "\n" in text else text, 100)
