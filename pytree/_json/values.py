"""Plain values and contexts as JSON data, for dumped specs and saved files alike.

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
from collections.abc import Callable, Sequence
from typing import Any

from .._arrays import dtypes
from .._core import registry
from .._core.classify import is_array
from .._core.describe import describe
from .._core.instances import set_attributes
from .._core.keys import GetAttrKey, keystr, shortened
from .._core.nodes import BUILTINS, NodeDef, default_name
from .._objects.containers import ContainerDef
from .._objects.level import Level
from .._text import class_name, count, error_needing_path, listed, name_of, printable
from . import classes
from .attributes import Attributes, extra_attributes, is_only_code
from .classes import BUILTIN_CLASSES, find, findable_name, is_enum

TAG = "__pytree__"
MAX_VALUE_DEPTH = 50
_MARKS = (TAG, "__enum__")
_SHARE = 'pytree.share_with("jax")'
_MAX_DECIMAL_BITS = 14_000  # Python reads no longer decimal
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")  # JSON would read one character


def _dump_bytes(data: bytes) -> str:
    return b64encode(data).decode()


def _dump_steps(steps: range | slice) -> list[Any]:
    return [steps.start, steps.stop, steps.step]


def _dump_counter(counter: Counter[Any]) -> list[Any]:
    return [dict(counter), Attributes(vars(counter))] if vars(counter) else [dict(counter)]


def _load_counter(parts: list[Any]) -> Any:
    counts, *attributes = parts
    return set_attributes(Counter(dict(counts)), dict(*attributes))


# Python's own types, each to text or to a list of other values, and back. Its name is its tag.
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
    bytes: (_dump_bytes, lambda text: b64decode(text, validate=True)),
    bytearray: (_dump_bytes, lambda text: bytearray(b64decode(text, validate=True))),
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (
        lambda items: [part for item in items.items() for part in item],
        lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    ),
    Counter: (_dump_counter, _load_counter),  # in torch's MultiStepLR
    complex: (lambda number: [number.real, number.imag], lambda parts: complex(*parts)),
    range: (_dump_steps, lambda parts: range(*parts)),
    slice: (_dump_steps, lambda parts: slice(*parts)),
    type(...): (lambda _: [], lambda _: ...),
}
_LOADERS = {cls.__name__: load for cls, (_, load) in _CODINGS.items()} | dtypes.FROM_PLAIN


def stored_level(obj: Any) -> Level | None:
    """Open an object whose class a file can name. A torch.Size is a value, to stay a Size."""
    nodedef = classes.definition(type(obj))
    return None if nodedef is None or dtypes.is_size(obj) else Level(obj, nodedef, True)


def _is_saved_leaf(cls: Any) -> bool:
    return getattr(registry.LEAVES.get(cls), "from_tree", None) is not None


def _is_named_class(cls: Any) -> bool:
    return bool(classes.definition(cls)) or cls in registry.LEAVES or is_enum(cls)


def _is_flag_class(cls: Any) -> bool:
    return is_enum(cls) and issubclass(cls, enum.Flag)


def _is_json_text(value: Any) -> bool:
    return type(value) is str and (value.isascii() or not _SURROGATE_PAIR.search(value))


class Encoder:
    """Turns values into JSON data. `nan_tokens` leaves NaN and infinities bare, as in torch."""

    def __init__(self, nan_tokens: bool = False) -> None:
        self.nan_tokens = nan_tokens
        self.left_out: list[str] = []  # the paths of attributes
        self.path: Sequence[Any] = ()  # of the object in hand
        self.within: list[GetAttrKey] = []  # the attributes around the value in hand

    def place(self) -> list[Any]:
        """The path of the value in hand."""
        return [*shortened(self.path), *self.within]

    def array(self, value: Any, depth: int) -> Any:
        """The record of an array in an attribute. Only a file has room for one."""
        raise error_needing_path(
            "An array can only be a leaf: not a key, part of a context or in a set."
        )

    def unstorable_attribute(self, error: Exception) -> None:
        """Deal with an outermost attribute that holds data. A spec can do without it."""
        self.left_out.append(keystr(self.place()))

    def encode(self, value: Any, depth: int = 0) -> Any:
        """JSON data for a value."""
        cls = type(value)
        if value is None or cls is bool or _is_json_text(value):
            return value
        if cls is int and value.bit_length() < _MAX_DECIMAL_BITS:
            return value
        if cls is float and (self.nan_tokens or math.isfinite(value)):
            return value
        if depth >= MAX_VALUE_DEPTH:
            raise error_needing_path(
                f"A key, context, set or attribute can nest at most {MAX_VALUE_DEPTH} deep, and "
                "cannot contain itself."
            )
        if cls is list:
            return [self.encode(item, depth + 1) for item in value]
        if cls is Attributes:
            return self.attributes(value, depth)
        if cls is dict and all(_is_json_text(key) and key not in _MARKS for key in value):
            return {key: self.encode(item, depth + 1) for key, item in value.items()}
        if is_enum(cls):
            return self._enum_member(value, depth + 1)
        tag, data = self._tagged(value, depth + 1)
        return {TAG: tag, "value": data}

    def attributes(self, values: Attributes, depth: int = 0) -> dict[str, Any]:
        """JSON data for each attribute. Those that are only code are noted in `left_out`."""
        found = {}
        for name in sorted(values):
            self.within.append(GetAttrKey(name))
            try:
                if name in _MARKS or not _is_json_text(name):
                    raise error_needing_path("An attribute of this name cannot be stored.")
                found[name] = self.encode(values[name], depth + 1)
            except (TypeError, ValueError) as error:
                if is_only_code(values[name]):
                    self.left_out.append(keystr(self.place()))
                elif len(self.within) == 1:
                    self.unstorable_attribute(error)
                else:  # a cycle would otherwise be tried along every way round
                    raise
            finally:
                self.within.pop()
        return found

    def context(self, nodedef: NodeDef, value: Any) -> Any:
        """`encode` for a context that `classes` gave, with the advice that suits a context."""
        try:
            return self.encode(value)
        except TypeError as error:
            if nodedef.type in BUILTINS or isinstance(nodedef, ContainerDef):
                raise
            name = name_of(nodedef.type)
            if nodedef.type in registry.NODES:
                fix = (
                    f"{error} It is in the context of {name}, so to_dumpable_context and "
                    "from_dumpable_context can also convert it. Or save"
                )
            else:  # the context of another library's class is not the user's to change
                fix = f"{str(error).partition('. ')[0]}. It is in the context of {name}."
                fix += " Save" if registry.lookup(nodedef.type) else f" Call {_SHARE}, save"
            message = f"{fix} pytree.tree_to_dict(tree), and load that with like=."
            raise error_needing_path(message) from error

    def take_apart(self, level: Level) -> tuple[Any, Attributes]:
        """A container's context, and the attributes that it does not hold, ready to be encoded."""
        nodedef, context = level.nodedef, level.context
        # A trial is about to find out for itself whether they can be stored.
        attributes = extra_attributes(
            level, (lambda _: True) if type(self) is _Trial else can_store
        )
        if isinstance(nodedef, ContainerDef):  # whose stored context does hold them
            context, attributes = nodedef.with_attributes(context, attributes), Attributes({})
        return classes.storable(nodedef, context), attributes

    def _enum_member(self, member: Any, depth: int) -> Any:
        cls = type(member)
        name = findable_name(cls, is_enum)
        if name == default_name(cls):
            name = f"{cls.__module__}:{cls.__qualname__}"
        if member.name in cls.__members__:
            return {"__enum__": True, "fqn": name, "name": member.name}
        return {TAG: "flags", "value": [name, self.encode(member.value, depth)]}

    def _tagged(self, value: Any, depth: int) -> tuple[str, Any]:
        cls = type(value)
        if cls in _CODINGS:
            dump, _ = _CODINGS[cls]
            data = dump(value)
            if type(data) is list:
                data = [self.encode(item, depth) for item in data]
            if cls is set or cls is frozenset:
                data.sort(key=json.dumps)
            return cls.__name__, data
        plain = dtypes.to_plain(value)
        if plain is not None:
            tag, data = plain
            return tag, self.encode(data, depth - 1)
        leafdef = registry.LEAVES.get(cls)
        if leafdef is not None and leafdef.to_tree is not None:
            return "leaf", [leafdef.name, self.encode(leafdef.to_tree(value), depth)]
        if level := stored_level(value):
            context, attributes = self.take_apart(level)
            parts = [context, level.children, *([attributes] if attributes else [])]
            return "node", [classes.node_name(level.nodedef), *self.encode(parts, depth - 1)]
        if is_array(value):
            return "array", self.array(value, depth)
        if isinstance(value, type) and value in BUILTIN_CLASSES.values():
            return "class", default_name(value)
        if isinstance(value, type) and _is_named_class(value):
            return "class", findable_name(value, _is_named_class)
        from .._show.advice import advice  # here, as only an error needs it

        raise error_needing_path(
            f"A value of type {class_name(value)} cannot be stored. {advice(value)}"
        )


