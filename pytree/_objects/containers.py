"""Taking any mapping, sequence or record apart, and putting it together again.

This is how `register_container` and `one_level` open a class. No code of the class runs.
"""

import types
from collections import OrderedDict, UserList, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from .._core.carried import Carried
from .._core.classify import is_array, is_array_class, is_container_class, jax_knows, loaded
from .._core.copying import Entangled, attach, detach
from .._core.engine.compiling import ByIdentity, per_class, tracing
from .._core.instances import (
    add_items,
    attributes,
    builtin_base,
    builtin_items,
    held_values,
    is_hash_cache,
    is_reachable,
    same_value,
    set_attributes,
)
from .._core.keys import GetAttrKey
from .._core.nodes import Context, Node, NodeDef, Options
from .._core.references import is_among, is_function, leads_back, reach
from .._core.registry import LEAVES, NODES, lookup
from .._text import SCALARS, error_needing_path, name_of

_STORES: dict[str, Any] = {cls.__name__: cls for cls in (dict, OrderedDict, list)}
_FIELDS_SET = "__pydantic_fields_set__"
_PLAIN = (list, tuple, dict)


def can_open(cls: type) -> bool:
    """Whether `one_level` finds children in the instances of a class."""
    nodedef = lookup(cls)
    if nodedef is not None:
        return not nodedef.constant
    return cls not in LEAVES and (is_container_class(cls) or jax_knows(cls))


class Memo:
    """What one call has found out so far, so that what many objects share is searched once."""

    def __init__(self) -> None:
        self.has_array = ByIdentity()
        self.passed = ByIdentity()  # the lists, tuples and dicts of children, and what is in them
        self.reached = ByIdentity()  # all that those lead to


def has_array(value: Any, memo: Memo | None = None, or_lazy: bool = False) -> bool:
    """Whether a value is an array, or holds one now.

    With `or_lazy`, a container counts as holding one if only opening it could tell.
    """
    known = ByIdentity() if memo is None else memo.has_array
    pending: list[Any] = [(value, None)]  # each with the entry of what holds it
    while pending:
        entry = obj, holder = pending.pop()
        cls = type(obj)
        if cls not in _PLAIN and is_array_class(cls):
            is_found = True
        elif obj in known:
            is_found = known[obj]
        elif cls in _PLAIN or can_open(cls):
            is_found = known[obj] = or_lazy and cls not in NODES and _may_be_lazy(cls)
            pending += [(part, entry) for part in held_values(obj)]
        else:
            continue
        if is_found:
            while holder is not None:
                obj, holder = holder
                known[obj] = True
            return True
    return False


@per_class
def _may_be_lazy(cls: type) -> bool:
    return issubclass(cls, Mapping) or not is_reachable(cls)


def with_arrays(values: dict[str, Any], memo: Memo | None = None) -> dict[str, Any]:
    """Those of some attributes that hold arrays, and are therefore children."""
    return {
        n: value
        for n, value in values.items()
        if type(value) not in SCALARS and has_array(value, memo)
    }


def carried(
    obj: Any, children: list[Any], arrays: dict[str, Any], rest: dict[str, Any], memo: Memo | None
) -> dict[str, Any]:
    """The `rest` of an object's attributes detached, with a mark for each stale one of `arrays`."""
    parts = [*children, *arrays.values()]
    stale = [name for name, value in arrays.items() if _is_stale(value, obj, parts, memo)]
    return detach(obj, rest, parts) | dict.fromkeys(stale, Entangled())


def _inside_plain(value: Any) -> list[Any]:
    return held_values(value) if type(value) in _PLAIN else []


