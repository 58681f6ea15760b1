"""A class as a stored name, and its context as plain values. Reading imports and calls nothing."""

import dataclasses
import enum
import inspect
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from itertools import chain
from typing import Any

from .._core import registry
from .._core.carried import Carried
from .._core.classify import jax_knows
from .._core.describe import describe
from .._core.instances import assemble, attributes, set_attributes
from .._core.nodes import (
    ConstantDef,
    DefaultDictDef,
    NamedTupleDef,
    NodeDef,
    default_name,
    fixed_fields,
)
from .._core.tuples import is_namedtuple_class
from .._objects.containers import ContainerDef
from .._objects.level import jax_definition
from .._text import clip, error_needing_path, name_of
from .attributes import Attributes

BUILTIN_CLASSES = {
    default_name(cls): cls
    for cls in (
        *(bool, int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset),
        *(OrderedDict, defaultdict, deque, Counter),
    )
}
_OTHER_ATTRIBUTES = "__attributes__"  # of a constant, beside its fields
_MAX_NAME_PARTS = 32


class UnknownTypeError(ValueError, NotImplementedError):
    """Stored data names a type that this program does not have. torch raises the second base."""


class UnnamedTypeError(TypeError, NotImplementedError):
    """A type could not be found again by its name. torch raises the second base."""


def is_enum(cls: Any) -> bool:
    """Whether a class is an enum."""
    return isinstance(cls, enum.EnumType)


def definition(cls: Any) -> NodeDef | None:
    """How a class is taken apart for a file: by our registry, torch's or JAX's."""
    nodedef = registry.lookup(cls)
    if nodedef is None and cls not in registry.LEAVES and jax_knows(cls):
        return jax_definition(cls)
    return nodedef


def _already_imported(name: str) -> Any:
    """What a dotted name is in the modules already imported. No `__getattr__` runs."""
    parts = name.replace(":", ".").split(".")[:_MAX_NAME_PARTS]
    for cut in range(len(parts) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(parts[:cut]))
        for part in parts[cut:]:
            found = inspect.getattr_static(found, part, None)
        if issubclass(type(found), type):
            return found
    return None


def find(name: Any, accepts: Callable[[Any], Any]) -> Any:
    """The class of a name, among those that a test accepts."""
    if not isinstance(name, str):
        raise ValueError(f"a type's name must be a string, not {describe(name)}")
    registered = registry.NAMES.get(name) or registry.NAMES.get(name.replace(":", ".")) or []
    for cls in chain(registered[::-1], (source.named(name) for source in registry.SOURCES)):
        if cls is not None and accepts(cls):
            return cls
    cls = _already_imported(name)
    if cls is not None and accepts(cls):
        return cls
    module = name.partition(":")[0] if ":" in name else name.rpartition(".")[0]
    guess = f" (probably {clip(module, 60)!r})" if module else ""
    raise UnknownTypeError(
        f"the type {clip(name, 100)!r} is not registered. Import the module that defines and "
        f"registers it{guess} first"
    )


def stored_name(cls: Any) -> str:
    """The name that a class was registered under, or else its default one."""
    known = registry.NODES.get(cls) or registry.LEAVES.get(cls) or registry.foreign(cls)
    return default_name(cls) if known is None else known.name


def findable_name(cls: Any, accepts: Callable[[Any], Any]) -> str:
    """A name by which `find` gives this class, or one that was defined again in its place."""
    name = stored_name(cls)
    try:
        find(name, accepts)
    except UnknownTypeError:
        raise error_needing_path(
            f"{name_of(cls)} could not be loaded, because nothing is found at {clip(name, 100)!r}. "
            "Define it at the top level of a module, under its own name.",
            UnnamedTypeError,
        ) from None
    return name


def node_name(nodedef: NodeDef) -> str:
    """The name under which a node is stored."""
    if nodedef.type in registry.NODES:
        return registry.NODES[nodedef.type].name
    return findable_name(nodedef.type, definition)


def find_node(name: Any) -> NodeDef:
    """The inverse of `node_name`."""
    nodedef = definition(find(name, definition))
    assert nodedef is not None
    return nodedef


def _dump_namedtuple(nodedef: NodeDef, cls: Any) -> Any:
    return findable_name(cls, is_namedtuple_class)


def _load_namedtuple(nodedef: NodeDef, name: Any) -> Any:
    return find(name, is_namedtuple_class)


def _dump_defaultdict(nodedef: NodeDef, context: Any) -> Any:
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