class _Trial(Encoder):
    """Encodes a value as a file's attribute, only to learn whether that can be done."""

    def array(self, value: Any, depth: int) -> Any:
        return None

    def unstorable_attribute(self, error: Exception) -> None:
        raise error


def can_store(value: Any) -> bool:
    """Whether a file can hold a value as an attribute."""
    try:
        _Trial().encode(value)
    except (TypeError, ValueError):
        return False
    return True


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
        if tag in _LOADERS:
            parts = self.decode(data, depth - 1)
            if type(parts) is range:  # the one value that can be far longer than its text
                raise ValueError(f"it is damaged: a {tag} is made of a range")
            return _LOADERS[tag](parts)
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
            return find(name, _is_flag_class)(first)
        if tag == "leaf":
            return leaf_builder(name)(first)
        return _load_node(name, first, *others)


def _load_node(name: Any, context: Any, children: Any, attributes: Any = None) -> Any:
    from .rebuilding import rebuild  # here, as a spec seldom needs it

    if type(children) is not list:
        raise ValueError("it is damaged: a container's children are not a list")
    nodedef = classes.find_node(name)
    context = classes.read_context(nodedef, context, len(children))
    return rebuild(nodedef, children, context, attributes or {})


def leaf_builder(name: Any) -> Any:
    """The `from_tree` of the leaf class of that name."""
    return registry.LEAVES[find(name, _is_saved_leaf)].from_tree


def warn_of(left_out: list[str], action: str, stacklevel: int) -> None:
    """Give one warning for all the attributes that were left out."""
    if left_out:
        warnings.warn(
            f"{printable(action)} without {count(len(left_out), 'attribute')} that cannot be "
            f"stored: {listed(left_out, 200)}.",
            stacklevel=stacklevel + 1,
        )
