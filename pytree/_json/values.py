"""Plain values and contexts as JSON data: the one codec of dumped specs and saved files.

What JSON has stays as it is. Anything else is `{"__pytree__": tag, "value": data}`, except for
enums, which keep the form that torch gave them.
"""

import enum
import json
import math
import re
import struct
import warnings
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PosixPath, PurePath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import Any

from .._arrays import dtypes, info
from .._core import registry
from .._core.engine.children import expand
from .._core.keys import GetAttrKey, keystr
from .._core.nodes import BUILTINS, NodeDef
from .._core.objects import describe, set_attributes
from .._show.advice import advice
from .._text import class_name, count, error_needing_path, listed, name_of
from .classes import (
    BUILTIN_CLASSES,
    check_constructor,
    dumpable,
    find_node,
    is_enum,
    is_node,
    node_name,
    read_node,
    rebuild,
)
from .leftovers import Leftovers, leftovers
from .type_names import find, findable_name

TAG = "__pytree__"
_MARKS = (TAG, "__enum__")
MAX_VALUE_DEPTH = 50
_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")  # JSON would read these two as one character

# Python's own values, each to text or to a list of other values, and back. The tag is the name.
_CODINGS: dict[Any, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    int: ("{:x}".format, lambda digits: int(digits, 16)),
    float: (
        lambda number: struct.pack(">d", number).hex(),
        lambda digits: struct.unpack(">d", bytes.fromhex(digits))[0],
    ),
    str: (
        lambda text: text.encode(errors="surrogatepass").hex(),
        lambda digits: bytes.fromhex(digits).decode(errors="surrogatepass"),
    ),
    bytes: (lambda b: b64encode(b).decode(), lambda text: b64decode(text, validate=True)),
    bytearray: (lambda b: b64encode(b).decode(), lambda t: bytearray(b64decode(t, validate=True))),
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (
        lambda d: [x for item in d.items() for x in item],
        lambda x: dict(zip(x[::2], x[1::2], strict=True)),
    ),
    Counter: (  # in torch's MultiStepLR
        lambda c: [dict(c), Leftovers(vars(c))] if vars(c) else [dict(c)],
        lambda parts: set_attributes(Counter(dict(parts[0])), dict(*parts[1:])),
    ),
    complex: (lambda z: [z.real, z.imag], lambda parts: complex(*parts)),
    range: (lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    slice: (lambda s: [s.start, s.stop, s.step], lambda parts: slice(*parts)),
    type(...): (lambda _: [], lambda _: ...),
    PurePosixPath: (PurePath.as_posix, PurePosixPath),
    PureWindowsPath: (PurePath.as_posix, PureWindowsPath),
    # A concrete path of the other system cannot be made here, so it takes this system's class.
    PosixPath: (PurePath.as_posix, Path),
    WindowsPath: (PurePath.as_posix, Path),
}
_BUILDERS = {cls.__name__: build for cls, (_, build) in _CODINGS.items()} | dtypes.FROM_PLAIN


def _is_saved_leaf(cls: Any) -> bool:
    return getattr(registry.LEAVES.get(cls), "from_tree", None) is not None


def _is_named_class(cls: Any) -> bool:
    return isinstance(cls, type) and (is_node(cls) or cls in registry.LEAVES or is_enum(cls))


def _is_json_text(value: Any) -> bool:
    return type(value) is str and (value.isascii() or not _PAIR.search(value))


class Encoder:
    """Turns values into JSON data. `nan_tokens` leaves NaN and infinities bare, as in torch."""

    def __init__(self, nan_tokens: bool = False) -> None:
        self.nan_tokens = nan_tokens
        self.lost: list[str] = []  # the attributes that could not be stored
        self.within: list[GetAttrKey] = []  # the attributes around the value in hand

    def array(self, value: Any, depth: int) -> Any:
        """The record of an array in an attribute. Only a file has room for one."""
        raise error_needing_path(
            "An array can only be a leaf: not a key, part of a context or in a set."
        )

    def encode(self, value: Any, depth: int = 0) -> Any:
        """JSON data for a value."""
        cls = type(value)
        if value is None or cls is bool or _is_json_text(value):
            return value
        if cls is int and value.bit_length() < 14_000:  # Python reads no longer decimal
            return value
        if cls is float and (self.nan_tokens or math.isfinite(value)):
            return value
        if depth >= MAX_VALUE_DEPTH:
            raise error_needing_path(
                f"A key, context or set can nest at most {MAX_VALUE_DEPTH} deep."
            )
        if cls is list:
            return [self.encode(item, depth + 1) for item in value]
        if cls is Leftovers:
            return self.attributes(value, depth)
        if cls is dict and all(_is_json_text(key) and key not in _MARKS for key in value):
            return {key: self.encode(item, depth + 1) for key, item in value.items()}
        if is_enum(cls):
            name = findable_name(cls, is_enum)
            if name == registry.default_name(cls):
                name = f"{cls.__module__}:{cls.__qualname__}"
            if value.name in cls.__members__:
                return {"__enum__": True, "fqn": name, "name": value.name}
            return {TAG: "flags", "value": [name, self.encode(value.value, depth + 1)]}
        tag, data = self._tagged(value, depth + 1)
        return {TAG: tag, "value": data}

    def attributes(self, values: Leftovers, depth: int = 0) -> dict[str, Any]:
        """JSON data for each of the attributes that can be stored. The others are noted."""
        found = {}
        for name in sorted(values):
            self.within.append(GetAttrKey(name))
            try:
                if name in _MARKS or not _is_json_text(name):
                    raise TypeError(name)
                found[name] = self.encode(values[name], depth + 1)
            except (TypeError, ValueError):
                if len(self.within) > 1:  # a cycle would otherwise be tried along every way round
                    raise
                self.lost.append(keystr(self.within))
            finally:
                self.within.pop()
        return found

    def context(self, nodedef: NodeDef, value: Any) -> Any:
        """`encode` for what `classes.dumpable` gave, with the advice that suits a context."""
        try:
            return self.encode(value)
        except TypeError as error:
            if nodedef.type in BUILTINS or nodedef.has_extra_attributes:
                raise
            raise error_needing_path(
                f"{error} It is in the context of {name_of(nodedef.type)}, so to_dumpable_context "
                "and from_dumpable_context can also convert it. Or save pytree.tree_to_dict(tree), "
                "and load that with like=."
            ) from error

    def _tagged(self, value: Any, depth: int) -> tuple[str, Any]:
        cls = type(value)
        if cls in _CODINGS:
            convert, _ = _CODINGS[cls]
            data = convert(value)
            data = data if type(data) is str else [self.encode(item, depth) for item in data]
            return cls.__name__, sorted(data, key=json.dumps) if cls in (set, frozenset) else data
        if (plain := dtypes.to_plain(value)) is not None:
            tag, data = plain
            return tag, self.encode(data, depth - 1)
        leafdef = registry.LEAVES.get(cls)
        if leafdef is not None and leafdef.to_tree is not None:
            return "leaf", [leafdef.name, self.encode(leafdef.to_tree(value), depth)]
        if level := expand(value):
            nodedef = registry.require(cls)
            check_constructor(nodedef)
            parts = [dumpable(nodedef, registry.spec_context(level.node)), level.children]
            parts += [rest] if (rest := leftovers(value, nodedef, level)) else []
            return "node", [node_name(nodedef), *[self.encode(part, depth) for part in parts]]
        if info.library(value):
            return "array", self.array(value, depth)
        if isinstance(value, type) and value in BUILTIN_CLASSES.values():
            return "class", registry.default_name(value)
        if _is_named_class(value):
            return "class", findable_name(value, _is_named_class)
        fix = "" if self.within else advice(value)  # an attribute is only listed, and may be huge
        raise error_needing_path(f"A value of type {class_name(value)} cannot be stored. {fix}")


class Decoder:
    """The inverse of `Encoder`. Damaged data may raise any Exception."""

    def array(self, record: Any) -> Any:
        """The array in an attribute."""
        raise ValueError("it has an array where only plain values can be")

    def decode(self, data: Any, depth: int = 0) -> Any:
        """The value of some JSON data."""
        if not isinstance(data, (list, dict)):
            return data
        if depth > MAX_VALUE_DEPTH:
            raise ValueError(f"a value nests more than {MAX_VALUE_DEPTH} deep")
        if isinstance(data, list):
            return [self.decode(item, depth + 1) for item in data]
        if "__enum__" in data:
            return self.tagged("member", [data["fqn"], data["name"]], depth + 1)
        if TAG in data:
            return self.tagged(data[TAG], data["value"], depth + 1)
        return {key: self.decode(item, depth + 1) for key, item in data.items()}

    def tagged(self, tag: str, data: Any, depth: int) -> Any:
        """The value that has this tag."""
        if tag in _BUILDERS:
            return _BUILDERS[tag](self.decode(data, depth - 1))
        if tag == "array":
            return self.array(data)
        if tag == "class":
            return BUILTIN_CLASSES.get(data) or find(data, _is_named_class)
        if tag not in ("member", "flags", "leaf", "node"):
            raise ValueError(f"{describe(tag)} is not a kind of value")
        name, first, *others = [self.decode(item, depth) for item in data]
        if tag == "member":
            members = find(name, is_enum).__members__
            if first not in members:
                raise ValueError(f"the enum {name} has no member {first!r}")
            return members[first]
        if tag == "flags":
            return find(name, lambda cls: is_enum(cls) and issubclass(cls, enum.Flag))(first)
        if tag == "leaf":
            return leaf_builder(name)(first)
        nodedef, children = find_node(name), list(others.pop(0))
        built = rebuild(read_node(nodedef, first, len(children)), nodedef, children)
        return set_attributes(built, others[0]) if others else built


def leaf_builder(name: Any) -> Any:
    """The `from_tree` of the leaf class of that name."""
    return registry.LEAVES[find(name, _is_saved_leaf)].from_tree


def warn_of(lost: list[str], action: str, stacklevel: int) -> None:
    """Give one warning for all the attributes that could not be stored."""
    if lost:
        warnings.warn(
            f"{action} without {count(len(lost), 'attribute')} that cannot be stored: "
            f"{listed(lost, 200)}. pytree.register_leaf can teach it a class.",
            stacklevel=stacklevel + 1,
        )