def _is_stale(child: Any, obj: Any, parts: list[Any], memo: Memo | None = None) -> bool:
    """`leads_back` for a child. Only a function is not to use the others, as any may be tied."""
    if type(child) in SCALARS or is_array(child):
        return False
    is_flattening, memo = memo is None, memo or Memo()
    near = reach(child, memo.passed, _inside_plain) if type(child) in _PLAIN else [child]
    for value in near:
        if is_function(value) and not can_open(type(value)) and leads_back(value, obj, parts):
            return True
        # Whatever leads from a registered container up to `obj` leads down to that one again, so
        # it is refused when its turn comes. Thus a chain of them takes linear time.
        is_next = is_flattening and type(NODES.get(type(value))) is ContainerDef
        if type(value) not in _PLAIN and (value is obj or not is_next):
            reach(value, memo.reached)
    return is_among(obj, memo.reached) and leads_back(child, obj, [])


def _only_refers_back(value: Any, obj: Any, parts: list[Any]) -> bool:
    """Whether a value is a reference to the object, such as a bound method, or a list of them."""
    items = value.values() if type(value) is dict else value if type(value) in _PLAIN else [value]
    return all(not can_open(type(item)) and _is_stale(item, obj, parts) for item in items)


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
        if key in found and not has_array(found[key]):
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


def _is_lazy(obj: Any, items: Any) -> bool:
    """Whether a mapping gives what it does not hold, as an open .npz file does."""
    if items is None:
        return not is_reachable(type(obj)) or not has_array(obj)
    first = () if tracing() else islice(items, 1)
    return any(not is_array(items[key]) and is_array(obj[key]) for key in first)


def _is_setting(value: Any) -> bool:
    """Whether a value only says how arrays are made. torch.export takes no such leaf."""
    return isinstance(value, (type, loaded("torch", "dtype"), loaded("torch", "device")))


def unreachable(cls: type) -> str:
    """The message for a class that is not `is_reachable`."""
    return (
        f"The state of {name_of(cls)} cannot be reached through its items and attributes. Say how "
        f"to take it apart and rebuild it:\n    pytree.register_pytree_node({name_of(cls)}, "
        "lambda obj: (children, context), lambda children, context: obj)"
    )


