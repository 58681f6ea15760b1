"""The printer: trees as text that wraps to a width."""

from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from .._arrays import info
from .._core.engine.children import entries
from .._core.engine.spec_text import punctuation
from .._core.engine.walk import Branches, visit_all
from .._core.keys import GetAttrKey
from .._core.nodes import MAX_DEPTH, IsLeaf, Node, NodeDef, PyTree
from .._core.objects import contents, describe, own_text
from .._core.registry import LEAVES, NODES, lookup
from .._text import SCALARS, class_name, clip, error_needing_path, name_of, printable_lines

_INDENT = "  "
_MAX_INDENT = 64  # past this, a deep tree's text would grow with the square of its depth
_MAX_TEXT = 200
_MAX_BITS = 600  # of an integer whose text is within that


def _parts(obj: Any, nodedef: NodeDef | None) -> tuple[Node, Sequence[Any], list[Any]] | str | None:
    """The parts that a value shows, or the text that a hook or an array gives, or neither."""
    cls = type(obj)
    if cls is dict or cls is list or cls is tuple:  # the common case, which needs no key objects
        children = list(obj.values() if cls is dict else obj)
        return (cls, len(children), tuple(obj) if cls is dict else None), (), children
    definition = nodedef or LEAVES.get(cls)
    if definition is not None and definition.pretty is not None:
        shown = definition.pretty(obj)
        if isinstance(shown, str):
            return printable_lines(shown)
        if not isinstance(shown, Mapping):
            raise error_needing_path(
                f"The pretty_fn of {name_of(cls)} must return a str or a mapping, "
                f"not {describe(shown)}."
            )
        keys = [GetAttrKey(str(name)) for name in shown]
        return (cls, len(keys), None), keys, list(shown.values())
    if nodedef is not None and not nodedef.constant:
        return entries(obj, nodedef)
    if info.is_shaped(obj) and not info.is_numpy_scalar(obj):
        return info.array_text(obj)
    if inside := contents(obj):  # the repr of such a value would print the arrays inside it
        own, values = inside
        return (cls, len(own), None), own, values
    return None


class _Printer:
    """Writes the lines of a tree. Each ends with a comma, or opens a container.

    A container is first given a line for each child. If it turns out to fit one line, that takes
    their place.
    """

    def __init__(self, width: int, children: int | None, depth: int | None, is_leaf: IsLeaf):
        self.width, self.is_leaf = width, is_leaf
        self.max_children, self.max_depth = children, depth
        self.plain = {c for c in SCALARS if c is not str and c not in LEAVES and c not in NODES}
        self.lines: list[str] = []
        # For the innermost open container: what stands before each child that is to come, each
        # child's text on one line (a newline if it cannot have one), and the children's indent.
        self.labels, self.texts, self.indent = iter([""]), list[str](), ""
        self.open: dict[int, tuple[Any, ...]] = {}  # by id, with what `close` needs

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        while len(self.open) > len(path):
            self.close()
        label, cls, plain, indent = next(self.labels), type(obj), self.plain, self.indent
        if cls in plain and (cls is not int or obj.bit_length() < _MAX_BITS):
            seen: Any = repr(obj)
        elif id(obj) in self.open:
            seen = f"<cycle: {class_name(obj)}>"
        elif (seen := _parts(obj, nodedef := lookup(cls))) is None:
            seen = own_text(obj) if self.max_children is None else clip(own_text(obj), _MAX_TEXT)
        if isinstance(seen, str):
            self.texts.append(text := label + seen)
            self.lines.append(f"{indent}{text},".replace("\n", "\n" + indent))
            return None
        node, keys, children = seen
        limit = 0 if len(path) == self.max_depth else self.max_children
        opening, labels, closing = punctuation(node, keys, limit)
        is_opaque = nodedef is None or (self.is_leaf is not None and self.is_leaf(obj))
        if is_opaque and not getattr(nodedef or LEAVES.get(cls), "pretty", None):
            opening, closing = "<" + opening, closing + ">"
        frame, more = (len(self.lines), label + opening, closing), []
        self.lines.append(f"{indent}{label}{opening}")
        if len(labels) < len(children):
            children, more = children[:limit], [f"... {len(children) - len(labels):,} more"]
        texts: list[str] = []
        for child in children:  # most need only repr, and a visit to each would be most of the time
            if type(child) not in plain or (type(child) is int and child.bit_length() >= _MAX_BITS):
                break
            texts.append(f"{labels[len(texts)]}{child!r}")
        if len(texts) == len(children) and len(path) < MAX_DEPTH:  # past that, the walk must refuse
            self.end(frame, [], texts + more)
            return None
        self.open[id(obj)] = obj, frame, more, (self.labels, self.texts, indent)
        self.labels, self.texts, self.indent = iter(labels), [], (indent + _INDENT)[:_MAX_INDENT]
        return keys, children

    def close(self) -> None:
        _, (_, frame, more, outer) = self.open.popitem()
        texts, (self.labels, self.texts, self.indent) = self.texts, outer
        self.end(frame, texts, more)

    def end(self, frame: tuple[int, str, str], written: list[str], last: list[str]) -> None:
        """Finish a container, given the texts of the children that have a line and of the rest."""
        (start, opening, closing), indent = frame, self.indent
        line = f"{opening}{', '.join(written + last)}{closing}"
        room = self.width - len(indent) - (indent != "")  # the root has no comma
        if (len(line) <= room and "\n" not in line) or not (written or last):
            self.lines[start:] = [f"{indent}{line},"]
        else:
            inner = (indent + _INDENT)[:_MAX_INDENT]
            self.lines += [f"{inner}{text}," for text in last]
            self.lines.append(f"{indent}{closing.lstrip(',')},")
        self.texts.append(line if len(line) <= self.width else "\n")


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
        >>> pytree.tree_pformat({"w": torch.ones(64, 128), "steps": [1, 2, 3]}, max_children=2)
        "{'w': f32[64,128], 'steps': [1, 2, ... 1 more]}"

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
    """Print what :func:`tree_pformat` returns, to standard output or to ``file``.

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
        >>> state = {"w": torch.ones(4, 2, requires_grad=True), "step": 3}
        >>> pytree.tree_pprint(state, width=40)
        {
          'w': f32[4,2] (requires_grad),
          'step': 3,
        }

    See Also:
        :func:`tree_pformat` returns the text, and :func:`tree_diagram` draws the tree.
    """
    limits = {"width": width, "max_children": max_children, "max_depth": max_depth}
    print(tree_pformat(tree, is_leaf=is_leaf, **limits), file=file)  # type: ignore[arg-type]


def one_line(value: Any) -> str:
    """A value on one short line, with its print hooks, for tables. It never raises."""
    try:
        text = tree_pformat(value, width=10_000, max_children=6, max_depth=2)
    except Exception:
        text = f"<{class_name(value)}>"
    return clip(" ".join(text.split()) if "\n" in text else text, 100)
