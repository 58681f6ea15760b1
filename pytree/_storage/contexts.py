"""A container as a stored name and a context of plain values, and back."""

import dataclasses
import enum
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from functools import cached_property
from typing import Any

from .._core import registry
from .._core.attributes import assemble
from .._core.children import split
from .._core.describe import describe
from .._core.errors import located
from .._core.node_terms import make_node
from .._core.nodes import Node, NodeDef
from .._core.registry import spec_context
from .._core.tuples import is_namedtuple_class
from .type_names import find, findable_name

_FACTORIES = {
    registry.default_name(cls): cls
    for cls in (
        *(bool, int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset),
        *(OrderedDict, defaultdict, deque, Counter),
    )
}


def is_enum(cls: Any) -> bool:
    """Whether a class is an enum."""
    return isinstance(cls, enum.EnumType)


def _is_node(cls: Any) -> bool:
    return registry.lookup(cls) is not None


def node_name(nodedef: NodeDef) -> str:
    """The name under which a node is stored."""
    if nodedef.type is namedtuple:
        return registry.NODES[namedtuple].name
    if nodedef.type in registry.NODES:
        return nodedef.name
    return findable_name(nodedef.type, _is_node, nodedef.name)


def find_node(name: Any) -> NodeDef:
    """The inverse of `node_name`."""
    return registry.require(find(name, _is_node))


def has_hooks(nodedef: NodeDef) -> bool:
    """Whether `dumpable` changes this type's contexts."""
    return nodedef.type in (defaultdict, namedtuple) or nodedef.to_dumpable is not None


def dumpable(nodedef: NodeDef, context: Any) -> Any:
    """A public context as a value that the codec may take."""
    if nodedef.to_dumpable is not None:
        return nodedef.to_dumpable(context)
    if nodedef.type is namedtuple:
        return findable_name(context, is_namedtuple_class)
    if nodedef.type is defaultdict:
        factory, keys = context
        if factory is not None and factory not in _FACTORIES.values():
            raise located(
                f"The default_factory {describe(factory)} cannot be stored. Use a built-in "
                "type such as int or list, or a plain dict."
            )
        return {
            "default_factory_module": factory and factory.__module__,
            "default_factory_name": factory and factory.__qualname__,
            "dict_context": keys,
        }
    if nodedef.constant and not is_enum(nodedef.type):
        if not dataclasses.is_dataclass(context):
            raise located(
                f"The constant {nodedef.type.__name__} cannot be stored. Register it with "
                "to_dumpable_context and from_dumpable_context, or make it a dataclass."
            )
        return {field.name: getattr(context, field.name) for field in dataclasses.fields(context)}
    return context


def undumpable(nodedef: NodeDef, value: Any) -> Any:
    """The inverse of `dumpable`."""
    if nodedef.from_dumpable is not None:
        return nodedef.from_dumpable(value)
    if nodedef.type is namedtuple:
        return find(value, is_namedtuple_class)
    if nodedef.type is defaultdict:
        name = f"{value['default_factory_module']}.{value['default_factory_name']}"
        if name not in _FACTORIES and value["default_factory_name"] is not None:
            raise ValueError(f"the default_factory {describe(name)} is not a built-in type")
        return [_FACTORIES.get(name), value["dict_context"]]
    if nodedef.constant and not is_enum(nodedef.type):
        names = [field.name for field in dataclasses.fields(nodedef.type)]
        if sorted(names) != sorted(value):
            raise ValueError(f"{nodedef.type.__name__} has the fields {names}, not {[*value]}")
        return assemble(nodedef.type, value)
    return value


def node_dumpable(node: Node, nodedef: NodeDef) -> Any:
    """`dumpable` for a node."""
    return dumpable(nodedef, spec_context(node))


def read_node(nodedef: NodeDef, value: Any, arity: int) -> Node:
    """The inverse of `node_dumpable`."""
    return make_node(nodedef.type, undumpable(nodedef, value), arity)


def not_fields(obj: Any) -> list[str]:
    """A dataclass instance's other attributes, apart from those that its class can supply."""
    names = {field.name for field in dataclasses.fields(obj)} | {"__orig_class__"}
    return [
        name
        for name in getattr(obj, "__dict__", ())
        if name not in names and not isinstance(getattr(type(obj), name, None), cached_property)
    ]


def split_whole(obj: Any, nodedef: NodeDef) -> tuple[Node, list[Any]]:
    """`split`, refusing an object that would come back without some of its attributes."""
    if nodedef.fields is not None and not nodedef.fields.calls_init and (lost := not_fields(obj)):
        raise located(
            f"{type(obj).__name__}.{lost[0]} is not a field, so it would be lost. Declare it as "
            "one, with pytree.field(init=False)."
        )
    return split(obj, nodedef)


def rebuild(node: Node, nodedef: NodeDef, children: list[Any]) -> Any:
    """A stored container. A namedtuple need not be registered, so none of its code may run."""
    if node[0] is namedtuple:
        return tuple.__new__(node[2], children)
    return nodedef.unflatten(children, node[2])