class ContainerDef(NodeDef):
    """A mapping or a sequence has its items as children, and any other object its attributes."""

    def __init__(self, cls: type, options: Options) -> None:
        super().__init__(cls, self._flatten, self._unflatten, options)

    def parts(
        self, obj: Any, may_be_lazy: bool = False, memo: Memo | None = None
    ) -> tuple[list[Any], Carried]:
        """An object's children and context, with its attributes as they are."""
        own, items = attributes(obj), builtin_items(obj)
        layout: dict[str, Any] = {}
        if type(items) is dict and not items and len(obj):  # it keeps them elsewhere
            items = None
        if isinstance(obj, deque):
            layout["maxlen"] = obj.maxlen
        elif items is not None and getattr(obj, "__dict__", None) is obj:
            layout["is_own_dict"] = True
        elif items is None and isinstance(obj, (Mapping, UserList)) and (store := _store(obj, own)):
            items = own.pop(store)
            layout["store"] = [store, type(items).__name__]
        if may_be_lazy and isinstance(obj, Mapping) and _is_lazy(obj, items):
            return list(obj.values()), Carried("items", tuple(obj), {"is_lazy": True}, {})
        if items is None:
            return self._record_parts(obj, own)
        if isinstance(items, list):
            children, context = list(items), Carried("positions", (), layout, own)
        else:
            children, context = list(items.values()), Carried("items", tuple(items), layout, own)
            # Some mappings offer each item as an attribute too, and those must follow the items.
            if mirrored := [name for name in own if name in items and own[name] is items[name]]:
                layout["mirrored"] = mirrored
        others = {name: own[name] for name in own if name not in layout.get("mirrored", ())}
        if arrays := with_arrays(others, memo):
            layout["array_attributes"] = list(arrays)
        for name in (*arrays, *layout.get("mirrored", ())):
            del own[name]
        return [*children, *arrays.values()], context

    def _record_parts(self, obj: Any, own: dict[str, Any]) -> tuple[list[Any], Carried]:
        # Double underscores mark a library's bookkeeping. pydantic has more fields in such dicts.
        children, rest, spread = {}, {}, {}
        for name, value in own.items():
            is_bookkeeping = name.startswith("__") and name.endswith("__")
            if not is_bookkeeping and not (value is None and is_hash_cache(obj, name, value)):
                children[name] = value
            elif type(value) is dict and all(type(k) is str and k not in own for k in value):
                children.update(value)
                spread[name] = list(value)
            else:
                rest[name] = value
        layout = {"spread": spread} if spread else {}
        return list(children.values()), Carried("attributes", tuple(children), layout, rest)

    def _flatten(self, obj: Any) -> tuple[list[Any], Carried]:
        children, context = self.parts(obj)
        return self.detached(obj, children, children, context, None)

    def detached(
        self, obj: Any, old: list[Any], new: list[Any], context: Carried, memo: Memo | None
    ) -> tuple[list[Any], Carried]:
        """What `parts` gave, with `new` children for the `old`, less all that leads to `obj`."""
        layout, rest = context.layout, dict(context.attributes)
        if context.children != "attributes":
            names = context.array_attributes
            arrays = dict(zip(names, new[len(new) - len(names) :], strict=True))
            store = [getattr(obj, layout["store"][0])] if "store" in layout else []
            rest = carried(obj, [*store, *old], arrays, rest, memo)
            return new, Carried(context.children, context.names, layout, rest)
        children = dict(zip(context.names, new, strict=True))
        spread = [name for names in layout.get("spread", {}).values() for name in names]
        settings = [name for name in children if _is_setting(children[name]) and name not in spread]
        if settings and has_array(old, memo):
            rest.update({name: children.pop(name) for name in settings})
        for name, value in list(children.items()):
            if _is_stale(value, obj, old, memo):
                is_reference = name not in spread and _only_refers_back(value, obj, old)
                rest[name] = children.pop(name) if is_reference else Entangled()
        context = Carried("attributes", tuple(children), layout, detach(obj, rest, old))
        if _FIELDS_SET in rest:
            unset = set(self.type.__pydantic_fields__) - rest[_FIELDS_SET]
            context.defaults = {name: getattr(obj, name) for name in children if name in unset}
        return list(children.values()), context

    def _unflatten(self, children: Iterable[Any], context: Carried) -> Any:
        cls, layout, base = self.type, context.layout, builtin_base(self.type)
        items: Any = list(children)
        count = len(items) - len(context.array_attributes)
        own = dict(zip(context.array_attributes, items[count:], strict=True))
        items = items[:count]
        if context.children != "positions":
            items = dict(zip(context.names, items, strict=True))
        if cls is types.MappingProxyType:
            return cls(items)
        if "is_lazy" in layout:
            raise error_needing_path(
                f"A {name_of(cls)} cannot be rebuilt. Make a dict of it first."
            )
        if not is_reachable(cls):
            raise error_needing_path(unreachable(cls))
        obj = tuple.__new__(cls, items) if base is tuple else base.__new__(cls)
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
            add_items(obj, items, layout.get("maxlen"))
        for name in layout.get("mirrored", ()):
            own[name] = items[name]
        return set_attributes(obj, own)

    def keys(self, node: Node) -> Sequence[Any]:
        """The keys of its items, or the names of its attributes."""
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
        """The attributes that the context holds."""
        return context.attributes  # type: ignore[no-any-return]

    def with_attributes(self, context: Context, values: dict[str, Any]) -> Context:
        """A new context."""
        return Carried(context.children, context.names, context.layout, values)

    def checked_context(self, public: Context, arity: int) -> Context:
        """Users cannot write one."""
        if type(public) is not Carried or len(public.keys(arity)) != arity:
            raise self.unfit(arity, "what the context of one of its specs gives")
        return public
