"""The one walk over live trees, for functions that need to see containers as well as leaves."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from ..nodes import MAX_DEPTH
from . import errors

Branches: TypeAlias = tuple[Sequence[Any] | None, Sequence[Any]]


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
            errors.failed_flatten(error, trail, path, doing)
            raise
        if branches is None:
            yield obj
        else:
            depth = len(trail)
            if depth > 3 and (obj is trail[depth // 2] or depth == MAX_DEPTH):
                errors.too_deep([*trail, obj], path)
            keys, children = branches
            trail.append(obj)
            path.append(None)
            stack.append(zip(keys, children) if keys else enumerate(children))  # noqa: B905 (slow)
        while stack:
            branch = next(stack[-1], None)
            if branch is not None:
                path[-1], obj = branch
                break
            stack.pop()
            trail.pop()
            path.pop()
        else:
            return


def visit_all(tree: Any, visit: Callable[[Any, list[Any]], Branches | None]) -> None:
    """`walk` to the end, for the effects of `visit`."""
    for _ in walk(tree, visit):
        pass
