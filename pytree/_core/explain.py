"""The words for a failed walk. The engines only say where they stopped, and call these."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NoReturn

from .carried import Carried
from .children import Level, expand, holds_array, key_at
from .compiling import untraced
from .describe import describe
from .errors import place, refuse_depth
from .keys import SequenceKey, where
from .nodes import DICTS, Node, Nodes, dict_keys, node_class, type_name
from .preorder import arities, preorder
from .registry import spec_keys
from .spec_text import settings, structure_text
from .text import clip

AGAINST_SPEC, AGAINST_RESULT = -1, -2


def _look_again(obj: Any) -> Level | None:
    """`expand` for a second look, when the tree may have changed or its functions may fail."""
    try:
        return expand(obj)
    except Exception:
        return None


def path_to(nodes: Nodes, index: int, tree: Any = None) -> list[Any]:
    """The path of `nodes[index]`. The tree, if there is one, supplies custom nodes' keys."""
    found = list(preorder(arities([*nodes[:index], None])))
    steps: list[Any] = []
    while (step := found[index]).depth:
        index = step.parent
        steps.append((nodes[index], step.position))
    path = []
    for node, position in reversed(steps):
        key, (_, arity, _) = spec_keys(node)[position], node
        _, keys, children = _look_again(tree) or (None, (), ())
        if isinstance(key, SequenceKey) and len(keys) == arity:
            key = keys[position]
        try:
            tree = children[keys.index(key)]
        except Exception:  # not there, or a key such as a tensor that will not be compared
            tree = None
        path.append(key)
    return path


def _path_along(trail: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    """The path through a chain of objects, given the position of each in the one before."""
    return [key_at(obj, position) for obj, position in zip(trail, positions, strict=False)]


@untraced(RecursionError)
def too_deep(trail: Sequence[Any], positions: Sequence[int]) -> NoReturn:
    """Refuse a chain of containers that has a repeat in it or is past the limit."""
    refuse_depth(trail, _path_along(trail, positions))


@untraced()
def failed_flatten(error: Exception, trail: Sequence[Any], positions: Sequence[int]) -> None:
    """Locate an error from `is_leaf` or a flatten function, at the end of `trail`."""
    place(error, _path_along(trail, positions), "flattening the value")


@untraced()
def failed_unflatten(error: Exception, nodes: Nodes, index: int) -> None:
    """Locate an error from an unflatten function."""
    place(error, path_to(nodes, index), "rebuilding the node")


@untraced()
def failed_leaf(error: Exception, nodes: Nodes, number: int, tree: Any) -> None:
    """Locate an error from a function that was given leaf `number`."""
    index = [index for index, node in enumerate(nodes) if node is None][number]
    place(error, path_to(nodes, index, tree), "processing the leaf")


@untraced()
def failed_match(error: Exception, nodes: Nodes, index: int, tree: Any, obj: Any) -> None:
    """Locate an error from matching `obj` against `nodes[index]`."""
    path = path_to(nodes, index, tree)
    other = _look_again(obj)
    if other is not None:
        refuse_arrays(error, [nodes[index], other.node], path)
    place(error, path, "matching the value")


@untraced()
def failed_compare(error: Exception, left: Nodes, right: Nodes) -> None:
    """Locate an error from comparing two structures."""
    for index, pair in enumerate(zip(left, right, strict=False)):
        try:
            bool(pair[0] == pair[1])
        except Exception:
            refuse_arrays(error, pair, path_to(left, index))
            return place(error, path_to(left, index), "comparing the contexts")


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


def _some(keys: Sequence[Any]) -> str:
    text = ", ".join([clip(describe(key), 30) for key in keys[:3]])
    return f"{text} and {len(keys) - 3:,} more" if len(keys) > 3 else text


def _names(node: Node) -> Sequence[Any] | None:
    """The keys of a container that is matched by key."""
    kind, _, context = node
    return dict_keys(node) if kind in DICTS else context.names if type(context) is Carried else None


def _holding(node: Node | None, other: Node | None) -> str:
    """What one side of a mismatch holds, in the terms in which it differs from the other."""
    if node is None:
        return "a leaf"
    kind, arity, _ = node
    text = f"{clip(type_name(node), 40)} of size {arity:,}"
    if other is None:
        return text
    keys, theirs = _names(node), _names(other)
    if keys is not None and theirs is not None:
        known = set(theirs)
        if own := [key for key in keys if key not in known]:
            return f"{text}, with {_some(own)}, which the other lacks"
    if type_name(node) == type_name(other):
        cls, other_cls = node_class(node), node_class(other)
        if cls is not other_cls:
            again = ", which defined it twice" if cls.__module__ == other_cls.__module__ else ""
            return f"{text}, a different class of that name (from {cls.__module__}{again})"
        if kind is not namedtuple and (extra := ", ".join(settings(node))):
            return f"{text}, with {extra}"
    return text


@untraced(ValueError)
def mismatch(nodes: Nodes, index: int, tree: Any, obj: Any, names: tuple[str, str]) -> NoReturn:
    """Report that `obj`, somewhere in `tree`, is not what `nodes[index]` calls for."""
    node, found = nodes[index], _look_again(obj)
    other = found.node if found else None
    got = _holding(other, node) if other else f"a leaf, {describe(obj)}"
    raise ValueError(
        f"The structures differ at {where(path_to(nodes, index, tree))}:\n"
        f"  {names[0]}: {clip(_holding(node, other), 140)}\n"
        f"  {names[1]}: {clip(got, 140)}"
    )


def mismatched(nodes: Nodes, index: int, tree: Any, obj: Any, argument: int) -> NoReturn:
    """`mismatch` for `rests[argument]` of a map, or for one of the two cases named above."""
    names = {
        AGAINST_SPEC: ("the spec", "the tree"),
        AGAINST_RESULT: ("the first result", "this result"),
    }
    rest = ("tree 1", f"tree {argument + 2} (rests[{argument}])")
    mismatch(nodes, index, tree, obj, names.get(argument, rest))


@untraced(ValueError)
def miscounted(nodes: Nodes, given: int) -> NoReturn:
    """Refuse to unflatten the wrong number of leaves."""
    spec = clip(f"TreeSpec({structure_text(nodes)})", 200)
    raise ValueError(f"Got {given:,} leaves for a spec that has {nodes.count(None):,}: {spec}")
