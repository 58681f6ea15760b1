"""Converting between our nodes and torch's TreeSpec."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from .node_terms import make_node, node_terms
from .nodes import Node, Nodes

MODULE = "torch.utils._pytree"

# The one place where the core reaches up: `TreeSpec.to_torch` must share our classes with torch
# first. `_interop.torch_registry` sets it.
share_classes: Callable[[], None] = lambda: None  # noqa: E731


def is_one(spec: Any) -> bool:
    """Whether a value is one of torch's specs."""
    return isinstance(spec, getattr(sys.modules.get(MODULE), "TreeSpec", ()))


def to_nodes(spec: Any) -> Nodes:
    """The nodes of one of torch's specs."""
    constants = getattr(sys.modules[MODULE], "CONSTANT_NODES", ())
    nodes: list[Node | None] = []
    pending = [spec]
    while pending:
        spec = pending.pop()
        context = spec.unflatten([]) if spec.type in constants else spec.context
        nodes.append(None if spec.is_leaf() else make_node(spec.type, context, spec.num_children))
        pending += reversed(spec.children() if hasattr(spec, "children") else spec.children_specs)
    return nodes


def from_nodes(nodes: Nodes) -> Any:
    """The inverse of `to_nodes`."""
    module = importlib.import_module(MODULE)
    share_classes()
    stack, leaf = [], module.tree_structure(0)
    for node in reversed(nodes):
        if node is None:
            stack.append(leaf)
            continue
        kind, context, arity = node_terms(node)
        if kind in getattr(module, "CONSTANT_NODES", ()):
            stack.append(module.tree_structure(context))
        else:
            stack.append(module.TreeSpec(kind, context, [stack.pop() for _ in range(arity)]))
    return stack[0]
