"""Any value as a short text, for a message."""

from collections import OrderedDict, UserList, defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from .._text import class_name, clip, printable, short_dtype
from .classify import is_array, is_record_class
from .instances import attributes
from .keys import GetAttrKey, MappingKey, positions

_SHOWN = 6  # children of each container
_SETTINGS: dict[type, str] = {deque: "maxlen", defaultdict: "default_factory"}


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


def _first_children(obj: Any) -> tuple[list[tuple[Any, Any]], int] | None:
    """A container's first keys and children, and how many it has. No flatten function runs."""
    if isinstance(obj, Mapping):
        keys = list(obj.keys())  # a TensorDict itself iterates over its batch
        return [(MappingKey(key), obj[key]) for key in keys[:_SHOWN]], len(keys)
    if isinstance(obj, (list, tuple, deque, UserList)):
        keys = [GetAttrKey(name) for name in getattr(obj, "_fields", ())] or positions(_SHOWN)
        return list(zip(keys, islice(obj, _SHOWN), strict=False)), len(obj)
    if not is_record_class(type(obj)):
        return None
    pairs = [(GetAttrKey(n), value) for n, value in attributes(obj).items() if n[:2] != "__"]
    return pairs[:_SHOWN], len(pairs)


def _text(value: Any, depth: int) -> str:
    if is_array(value):
        return f"{short_dtype(value)}[{','.join(map(str, value.shape))}]"
    inside = _first_children(value)
    if inside is None:
        return own_text(value)
    (pairs, size), cls = inside, type(value)
    setting = getattr(value, _SETTINGS[cls]) if cls in _SETTINGS else None
    opening, closing = brackets(cls, size, [key for key, _ in pairs], setting)
    texts = [key_prefix(key) + _text(child, depth - 1) for key, child in pairs if depth]
    if len(texts) < size:
        texts.append(f"... {size - len(texts):,} more")
    return opening + ", ".join(texts) + closing


def describe(value: Any) -> str:
    """A value in at most 100 characters. It never raises."""
    try:
        return clip(_text(value, 2), 100)
    except Exception:
        return f"<{class_name(value)}>"
