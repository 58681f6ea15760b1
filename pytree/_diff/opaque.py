"""The parts by which two leaves that are objects can be compared, since == often cannot."""

from collections import UserDict, UserList
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._arrays import info
from .._core.engine.children import FlattenedNode
from .._core.keys import GetAttrKey, MappingKey, label, positions
from .._core.objects import SEQUENCES, attributes, contents, is_code, is_value, reachable
from .._core.registry import LEAVES
from .._text import SCALARS


class Parts(NamedTuple):
    """What an object is made of."""

    own: dict[Any, Any]  # by key
    beside: dict[str, Any]  # the attributes of a mapping or a sequence
    is_all: bool  # whether equal parts make equal objects, whatever == says


def holds_objects(array: Any) -> bool:
    """Whether an array has elements that NumPy's own == may not be able to compare."""
    has_objects = getattr(array.dtype, "hasobject", False) and array.dtype.kind != "T"
    return has_objects and not all(type(item) in SCALARS for item in array.flat)


def _table_parts(obj: Any) -> dict[Any, Any]:
    """A pandas table, column or array."""
    names = [name for name in ("index", "columns", "name", "dtype") if hasattr(type(obj), name)]
    found = {GetAttrKey(name): getattr(obj, name) for name in names}
    if hasattr(type(obj), "columns"):
        columns = enumerate(obj.items())
        unique = obj.columns.is_unique
        return found | {MappingKey(name if unique else n): c.array for n, (name, c) in columns}
    # Integers that may be missing would become floats.
    exact = {"dtype": object} if obj.dtype.kind in "iu" and hasattr(obj.dtype, "na_value") else {}
    return found | {GetAttrKey("values"): obj.to_numpy(**exact)}


def parts_of(obj: Any) -> Parts:
    """Take apart any object that is not a container."""
    cls = type(obj)
    if (to_tree := getattr(LEAVES.get(cls), "to_tree", None)) is not None:
        return Parts({"": to_tree(obj)}, {}, True)
    if info.library(obj):  # an array of objects, or of records that have some
        items = obj.ravel().tolist()
        return Parts(dict(zip(positions(len(items)), items, strict=True)), {}, True)
    if cls.__module__.partition(".")[0] == "pandas" and hasattr(cls, "equals"):
        return Parts(_table_parts(obj), {}, True)
    rest = {} if is_code(obj) else attributes(obj)
    inside = contents(obj)
    if inside is None:
        names = [name for name in rest if not (is_value(obj) and name.startswith("_"))]
        return Parts({GetAttrKey(name): rest[name] for name in names}, {}, False)
    own = dict(zip(*inside, strict=True))
    if isinstance(obj, (UserDict, UserList)):
        rest.pop("data", None)
    elif isinstance(obj, Mapping) and not isinstance(obj, dict):
        rest = {name: value for name, value in rest.items() if not name.startswith("_")}
    elif not isinstance(obj, (Mapping, *SEQUENCES)):
        rest = {name: value for name, value in rest.items() if GetAttrKey(name) not in own}
        rest.pop("__pydantic_fields_set__", None)  # how it was made, and not what it is
    return Parts(own, rest, True)


def static_names(obj: Any, level: FlattenedNode) -> set[str]:
    """The attributes that a container's flatten function has put in its context."""
    _, _, context = level.node
    held, children = {id(part) for part in reachable(context)}, set(map(label, level.keys))
    return {n for n, value in attributes(obj).items() if id(value) in held and n not in children}
