"""The printer: trees as text that wraps to a width."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, TextIO, TypeAlias

from .._arrays import info
from .._core.classify import is_array, is_container_class
from .._core.describe import brackets, describe, key_prefix, own_text
from .._core.keys import GetAttrKey, MappingKey, positions
from .._core.nodes import BUILTINS, MAX_DEPTH, IsLeaf, Options, PrettyFn, PyTree
from .._core.registry import LEAVES, lookup
from .._objects.containers import ContainerDef
from .._objects.level import Level, one_level
from .._objects.walk import Visit, walk
from .._text import SCALARS, class_name, clip, error_needing_path, printable_lines

_Shown: TypeAlias = tuple[Sequence[Any], Sequence[Any], int]  # keys, values, and how many in all

_INDENT = "  "
_MAX_INDENTS = 32  # past this, a deep tree's text would grow with the square of its depth
_MAX_TEXT = 200


def first_items(obj: Any, limit: int | None) -> _Shown:
    """The start of a built-in container, in a time that does not grow with the rest of it."""
    if isinstance(obj, dict):
        keys = list(islice(obj, limit))
        return [MappingKey(key) for key in keys], [obj[key] for key in keys], len(obj)
    values = list(islice(obj, limit))
    return positions(len(values)), values, len(obj)


def _call_hook(obj: Any, pretty_fn: PrettyFn) -> _Shown | str:
    shown = pretty_fn(obj)
    if isinstance(shown, str):
        return printable_lines(shown)
    if not isinstance(shown, Mapping):
        raise error_needing_path(
            f"The pretty_fn of {class_name(obj)} must return a str or a mapping, "
            f"not {describe(shown)}."
        )
    return [GetAttrKey(str(name)) for name in shown], list(shown.values()), len(shown)


def _brackets(obj: Any, size: int, keys: Sequence[Any]) -> tuple[str, str]:
    cls = type(obj)
    setting = obj.maxlen if cls is deque else obj.default_factory if cls is defaultdict else None
    return brackets(cls, size, keys, setting)


def _cycle_text(path: list[Any], obj: Any, prefix: str) -> str:
    return f"{prefix}<cycle: {class_name(obj)}>"


class _Printer:
    """Writes the lines of a tree. Each ends with a comma, or opens a container."""

    def __init__(
        self, width: int, max_children: int | None, max_depth: int | None, is_leaf: IsLeaf
    ) -> None:
        self.width = width
        self.max_children = max_children
        self.max_depth = max_depth
        self.is_leaf = is_leaf
        self.lines: list[str] = []

    def _repr(self, obj: Any) -> str:
        return own_text(obj) if self.max_children is None else clip(own_text(obj), _MAX_TEXT)

    def _open(self, obj: Any) -> tuple[_Shown | str, bool]:
        """What to show of a container, or the text of any other value; and whether it is a leaf."""
        cls = type(obj)
        nodedef = lookup(cls)
        definition = nodedef or LEAVES.get(cls)
        if definition is not None and definition.pretty is not None:
            return _call_hook(obj, definition.pretty), False
        is_leaf = nodedef is None or (self.is_leaf is not None and self.is_leaf(obj))
        if cls in BUILTINS:
            return first_items(obj, self.max_children), is_leaf
        if nodedef is None and is_array(obj):
            return info.array_text(obj), is_leaf
        level = None if nodedef is not None and nodedef.constant else one_level(obj)
        if level is None and is_container_class(cls):
            # It is a constant or a registered leaf, whose repr would print the arrays inside.
            level = Level(obj, ContainerDef(cls, Options()), is_registered=False)
        if level is None:
            return self._repr(obj), is_leaf
        keys, values = level.fields()
        return (keys, values, len(values)), is_leaf

    def visit(self, path: list[Any], obj: Any, prefix: str) -> Visit[str | None]:
        """Return a value's text. If it needs a line for each child, add those and return None."""
        shown, is_leaf = self._open(obj)
        if isinstance(shown, str):
            return prefix + shown
        (keys, values, size), depth, lines = shown, len(path), self.lines
        opening, closing = _brackets(obj, size, keys)
        opening, closing = (f"<{opening}", f"{closing}>") if is_leaf else (opening, closing)
        indent, inner = (_INDENT * min(level, _MAX_INDENTS) for level in (depth, depth + 1))
        # Whether it fits is known only at the end, so each child first gets a line of its own.
        start = len(lines)
        lines.append(indent + prefix + opening)
        texts = []
        limit = 0 if depth == self.max_depth else self.max_children
        for key, child in islice(zip(keys, values, strict=True), limit):
            if type(child) in SCALARS and depth < MAX_DEPTH:
                text = key_prefix(key) + self._repr(child)
            else:
                text = yield key, child, key_prefix(key)
            if text is not None:
                lines.append(inner + text.replace("\n", "\n" + inner) + ",")
            texts.append("\n" if text is None else text)
        if len(texts) < size:
            texts.append(f"... {size - len(texts):,} more")
            lines.append(f"{inner}{texts[-1]},")
        line = f"{prefix}{opening}{', '.join(texts)}{closing}"
        room = self.width - len(indent) - bool(depth)  # the root has no comma
        if not texts or (len(line) <= room and "\n" not in line):
            del lines[start:]
            return line
        lines.append(f"{indent}{closing.lstrip(',')},")
        return None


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
    printer = _Printer(width, max_children, max_depth, is_leaf)
    text = walk(printer.visit, tree, "", on_cycle=_cycle_text, doing="printing the value")
    return "\n".join(printer.lines).removesuffix(",") if text is None else text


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
