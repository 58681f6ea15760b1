"""The one driver of recursive walks. It alone knows of depth, cycles and shared objects."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from .._core.engine import errors
from .._core.engine.compiling import tracing, untraced
from .._core.nodes import MAX_DEPTH
from .level import one_level

R = TypeVar("R")
Visit: TypeAlias = Generator[tuple[Any, ...], Any, R]


def walk(
    visit: Callable[..., Visit[R]],
    *arguments: Any,
    once: bool = False,
    on_cycle: Callable[..., R] | None = None,
    doing: str = "reading the value",
    above: Callable[[], list[Any]] = list,
) -> R:
    """Run a recursive function, with no use of Python's stack, and return its result.

    Args:
        visit: A generator function of `(path, obj, *others)`. For the result of a child it writes
            `yield key, child, *others`. `path` changes as the walk goes on. A visit that has no
            use for paths may give a child's position as its key.
        *arguments: The root, and whatever else `visit` takes.
        once: Give the first result again when the very same arguments come again.
        on_cycle: Gives the result for an object that is its own ancestor, in place of an error.
        doing: What an error's note says that the walk was doing.
        above: Gives the path of the root, for an error.
    """
    is_traced = tracing()  # then `id` would tie the graph to these very objects
    path: list[Any] = []
    trail: list[Any] = []
    open_ids: set[int] = set()
    stack: list[tuple[Visit[R], Any, Any]] = []
    results: dict[Any, tuple[Any, Any]] = {}  # each with its arguments, which keeps their ids
    while True:
        obj, result = arguments[0], None
        ids = tuple(map(id, arguments)) if once and not is_traced else None
        if ids is not None and ids in results:
            result, _ = results[ids]
        elif not (any([obj is x for x in trail]) if is_traced else id(obj) in open_ids):  # noqa: C419
            stack.append((visit(path, *arguments), ids, arguments))
            trail.append(obj)
            open_ids.add(0 if is_traced else id(obj))
        elif on_cycle is not None:
            result = on_cycle(path, *arguments)
        else:
            _refuse([*trail, obj], path)
        while True:
            if len(path) == len(stack):
                path.pop()
            generator, ids, arguments = stack[-1]
            try:
                request = generator.send(result)
                break
            except StopIteration as stop:
                result = stop.args[0] if stop.args else None  # a trace cannot read `value`
            except Exception as error:
                _locate(error, trail, path, doing, above)
                raise
            stack.pop()
            obj = trail.pop()
            open_ids.discard(0 if is_traced else id(obj))
            if not stack:
                return result  # type: ignore[return-value]
            if ids is not None:
                results[ids] = result, arguments
        if len(path) == MAX_DEPTH:
            _refuse(trail, path)
        path.append(request[0])
        arguments = request[1:]


@untraced(RecursionError)
def _refuse(trail: list[Any], path: list[Any]) -> None:
    errors.too_deep(trail, errors.path_along(trail, path, one_level))


@untraced()
def _locate(error: Exception, trail: list[Any], path: list[Any], doing: str, above: Any) -> None:
    errors.add_path(error, above() + errors.path_along(trail, path, one_level), doing)
