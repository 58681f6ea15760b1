"""Reading and setting what an object holds, past any code of its class."""

import dataclasses
import functools
import gc
import sys
import types
from collections import UserList, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from .._text import SCALARS, class_name, clip, looks_like_array, printable, short_dtype
from .keys import GetAttrKey, KeyEntry, MappingKey, positions

SEQUENCES = (list, tuple, deque, UserList)
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)
# Filled in by typing, attrs and flax. Like a cached property, they would be stale in a new object.
_CACHES = ("__orig_class__", "_attrs_cached_hash", "_hash")


def _slots(cls: type) -> dict[str, Any]:
    return {
        name: member
        for base in cls.__mro__[::-1]
        if base.__dict__.get("__slots__") or base is defaultdict or base is functools.partial
        for name, member in base.__dict__.items()
        if type(member) is types.MemberDescriptorType and name != "__vectorcalloffset__"
    }


def attributes(obj: Any) -> dict[str, Any]:
    """An object's own attributes, in slots or not, less those that only cache something."""
    cls, found = type(obj), {}
    for name, slot in _slots(cls).items():
        try:  # noqa: SIM105 (torch.compile traces this)
            found[name] = slot.__get__(obj)
        except AttributeError:
            pass
    if cls.__dictoffset__ and obj.__dict__ is not obj:
        found.update(obj.__dict__)
    return {
        name: None if name in _CACHES[1:] and type(value) is int else value
        for name, value in found.items()
        if type(name) is str and name != _CACHES[0]
        if not isinstance(getattr(cls, name, None), functools.cached_property)
    }


def set_attributes(obj: Any, values: Mapping[str, Any]) -> Any:
    """Give an object these attributes, and return it. No setter runs."""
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


def _field_names(obj: Any) -> list[str] | None:
    cls = type(obj)
    namespace = getattr(sys.modules.get("argparse"), "Namespace", ())
    if isinstance(obj, (types.SimpleNamespace, namespace)) or hasattr(cls, "__pydantic_fields__"):
        return [*vars(obj), *(getattr(obj, "__pydantic_extra__", None) or ())]
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    fields = getattr(cls, "__attrs_attrs__", None)
    return None if fields is None else [field.name for field in fields]


def is_container_like(obj: Any) -> bool:
    """Whether a value is a mapping, a sequence or a record, registered or not."""
    return isinstance(obj, (Mapping, *SEQUENCES)) or _field_names(obj) is not None


def contents(obj: Any) -> tuple[list[KeyEntry], list[Any]] | None:
    """The keys and values of what `is_container_like`."""
    if type(obj) in SCALARS or not is_container_like(obj):
        return None
    if isinstance(obj, Mapping):
        pairs = list(obj.items())  # a TensorDict itself iterates over its batch
        return [MappingKey(key) for key, _ in pairs], [value for _, value in pairs]
    if isinstance(obj, SEQUENCES):
        return positions(len(obj)), list(obj)
    names = [name for name in _field_names(obj) or () if hasattr(obj, name)]
    return [GetAttrKey(name) for name in names], [getattr(obj, name) for name in names]


def is_value(obj: Any) -> bool:
    """Whether an object is hashed by value, as a date is, so that two equal ones are as one."""
    cls: Any = type(obj)
    return cls.__hash__ not in (None, object.__hash__)


def is_code(obj: Any) -> bool:
    """Whether a value is a function, a class or a module, whose insides are not a tree's."""
    return issubclass(type(obj), _CODE)


def parts(obj: Any) -> list[Any]:
    """All that an object refers to directly. None of its code runs, so nothing lazy is read."""
    if type(obj) in SCALARS or is_code(obj):
        return []
    return [*obj, *obj.values()] if type(obj) is dict else gc.get_referents(obj)


def reachable(obj: Any, depth: int = 4) -> Iterator[Any]:
    """An object and all that lies within a few references of it."""
    layer, seen = [obj], set[int]()
    for _ in range(depth + 1):
        yield from layer
        fresh = {id(item): item for item in layer if id(item) not in seen}
        seen.update(fresh)
        layer = [part for item in fresh.values() for part in parts(item) if part is not type(item)]


_SHOWN = 6


def prefix(key: Any) -> str:
    """What stands before a child in its container's text."""
    if isinstance(key, MappingKey):
        return f"{describe(key.key)}: "
    return f"{printable(key.name)}=" if isinstance(key, GetAttrKey) else ""


def own_text(obj: Any) -> str:
    """A value's repr on one line. A set is sorted, so that it prints alike in every process."""
    if type(obj) in (set, frozenset) and obj:
        text = "{" + ", ".join(sorted([describe(item) for item in obj])) + "}"
        return text if type(obj) is set else f"frozenset({text})"
    try:
        text = repr(obj)
    except Exception as error:
        return f"<{class_name(obj)}, whose repr raised {class_name(error)}>"
    return printable(" ".join(text.split()) if "\n" in text else text)


def _text(value: Any, depth: int) -> str:
    if type(value) not in SCALARS and looks_like_array(value):
        return f"{short_dtype(value)}[{','.join(map(str, value.shape))}]"
    inside = contents(value)
    if inside is None:
        return own_text(value)
    keys, values = inside
    if hasattr(value, "_fields"):
        keys = [GetAttrKey(name) for name in value._fields]
    shown = zip(keys[: _SHOWN if depth else 0], values, strict=False)
    parts = [prefix(key) + _text(item, depth - 1) for key, item in shown]
    more = [f"... {len(values) - len(parts):,} more"] if len(parts) < len(values) else []
    text = ", ".join(parts + more)
    if type(value) is list:
        return f"[{text}]"
    if type(value) is tuple:
        return f"({text},)" if len(values) == 1 else f"({text})"
    text = f"{{{text}}}" if isinstance(value, Mapping) else text
    return text if type(value) is dict else f"{class_name(value)}({text})"


def describe(value: Any) -> str:
    """A value in at most 100 characters. It never raises."""
    try:
        return clip(_text(value, 2), 100)
    except Exception:
        return f"<{class_name(value)}>"
