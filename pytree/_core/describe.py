"""Any value on one short line, for messages. It needs no registry and reads no array's data."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from .attributes import SCALARS, contents
from .keys import GetAttrKey, MappingKey
from .text import class_name, clip, printable

_SHOWN = 6


def looks_like_array(value: Any) -> bool:
    """Whether a value is some library's array. NumPy's scalars have no length, and are not."""
    return all(hasattr(type(value), name) for name in ("__len__", "dtype", "shape"))


def short_dtype(array: Any) -> str:
    """A dtype as "f32", "bf16", "i64", "u8" or "c64"."""
    return _shortened(str(array.dtype))


@functools.lru_cache(256)
def _shortened(name: str) -> str:
    name = printable(name).removeprefix("torch.")
    return re.sub(r"^(bf|f|i|u|c)(?:loat|nt|int|omplex)(?=\d)", r"\1", name)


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
