"""The one walk over live trees, for functions that need to see containers as well as leaves."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .children import key_at
from .errors import place, refuse_depth
from .nodes import MAX_DEPTH

Branches: TypeAlias = tuple[Sequence[Any] | None, Sequence[Any]]


def _keyed(trail: list[Any], path: list[Any]) -> list[Any]:
    steps = zip(trail, path, strict=True)
    return [key_at(obj, step) if type(step) is int else step for obj, step in steps]


def walk(
    tree: Any, visit: Callable[[Any, list[Any]], Branches | None], doing: str = "reading the value"
) -> Iterator[Any]:
    """Call `visit(obj, path)` in pre-order, and yield each object for which it returns None.

    For a container, `visit` returns the keys and the children. `path` changes as the walk goes
    on. A `visit` that has no use for keys may give positions, or None, and finds those in `path`.
    """
    path: list[Any] = []
    trail: list[Any] = []
    stack: list[Iterator[tuple[Any, Any]]] = []
    obj = tree
    while True:
        try:
            branches = visit(obj, path)
        except Exception as error:
            place(error, _keyed(trail, path), doing)
            raise
        if branches is None:
            yield obj
        else:
            depth = len(trail)
            if depth > 3 and (obj is trail[depth // 2] or depth == MAX_DEPTH):
                refuse_depth([*trail, obj], _keyed(trail, path))
            keys, children = branches
            trail.append(obj)
            path.append(None)
            keys = range(len(children)) if keys is None else keys
            stack.append(zip(keys, children))  # noqa: B905 (a keyword is slow)
        while stack and (branch := next(stack[-1], None)) is None:
            stack.pop()
            trail.pop()
            path.pop()
        if not stack or branch is None:
            return
        path[-1], obj = branch


def visit_all(tree: Any, visit: Callable[[Any, list[Any]], Branches | None]) -> None:
    """`walk` to the end, for the effects of `visit`."""
    for _ in walk(tree, visit):
        pass
