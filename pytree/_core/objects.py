"""Reading and making objects past any code of their class, and describing one for a message."""

import dataclasses
import enum
import functools
import gc
import sys
import types
import weakref
from collections import OrderedDict, UserList, UserString, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple

from .._text import SCALARS, class_name, clip, looks_like_array, printable, short_dtype
from .engine.compiling import run_while_tracing, traced_as, tracing
from .keys import GetAttrKey, KeyEntry, MappingKey, positions

SEQUENCES = (list, tuple, deque, UserList)
_TEXTS = (str, bytes, bytearray, memoryview, range, UserString)  # sequences that hold no objects
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)
_BASES: tuple[Any, ...] = (OrderedDict, dict, list, tuple, deque, types.SimpleNamespace, object)
_SETTINGS: dict[type, str] = {deque: "maxlen", defaultdict: "default_factory"}  # part of the text
_WRITTEN_IN_C = 1 << 8  # the flag of an immutable type


class _Layout(NamedTuple):
    """What a class declares about its instances' attributes. It refers to no class."""

    slots: tuple[tuple[str, int], ...]  # each with the position of its class in the MRO
    caches: tuple[str, ...]  # absent until they are asked for
    hashes: tuple[str, ...]  # None until the object is hashed


_layouts: weakref.WeakKeyDictionary[type, _Layout] = weakref.WeakKeyDictionary()


def _assigned_by(function: Any) -> list[str]:
    """The attributes that a function sets, by a statement or through `object.__setattr__`."""
    import dis  # here, to keep `import pytree` quick

    code = getattr(function, "__code__", None)
    if code is None:
        return []
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"]
    if "__setattr__" in code.co_names:
        names += [name for name in code.co_consts if name in code.co_names]
    return names


def _is_mentioned_by_a_constructor(cls: type, name: str) -> bool:
    codes = [getattr(vars(base).get("__init__"), "__code__", None) for base in cls.__mro__]
    return any(name in code.co_names + code.co_consts for code in codes if code is not None)


def _layout(cls: type) -> _Layout:
    known = _layouts.get(cls)
    if known is not None:
        return known
    slots: dict[str, int] = {}
    caches: list[str] = []
    # What `__hash__` assigns is its cache. That starts as None, or else as absent.
    assigned = _assigned_by(cls.__hash__)
    hashes = [name for name in assigned if _is_mentioned_by_a_constructor(cls, name)]
    caches += [name for name in assigned if name not in hashes]
    for position, base in reversed(list(enumerate(cls.__mro__))):
        has_slots = vars(base).get("__slots__") or base in (defaultdict, functools.partial)
        fields = [field.name for field in vars(base).get("__attrs_attrs__", ())]
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                caches.append(name)
            elif has_slots and type(member) is types.MemberDescriptorType:
                slots[name] = position
                if "__attrs_attrs__" in vars(base) and name not in fields + hashes:
                    caches.append(name)  # attrs turns each cached_property into a slot
    slots.pop("__vectorcalloffset__", None)
    layout = _layouts[cls] = _Layout(tuple(slots.items()), tuple(caches), tuple(hashes))
    return layout


@run_while_tracing
def _layout_as_tuple(cls: type) -> tuple[Any, ...]:
    return tuple(_layout(cls))


def _traced_layout(cls: type) -> _Layout:
    return _Layout(*_layout_as_tuple(cls))  # a trace takes only plain tuples as constants


traced_as(_layout, _traced_layout)


def _slots(cls: type) -> dict[str, Any]:
    return {name: cls.__mro__[position].__dict__[name] for name, position in _layout(cls).slots}


def slot_names(cls: type) -> list[str]:
    """The attributes that an instance keeps outside its `__dict__`, less caches."""
    layout = _layout(cls)
    return [name for name, _ in layout.slots if name not in layout.caches]


def cached_hashes(cls: type) -> tuple[str, ...]:
    """The attributes in which a class's own `__hash__` keeps its result."""
    return _layout(cls).hashes


