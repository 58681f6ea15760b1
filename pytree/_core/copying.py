"""Carrying the attributes that are not children from an object to its rebuilt copy.

The copy must share no bookkeeping with the original. So mappings, sequences, sets and records are
copied, and what refers to the object is made to refer to the copy. Any other object, such as a
tokenizer, is shared as a leaf would be, unless it leads back to the original.
"""

import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from .._text import SCALARS, error_needing_path
from .classify import is_container_class, is_value
from .engine.compiling import ByIdentity, tracing
from .instances import (
    ATTRS_HASH,
    add_items,
    attributes,
    builtin_base,
    builtin_items,
    held_values,
    is_own_hash,
    is_reachable,
    set_attributes,
)
from .references import METHODS, is_callable, leads_back

_BUILTINS = (dict, list, OrderedDict)
_LEADS_BACK = (
    "leads back to the original, so the copy would compute with that or write to it. Make the "
    "attribute a method or a property"
)
_IS_HASH = "holds the hash of the original. Keep that in a functools.cached_property"


@dataclass(frozen=True)
class SelfReference:
    """Stands for the object that has the attribute. Pickled specs name this class."""

    method: Any = None  # the function, if the attribute is a bound method
    is_weak: bool = False

    def to(self, obj: Any) -> Any:
        """The same kind of reference to another object."""
        if self.method is not None:
            return self.method.__get__(obj)
        return weakref.ref(obj) if self.is_weak else obj


@dataclass(frozen=True)
class Entangled:
    """Stands for an attribute that no copy can have. Pickled specs name this class."""

    is_hash: bool = False


def _are_scalars(values: Any) -> bool:
    return SCALARS.issuperset(map(type, values))


class _Copier:
    """Copies some attributes together, so that two which share a list still do."""

    def __init__(self, replace: Callable[[Any], Any]) -> None:
        self.replace = replace
        self.copies = ByIdentity()
        self.shared: list[Any] = []

    def copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in SCALARS:
            return value
        if value in self.copies:
            return self.copies[value]
        replaced = self.replace(value)
        if replaced is not value:
            return replaced
        if cls is tuple:
            return tuple([self.copy(item) for item in value])
        if cls in METHODS and value.__self__ in self.copies:
            owner = self.copies[value.__self__]
            is_python = cls is types.MethodType
            return value.__func__.__get__(owner) if is_python else getattr(owner, value.__name__)
        if cls in (set, bytearray) or (cls in (dict, list) and not held_values(value)):
            self.copies[value] = value.copy()
            self.shared += held_values(value) if cls is set else []
        elif is_container_class(cls) and is_reachable(cls) and _can_change(value):
            self._copy_container(value)
        else:
            self.shared.append(value)
            return value
        return self.copies[value]

    def _copy_container(self, value: Any) -> None:
        cls, items = type(value), builtin_items(value)
        base = builtin_base(cls)
        if base is tuple:
            new = self.copies[value] = tuple.__new__(cls, [self.copy(item) for item in items])
        else:
            new = self.copies[value] = cls() if cls in _BUILTINS else base.__new__(cls)
            if type(items) is dict:
                items = {key: self.copy(item) for key, item in items.items()}
            elif items is not None:
                items = [self.copy(item) for item in items]
            add_items(new, items, value.maxlen if base is deque else None)
        if cls.__dictoffset__ and value.__dict__ is value:
            object.__setattr__(new, "__dict__", new)
        if cls not in (dict, list):
            set_attributes(new, self.copy_all(attributes(value)))

    def copy_all(self, values: dict[str, Any]) -> dict[str, Any]:
        """Methods come last, as they may be bound to what another attribute holds."""
        data = {name: self.copy(value) for name, value in values.items() if not is_callable(value)}
        return {name: data[name] if name in data else self.copy(values[name]) for name in values}


def _can_change(value: Any) -> bool:
    """False for a namedtuple or a frozen record that holds only scalars."""
    return not is_value(value) or bool(held_values(value))


def detach(obj: Any, values: dict[str, Any], parts: list[Any]) -> dict[str, Any]:
    """Attributes of an object, with nothing left that leads to it.

    `parts` is its children and what holds them. Anything that uses those would be stale.
    """
    found = dict(values)
    for name in values if is_value(obj) else ():
        # Only attrs says what an empty cache holds, so only its cache can be emptied.
        if name != ATTRS_HASH and is_own_hash(obj, getattr(obj, name, None)):
            found[name] = Entangled(is_hash=True)
    if _are_scalars(values.values()):
        return found

    def mark(value: Any) -> Any:
        if value is obj:
            return SelfReference()
        if type(value) is types.MethodType and value.__self__ is obj:
            return SelfReference(method=value.__func__)
        if type(value) is weakref.ref and value() is obj:
            return SelfReference(is_weak=True)
        return value

    copier = _Copier(mark)
    parts = [*parts, *[x for x in values.values() if type(x) in _BUILTINS]]
    for name in sorted(values, key=lambda name: is_callable(values[name])):
        copier.shared = []
        found[name] = copier.copy(found[name])
        if any(leads_back(value, obj, parts) for value in copier.shared):
            found[name] = Entangled()
    return found


def _is_table(value: Any) -> bool:
    """Whether a value is a plain OrderedDict of dicts of scalars."""
    if type(value) is not OrderedDict or tracing() or vars(value):
        return False
    rows = dict.values(value)
    cells = chain.from_iterable(map(dict.values, rows))
    return {dict}.issuperset(map(type, rows)) and _are_scalars(cells)


def attach(obj: Any, values: dict[str, Any]) -> Any:
    """Give a new object its own copy of what `detach` returned, and return the object."""
    metadata: Any = values.get("_metadata")
    if len(values) == 1 and _is_table(metadata):
        # A state_dict has a row for each module, and _Copier would take longer than the map.
        rows = zip(metadata, map(dict.copy, metadata.values()), strict=True)
        return set_attributes(obj, {"_metadata": OrderedDict(rows)})
    for name, value in values.items():
        if type(value) is Entangled:
            message = (
                f"{type(obj).__name__} cannot be rebuilt: its attribute {name!r} "
                f"{_IS_HASH if value.is_hash else _LEADS_BACK}, or say how to rebuild the class "
                "with pytree.register_pytree_node."
            )
            raise TypeError(message) if tracing() else error_needing_path(message)
    if not _are_scalars(values.values()):
        copier = _Copier(lambda value: value.to(obj) if type(value) is SelfReference else value)
        values = copier.copy_all(values)
    return set_attributes(obj, values)
