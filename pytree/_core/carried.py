"""Taking any mapping, sequence or record apart, and putting it together again.

This is how `register_container` and the selectors open a class. No code of the class runs.
Pickled specs name this module.
"""

import gc
import types
from collections import OrderedDict, UserList, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal

from .._arrays.libraries import loaded
from .._text import SCALARS, error_needing_path, name_of
from .copying import Entangled, attach, detach, is_entangled, is_function
from .engine.compiling import ByIdentity, tracing
from .keys import GetAttrKey, MappingKey, positions
from .nodes import Context, Node, NodeDef, Options
from .objects import (
    add_items,
    attributes,
    builtin_base,
    builtin_items,
    cached_hashes,
    contents,
    held_values,
    is_array,
    is_data_class,
    is_reachable,
    same_value,
    set_attributes,
)
from .registry import LEAVES, lookup

_STORES: dict[str, Any] = {cls.__name__: cls for cls in (dict, OrderedDict, list)}
_FIELDS_SET = "__pydantic_fields_set__"


class Carried:
    """The context of a `ContainerDef`. Two are equal if their children have the same keys.

    Args:
        children: What the children are.
        names: Their keys or attribute names, and nothing for positions.
        layout: Where the object keeps them, as plain data.
        attributes: The attributes that are not children.
    """

    __slots__ = ("__dict__", "defaults")  # the slot stays out of vars(), and so out of files
    defaults: dict[str, Any]  # of a pydantic model: the values of the fields that are not set

    def __init__(
        self,
        children: Literal["items", "positions", "attributes"],
        names: tuple[Any, ...],
        layout: dict[str, Any],
        attributes: dict[str, Any],
    ) -> None:
        self.children = children
        self.names = names
        self.layout = layout
        self.attributes = attributes

    @property
    def array_attributes(self) -> Sequence[str]:
        """The attributes that hold arrays. They are children too, and follow the items."""
        return self.layout.get("array_attributes", ())  # type: ignore[no-any-return]

    def keys(self, arity: int) -> list[Any]:
        """The key of each child."""
        last = [GetAttrKey(name) for name in self.array_attributes]
        if self.children == "positions":
            return positions(max(arity - len(last), 0)) + last
        kind = MappingKey if self.children == "items" else GetAttrKey
        return [*[kind(name) for name in self.names], *last]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Carried)
            and self.children == other.children
            and self.names == other.names
            and self.array_attributes == other.array_attributes
        )

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"{self.children} {list(self.names)}" if self.names else self.children


