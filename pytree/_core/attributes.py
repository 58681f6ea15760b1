"""Reading and setting what an object holds, past any code of its class."""

import dataclasses
import types
from collections import UserList, deque
from collections.abc import Mapping
from typing import Any

from .keys import GetAttrKey, KeyEntry, MappingKey, positions

SCALARS = (int, float, str, bool, type(None))


def assemble(cls: type, values: dict[str, Any]) -> Any:
    """An instance with these attributes, made without its constructor."""
    obj: Any = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(obj, name, value)
    return obj


def contents(obj: Any) -> tuple[list[KeyEntry], list[Any]] | None:
    """The keys and values of a mapping, sequence or record, registered or not."""
    if type(obj) in SCALARS:
        return None
    if isinstance(obj, Mapping):
        return [MappingKey(key) for key in obj], list(obj.values())
    if isinstance(obj, (list, tuple, deque, UserList)):
        return positions(len(obj)), list(obj)
    if isinstance(obj, types.SimpleNamespace):
        names = list(vars(obj))
    elif dataclasses.is_dataclass(obj) and not isinstance(obj, type):
        names = [field.name for field in dataclasses.fields(obj) if hasattr(obj, field.name)]
    else:
        return None
    return [GetAttrKey(name) for name in names], [getattr(obj, name) for name in names]
