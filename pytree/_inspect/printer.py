"""The printer: trees as text that wraps to a width."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TextIO

from .._arrays import facts
from .._core.attributes import SCALARS, contents
from .._core.children import Level, entries
from .._core.describe import describe, own_text
from .._core.errors import located
from .._core.keys import GetAttrKey
from .._core.nodes import MAX_DEPTH, IsLeaf, NodeDef, PyTree
from .._core.registry import LEAVES, NODES, lookup
from .._core.spec_text import punctuation
from .._core.text import class_name, clip, name_of, printable_lines
from .._core.walk import Branches, visit_all

_INDENT = 2
_MAX_INDENT = 64  # past this, a deep tree's text would grow with the square of its depth
_MAX_TEXT = 200


class _Block(NamedTuple):
    """A container before line breaks are chosen."""

    opening: str
    labels: list[str]
    # Each child's text, or its block's number: Python 3.13 frees nested ones by recursion.
    items: list[Any]
    closing: str


def _parts(obj: Any, nodedef: NodeDef | None) -> Level | str | None:
    """The parts that a value shows, or the text that a hook or an array gives, or neither."""
    cls = type(obj)
    if cls is dict or cls is list or cls is tuple:  # the common case, which needs no key objects
        children = list(obj.values() if cls is dict else obj)
        return Level((cls, len(children), tuple(obj) if cls is dict else None), (), children)
    definition = nodedef or LEAVES.get(cls)
    if definition is not None and definition.pretty is not None:
        shown = definition.pretty(obj)
        if isinstance(shown, str):
            return printable_lines(shown)
        if not isinstance(shown, Mapping):
            raise located(
                f"The pretty_fn of {name_of(cls)} must return a str or a mapping, "
                f"not {describe(shown)}."
            )
        keys = [GetAttrKey(str(name)) for name in shown]
        return Level((cls, len(keys), None), keys, list(shown.values()))
    if nodedef is not None and not nodedef.constant:
        return entries(obj, nodedef)
    if facts.is_shaped(obj) and not facts.is_numpy_scalar(obj):
        return facts.array_text(obj)
    inside = contents(obj)  # the repr of such a value would print the arrays inside it
    return inside and Level((cls, len(inside[0]), None), *inside)


def _blocks(
    tree: PyTree, max_children: int | None, max_depth: int | None, is_leaf: IsLeaf
) -> list[_Block]:
    """A block for each container, in pre-order, after one that holds the root."""
    blocks = [_Block("", [""], [None], "")]
    above: dict[int, Any] = {}  # the containers on the way down, by id
    gaps = [(blocks[0].items, iter([0]))]  # their items, and the positions that are still to fill
    plain = {cls for cls in SCALARS if cls is not str and cls not in LEAVES and cls not in NODES}

    def visit(obj: Any, path: list[Any]) -> Branches | None:
        while len(above) > len(path):
            above.popitem()
            gaps.pop()
        (siblings, places), nodedef = gaps[-1], lookup(type(obj))
        seen = f"<cycle: {class_name(obj)}>" if id(obj) in above else _parts(obj, nodedef)
        if seen is None:
            seen = own_text(obj) if max_children is None else clip(own_text(obj), _MAX_TEXT)
        if isinstance(seen, str):
            siblings[next(places)] = seen
            return None
        node, keys, children = seen
        shown = 0 if len(path) == max_depth else max_children
        opening, labels, closing = punctuation(node, keys, shown)
        # Most leaves need only repr, and a visit to each would be most of the time.
        items = [
            repr(x) if type(x) in plain and (type(x) is not int or x.bit_length() < 600) else None
            for x in children[:shown]
        ]
        if len(items) < len(children):
            labels.append("")
            items.append(f"... {len(children) - len(items):,} more")
        is_opaque = nodedef is None or (is_leaf is not None and is_leaf(obj))
        if is_opaque and not getattr(nodedef or LEAVES.get(type(obj)), "pretty", None):
            opening, closing = "<" + opening, closing + ">"
        siblings[next(places)] = len(blocks)
        blocks.append(_Block(opening, labels, items, closing))
        if None not in items and len(path) < MAX_DEPTH:  # past that, the walk must refuse it
            return None
        rest = [position for position, item in enumerate(items) if item is None]
        above[id(obj)] = obj
        gaps.append((items, iter(rest)))
        return [keys[n] for n in rest] if keys else rest, [children[n] for n in rest]

    visit_all(tree, visit)
    return blocks


def _single_lines(blocks: list[_Block], width: int) -> dict[int, str]:
    """The blocks that fit one line."""
    lines: dict[int, str] = {}
    for number in reversed(range(len(blocks))):
        line, labels, items, closing = blocks[number]
        comma = ""
        for label, item in zip(labels, items):  # noqa: B905 (a keyword is slow)
            text = lines.get(item) if type(item) is int else item
            if text is None or len(line := f"{line}{comma}{label}{text}") > width or "\n" in line:
                break
            comma = ", "
        else:
            lines[number] = line + closing
    return lines


def _lay_out(blocks: list[_Block], width: int) -> str:
    single, lines = _single_lines(blocks, width), []
    stack: list[tuple[Iterator[tuple[str, Any]], str]] = [(iter([("", blocks[0].items[0])]), "")]
    while stack:
        indent = " " * min(_INDENT * (len(stack) - 1), _MAX_INDENT)
        comma, newline = "," if len(stack) > 1 else "", "\n" + indent
        for label, item in stack[-1][0]:
            if isinstance(item, str):
                lines.append(f"{indent}{label}{item}{comma}".replace("\n", newline))
                continue
            opening, labels, items, closing = blocks[item]
            text = f"{indent}{label}{single.get(item)}{comma}"
            if item in single and (len(text) <= width or not labels):
                lines.append(text)
                continue
            lines.append(indent + label + opening)
            rows = zip(labels, items, strict=True)
            stack.append((rows, indent + closing.lstrip(",") + comma))
            break
        else:
            lines.append(stack.pop()[1])
    return "\n".join(lines[:-1])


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
    return _lay_out(_blocks(tree, max_children, max_depth, is_leaf), width)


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