def attributes(obj: Any) -> dict[str, Any]:
    """An object's own attributes, in slots or not, with what its class declares a cache emptied."""
    cls = type(obj)
    layout = _layout(cls)
    found = {}
    for name, slot in _slots(cls).items() if layout.slots else ():
        try:  # noqa: SIM105 (torch.compile traces this)
            found[name] = slot.__get__(obj)
        except AttributeError:
            pass
    if cls.__dictoffset__ and obj.__dict__ is not obj:
        for name in list(obj.__dict__):  # only so does torch.compile notice a new one
            found[name] = obj.__dict__[name]
    return {
        name: None if name in layout.hashes else value
        for name, value in found.items()
        if isinstance(name, str) and name not in layout.caches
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


def builtin_base(cls: type) -> Any:
    """The built-in type that holds the items of a class's instances, or `object`."""
    return next(base for base in _BASES if issubclass(cls, base))


@run_while_tracing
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


def builtin_items(obj: Any, base: Any) -> Any:
    """The dict or list of items that an object's built-in base holds, or None."""
    if issubclass(base, dict):
        return dict(base.items(obj))
    if base in (list, tuple, deque):
        return list(obj) if _is_traced_plainly(obj, base, "__iter__") else list(base.__iter__(obj))
    return None


def add_items(obj: Any, base: Any, items: Any, maxlen: int | None) -> None:
    """The inverse of `builtin_items`, for a mutable object that `base.__new__` has just made."""
    if issubclass(base, dict):
        for key, value in items.items():
            base.__setitem__(obj, key, value)
    elif base is deque:
        deque.__init__(obj, items, maxlen)
    elif base is list and _is_traced_plainly(obj, list, "extend"):
        obj.extend(items)
    elif base is list:
        list.extend(obj, items)


@run_while_tracing
def is_module(cls: type) -> bool:
    """Whether a class is one of torch's modules."""
    return issubclass(cls, getattr(sys.modules.get("torch.nn"), "Module", ()))


def _is_namespace(cls: type) -> bool:
    namespace = getattr(sys.modules.get("argparse"), "Namespace", ())
    return issubclass(cls, (types.SimpleNamespace, namespace))


def _field_names(obj: Any) -> list[str] | None:
    cls = type(obj)
    if _is_namespace(cls) or hasattr(cls, "__pydantic_fields__"):
        return [*vars(obj), *(getattr(obj, "__pydantic_extra__", None) or ())]
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    fields = getattr(cls, "__attrs_attrs__", None)
    return None if fields is None else [field.name for field in fields]


def is_array(value: Any) -> bool:
    """Whether a value is any library's array, or stands for one. NumPy's scalars are numbers."""
    cls = type(value)
    if not (hasattr(cls, "shape") and hasattr(cls, "dtype")):
        return False
    return not issubclass(cls, getattr(sys.modules.get("numpy"), "generic", ()))


def is_container_like(obj: Any) -> bool:
    """Whether `contents` can list a value: a mapping, a usual sequence or a record."""
    return isinstance(obj, (Mapping, *SEQUENCES)) or _field_names(obj) is not None


@run_while_tracing
def is_data_class(cls: type) -> bool:
    """Whether a class is a mapping, a sequence or a record, and not a module or the like."""
    if issubclass(cls, (*_TEXTS, enum.Enum)) or is_module(cls):
        return False
    marks = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__")
    is_record = _is_namespace(cls) or any(hasattr(cls, mark) for mark in marks)
    return is_record or issubclass(cls, (Mapping, Sequence))


def contents(obj: Any, limit: int | None = None) -> tuple[list[KeyEntry], list[Any]] | None:
    """The keys and values of what `is_container_like`. Only the first `limit` values get keys."""
    if type(obj) in SCALARS or not is_container_like(obj):
        return None
    if isinstance(obj, Mapping):
        pairs = list(obj.items())  # a TensorDict itself iterates over its batch
        return [MappingKey(key) for key, _ in pairs[:limit]], [value for _, value in pairs]
    if isinstance(obj, SEQUENCES):
        values = list(obj)
        return positions(len(values[:limit])), values
    names = [name for name in _field_names(obj) or () if hasattr(obj, name)]
    return [GetAttrKey(name) for name in names[:limit]], [getattr(obj, name) for name in names]


def held_values(obj: Any) -> list[Any]:
    """The items and attributes that an object holds now, less scalars. Nothing lazy is read."""
    cls = type(obj)
    if cls is list or cls is tuple:
        values = obj
    elif cls is dict or cls is types.MappingProxyType:
        values = obj.values()
    else:
        items = builtin_items(obj, builtin_base(cls)) or ()
        values = [*(items.values() if type(items) is dict else items), *attributes(obj).values()]
    return [value for value in values if type(value) not in SCALARS]


def same_value(left: Any, right: Any) -> bool:
    """Whether one value can stand for another. Unlike `==`, it takes arrays, NaN and -0.0."""
    if left is right:
        return True
    if type(left) is not type(right) or looks_like_array(left):
        return False
    if isinstance(left, (float, complex)) or hasattr(left, "dtype"):
        return repr(left) == repr(right)
    ours, theirs = contents(left), contents(right)
    if ours is not None and theirs is not None:
        (keys, values), (other_keys, other_values) = ours, theirs
        pairs = zip(values, other_values, strict=False)
        return keys == other_keys and all(same_value(a, b) for a, b in pairs)
    try:
        return bool(left == right)
    except (ValueError, RuntimeError):  # there are arrays inside
        return False


def is_value(obj: Any) -> bool:
    """Whether an object is hashed by value, as a date is, so that two equal ones are as one."""
    cls: Any = type(obj)
    return cls.__hash__ not in (None, object.__hash__)


def is_callable(obj: Any) -> bool:
    """`callable`, which a trace cannot ask of a weak reference."""
    return type(obj) is weakref.ref or callable(obj)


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


class Display(NamedTuple):
    """A container as it is written: in messages, by the printer and in a spec's text alike."""

    opening: str
    keys: Sequence[Any]  # of the children that are shown
    children: Sequence[Any]
    left_out: list[str]  # a count of the other children, if there are any
    closing: str


def key_prefix(key: Any) -> str:
    """What stands before a child in its container's text."""
    if isinstance(key, MappingKey):
        return f"{key.key!r}: " if type(key.key) is str else f"{describe(key.key)}: "
    return f"{printable(key.name)}=" if isinstance(key, GetAttrKey) else ""


def brackets(cls: Any, size: int, keys: Sequence[Any], setting: Any = None) -> tuple[str, str]:
    """What encloses the children. `setting` is a deque's maxlen or a defaultdict's factory."""
    if cls is dict:
        return "{", "}"
    if cls is list:
        return "[", "]"
    if cls is tuple:
        return "(", ",)" if size == 1 else ")"
    if cls is deque:
        return "deque([", "])" if setting is None else f"], maxlen={setting})"
    if cls is defaultdict:
        return f"defaultdict({printable(str(getattr(setting, '__name__', setting)))}, {{", "})"
    name = printable(str(getattr(cls, "__name__", cls)))
    if cls is OrderedDict or (keys and isinstance(keys[0], MappingKey)):
        return f"{name}({{", "})"
    return f"{name}(", ")"


def display(obj: Any, keys: Sequence[Any], children: Sequence[Any], limit: int | None) -> Display:
    """How a container with these children is written, if no more than `limit` are shown."""
    cls = type(obj)
    setting = getattr(obj, _SETTINGS[cls]) if cls in _SETTINGS else None
    opening, closing = brackets(cls, len(children), keys, setting)
    shown = children[:limit]
    rest = len(children) - len(shown)
    return Display(opening, keys[:limit], shown, [f"... {rest:,} more"] if rest else [], closing)


def plain_display(obj: Any, limit: int | None) -> Display | None:
    """The `display` of what `is_container_like`, whether or not its class is registered."""
    inside = contents(obj, 1 if limit == 0 else limit)  # the first key decides the brackets
    if inside is None:
        return None
    keys, children = inside
    if isinstance(obj, tuple) and hasattr(obj, "_fields"):
        keys = [GetAttrKey(name) for name in obj._fields]
    return display(obj, keys, children, limit)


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
    written = plain_display(value, 6 if depth else 0)
    if written is None:
        return own_text(value)
    shown = zip(written.keys, written.children, strict=False)
    texts = [key_prefix(key) + _text(child, depth - 1) for key, child in shown]
    return written.opening + ", ".join(texts + written.left_out) + written.closing


def describe(value: Any) -> str:
    """A value in at most 100 characters. It never raises."""
    try:
        return clip(_text(value, 2), 100)
    except Exception:
        return f"<{class_name(value)}>"
