"""Carrying the attributes that are not children from an object to its rebuilt copy.

The copy must share no bookkeeping with the original. So mappings, sequences, sets and records are
copied, and what refers to the object is made to refer to the copy. Any other object, such as a
tokenizer, is shared as a leaf would be, unless it leads back to the original.
"""

import functools
import gc
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from .._text import SCALARS, error_needing_path, looks_like_array
from .engine.compiling import ByIdentity, tracing
from .objects import (
    add_items,
    attributes,
    builtin_base,
    builtin_items,
    held_values,
    is_callable,
    is_data_class,
    is_module,
    is_reachable,
    is_value,
    set_attributes,
)

_SEARCH_DEPTH = 5  # references: a list of caches of lambdas reaches its object in four
METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_SCALARS = frozenset(SCALARS)
_ENTANGLED = (
    "{cls} cannot be rebuilt: its attribute {name!r} leads back to the original, so the copy "
    "would compute with that or write to it. Make the attribute a method or a property, or say "
    "how to rebuild the class with pytree.register_pytree_node."
)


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


def _references(value: Any) -> list[Any]:
    """What an object refers to directly. A function's globals are the whole program's."""
    if isinstance(value, (type, types.ModuleType)) or looks_like_array(value):
        return []
    if type(value) is types.FunctionType:
        cells = value.__closure__ or ()
        held = [cell.cell_contents for cell in cells] if tracing() else gc.get_referents(*cells)
        return [*held, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    if type(value) in METHODS:
        return [value.__self__]
    if isinstance(value, weakref.ref):
        return [weakref.ref.__call__(value) if type(value) is not weakref.ref else value()]
    if not tracing():
        return gc.get_referents(value)
    if type(value) is functools.partial:
        return [value.func, value.args, value.keywords]
    return [value.__wrapped__] if hasattr(value, "__wrapped__") else held_values(value)


def _within_reach(value: Any) -> ByIdentity:
    """A value, and all that lies within a few references of it."""
    layer, found = [value], ByIdentity()
    for _ in range(_SEARCH_DEPTH):
        below = []
        for obj in layer:
            if obj not in found:
                found[obj] = None
                below += [part for part in _references(obj) if type(part) not in _SCALARS]
        layer = below
    return found


def _arrays_in(values: list[Any]) -> list[Any]:
    """The arrays among some values, and in their mappings, sequences and records."""
    pending, arrays, seen = list(values), [], ByIdentity()
    while pending:
        obj = pending.pop()
        if looks_like_array(obj):
            arrays.append(obj)
        elif is_data_class(type(obj)) and obj not in seen:
            seen[obj] = None
            pending += held_values(obj)
    return arrays


def _can_change(value: Any) -> bool:
    """False for a namedtuple or a frozen record that holds only scalars."""
    return not is_value(value) or bool(held_values(value))


class _Copier:
    """Copies some attributes together, so that two which share a list still do."""

    def __init__(self, replace: Callable[[Any], Any]) -> None:
        self.replace = replace
        self.copies = ByIdentity()
        self.shared: list[Any] = []

    def copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in _SCALARS:
            return value
        if value in self.copies:
            return self.copies[value]
        if (cls is dict and _SCALARS.issuperset(map(type, value.values()))) or (
            cls is list and _SCALARS.issuperset(map(type, value))
        ):
            self.copies[value] = new = value.copy()  # most are such, and may be very many or long
            return new
        replaced = self.replace(value)
        if replaced is not value:
            return replaced
        if cls is tuple:
            return tuple([self.copy(item) for item in value])
        if cls is set or cls is bytearray:
            self.copies[value] = value.copy()
        elif cls in METHODS and value.__self__ in self.copies:
            owner = self.copies[value.__self__]
            is_python = cls is types.MethodType
            return value.__func__.__get__(owner) if is_python else getattr(owner, value.__name__)
        elif is_data_class(cls) and is_reachable(cls) and _can_change(value):
            self._copy_container(value)
        else:
            self.shared.append(value)
            return value
        return self.copies[value]

    def _copy_container(self, value: Any) -> None:
        cls = type(value)
        base = builtin_base(cls)
        is_builtin = cls is dict or cls is list or cls is OrderedDict
        items = builtin_items(value, base)
        if base is tuple:
            new = self.copies[value] = tuple.__new__(cls, [self.copy(item) for item in items])
        else:
            new = self.copies[value] = cls() if is_builtin else base.__new__(cls)
            if type(items) is dict:
                items = {key: self.copy(item) for key, item in items.items()}
            elif items is not None:
                items = [self.copy(item) for item in items]
            add_items(new, base, items, value.maxlen if base is deque else None)
        if cls.__dictoffset__ and value.__dict__ is value:
            object.__setattr__(new, "__dict__", new)
        if cls is not dict and cls is not list:
            set_attributes(new, self.copy_all(attributes(value)))

    def copy_all(self, values: dict[str, Any]) -> dict[str, Any]:
        """Methods come last, as they may be bound to what another attribute holds."""
        data = {name: self.copy(value) for name, value in values.items() if not is_callable(value)}
        return {name: data[name] if name in data else self.copy(values[name]) for name in values}


def detach(obj: Any, values: dict[str, Any], rebuilt: list[Any]) -> dict[str, Any]:
    """Attributes of an object, with nothing left that leads to it.

    `rebuilt` is its children and what holds them. Anything that uses those would be stale.
    """
    if all(type(value) in _SCALARS for value in values.values()):
        return values

    def mark(value: Any) -> Any:
        if value is obj:
            return SelfReference()
        if type(value) is types.MethodType and value.__self__ is obj:
            return SelfReference(method=value.__func__)
        if type(value) is weakref.ref and value() is obj:
            return SelfReference(is_weak=True)
        return value

    copier = _Copier(mark)
    containers = [x for x in values.values() if type(x) in (list, dict, set, OrderedDict)]
    found = dict(values)
    for name in sorted(values, key=lambda name: is_callable(values[name])):
        copier.shared = []
        found[name] = copier.copy(values[name])
        if any(is_entangled(value, obj, [*rebuilt, *containers]) for value in copier.shared):
            found[name] = Entangled()
    return found


def _is_container(value: Any) -> bool:
    return is_data_class(type(value)) and (type(value) is not tuple or len(value) > 0)


def is_function(value: Any) -> bool:
    """Whether a value can be called and is no module, which is a leaf in its own right."""
    return is_callable(value) and not is_module(type(value))


def is_entangled(value: Any, obj: Any, rebuilt: list[Any]) -> bool:
    """Whether sharing a value would tie the copy of an object to the original, or to its parts."""
    if not _references(value) and not isinstance(value, weakref.ProxyTypes):
        return False
    reached = _within_reach(value)
    targets = [obj] if tracing() else [obj, *weakref.getweakrefs(obj)]  # no search enters a proxy
    if is_function(value):
        targets += [part for part in rebuilt if _is_container(part)]
    if any(map(looks_like_array, reached.keys())):
        targets += _arrays_in(rebuilt)
    return any(target in reached for target in targets)


def _is_table(value: Any) -> bool:
    """Whether a value is a plain OrderedDict of dicts of scalars."""
    if type(value) is not OrderedDict or tracing() or vars(value):
        return False
    rows = dict.values(value)
    cells = chain.from_iterable(map(dict.values, rows))
    return {dict}.issuperset(map(type, rows)) and _SCALARS.issuperset(map(type, cells))


def attach(obj: Any, values: dict[str, Any]) -> Any:
    """Give a new object its own copy of what `detach` returned, and return the object."""
    metadata: Any = values.get("_metadata")
    if len(values) == 1 and _is_table(metadata):
        # A state_dict has a row for each module, and _Copier would take longer than the map.
        rows = zip(metadata, map(dict.copy, metadata.values()), strict=True)
        return set_attributes(obj, {"_metadata": OrderedDict(rows)})
    for name, value in values.items():
        if type(value) is Entangled:
            message = _ENTANGLED.format(cls=type(obj).__name__, name=name)
            raise TypeError(message) if tracing() else error_needing_path(message)
    if not all(type(value) in _SCALARS for value in values.values()):
        copier = _Copier(lambda value: value.to(obj) if type(value) is SelfReference else value)
        values = copier.copy_all(values)
    return set_attributes(obj, values)