def public(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that are not children, less a library's bookkeeping."""
    return {name: value for name, value in attributes.items() if not name.startswith("__")}


def can_open(cls: type) -> bool:
    """Whether a selector looks inside the instances of a class."""
    nodedef = lookup(cls)
    if nodedef is not None:
        return not nodedef.constant
    return is_data_class(cls) and cls not in LEAVES


def way_to_array(value: Any, reads_lazy: bool = False) -> list[Any]:
    """The first array in a value, and then all that holds it. Empty if there is none."""
    pending, parents = [(value, None)], ByIdentity()
    while pending:
        obj, parent = pending.pop()
        if is_array(obj) or (reads_lazy and gives_arrays(obj)):
            way = [obj]
            while parent is not None:
                way.append(parent)
                parent = parents[parent]
            return way
        if can_open(type(obj)) and obj not in parents:
            parents[obj] = parent
            is_readable = builtin_base(type(obj)) is not object or is_reachable(type(obj))
            parts = held_values(obj) if is_readable else gc.get_referents(obj)
            pending += [(part, obj) for part in parts]
    return []


def has_array_inside(value: Any) -> bool:
    """Whether a value is an array, or holds one now."""
    return len(way_to_array(value)) > 0


def gives_arrays(obj: Any) -> bool:
    """Whether a mapping holds no array, yet gives one for its first key, as an open .npz does."""
    cls = type(obj)
    if cls is dict or tracing() or not issubclass(cls, Mapping) or lookup(cls) or cls in LEAVES:
        return False
    return any(is_array(obj[key]) for key in islice(obj, 1)) and not has_array_inside(obj)


def split_attributes(
    obj: Any, values: dict[str, Any], children: list[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of what an object has beside its children: what holds arrays, and the rest, detached."""
    if all(type(value) in SCALARS for value in values.values()):
        return {}, values
    arrays = {name: value for name, value in values.items() if has_array_inside(value)}
    rest = {name: value for name, value in values.items() if name not in arrays}
    rebuilt = [*children, *arrays.values()]
    tangled = [name for name in arrays if _holds_stale_part(arrays[name], obj, rebuilt)]
    return arrays, detach(obj, rest, rebuilt) | dict.fromkeys(tangled, Entangled())


def _holds_stale_part(child: Any, obj: Any, rebuilt: list[Any]) -> bool:
    """`is_entangled` for a child. Only a function is not to use the others, as any may be tied."""
    return is_entangled(child, obj, rebuilt if is_function(child) else [])


def by_key(
    keys: Sequence[Any],
    other_keys: Sequence[Any],
    children: list[Any],
    own: dict[str, Any],
    others: dict[str, Any],
) -> list[Any] | None:
    """Another container's children in the order of `keys`, or None if it has other keys.

    `own` and `others` are the attributes that are not children. One may be a child on one side
    only, as when the other side has the shapes of its arrays. No array is passed over, though.
    """
    found = dict(zip(other_keys, children, strict=True))
    for key in keys:
        if type(key) is GetAttrKey and key not in found and key.name in others:
            found[key] = others[key.name]
    for key in map(GetAttrKey, own):
        if key in found and not has_array_inside(found[key]):
            del found[key]
    if len(found) != len(keys) or not all(key in found for key in keys):
        return None
    return [found[key] for key in keys]


def _store(obj: Any, own: dict[str, Any]) -> str | None:
    """The attribute in which a mapping or sequence keeps its items, if exactly one does."""
    if isinstance(obj, UserList):
        return "data" if type(own.get("data")) is list else None
    keys = set(obj.keys())
    names = [n for n, v in own.items() if type(v) in (dict, OrderedDict) and set(v) == keys]
    if len(names) > 1:
        names = [name for name in names if all(own[name][key] is obj[key] for key in keys)]
    if "data" in names:
        return "data"
    return names[0] if len(names) == 1 else None


def _is_setting(value: Any) -> bool:
    """Whether a value only says how arrays are made. torch.export takes no such leaf."""
    return isinstance(value, (type, loaded("torch", "dtype"), loaded("torch", "device")))


def _only_refers_back(value: Any, obj: Any, rebuilt: list[Any]) -> bool:
    """Whether a value is a reference to the object, such as a bound method, or a list of them."""
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value
        return all(_is_reference(item, obj, rebuilt) for item in items)
    return _is_reference(value, obj, rebuilt)


def _is_reference(value: Any, obj: Any, rebuilt: list[Any]) -> bool:
    return not can_open(type(value)) and _holds_stale_part(value, obj, rebuilt)


class ContainerDef(NodeDef):
    """A mapping or a sequence has its items as children, and any other object its attributes."""

    def __init__(self, cls: type, options: Options) -> None:
        super().__init__(cls, self._take_apart, self._put_together, options)
        self.base = builtin_base(cls)

    def _take_apart(self, obj: Any) -> tuple[list[Any], Carried]:
        own = attributes(obj)
        layout: dict[str, Any] = {}
        items = builtin_items(obj, self.base)
        if type(items) is dict and not items and len(obj):  # it keeps them elsewhere
            items = None
        if self.base is deque:
            layout["maxlen"] = obj.maxlen
        elif items is not None and getattr(obj, "__dict__", None) is obj:
            layout["is_own_dict"] = True
        elif items is None and isinstance(obj, (Mapping, UserList)):
            store = _store(obj, own)
            if store is not None:
                items = own.pop(store)
                layout["store"] = [store, type(items).__name__]
        if items is None:
            return self._take_attributes(obj, own)
        kind: Literal["items", "positions"] = "positions"
        names, children = (), list(items)
        if not isinstance(items, list):
            kind, names, children = "items", tuple(items), list(items.values())
            # Some mappings offer each item as an attribute too, and those must follow the items.
            mirrored = [name for name in own if name in items and own[name] is items[name]]
            if mirrored:
                layout["mirrored"] = mirrored
            for name in mirrored:
                del own[name]
        arrays, rest = split_attributes(obj, own, [items, *children])
        if arrays:
            layout["array_attributes"] = list(arrays)
        return [*children, *arrays.values()], Carried(kind, names, layout, rest)

    def _take_attributes(self, obj: Any, own: dict[str, Any]) -> tuple[list[Any], Carried]:
        # Double underscores mark a library's bookkeeping. pydantic has more fields in such dicts.
        children, rest, spread = {}, {}, {}
        hashes = cached_hashes(self.type)
        for name, value in own.items():
            if not (name.startswith("__") and name.endswith("__")) and name not in hashes:
                children[name] = value
            elif type(value) is dict and all(type(k) is str and k not in own for k in value):
                children.update(value)
                spread[name] = list(value)
            else:
                rest[name] = value
        settings = [name for name in children if name in own and _is_setting(own[name])]
        if settings and has_array_inside(list(children.values())):
            rest.update({name: children.pop(name) for name in settings})
        rebuilt = list(children.values())
        for name, value in list(children.items()):
            if type(value) not in SCALARS and _holds_stale_part(value, obj, rebuilt):
                is_reference = name in own and _only_refers_back(value, obj, rebuilt)
                rest[name] = children.pop(name) if is_reference else Entangled()
        layout = {"spread": spread} if spread else {}
        context = Carried("attributes", tuple(children), layout, detach(obj, rest, rebuilt))
        if _FIELDS_SET in rest:
            unset = [
                name for name in self.type.__pydantic_fields__ if name not in rest[_FIELDS_SET]
            ]
            context.defaults = {name: children[name] for name in unset if name in children}
        return list(children.values()), context

    def _put_together(self, children: Iterable[Any], context: Carried) -> Any:
        layout, base = context.layout, self.base
        items: Any = list(children)
        count = len(items) - len(context.array_attributes)
        own = dict(zip(context.array_attributes, items[count:], strict=True))
        items = items[:count]
        if context.children != "positions":
            items = dict(zip(context.names, items, strict=True))
        obj = tuple.__new__(self.type, items) if base is tuple else base.__new__(self.type)
        if layout.get("is_own_dict"):
            object.__setattr__(obj, "__dict__", obj)
        attach(obj, context.attributes)
        if context.children == "attributes":
            for name, default in getattr(context, "defaults", {}).items():
                if not same_value(items[name], default):
                    getattr(obj, _FIELDS_SET).add(name)
            for name, names in layout.get("spread", {}).items():
                own[name] = {key: items.pop(key) for key in names}
            own.update(items)
        elif "store" in layout:
            name, kind = layout["store"]
            own[name] = _STORES[kind](items)
        else:
            add_items(obj, base, items, layout.get("maxlen"))
        for name in layout.get("mirrored", ()):
            own[name] = items[name]
        return set_attributes(obj, own)

    def keys(self, node: Node) -> Sequence[Any]:
        """Those of its items or attributes."""
        _, arity, context = node
        return context.keys(arity)  # type: ignore[no-any-return]

    def names(self, context: Context) -> Sequence[Any]:
        """The keys themselves."""
        return (*context.names, *context.array_attributes)

    def reordered(self, node: Node, other: Node, children: list[Any]) -> list[Any] | None:
        """Two instances are matched by key."""
        (_, _, ours), (_, _, theirs) = node, other
        keys = self.keys(node), self.keys(other)
        return by_key(*keys, children, ours.attributes, theirs.attributes)

    def static_items(self, context: Context) -> dict[str, Any]:
        """It has none."""
        return {}

    def attributes(self, context: Context) -> dict[str, Any]:
        """Those that the context holds."""
        return context.attributes  # type: ignore[no-any-return]

    def with_attributes(self, context: Context, values: dict[str, Any]) -> Context:
        """A new context."""
        return Carried(context.children, context.names, context.layout, values)

    def checked_context(self, public: Context, arity: int) -> Context:
        """Users cannot write one."""
        if type(public) is not Carried or len(public.keys(arity)) != arity:
            raise self.unfit(arity, "what the context of one of its specs gives")
        return public


class _SealedDef(ContainerDef):
    """A container that is written in C or reads lazily. It can be read, but seldom rebuilt."""

    def _take_apart(self, obj: Any) -> tuple[list[Any], Carried]:
        if isinstance(obj, Mapping):
            return list(obj.values()), Carried("items", tuple(obj), {}, {})
        keys, values = contents(obj) or ((), list(obj))
        names = tuple([key.name for key in keys if isinstance(key, GetAttrKey)])
        return values, Carried("attributes" if names else "positions", names, {}, {})

    def _put_together(self, children: Iterable[Any], context: Carried) -> Any:
        if self.type is types.MappingProxyType:
            return types.MappingProxyType(dict(zip(context.names, children, strict=True)))
        if issubclass(self.type, Mapping):
            raise error_needing_path(
                f"A {name_of(self.type)} cannot be rebuilt. Make a dict of it first."
            )
        raise error_needing_path(unreachable(self.type))


def unreachable(cls: type) -> str:
    """The message for a class that is not `is_reachable`."""
    return (
        f"The state of {name_of(cls)} cannot be reached through its items and attributes. Say how "
        f"to take it apart and rebuild it:\n    pytree.register_pytree_node({name_of(cls)}, "
        "lambda obj: (children, context), lambda children, context: obj)"
    )


def opening(obj: Any) -> NodeDef | None:
    """How a selector opens a value: by its class's registration, or else as a `ContainerDef`."""
    cls = type(obj)
    nodedef = lookup(cls)
    if nodedef is not None or not can_open(cls):
        return nodedef
    is_sealed = not is_reachable(cls) or gives_arrays(obj)
    return (_SealedDef if is_sealed else ContainerDef)(cls, Options(""))
