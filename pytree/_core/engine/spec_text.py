"""A structure as text, from its nodes alone: no tree is built and no constructor runs."""

from collections import defaultdict

from ..._text import printable
from ..describe import brackets, describe, key_prefix
from ..nodes import Node, Nodes, node_class, preorder, type_name
from ..registry import definition_of, lookup, spec_keys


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
    for step, node in zip(preorder(nodes), nodes, strict=True):
        parts.append((", " if step.position else "") + labels[step.parent][step.position])
        text = "*" if node is None else constant_text(node)
        if node is not None and text is None:
            kind, arity, context = node
            keys = spec_keys(node)
            setting = context[0] if kind is defaultdict else context
            text, closing = brackets(node_class(node), arity, keys, setting)
            extra = ", ".join(settings(node))
            labels[step.number] = [key_prefix(key) for key in keys]
            closings[step.number] = (", " if extra and keys else "") + extra + closing
        parts.append(text or "")
        parts += [closings.pop(number, "") for number in step.closed]
    return "".join(parts)
