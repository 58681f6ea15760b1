"""What the tools that do not yet stand on `one_level` still use."""

# ruff: noqa
import dataclasses, gc, sys, types
from collections import UserList, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from .._text import SCALARS
from .classify import is_array, is_code, is_value
from .describe import _SETTINGS, brackets, describe, key_prefix, own_text
from .instances import assemble, attributes, is_reachable, same_value, set_attributes, slot_names
from .keys import GetAttrKey, KeyEntry, MappingKey, positions

SEQUENCES = (list, tuple, deque, UserList)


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


def is_container_like(obj: Any) -> bool:
    """Whether `contents` can list a value: a mapping, a usual sequence or a record."""
    return isinstance(obj, (Mapping, *SEQUENCES)) or _field_names(obj) is not None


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
