"""Registering a class by looking at what its instances hold."""

import enum
import types
from collections import OrderedDict, UserList, defaultdict, deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from .._core import registry
from .._core.carried import Carried
from .._core.nodes import PrettyFn
from .._core.objects import attributes, set_attributes
from .._core.registry import Options, define, unless_namedtuple
from .._text import name_of

C = TypeVar("C", bound=type)

_BASES: tuple[Any, ...] = (OrderedDict, dict, list, tuple, deque, types.SimpleNamespace, object)
_STORES: dict[str, Any] = {cls.__name__: cls for cls in (dict, OrderedDict, list)}
_WRITTEN_IN_C = 1 << 8  # the flag of an immutable type


def is_reachable(cls: type) -> bool:
    """Whether all the state of an instance is in its items and attributes."""
    return (
        not issubclass(cls, enum.Enum)
        and cls is not object
        and not any(
            base.__flags__ & _WRITTEN_IN_C or isinstance(vars(base).get("__new__"), type(len))
            for base in cls.__mro__
            if base not in (*_BASES, defaultdict, Generic)
        )
    )


def _store(obj: Any, own: dict[str, Any]) -> str | None:
    """The attribute in which a mapping or sequence keeps its items, if exactly one does."""
    if isinstance(obj, UserList):
        return "data" if type(own.get("data")) is list else None
    keys = set(obj.keys())
    names = [n for n, v in own.items() if type(v) in (dict, OrderedDict) and v.keys() == keys]
    if len(names) > 1:
        names = [name for name in names if all(own[name][key] is obj[key] for key in keys)]
    return "data" if "data" in names else names[0] if len(names) == 1 else None


def _flatten(base: Any, obj: Any) -> tuple[list[Any], Carried]:
    own = attributes(obj)
    layout: dict[str, Any] = {}
    items: Any = None
    if base in (list, tuple, deque):
        items = list(base.__iter__(obj))
        layout = {"maxlen": obj.maxlen} if base is deque else {}
    elif issubclass(base, dict) and (base.__len__(obj) or not len(obj)):
        items = dict(base.items(obj))
        layout = {"is_own_dict": True} if getattr(obj, "__dict__", None) is obj else {}
    elif isinstance(obj, (Mapping, UserList)) and (name := _store(obj, own)):
        items = own.pop(name)
        layout = {"store": [name, type(items).__name__]}
    if items is None:
        return _flatten_attributes(own)
    if isinstance(items, list):
        return list(items), Carried("positions", (), layout, own)
    # Some mappings offer each item as an attribute too, and those must follow the items.
    if mirrored := [name for name in own if name in items and own[name] is items[name]]:
        layout["mirrored"] = mirrored
    rest = {name: value for name, value in own.items() if name not in mirrored}
    return list(items.values()), Carried("items", tuple(items), layout, rest)


def _flatten_attributes(own: dict[str, Any]) -> tuple[list[Any], Carried]:
    # Double underscores mark a library's bookkeeping. pydantic has further fields in such dicts.
    children, rest, spread = {}, {}, {}
    for name, value in own.items():
        if not (name.startswith("__") and name.endswith("__")):
            children[name] = value
        elif type(value) is dict and all(type(key) is str and key not in own for key in value):
            children.update(value)
            spread[name] = list(value)
        else:
            rest[name] = value
    layout = {"spread": spread} if spread else {}
    return list(children.values()), Carried("attributes", tuple(children), layout, rest)


def _unflatten(cls: type, base: Any, children: Iterable[Any], context: Carried) -> Any:
    layout = context.layout
    own = {n: set(v) if type(v) is set else v for n, v in context.attributes.items()}
    items: Any = list(children)
    if context.children != "positions":
        items = dict(zip(context.names, items, strict=True))
    obj = tuple.__new__(cls, items) if base is tuple else base.__new__(cls)
    if context.children == "attributes":
        for name, names in layout.get("spread", {}).items():
            own[name] = {key: items.pop(key) for key in names}
        own |= items
    elif "store" in layout:
        name, kind = layout["store"]
        own[name] = _STORES[kind](items)
    elif base is deque:
        deque.__init__(obj, items, layout["maxlen"])
    elif base is list:
        list.extend(obj, items)
    elif base is not tuple:
        for key, value in items.items():
            base.__setitem__(obj, key, value)
    if layout.get("is_own_dict"):
        object.__setattr__(obj, "__dict__", obj)
    return set_attributes(obj, own | {name: items[name] for name in layout.get("mirrored", ())})


def register_container(
    cls: C, *, serialized_type_name: str | None = None, pretty_fn: PrettyFn | None = None
) -> C:
    """Make a class that you do not own a container, in one line.

    A mapping, or a subclass of a list or tuple, has its items as children. Its other attributes
    ride along: a map takes them from its first tree, and they do not make two specs unequal.
    Any other object has its attributes as children, be it a dataclass, an attrs class, a pydantic
    model, a ``Namespace`` or a plain object. Rebuilding keeps the class, and runs no constructor
    or validator. Two instances are matched by key, in any order. Subclasses stay leaves. A second
    call for the same class replaces the first.

    Args:
        cls: The class.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        ``cls``, so that this works as a decorator.

    Raises:
        TypeError: ``cls`` is not a class, or keeps its state where Python cannot reach it.
        ValueError: The class was already registered in another way.

    Example:
        >>> @pytree.register_container
        ... class Batch(collections.UserDict):
        ...     pass
        >>> batch = Batch(ids=1, mask=2)
        >>> batch.source = "wiki"
        >>> doubled = pytree.tree_map(lambda x: 2 * x, batch)
        >>> type(doubled).__name__, doubled, doubled.source
        ('Batch', {'ids': 2, 'mask': 4}, 'wiki')

    See Also:
        :func:`tree_summary` finds the classes that need this, and :func:`register_pytree_node`
        lets you choose the children.
    """
    registry.check_options(cls, None)
    # The built-in type that makes and fills an instance, so that no code of the class runs.
    base = next(base for base in _BASES if issubclass(cls, base))

    def flatten_with_keys(obj: Any) -> tuple[list[tuple[Any, Any]], Carried]:
        children, context = _flatten(base, obj)
        return list(zip(context.keys(len(children)), children, strict=True)), context

    functions = partial(_flatten, base), partial(_unflatten, cls, base)
    options = Options(serialized_type_name, pretty=pretty_fn)
    nodedef = define(cls, *functions, options, flatten_with_keys)._replace(
        has_extra_attributes=True
    )
    nodedef = unless_namedtuple(nodedef)
    if nodedef.has_extra_attributes and not is_reachable(cls):
        raise TypeError(
            f"The state of {name_of(cls)} cannot be reached through its items and "
            "attributes. Say how to take it apart and rebuild it:\n"
            f"    pytree.register_pytree_node({name_of(cls)}, "
            "lambda obj: (children, context), lambda children, context: obj)"
        )
    known = registry.NODES.get(cls, nodedef)
    registry.register(
        cls, nodedef, replace=known.has_extra_attributes or known.flatten is nodedef.flatten
    )
    return cls
