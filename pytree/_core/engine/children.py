"""One level of a tree: taking a container apart, and matching one against a node."""

from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._text import class_name, error_needing_path, name_of
from ..classify import is_array
from ..describe import describe
from ..keys import from_foreign_key
from ..nodes import DICTS, IsLeaf, Node, NodeDef, dict_keys, node_class
from ..registry import lookup


class FlattenedNode(NamedTuple):
    """An opened container."""

    node: Node
    keys: Sequence[Any]
    children: list[Any]


def holds_array(value: Any, depth: int = 4) -> bool:
    """Whether a context is an array or has one near its surface."""
    if is_array(value):
        return True
    if depth == 0 or callable(value):
        return False
    if not isinstance(value, (list, tuple, frozenset, dict)):
        value = getattr(value, "__dict__", ())
    items = value.values() if isinstance(value, dict) else value
    return any(holds_array(item, depth - 1) for item in items)


def check_static(obj: Any, name: str, value: Any) -> None:
    """Refuse a value that a static field cannot hold."""
    problem = None
    if holds_array(value):
        problem = "holds an array. Remove static=True to make it a leaf, or store a tuple"
    else:
        try:
            hash(value)
        except TypeError:
            problem = "is not hashable. Use a tuple, frozenset or frozen dataclass instead"
    if problem:
        raise error_needing_path(
            f"The static field {class_name(obj)}.{name} = {describe(value)} {problem}."
        )


def checked_pair(cls: type, result: Any) -> tuple[list[Any], Any]:
    """What a flatten function returned, as a new list and a context."""
    if isinstance(result, (tuple, list)) and len(result) == 2:
        children = result[0]
        if isinstance(children, (list, tuple)):
            return list(children), result[1]
        # These iterate, but over rows, characters or keys, which is never what was meant.
        mistaken = isinstance(children, (str, bytes, Mapping)) or is_array(children)
        if isinstance(children, Iterable) and not mistaken:
            return list(children), result[1]
    raise error_needing_path(
        f"The flatten function of {name_of(cls)} must return (children, context), such as "
        f"([obj.a, obj.b], None), but it returned {describe(result)}."
    )


def split(obj: Any, nodedef: NodeDef) -> tuple[Node, list[Any]]:
    """A container's node, and its children in a new list."""
    result: Any = nodedef.flatten(obj)
    children, context = checked_pair(type(obj), result) if type(nodedef) is NodeDef else result
    return (nodedef.type, len(children), context), children


def child_keys(obj: Any, node: Node, nodedef: NodeDef) -> Sequence[Any]:
    """The key of each child of a container."""
    if nodedef.flatten_with_keys is None:
        return nodedef.keys(node)
    _, arity, _ = node
    return checked_keys(type(obj), nodedef.flatten_with_keys(obj), arity)


def checked_keys(cls: type, result: Any, arity: int) -> tuple[Any, ...]:
    """The keys in what a keys function returned."""
    # Only the keys are used: torch's dataclasses give another context here than when flattened.
    pairs, _ = checked_pair(cls, result)
    keys = [
        from_foreign_key(pair[0])
        for pair in pairs
        if isinstance(pair, (tuple, list)) and len(pair) == 2
    ]
    if not len(keys) == len(pairs) == arity:
        raise error_needing_path(
            f"The keys function of {name_of(cls)} must return ([(key, child), ...], context) "
            f"with a pair for each of its {arity} children, but gave {describe(pairs)}."
        )
    return tuple(keys)


def definition(obj: Any, is_leaf: IsLeaf = None) -> NodeDef | None:
    """How to take a value apart, or None for a leaf."""
    return None if is_leaf is not None and is_leaf(obj) else lookup(type(obj))


def expand(obj: Any) -> FlattenedNode | None:
    """A registered container's node, keys and children, or None for a leaf."""
    nodedef = lookup(type(obj))
    if nodedef is None:
        return None
    node, children = split(obj, nodedef)
    return FlattenedNode(node, child_keys(obj, node, nodedef), children)


def match(node: Node, obj: Any, nodedef: NodeDef | None) -> Sequence[Any] | None:
    """The children of `obj` in the order of `node`, or None if it is another container.

    As in torch, the three dicts match one another by key, and a deque's maxlen is ignored.
    """
    kind, arity, context = node
    if kind in DICTS:
        if type(obj) not in DICTS or len(obj) != arity:
            return None
        found = [obj[key] for key in dict_keys(node) if key in obj]
        return found if len(found) == arity else None
    if nodedef is None or nodedef.type is not kind:
        return None
    if kind is namedtuple and type(obj) is not node_class(node):
        return None
    other, children = split(obj, nodedef)
    _, size, other_context = other
    if size == arity and (other_context is context or other_context == context):
        return children
    return nodedef.reordered(node, other, children)
