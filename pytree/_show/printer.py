"""The printer: trees as text that wraps to a width."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TextIO

from .._arrays import info
from .._core.engine.children import entries
from .._core.engine.walk import Branches, visit_all
from .._core.keys import GetAttrKey
from .._core.nodes import BUILTINS, IsLeaf, PrettyFn, PyTree
from .._core.objects import Display, describe, display, key_prefix, own_text, plain_display
from .._core.registry import LEAVES, lookup
from .._text import class_name, clip, error_needing_path, printable_lines

_INDENT = "  "
_MAX_INDENT = 64  # past this, a deep tree's text would grow with the square of its depth
_MAX_TEXT = 200


def _hook_display(obj: Any, pretty_fn: PrettyFn, limit: int | None) -> Display | str:
    shown = pretty_fn(obj)
    if isinstance(shown, str):
        return printable_lines(shown)
    if not isinstance(shown, Mapping):
        raise error_needing_path(
            f"The pretty_fn of {class_name(obj)} must return a str or a mapping, "
            f"not {describe(shown)}."
        )
    return display(obj, [GetAttrKey(str(name)) for name in shown], list(shown.values()), limit)


@dataclass
class _OpenContainer:
    """A container whose children are being written."""

    obj: Any
    first_line: int
    opening: str  # with the container's own key
    left_out: list[str]
    closing: str
    # Each child's text on one line, or a newline for a child that cannot have one.
    texts: list[str] = field(default_factory=list)


class _Printer:
    """Writes the lines of a tree. Each ends with a comma, or opens a container.

    A container is first given a line for each child. If it turns out to fit one line, that takes
    their place.
    """

    def __init__(
        self, width: int, max_children: int | None, max_depth: int | None, is_leaf: IsLeaf
    ) -> None:
        self.width = width
        self.max_children = max_children
        self.max_depth = max_depth
        self.is_leaf = is_leaf
        self.lines: list[str] = []
        self.open: list[_OpenContainer] = []
        self.open_ids: set[int] = set()
        self.indent = ""

    def _display(self, obj: Any, limit: int | None) -> Display | str:
        """How a container is written, or the text of any other value."""
        nodedef = lookup(type(obj))
        definition = nodedef or LEAVES.get(type(obj))
        if definition is not None and definition.pretty is not None:
            return _hook_display(obj, definition.pretty, limit)
        if nodedef is None and info.is_shaped(obj) and not info.is_numpy_scalar(obj):
            return info.array_text(obj)
        if nodedef is None or nodedef.constant or type(obj) in BUILTINS:
            shown = plain_display(obj, limit)  # a repr would print the arrays inside
        else:
            _, keys, children = entries(obj, nodedef)
            shown = display(obj, keys, children, limit)
        if shown is None:
            return own_text(obj) if self.max_children is None else clip(own_text(obj), _MAX_TEXT)
        if nodedef is None or (self.is_leaf is not None and self.is_leaf(obj)):
            return shown._replace(opening=f"<{shown.opening}", closing=f"{shown.closing}>")
        return shown

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        while len(self.open) > len(path):
            self.close()
        prefix = key_prefix(path[-1]) if path else ""
        if id(obj) in self.open_ids:
            shown: Display | str = f"<cycle: {class_name(obj)}>"
        else:
            shown = self._display(obj, 0 if len(path) == self.max_depth else self.max_children)
        if isinstance(shown, str):
            self._add_line(prefix + shown)
            return None
        opening = prefix + shown.opening
        start = len(self.lines)
        self.lines.append(self.indent + opening)
        self.open.append(_OpenContainer(obj, start, opening, shown.left_out, shown.closing))
        self.open_ids.add(id(obj))
        self._update_indent()
        return (shown.keys, shown.children) if shown.children else None

    def _update_indent(self) -> None:
        self.indent = _INDENT * min(len(self.open), _MAX_INDENT // len(_INDENT))

    def _add_line(self, text: str) -> None:
        self.lines.append(f"{self.indent}{text},".replace("\n", "\n" + self.indent))
        if self.open:
            self.open[-1].texts.append(text)

    def close(self) -> None:
        """Finish the innermost container."""
        for text in self.open[-1].left_out:
            self._add_line(text)
        container = self.open.pop()
        self.open_ids.remove(id(container.obj))
        self._update_indent()
        line = container.opening + ", ".join(container.texts) + container.closing
        room = self.width - len(self.indent) - bool(self.open)  # the root has no comma
        if (len(line) <= room and "\n" not in line) or not container.texts:
            del self.lines[container.first_line :]
            self._add_line(line)
            return
        self.lines.append(f"{self.indent}{container.closing.lstrip(',')},")
        if self.open:
            self.open[-1].texts.append("\n")


def tree_pformat(
    tree: PyTree,
    *,
    width: int = 88,
    max_children: int | None = 20,
    max_depth: int | None = 10,
    is_leaf: IsLeaf = None,
) -> str:
    """Return a tree as readable text, with arrays written as ``f32[64,128]``.

    No array data is read and no constructor runs. A leaf that only looks like a container is
    put in angle brackets, and a cycle is marked where it closes.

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
    visit_all(tree, printer.visit)
    while printer.open:
        printer.close()
    return "\n".join(printer.lines)[:-1]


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
