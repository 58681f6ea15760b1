"""The words for a failed walk. The engines only say where they stopped, and call these."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from ..._text import class_name, clip, count, listed
from ..describe import describe
from ..keys import SequenceKey, where
from ..nodes import (
    MAX_DEPTH,
    Node,
    Nodes,
    Step,
    node_class,
    preorder,
    type_name,
)
from ..registry import definition_of, spec_keys
from .children import expand, holds_array
from .compiling import untraced
from .spec_text import settings, structure_text

AGAINST_SPEC, AGAINST_RESULT, AS_PREFIX = -1, -2, -3
_SIDES = {
    AGAINST_SPEC: ("the spec", "the tree"),
    AGAINST_RESULT: ("the first result", "this result"),
    AS_PREFIX: ("the tree", "the prefix"),
}


def _look_again(obj: Any, expand: Callable[[Any], Any] = expand) -> Any:
    """`expand` for a second look, when the tree may have changed or its functions may fail."""
    try:
        return expand(obj)
    except Exception:
        return None


def path_to(nodes: Nodes, index: int, tree: Any = None) -> list[Any]:
    """The path of `nodes[index]`. The tree, if there is one, supplies custom nodes' keys."""
    steps: list[Step] = []  # from the root down
    for step in preorder([*nodes[:index], None]):
        steps[step.depth :] = [step]
    path = []
    for step in steps[1:]:
        node: Any = nodes[step.parent]
        _, arity, _ = node
        key = spec_keys(node)[step.position]
        _, keys, children = _look_again(tree) or (None, (), ())
        if isinstance(key, SequenceKey) and len(keys) == arity:
            key = keys[step.position]
        try:
            tree = children[keys.index(key)]
        except Exception:  # not there, or a key such as a tensor that will not be compared
            tree = None
        path.append(key)
    return path


def path_to_leaf(nodes: Nodes, number: int, tree: Any) -> list[Any]:
    """The path of a leaf, given how many leaves come before it."""
    indices = [index for index, node in enumerate(nodes) if node is None]
    return path_to(nodes, indices[number], tree)


def path_along(trail: Sequence[Any], steps: Sequence[Any], expand: Any = expand) -> list[Any]:
    """The path through a chain of objects, given the key or position of each in the one before."""
    path = []
    for obj, step in zip(trail, steps, strict=False):
        if type(step) is int:
            level = _look_again(obj, expand)
            keys = () if level is None else level.keys
            step = keys[step] if step < len(keys) else SequenceKey(step)
        path.append(step)
    return path


@untraced(RecursionError)
def too_deep(trail: Sequence[Any], steps: Sequence[Any]) -> NoReturn:
    """Refuse a chain of containers that has a repeat in it or is past the limit."""
    path = path_along(trail, steps)
    seen: dict[int, int] = {}
    for depth, obj in enumerate(trail):
        first = seen.setdefault(id(obj), depth)
        if first != depth:
            raise RecursionError(
                f"The tree has a cycle: the {class_name(obj)} at {where(path[:depth])} "
                f"is the one at {where(path[:first])}."
            )
    raise RecursionError(f"The tree is deeper than the limit of {MAX_DEPTH:,} at {where(path)}.")


@untraced()
def failed_flatten(
    error: Exception,
    trail: Sequence[Any],
    steps: Sequence[Any],
    doing: str = "flattening the value",
) -> None:
    """Locate an error from `is_leaf`, a flatten function or a visit, at the end of `trail`."""
    add_path(error, path_along(trail, steps), doing)


@untraced()
def failed_unflatten(error: Exception, nodes: Nodes, index: int) -> None:
    """Locate an error from an unflatten function."""
    add_path(error, path_to(nodes, index), "rebuilding the node")


@untraced()
def failed_leaf(error: Exception, nodes: Nodes, number: int, tree: Any) -> None:
    """Locate an error from a function that was given leaf `number`."""
    add_path(error, path_to_leaf(nodes, number, tree), "processing the leaf")


