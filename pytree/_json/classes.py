"""A container as a stored name and a context of plain values, and back."""

import dataclasses
import enum
import inspect
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from typing import Any

from .._core import registry
from .._core.carried import Carried
from .._core.nodes import Node, NodeDef, fixed_fields
from .._core.objects import assemble, attributes, describe, set_attributes
from .._core.spec import make_node
from .._core.tuples import is_namedtuple_class
from .._text import error_needing_path, name_of
from .leftovers import Leftovers
from .type_names import find, findable_name

BUILTIN_CLASSES = {
    registry.default_name(cls): cls
    for cls in (
        *(bool, int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset),
        *(OrderedDict, defaultdict, deque, Counter),
    )
}


_ATTRIBUTES = "__attributes__"


def is_enum(cls: Any) -> bool:
    """Whether a class is an enum."""
    return isinstance(cls, enum.EnumType)


def is_node(cls: Any) -> bool:
    """Whether a class is a container."""
    return registry.lookup(cls) is not None


def node_name(nodedef: NodeDef) -> str:
    """The name under which a node is stored."""
    if nodedef.type is namedtuple:
        return registry.NODES[namedtuple].name
    if nodedef.type in registry.NODES:
        return nodedef.name
    return findable_name(nodedef.type, is_node, nodedef.name)


def find_node(name: Any) -> NodeDef:
    """The inverse of `node_name`."""
    return registry.require(find(name, is_node))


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
        if factory is not None and factory not in BUILTIN_CLASSES.values():
            raise error_needing_path(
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
            raise error_needing_path(
                f"The constant {name_of(nodedef.type)} cannot be stored. Register it with "
                "to_dumpable_context and from_dumpable_context, or make it a dataclass."
            )
        fields = {field.name: getattr(context, field.name) for field in dataclasses.fields(context)}
        rest = Leftovers({n: v for n, v in attributes(context).items() if n not in fields})
        return fields | ({_ATTRIBUTES: rest} if rest else {})
    if nodedef.has_extra_attributes:
        return vars(context) | {
            "names": list(context.names),
            "attributes": Leftovers(context.attributes),
        }
    return context


def undumpable(nodedef: NodeDef, value: Any) -> Any:
    """The inverse of `dumpable`."""
    if nodedef.from_dumpable is not None:
        return nodedef.from_dumpable(value)
    if nodedef.type is namedtuple:
        return find(value, is_namedtuple_class)
    if nodedef.type is defaultdict:
        name = f"{value['default_factory_module']}.{value['default_factory_name']}"
        if name not in BUILTIN_CLASSES and value["default_factory_name"] is not None:
            raise ValueError(f"the default_factory {describe(name)} is not a built-in type")
        return [BUILTIN_CLASSES.get(name), value["dict_context"]]
    if nodedef.constant and not is_enum(nodedef.type):
        names = [field.name for field in dataclasses.fields(nodedef.type)]
        rest = value.pop(_ATTRIBUTES, {})
        if sorted(names) != sorted(value):
            raise ValueError(f"{name_of(nodedef.type)} has the fields {names}, not {[*value]}")
        return set_attributes(assemble(nodedef.type, value), rest)
    if nodedef.has_extra_attributes:
        return Carried(**value | {"names": tuple(value["names"])})
    return value


def read_node(nodedef: NodeDef, value: Any, arity: int) -> Node:
    """The node for what `dumpable` gave."""
    return make_node(nodedef.type, undumpable(nodedef, value), arity)


def rebuild(node: Node, nodedef: NodeDef, children: list[Any]) -> Any:
    """A stored container. A namedtuple need not be registered, so none of its code may run."""
    kind, _, context = node
    if kind is namedtuple:
        return tuple.__new__(context, children)
    built = nodedef.unflatten(children, context)
    if nodedef.fields is not None and nodedef.fields.calls_init:
        # The constructor has changed these values once already, before they were saved.
        names, *_ = context
        saved = fixed_fields(context) | dict(zip(names, children, strict=True))
        set_attributes(built, {name: saved[name] for name in attributes(built) if name in saved})
    return built


def check_constructor(nodedef: NodeDef) -> None:
    """Refuse a class that is rebuilt by a constructor which needs more than is stored."""
    if nodedef.fields is not None and nodedef.fields.calls_init:
        try:
            inspect.signature(nodedef.type).bind(**dict.fromkeys(nodedef.fields.order))
        except TypeError as error:
            raise error_needing_path(
                f"{name_of(nodedef.type)} could not be loaded, as its constructor does not take "
                f"just its fields ({error}). Register it with pytree.register_container instead."
            ) from None
