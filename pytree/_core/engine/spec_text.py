"""A structure as text, from its nodes alone: no tree is built and no constructor runs."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from ..._text import printable
from ..keys import MappingKey
from ..nodes import DICTS, Node, Nodes, arities, dict_keys, preorder, type_name
from ..objects import describe, prefix
from ..registry import definition_of, lookup, spec_keys


def punctuation(
    node: Node, keys: Sequence[Any] | None, shown: int | None = None
) -> tuple[str, list[str], str]:
    """What comes before a container's children, before each of the first `shown`, and after them.

    `keys` may be None for the built-in containers other than namedtuples.
    """
    kind, arity, context = node
    if kind in DICTS:
        labels = []
        for key in dict_keys(node)[:shown]:
            labels.append(f"{key!r}: " if type(key) is str else prefix(MappingKey(key)))
        if kind is defaultdict:
            factory, _ = context
            name = printable(str(getattr(factory, "__name__", factory)))
            return f"defaultdict({name}, {{", labels, "})"
        return ("{", labels, "}") if kind is dict else ("OrderedDict({", labels, "})")
    if kind is list or kind is tuple or kind is deque:
        labels = [""] * (arity if shown is None else min(arity, shown))
        if kind is deque:
            return "deque([", labels, "])" if context is None else f"], maxlen={context})"
        return ("[", labels, "]") if kind is list else ("(", labels, ",)" if arity == 1 else ")")
    labels = [prefix(key) for key in (keys or ())[:shown]]
    if keys and isinstance(keys[0], MappingKey):
        return f"{type_name(node)}({{", labels, "})"
    return f"{type_name(node)}(", labels, ")"


def settings(node: Node) -> list[str]:
    """What a custom node holds besides its children, as `name=value` texts."""
    _, _, context = node
    items = definition_of(node).static_items(context)
    return [f"{printable(name)}={describe(value)}" for name, value in items.items()]


def constant_text(node: Node) -> str | None:
    """How a constant prints, or None for any other node."""
    kind, arity, value = node
    nodedef = lookup(kind)
    if nodedef is None or not nodedef.constant or arity:
        return None
    shown = nodedef.pretty and nodedef.pretty(value)
    if isinstance(shown, dict):
        fields = [f"{name}={describe(item)}" for name, item in shown.items()]
        shown = f"{type_name(node)}({', '.join(fields)})"
    return printable(shown) if isinstance(shown, str) else describe(value)


def structure_text(nodes: Nodes) -> str:
    """A structure as Python would write the tree, with `*` for each leaf."""
    parts = []
    labels: dict[int, list[str]] = {-1: [""]}
    closings: dict[int, str] = {}
    for step, node in zip(preorder(arities(nodes)), nodes, strict=True):
        parts.append((", " if step.position else "") + labels[step.parent][step.position])
        if node is None or (text := constant_text(node)) is not None:
            parts.append("*" if node is None else text or "")
        else:
            opening, own, closing = punctuation(node, spec_keys(node))
            extra = ", ".join(settings(node))
            labels[step.number] = own
            closings[step.number] = (", " if extra and own else "") + extra + closing
            parts.append(opening)
        parts += [closings.pop(number, "") for number in step.closed]
    return "".join(parts)
