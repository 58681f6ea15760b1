"""A tree or a spec as a Mermaid flowchart."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._core.engine.children import child_keys, definition, split
from .._core.engine.errors import add_path
from .._core.engine.spec_text import constant_text, settings
from .._core.keys import MappingKey, label
from .._core.nodes import IsLeaf, Node, type_name
from .._core.registry import spec_keys
from .._core.spec import TreeSpec, as_spec, is_torch_spec
from .._text import clip, printable
from .printer import one_line

# Mermaid refuses more than 500 edges or 50,000 characters, and far fewer are readable.
_MAX_BOXES = 60
_MAX_CHILDREN = 8
_MAX_LABEL = 40


def _quoted(text: str) -> str:
    """A label in which all but letters, digits and spaces are entities, and so only text."""
    text = printable(text)
    escaped = re.sub(r"[^A-Za-z0-9 ]", lambda m: f"#{ord(m[0])};", clip(text, _MAX_LABEL))
    return f'"{escaped if escaped.strip() else "#160;"}"'


# A box's text and, for a container, its number of children, their keys and how to get one.
_Box: TypeAlias = tuple[str, int | None, Sequence[Any], Any]


def _container(node: Node, keys: Sequence[Any], child: Any) -> _Box:
    if (text := constant_text(node)) is not None:
        return text, 0, (), None
    _, arity, _ = node
    return " ".join([type_name(node), *settings(node)]), arity, keys, child


def _shown(node: Node) -> Node:
    """A long sequence cut short, so that no keys are made for children that are not drawn."""
    kind, arity, _ = node
    return (kind, min(arity, _MAX_CHILDREN), None) if kind in (list, tuple) else node


def _spec_box(spec: TreeSpec) -> _Box:
    node = spec._nodes[0]
    if node is None:
        return "*", None, (), None
    return _container(node, spec_keys(_shown(node)), spec.child)


def _tree_box(obj: Any, is_leaf: IsLeaf) -> _Box:
    nodedef = definition(obj, is_leaf)
    if nodedef is None:
        return one_line(obj), None, (), None
    node, children = split(obj, nodedef)
    return _container(node, child_keys(obj, _shown(node), nodedef), children.__getitem__)


class Diagram:
    """What :func:`tree_diagram` returns: Mermaid source that notebooks draw."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __repr__(self) -> str:
        return self._source

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self._source}\n```"


def tree_diagram(tree_or_spec: Any, *, is_leaf: IsLeaf = None) -> Diagram:
    """Draw a tree or a spec. Containers are boxes, and leaves are rounded.

    A large tree is cut from the bottom, with a count of what is left out.

    Args:
        tree_or_spec: Any tree, or one of this package's specs or torch's.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        An object that JupyterLab draws. ``str()`` of it is the Mermaid source.

    Raises:
        TypeError: A flatten function does not return ``(children, context)``.

    Example:
        >>> print(pytree.tree_diagram({"step": 100}))
        flowchart LR
          n0["dict"]
          n1(["100"])
          n0 -->|"step"| n1

    See Also:
        :func:`tree_pprint` shows the same as text.
    """
    is_spec = isinstance(tree_or_spec, TreeSpec) or is_torch_spec(tree_or_spec)
    boxes, edges = [], []
    # FlattenedNode by level, unlike `walk`, so that the few boxes go to the top of the tree.
    queue: deque[tuple[int, Any, tuple[Any, ...], tuple[Any, ...]]] = deque()
    queue.append((0, as_spec(tree_or_spec) if is_spec else tree_or_spec, (), ()))
    total = 1
    while queue:
        number, obj, ancestors, path = queue.popleft()
        try:
            text, size, keys, child = _spec_box(obj) if is_spec else _tree_box(obj, is_leaf)
        except Exception as error:
            add_path(error, path, "drawing the value")
            raise
        keys = keys[:_MAX_CHILDREN]
        if any(obj is ancestor for ancestor in ancestors):
            text, size, keys = f"cycle: {text}", None, ()
        elif keys and total + len(keys) > _MAX_BOXES:
            text, size, keys = f"{text} of {size:,} ...", 0, ()
        # Mermaid's round ends overlap around a very short text, so that gets a circle.
        shape = "[{}]" if size is not None else "([{}])" if len(text) > 2 else "(({}))"
        boxes.append(f"n{number}{shape.format(_quoted(text))}")
        for position, key in enumerate(keys):
            plain = not isinstance(key, MappingKey) or type(key.key) is str
            edge = _quoted(label(key) if plain else one_line(key.key))
            edges.append(f"n{number} -->|{edge}| n{total}")
            queue.append((total, child(position), (*ancestors, obj), (*path, key)))
            total += 1
        if size and size > len(keys):
            edges.append(f"n{number} -.-> n{total}[{_quoted(f'{size - len(keys):,} more')}]")
            total += 1
    return Diagram("\n  ".join(["flowchart LR", *boxes, *edges]))