def _load_defaultdict(nodedef: NodeDef, value: Any) -> Any:
    name = f"{value['default_factory_module']}.{value['default_factory_name']}"
    if name not in BUILTIN_CLASSES and value["default_factory_name"] is not None:
        raise ValueError(f"the default_factory {describe(name)} is not a built-in type")
    return [BUILTIN_CLASSES.get(name), value["dict_context"]]


def _dump_constant(nodedef: NodeDef, obj: Any) -> Any:
    if is_enum(nodedef.type):
        return obj
    if not dataclasses.is_dataclass(obj):
        raise error_needing_path(
            f"The constant {name_of(nodedef.type)} cannot be stored. Register it with "
            "to_dumpable_context and from_dumpable_context, or make it a dataclass."
        )
    fields = {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    others = Attributes({n: v for n, v in attributes(obj).items() if n not in fields})
    if others:
        fields[_OTHER_ATTRIBUTES] = others
    return fields


def _load_constant(nodedef: NodeDef, value: Any) -> Any:
    if is_enum(nodedef.type):
        return value
    names = [field.name for field in dataclasses.fields(nodedef.type)]
    others = value.pop(_OTHER_ATTRIBUTES, {})
    if sorted(names) != sorted(value):
        raise ValueError(f"{name_of(nodedef.type)} has the fields {names}, not {[*value]}")
    return set_attributes(assemble(nodedef.type, value), others)


def _dump_container(nodedef: NodeDef, context: Carried) -> Any:
    return {
        "children": context.children,
        "names": list(context.names),
        "layout": context.layout,
        "attributes": Attributes(context.attributes),
    }


def _load_container(nodedef: NodeDef, value: Any) -> Carried:
    names, layout = value["names"], value["layout"]
    lists = [names, layout.get("array_attributes", []), layout.get("mirrored", [])]
    if any(type(own) is not list for own in (*lists, *layout.get("spread", {}).values())):
        raise ValueError("it is damaged: a container's names are not a list")  # but a huge range
    return Carried(value["children"], tuple(names), layout, value["attributes"])


# By the class of a node's definition. Any other context is plain values as it stands.
_CODINGS: dict[type, tuple[Callable[[NodeDef, Any], Any], Callable[[NodeDef, Any], Any]]] = {
    NamedTupleDef: (_dump_namedtuple, _load_namedtuple),
    DefaultDictDef: (_dump_defaultdict, _load_defaultdict),
    ConstantDef: (_dump_constant, _load_constant),
    ContainerDef: (_dump_container, _load_container),
}


def dumpable(nodedef: NodeDef, context: Any) -> Any:
    """A public context as a value that an `Encoder` may take."""
    if nodedef.to_dumpable is not None:
        return nodedef.to_dumpable(context)
    dump, _ = _CODINGS.get(type(nodedef), (None, None))
    return context if dump is None else dump(nodedef, context)


def undumpable(nodedef: NodeDef, value: Any) -> Any:
    """The inverse of `dumpable`."""
    if nodedef.from_dumpable is not None:
        return nodedef.from_dumpable(value)
    _, load = _CODINGS.get(type(nodedef), (None, None))
    return value if load is None else load(nodedef, value)


def _has_stored_fields(nodedef: NodeDef) -> bool:
    """Whether a stored context names a class's fields, and no constructor would check them."""
    return bool(nodedef.fields) and not nodedef.fields.calls_init and not nodedef.to_dumpable


def storable(nodedef: NodeDef, context: Any) -> Any:
    """`dumpable` for an object's own context. A dataclass's says which children are no fields."""
    value = dumpable(nodedef, nodedef.public_context(context))
    others = array_attributes(nodedef, context)
    if not (others and _has_stored_fields(nodedef)):
        return value
    present, absent, *static = value
    return [present, absent, *(static or [[], []]), others]


def array_attributes(nodedef: NodeDef, context: Any) -> list[str]:
    """The attributes that are children only because they hold arrays."""
    if isinstance(nodedef, ContainerDef):
        return list(context.array_attributes)
    if nodedef.fields:
        names, *_ = context
        return [name for name in names if name not in nodedef.fields.order]
    return []


def read_context(nodedef: NodeDef, value: Any, arity: int) -> Any:
    """The inverse of `storable`."""
    if not _has_stored_fields(nodedef):
        return nodedef.checked_context(undumpable(nodedef, value), arity)
    context = nodedef.checked_context(value[:4], arity)
    others = value[4] if len(value) > 4 and type(value[4]) is list else []
    present, *_ = context
    fields = [name for name in present if name not in others] + [*fixed_fields(context)]
    order = list(nodedef.fields.order)
    if not set(fields) <= set(order) <= {*fields, *present}:
        raise ValueError(f"{name_of(nodedef.type)} has the fields {order}, not {fields}")
    return context