@untraced()
def failed_match(error: Exception, nodes: Nodes, index: int, tree: Any, obj: Any) -> None:
    """Locate an error from matching `obj` against `nodes[index]`."""
    path = path_to(nodes, index, tree)
    other = _look_again(obj)
    if other is not None:
        refuse_arrays(error, [nodes[index], other.node], path)
    add_path(error, path, "matching the value")


@untraced()
def failed_compare(error: Exception, left: Nodes, right: Nodes) -> None:
    """Locate an error from comparing two structures."""
    for index, (node, other) in enumerate(zip(left, right, strict=False)):
        try:
            bool(node == other)
        except Exception:
            refuse_arrays(error, [node, other], path_to(left, index))
            return add_path(error, path_to(left, index), "comparing the contexts")


def refuse_arrays(error: Exception, nodes: Nodes, path: Sequence[Any]) -> None:
    """Name the cause if a comparison failed because a context holds an array."""
    for node in nodes:
        _, _, context = node or (None, 0, None)
        if node is not None and holds_array(context):
            raise ValueError(
                f"At {where(path)}: the context of {clip(type_name(node), 60)} holds an array, so "
                "it cannot be compared. Return the array among the children, or keep it in the "
                "context as a tuple."
            ) from error


def _names(node: Node) -> Sequence[Any] | None:
    """The keys of a container that is matched by key."""
    _, _, context = node
    return definition_of(node).names(context)


def _holding(node: Node | None, other: Node | None) -> str:
    """What one side of a mismatch holds, in the terms in which it differs from the other."""
    if node is None:
        return "a leaf"
    _, arity, _ = node
    text = f"{clip(type_name(node), 40)} of size {arity:,}"
    if other is None:
        return text
    keys, theirs = _names(node), _names(other)
    if keys is not None and theirs is not None:
        known = set(theirs)
        if own := [key for key in keys if key not in known]:
            some = listed(own, 3, lambda key: clip(describe(key), 30))
            return f"{text}, with {some}, which the other lacks"
    if type_name(node) == type_name(other):
        cls, other_cls = node_class(node), node_class(other)
        if cls is not other_cls:
            again = ", which defined it twice" if cls.__module__ == other_cls.__module__ else ""
            return f"{text}, a different class of that name (from {cls.__module__}{again})"
        if extra := ", ".join(settings(node)):
            return f"{text}, with {extra}"
    return text


@untraced(ValueError)
def mismatched(nodes: Nodes, index: int, tree: Any, obj: Any, argument: int) -> NoReturn:
    """Report that `obj`, somewhere in `tree`, is not what `nodes[index]` calls for.

    `tree` is `rests[argument]` of a map, unless `argument` is one of the cases named above.
    """
    node, found = nodes[index], _look_again(obj)
    other = found.node if found else None
    got = _holding(other, node) if other else f"a leaf, {describe(obj)}"
    first, second = _SIDES.get(argument, ("tree 1", f"tree {argument + 2} (rests[{argument}])"))
    raise ValueError(
        f"The structures differ at {where(path_to(nodes, index, tree))}:\n"
        f"  {first}: {clip(_holding(node, other), 140)}\n"
        f"  {second}: {clip(got, 140)}"
    )


@untraced(ValueError)
def miscounted(nodes: Nodes, given: int) -> NoReturn:
    """Refuse to unflatten the wrong number of leaves."""
    spec = clip(f"TreeSpec({structure_text(nodes)})", 200)
    got = count(given, "leaf", "leaves")
    raise ValueError(f"Got {got} for a spec that has {nodes.count(None):,}: {spec}")


@untraced()
def add_path(error: BaseException, path: Sequence[Any], doing: str) -> None:
    """Put the path in the message of our own error, or in a note on anyone else's."""
    with suppress(Exception):  # a key that will not print must not replace the real error
        if vars(error).pop("_wants_path", False):
            error.args = (f"At {where(path)}: {error.args[0]}",)
        else:
            error.add_note(f"while {doing} at {where(path)}")
