"""What objects hold that their tree does not show: the parts of leaves, and attributes."""

import json
from collections import UserDict, UserList, deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._arrays import info
from .._arrays.libraries import loaded
from .._core.engine.children import FlattenedNode
from .._core.keys import GetAttrKey, MappingKey, label, positions
from .._core.objects import SEQUENCES, attributes, contents, is_code, is_value, reachable
from .._core.registry import LEAVES
from .._text import SCALARS

HERE = ""  # the key of what concerns the place itself, which adds nothing to a path


class Parts(NamedTuple):
    """What an object is made of."""

    children: dict[Any, Any]  # by key
    attributes: dict[str, Any]  # those of a mapping or a sequence, which are not its items
    is_complete: bool  # whether equal parts make equal objects, whatever == says


def holds_objects(array: Any) -> bool:
    """Whether an array has elements that NumPy's own == may not be able to compare."""
    has_objects = getattr(array.dtype, "hasobject", False) and array.dtype.kind != "T"
    return has_objects and not all(type(item) in SCALARS for item in array.flat)


def tensor_attributes(array: Any) -> dict[str, Any] | None:
    """What a program set on a plain tensor, or None. A subclass's attributes are its workings."""
    is_plain = type(array) in (loaded("torch", "Tensor"), loaded("torch.nn", "Parameter"))
    return vars(array) if is_plain else None


def _pandas_parts(obj: Any) -> dict[Any, Any]:
    """The parts of a pandas table, column or array."""
    names = [name for name in ("index", "columns", "name", "dtype") if hasattr(type(obj), name)]
    found: dict[Any, Any] = {GetAttrKey(name): getattr(obj, name) for name in names}
    if hasattr(type(obj), "columns"):
        for position, (name, column) in enumerate(obj.items()):
            found[MappingKey(name if obj.columns.is_unique else position)] = column.array
    elif obj.dtype.kind in "iu" and hasattr(obj.dtype, "na_value"):
        # Integers that may be missing would otherwise become floats.
        found[GetAttrKey("values")] = obj.to_numpy(dtype=object)
    else:
        found[GetAttrKey("values")] = obj.to_numpy()
    return found


def _is_data(value: Any) -> bool:
    return type(value) in SCALARS or info.library(value) is not None


def parts_of(obj: Any) -> Parts:
    """Take apart any object that is not a registered container."""
    cls = type(obj)
    to_tree = getattr(LEAVES.get(cls), "to_tree", None)
    if to_tree is not None:
        return Parts({HERE: to_tree(obj)}, {}, True)
    if info.library(obj):  # an array of objects, or of records that have some
        items = obj.ravel().tolist()
        return Parts(dict(zip(positions(len(items)), items, strict=True)), {}, True)
    if cls.__module__.partition(".")[0] == "pandas" and hasattr(cls, "equals"):
        return Parts(_pandas_parts(obj), {}, True)
    rest = {} if is_code(obj) else attributes(obj)
    inside = contents(obj)
    if inside is None:
        # The private attributes of a value, such as a path, are how it works, and == has the say.
        names = [name for name in rest if not (is_value(obj) and name.startswith("_"))]
        return Parts({GetAttrKey(name): rest[name] for name in names}, {}, False)
    children = dict(zip(*inside, strict=True))
    if isinstance(obj, (UserDict, UserList)):
        rest.pop("data", None)
    elif isinstance(obj, deque):
        rest["maxlen"] = obj.maxlen
    elif isinstance(obj, Mapping) and not isinstance(obj, dict):  # it keeps its items in private
        rest = {name: value for name, value in rest.items() if name[:1] != "_" or _is_data(value)}
    elif not isinstance(obj, (Mapping, *SEQUENCES)):
        rest = {name: value for name, value in rest.items() if GetAttrKey(name) not in children}
        rest.pop("__pydantic_fields_set__", None)  # how it was made, and not what it is
    return Parts(children, rest, True)


def pickled_state(obj: Any) -> Any:
    """What pickle would store of an object that is written in C, or None if it cannot."""
    try:
        reduced = obj.__reduce_ex__(2)
    except Exception:
        return None
    if isinstance(reduced, str):
        return None
    _, arguments, state = (*reduced, None)[:3]
    if type(state) is bytes and state.startswith(b"{"):
        # Classes in Rust, such as a tokenizer's Encoding, give JSON with keys in a random order.
        with suppress(ValueError):
            state = json.loads(state)
    return arguments, state, [list(items or ()) for items in reduced[3:5]]


def static_names(obj: Any, node: FlattenedNode) -> set[str]:
    """The attributes that a container's flatten function has put in its context."""
    _, _, context = node.node
    held = {id(part) for part in reachable(context)}
    names = {name for name, value in attributes(obj).items() if id(value) in held}
    return names - {label(key) for key in node.keys}


def unflattened_names(obj: Any, node: FlattenedNode) -> set[str]:
    """The public attributes that are neither among a container's children nor in its context.

    A flatten function does not say which attributes it read, so they are told by identity.
    """
    public = {name: value for name, value in attributes(obj).items() if name[:1] != "_"}
    if not public:
        return set()
    names = public.keys() - {label(key) for key in node.keys}
    children = {id(child) for child in node.children}
    found = set()
    for name in names:
        # Two attributes may well hold the same small integer.
        is_scalar = type(public[name]) in SCALARS
        if is_scalar or not any(id(part) in children for part in reachable(public[name])):
            found.add(name)
    return found


def without_keys(context: Any, keys: Collection[Any], depth: int = 2) -> Any:
    """A custom node's context, less any list of its keys, whose order does not count."""
    if type(context) in (list, tuple):
        is_plain = all(type(item) in SCALARS for item in context)
        if is_plain and [str(item) for item in context] == [label(key) for key in keys]:
            return None
        if depth:
            return type(context)([without_keys(item, keys, depth - 1) for item in context])
    if type(context) is dict and depth:
        return {name: without_keys(item, keys, depth - 1) for name, item in context.items()}
    return context
