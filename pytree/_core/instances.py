"""Reading and setting an object's items and attributes, past any code of its class."""

import enum
import functools
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from typing import Any, Generic

from .._text import SCALARS
from .classify import is_array, is_container_class, is_value
from .engine.compiling import per_class, run_while_tracing, tracing

ATTRS_HASH = "_attrs_cached_hash"
_BASES: tuple[Any, ...] = (OrderedDict, dict, list, tuple, deque, types.SimpleNamespace, object)
_WRITTEN_IN_C = 1 << 8  # the flag of an immutable type


@per_class
def _layout(cls: type) -> tuple[tuple[tuple[str, int], ...], tuple[str, ...]]:
    """A class's slots, each with the position of its owner in the MRO, and its caches."""
    slots: dict[str, int] = {}
    caches: list[str] = []
    for position, base in reversed(list(enumerate(cls.__mro__))):
        has_slots = vars(base).get("__slots__") or base in (defaultdict, functools.partial)
        fields = [field.name for field in vars(base).get("__attrs_attrs__", ())]
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                caches.append(name)
            elif has_slots and type(member) is types.MemberDescriptorType:
                slots[name] = position
                if "__attrs_attrs__" in vars(base) and name not in (*fields, ATTRS_HASH):
                    caches.append(name)  # attrs turns each cached_property into a slot
    slots.pop("__vectorcalloffset__", None)
    return tuple(slots.items()), tuple(caches)


def _slots(cls: type) -> dict[str, Any]:
    slots, _ = _layout(cls)
    return {name: cls.__mro__[owner].__dict__[name] for name, owner in slots} if slots else {}


def slot_names(cls: type) -> list[str]:
    """The attributes that an instance keeps outside its `__dict__`, less caches."""
    slots, caches = _layout(cls)
    return [name for name, _ in slots if name not in caches]


def _stored(obj: Any) -> dict[str, Any]:
    """All that an object has in its slots and its `__dict__`."""
    found = {}
    for name, slot in _slots(type(obj)).items():
        try:  # noqa: SIM105 (torch.compile traces this)
            found[name] = slot.__get__(obj)
        except AttributeError:
            pass
    if type(obj).__dictoffset__ and obj.__dict__ is not obj:
        own = obj.__dict__
        # Only when it is listed does torch.compile notice a new attribute.
        found.update({name: own[name] for name in list(own)} if tracing() else own)
    return found


def is_own_hash(obj: Any, value: Any) -> bool:
    """Whether a value is an object's hash."""
    try:
        return isinstance(value, int) and is_value(obj) and hash(obj) in (value, hash(value))
    except TypeError:  # it has something unhashable, so the number is no hash of it
        return False


def is_hash_cache(obj: Any, name: str, value: Any) -> bool:
    """Whether an attribute such as `_hash` has an object's hash, or waits for it."""
    is_named_so = name.startswith("_") and "hash" in name
    return is_named_so and (is_own_hash(obj, value) or (value is None and is_value(obj)))


def attributes(obj: Any) -> dict[str, Any]:
    """An object's own attributes, in slots or not, with its caches emptied."""
    _, caches = _layout(type(obj))
    return {
        name: None if "hash" in name and is_hash_cache(obj, name, value) else value
        for name, value in _stored(obj).items()
        if isinstance(name, str) and name not in caches
    }


def set_attributes(obj: Any, values: Mapping[str, Any]) -> Any:
    """Give an object these attributes, and return it. No setter runs."""
    if tracing():  # which loses what is written to the __dict__ of an OrderedDict
        for name, value in values.items():
            object.__setattr__(obj, name, value)
        return obj
    slots = _slots(type(obj))
    for name, value in values.items():
        if name in slots:
            slots[name].__set__(obj, value)
        else:
            obj.__dict__[name] = value
    return obj


def assemble(cls: type, values: dict[str, Any]) -> Any:
    """A dataclass instance with these fields, made without its constructor."""
    obj: Any = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(obj, name, value)
    return obj


@per_class
def _base_position(cls: type) -> int:
    return next(position for position, base in enumerate(_BASES) if issubclass(cls, base))


def builtin_base(cls: type) -> Any:
    """The built-in type that holds the items of a class's instances, or `object`."""
    return _BASES[_base_position(cls)]


@per_class
def is_reachable(cls: type) -> bool:
    """Whether all the state of an instance is in its items and attributes."""
    if cls is object or issubclass(cls, enum.Enum):
        return False
    return not any(
        base.__flags__ & _WRITTEN_IN_C or isinstance(vars(base).get("__new__"), type(len))
        for base in cls.__mro__
        if base not in (*_BASES, defaultdict, Generic)
    )


def _is_traced_plainly(obj: Any, base: Any, method: str) -> bool:
    """Whether to call an object's method for its base's, which a trace cannot call."""
    return tracing() and not _overrides(type(obj), base, method)


@run_while_tracing
def _overrides(cls: type, base: type, method: str) -> bool:
    return getattr(cls, method) is not getattr(base, method)


def builtin_items(obj: Any) -> Any:
    """The dict or list of items that an object's built-in base holds, or None."""
    base = builtin_base(type(obj))
    if base in (dict, OrderedDict):
        return dict(base.items(obj))
    if base in (list, tuple, deque):
        return list(obj) if _is_traced_plainly(obj, base, "__iter__") else list(base.__iter__(obj))
    return None


def add_items(obj: Any, items: Any, maxlen: int | None) -> None:
    """The inverse of `builtin_items`, for a mutable object that its base has just made."""
    base = builtin_base(type(obj))
    if base in (dict, OrderedDict):
        for key, value in items.items():
            base.__setitem__(obj, key, value)
    elif base is deque:
        deque.__init__(obj, items, maxlen)
    elif base is list and _is_traced_plainly(obj, list, "extend"):
        obj.extend(items)
    elif base is list:
        list.extend(obj, items)


def held_values(obj: Any) -> list[Any]:
    """The items and attributes that an object holds now, less scalars. Nothing lazy is read."""
    cls = type(obj)
    if cls in (list, tuple, set, frozenset):
        values = obj
    elif cls in (dict, types.MappingProxyType):
        values = obj.values()
    else:
        items = builtin_items(obj) or ()
        values = [*(items.values() if type(items) is dict else items), *_stored(obj).values()]
    return [value for value in values if type(value) not in SCALARS]


def same_value(left: Any, right: Any) -> bool:
    """Whether one value can stand for another. Unlike `==`, it takes arrays, NaN and -0.0."""
    if left is right:
        return True
    if type(left) is not type(right) or is_array(left):
        return False
    if is_container_class(type(left)):
        ours, theirs = _state(left), _state(right)
        return len(ours) == len(theirs) and all(map(same_value, ours, theirs))
    if isinstance(left, (float, complex)) or hasattr(left, "dtype"):
        return repr(left) == repr(right)
    try:
        return bool(left == right)
    except (ValueError, RuntimeError):  # there are arrays inside
        return False


def _state(obj: Any) -> list[Any]:
    """What a container consists of: its keys and values, its items, or else its attributes."""
    items = builtin_items(obj)
    if type(items) is list:
        return items
    named = obj if isinstance(obj, Mapping) else attributes(obj)
    return [*named.keys(), *named.values()]
