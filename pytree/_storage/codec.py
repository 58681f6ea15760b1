"""Plain values and contexts as JSON data: the one codec of dumped specs and saved files.

What JSON has stays as it is. Anything else is `{"__pytree__": tag, "value": data}`, except for
enums, which keep the form that torch gave them.
"""

import base64
import dataclasses
import enum
import json
import math
import pathlib
import struct
from collections import Counter
from collections.abc import Callable
from typing import Any

from .._arrays import dtypes, facts
from .._core import registry
from .._core.describe import describe
from .._core.errors import located
from .._core.nodes import BUILTINS, NodeDef
from .contexts import (
    find_node,
    is_enum,
    node_dumpable,
    node_name,
    not_fields,
    read_node,
    rebuild,
    split_whole,
)
from .type_names import find, findable_name

TAG = "__pytree__"
MAX_VALUE_DEPTH = 50

_PATHS = {
    cls.__name__: cls
    for cls in (
        pathlib.PosixPath,
        pathlib.WindowsPath,
        pathlib.PurePosixPath,
        pathlib.PureWindowsPath,
    )
}
# Values that are rebuilt from a list of other values: (to the list, from the list).
_COMPOUND: dict[Any, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (
        lambda d: [x for item in d.items() for x in item],
        lambda x: dict(zip(x[::2], x[1::2], strict=True)),
    ),
    Counter: (lambda c: [dict(c)], lambda parts: Counter(dict(*parts))),  # in torch's MultiStepLR
    complex: (lambda z: [z.real, z.imag], lambda parts: complex(*parts)),
    range: (lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    slice: (lambda s: [s.start, s.stop, s.step], lambda parts: slice(*parts)),
    type(...): (lambda _: [], lambda _: ...),
}
_COMPOUND_TAGS = {cls.__name__: pair[1] for cls, pair in _COMPOUND.items()}
_SIMPLE_TAGS: dict[str, Callable[[Any], Any]] = {
    "int": lambda digits: int(digits, 16),
    "float": lambda digits: struct.unpack(">d", bytes.fromhex(digits))[0],
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "bytearray": lambda text: bytearray(base64.b64decode(text, validate=True)),
    # A concrete path of the other system cannot be made here, so it takes this system's class.
    **{name: cls if name.startswith("Pure") else pathlib.Path for name, cls in _PATHS.items()},
    **dtypes.FROM_PLAIN,
}


def _is_saved_leaf(cls: Any) -> bool:
    return getattr(registry.LEAVES.get(cls), "from_tree", None) is not None


def encode(value: Any, nan_tokens: bool = False, depth: int = 0) -> Any:
    """JSON data for a value. `nan_tokens` leaves NaN and infinities to JSON, as torch does."""
    cls = type(value)
    if value is None or cls is str or cls is bool or (cls is int and value.bit_length() < 14_000):
        return value  # Python will not read a decimal of more than 4,300 digits
    if cls is float and (nan_tokens or math.isfinite(value)):
        return value
    if depth == MAX_VALUE_DEPTH:
        raise located(f"A key, context or set can nest at most {MAX_VALUE_DEPTH} deep.")

    def inner(item: Any) -> Any:
        return encode(item, nan_tokens, depth + 1)

    if cls is list:
        return [inner(item) for item in value]
    if cls is dict and all(type(key) is str and key not in (TAG, "__enum__") for key in value):
        return {key: inner(item) for key, item in value.items()}
    if is_enum(cls):
        name = findable_name(cls, is_enum)
        name = (
            f"{cls.__module__}:{cls.__qualname__}" if name == registry.default_name(cls) else name
        )
        if value.name in cls.__members__:
            return {"__enum__": True, "fqn": name, "name": value.name}
        return {TAG: "flags", "value": [name, inner(value.value)]}
    tag, data = _tagged(value, inner)
    return {TAG: tag, "value": data}


def _tagged(value: Any, inner: Callable[[Any], Any]) -> tuple[str, Any]:
    cls = type(value)
    if cls in _COMPOUND:
        items = [inner(item) for item in _COMPOUND[cls][0](value)]
        return cls.__name__, sorted(items, key=json.dumps) if cls in (set, frozenset) else items
    if cls is int:
        return "int", f"{value:x}"
    if cls is float:
        return "float", struct.pack(">d", value).hex()
    if cls is bytes or cls is bytearray:
        return cls.__name__, base64.b64encode(value).decode()
    if cls in _PATHS.values():
        return cls.__name__, value.as_posix()
    if (plain := dtypes.to_plain(value)) is not None:
        return plain
    leafdef = registry.LEAVES.get(cls)
    if leafdef is not None and leafdef.to_tree is not None:
        return "leaf", [leafdef.name, inner(leafdef.to_tree(value))]
    nodedef = registry.lookup(cls)
    if nodedef is not None:
        node, children = split_whole(value, nodedef)
        return "node", [node_name(nodedef), inner(node_dumpable(node, nodedef)), inner(children)]
    if dtypes.has_state_dict(value):
        fix = "Save its .state_dict() instead."
    elif callable(value):
        fix = "Store its name instead, or leave it out."
    elif facts.library(value):
        fix = "An array can only be a leaf: not a key, part of a context or an item of a set."
    elif dataclasses.is_dataclass(value) and not not_fields(value):
        fix = f"Call pytree.register_dataclass({cls.__name__})."
    else:
        fix = f"Call pytree.register_leaf({cls.__name__}, to_tree=..., from_tree=...)."
    raise located(f"A value of type {cls.__name__} cannot be stored. {fix}")


def decode(data: Any, depth: int = 0) -> Any:
    """The inverse of `encode`. Damaged data may raise any Exception."""
    if not isinstance(data, (list, dict)):
        return data
    if depth == MAX_VALUE_DEPTH:
        raise ValueError(f"a value nests more than {MAX_VALUE_DEPTH} deep")

    def inner(item: Any) -> Any:
        return decode(item, depth + 1)

    if isinstance(data, list):
        return [inner(item) for item in data]
    if "__enum__" in data:
        members = find(data["fqn"], is_enum).__members__
        if data["name"] not in members:
            raise ValueError(f"the enum {data['fqn']} has no member {data['name']!r}")
        return members[data["name"]]
    if TAG not in data:
        return {key: inner(item) for key, item in data.items()}
    tag, data = data[TAG], data["value"]
    if tag in _SIMPLE_TAGS:
        return _SIMPLE_TAGS[tag](data)
    if tag in _COMPOUND_TAGS:
        return _COMPOUND_TAGS[tag]([inner(item) for item in data])
    if tag == "flags":
        return find(data[0], lambda cls: is_enum(cls) and issubclass(cls, enum.Flag))(
            inner(data[1])
        )
    if tag == "leaf":
        return leaf_builder(data[0])(inner(data[1]))
    if tag == "node":
        nodedef, children = find_node(data[0]), list(inner(data[2]))
        return rebuild(read_node(nodedef, inner(data[1]), len(children)), nodedef, children)
    raise ValueError(f"{describe(tag)} is not a kind of value")


def leaf_builder(name: Any) -> Any:
    """The `from_tree` of the leaf class of that name."""
    return registry.LEAVES[find(name, _is_saved_leaf)].from_tree


def encode_context(nodedef: NodeDef, value: Any, nan_tokens: bool = False) -> Any:
    """`encode` for what `contexts.dumpable` gave, with the advice that suits a context."""
    try:
        return encode(value, nan_tokens)
    except TypeError as error:
        if nodedef.type in BUILTINS:
            raise
        raise located(
            f"{error} It is in the context of {nodedef.type.__name__}, so to_dumpable_context and "
            "from_dumpable_context can also convert it."
        ) from error
