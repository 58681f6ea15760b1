"""A tree or a spec as a picture: a Mermaid flowchart for notebooks, and text for terminals."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .._core.engine.errors import add_path
from .._core.engine.spec_text import constant_text, settings
from .._core.keys import KeyPath, MappingKey, label, positions
from .._core.nodes import IsLeaf, Node, type_name
from .._core.registry import spec_keys
from .._core.spec import TreeSpec, as_spec, is_torch_spec
from .._objects.level import one_level
from .._text import class_name, clip, printable
from .printer import one_line

# A box's text, its size (None for a leaf), and at least its first keys and children.
_Contents: TypeAlias = tuple[str, int | None, Sequence[Any], Sequence[Any]]

# Mermaid refuses more than 500 edges or 50,000 characters, and far fewer are readable.
_MAX_BOXES = 60
_MAX_CHILDREN = 8
_MAX_LABEL = 40


@dataclass
class _Box:
    """One value in the picture, with those of its children that are drawn."""

    text: str = ""
    is_leaf: bool = False
    children: list[tuple[str, "_Box"]] = field(default_factory=list)
    num_left_out: int = 0


def _title(node: Node) -> str:
    return constant_text(node) or " ".join([type_name(node), *settings(node)])


def _spec_contents(spec: TreeSpec) -> _Contents:
    node = spec._nodes[0]
    if node is None:
        return "*", None, (), ()
    children = [spec.child(n) for n in range(min(spec.num_children, _MAX_CHILDREN))]
    return _title(node), spec.num_children, spec_keys(node), children


def _tree_contents(obj: Any, is_leaf: IsLeaf) -> _Contents:
    level = one_level(obj, is_leaf)
    if level is None:
        return one_line(obj), None, (), ()
    title = _title(level.node) if level.is_registered else f"<{class_name(obj)}>"
    size = len(level.children)
    if type(obj) in (list, tuple, deque):  # a key for each of a million items would take seconds
        return title, size, positions(min(size, _MAX_CHILDREN)), level.children
    return title, size, level.keys, level.children


def _lay_out(tree: Any, contents_of: Callable[[Any], _Contents]) -> _Box:
    """Choose what to draw. It goes level by level, so that the few boxes go to the top."""
    root = _Box()
    num_boxes = 1
    queue: list[tuple[_Box, Any, tuple[Any, ...], KeyPath]] = [(root, tree, (), ())]
    for box, obj, ancestors, path in queue:
        try:
            box.text, size, keys, children = contents_of(obj)
        except Exception as error:
            add_path(error, path, "drawing the value")
            raise
        if size is None:
            box.is_leaf = True
        elif any(obj is ancestor for ancestor in ancestors):
            box.text, box.is_leaf = f"cycle: {box.text}", True
        elif size and num_boxes + min(size, _MAX_CHILDREN) > _MAX_BOXES:
            box.text += f" of {size:,} ..."
        else:
            for key, child in zip(keys[:_MAX_CHILDREN], children, strict=False):
                is_value = isinstance(key, MappingKey) and type(key.key) is not str
                below = _Box()
                box.children.append((one_line(key.key) if is_value else label(key), below))
                queue.append((below, child, (*ancestors, obj), (*path, key)))
            box.num_left_out = size - len(box.children)
            num_boxes += len(box.children) + bool(box.num_left_out)
    return root


def _short(text: str) -> str:
    return clip(printable(text), _MAX_LABEL)


def _quoted(text: str) -> str:
    """A label in which all but letters, digits and spaces are entities, and so only text."""
    escaped = re.sub(r"[^A-Za-z0-9 ]", lambda match: f"#{ord(match[0])};", _short(text))
    return f'"{escaped}"' if escaped.strip() else '"#160;"'


def _shape(box: _Box) -> str:
    text = _quoted(box.text)
    if not box.is_leaf:
        return f"[{text}]"
    # Mermaid's round ends overlap around a very short text, so that gets a circle.
    return f"([{text}])" if len(box.text) > 2 else f"(({text}))"


def _branches(box: _Box, indent: str = "") -> Iterator[str]:
    """The lines of text below a box. They are ASCII, which every terminal and log can take."""
    for position, (key, child) in enumerate(box.children, start=1):
        is_last = position == len(box.children) and not box.num_left_out
        branch = "`-- " if is_last else "|-- "
        yield f"{indent}{branch}{_short(key)}: {_short(child.text)}"
        yield from _branches(child, indent + ("    " if is_last else "|   "))
    if box.num_left_out:
        yield f"{indent}`-- ... {box.num_left_out:,} more"


class Diagram:
    """What :func:`tree_diagram` returns: notebooks draw it, and elsewhere it prints as text."""

    def __init__(self, root: _Box) -> None:
        self._root = root

    def to_mermaid(self) -> str:
        """The source of a Mermaid flowchart."""
        boxes = [self._root]
        edges = []
        for number, box in enumerate(boxes):  # the list grows as the loop goes
            for key, child in box.children:
                edges.append(f"n{number} -->|{_quoted(key)}| n{len(boxes)}")
                boxes.append(child)
            if box.num_left_out:
                edges.append(f"n{number} -.-> n{len(boxes)}")
                boxes.append(_Box(f"{box.num_left_out:,} more"))
        shapes = [f"n{number}{_shape(box)}" for number, box in enumerate(boxes)]
        return "\n  ".join(["flowchart LR", *shapes, *edges])

    def __repr__(self) -> str:
        return "\n".join([_short(self._root.text), *_branches(self._root)])

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.to_mermaid()}\n```"


def tree_diagram(tree_or_spec: Any, *, is_leaf: IsLeaf = None) -> Diagram:
    """Draw a tree or a spec, as a picture in a notebook and as text in a terminal.

    In the picture, containers are boxes and leaves are rounded. A container that ``tree_flatten``
    takes for a leaf is named in angle brackets. A large tree is cut from the bottom, with a count
    of what is left out.

    Args:
        tree_or_spec: Any tree, or one of this package's specs or torch's.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        An object that JupyterLab draws and ``print`` shows as text. Its ``to_mermaid()`` returns
        the picture's Mermaid source, for a Markdown file.

    Raises:
        TypeError: A flatten function does not return ``(children, context)``.

    Example:
        >>> print(pytree.tree_diagram({"layers": [np.ones((8, 2)), np.ones(2)], "step": 100}))
        dict
        |-- layers: list
        |   |-- 0: f64[8,2]
        |   `-- 1: f64[2]
        `-- step: 100

    See Also:
        :func:`tree_pprint` prints a tree in Python's own syntax.
    """
    if isinstance(tree_or_spec, TreeSpec) or is_torch_spec(tree_or_spec):
        return Diagram(_lay_out(as_spec(tree_or_spec), _spec_contents))
    return Diagram(_lay_out(tree_or_spec, lambda obj: _tree_contents(obj, is_leaf)))
