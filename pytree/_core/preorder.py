"""Reading a tree that is stored as a flat list in pre-order: a spec's nodes or a file's records."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .nodes import Nodes


class Step(NamedTuple):
    """Where one entry of the list stands in the tree."""

    number: int
    parent: int  # -1 for the root
    position: int  # among its siblings
    depth: int
    closed: list[int]  # the entries whose subtrees end with this one, innermost first


def preorder(sizes: Iterable[int]) -> Iterator[Step]:
    """A step for each entry, given how many children each has."""
    parent, size, position = -1, 0, 0
    above: list[tuple[int, int, int]] = []
    for number, own in enumerate(sizes):
        step = tuple.__new__(Step, (number, parent, position, len(above), []))  # twice as quick
        above.append((parent, size, position + 1))
        parent, size, position = number, own, 0
        while position == size:
            step.closed.append(parent)
            parent, size, position = above.pop()
        yield step


def arities(nodes: Nodes) -> list[int]:
    """How many children each node has."""
    return [arity for _, arity, _ in [node or (None, 0, None) for node in nodes]]


def subtree_end(nodes: Nodes, start: int) -> int:
    """The index just past the subtree that begins at `start`."""
    pending = 1
    while pending:
        _, arity, _ = nodes[start] or (None, 0, None)
        pending += arity - 1
        start += 1
    return start
