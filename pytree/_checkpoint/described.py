"""A lazy tree with all that `load_lazy` leaves out, so that the command can compare that too."""

from typing import Any, NamedTuple

from .._arrays.backends import Traits
from .._core.nodes import BUILTINS
from .._json import values
from . import records
from .lazy import LazyReader
from .records import Record

_PLAIN_NAMES = [BUILTINS[kind].name for kind in (dict, list, tuple)]
# The tags of values whose class or library may be absent, so that text must stand for them.
_TEXT_TAGS = ("torch.", "jax.", "member", "flags", "class")
_ARRAY_CLASSES = {"numpy": "numpy.ndarray", "torch": "torch.Tensor", "jax": "jax.Array"}


class Described(NamedTuple):
    """What `load_lazy` has at one place, with a `Described` for each child."""

    value: Any
    extras: dict[str, Any]  # its "class", and its static fields, context and attributes by name


class DescribingReader(LazyReader):
    """Builds a `Described` of a file that `save` wrote."""

    def make(self, record: Record, children: list[Any]) -> Described:
        """A registered leaf is in one place with its tree, so it takes the extras of that too."""
        value, extras = super().make(record, children), _ExtrasDecoder(self).extras(record)
        if "leaf" in record:
            value, inner = value
            _add(extras, {"to_tree": inner} if inner else {})
        return Described(value, extras)


def _add(extras: dict[str, Any], more: dict[str, Any]) -> None:
    """Add to a table, and lose nothing if an attribute is called "class" or "context"."""
    for name, value in more.items():
        while name in extras:
            name += "_"
        extras[name] = value


def _array_class(traits: Traits) -> str:
    """An array's class, with all else that sets it apart from a plain one."""
    notes = [name for name in ("requires_grad", "big_endian", "weak_type") if getattr(traits, name)]
    if traits.key:
        notes.append(f"key {traits.key}")
    name = "torch.nn.Parameter" if traits.parameter else _ARRAY_CLASSES[traits.library]
    return f"{name} ({', '.join(notes)})" if notes else name


class _ExtrasDecoder(values.Decoder):
    """Reads values as plain trees that keep each class's name, whatever has been imported."""

    def __init__(self, reader: LazyReader) -> None:
        self.reader = reader

    def extras(self, record: Record) -> dict[str, Any]:
        """What a record holds besides its children, its tensor or its value."""
        found: dict[str, Any] = {}
        if "array" in record:
            found["class"] = _array_class(self.reader.checkpoint.array(record)._traits)
        elif "leaf" in record:
            found["class"] = record["leaf"]
        elif "node" in record and record["node"] not in _PLAIN_NAMES:
            found = self._class_and_context(record)
        match record.get("value"):
            case {"__enum__": _, "fqn": name} | {values.TAG: "flags", "value": [name, _]}:
                found["class"] = name
            case {values.TAG: "Counter", "value": [_, attributes]}:
                found = self.decode(attributes)
            case {values.TAG: str(tag)} if tag.startswith(_TEXT_TAGS):
                found["class"] = tag
        attributes = None if "value" in record else records.attribute_data(record)
        if attributes:
            _add(found, self.decode(attributes))
        return found

    def _class_and_context(self, record: Record) -> dict[str, Any]:
        found = {"class": record["node"]}
        context = record["context"]
        match record["node"], context:
            case "collections.namedtuple", _:
                found["class"] = context
            case "collections.defaultdict", {"default_factory_name": factory}:
                found["default_factory"] = factory
            case "collections.deque", _:
                found["maxlen"] = context
            case _, {"children": _, "layout": dict(layout), "attributes": _}:
                found["maxlen"] = layout.get("maxlen")
            case _ if records.has_opaque_context(record):
                found["context"] = self.decode(context)
        found = {name: value for name, value in found.items() if value is not None}
        _add(found, self.decode(records.static_data(record)))
        return found

    def array(self, record: Any) -> Any:
        """A StoredArray, in a dict with its class and attributes if it is not a plain array."""
        array = self.reader.array(record)
        extras = self.extras(record)
        if len(extras) == 1 and not any(array._traits[2:]):
            return array
        _add(extras, {"data": array})
        return extras

    def tagged(self, tag: str, data: Any, depth: int) -> Any:
        """A dict for a value that needs a class or a library, and any other as it is."""
        if tag in ("set", "frozenset", "Counter"):  # a dict could not be one of their items
            return self.reader.tagged(tag, data, depth)
        if tag == "dict":
            keys = self.reader.decode(data[::2], depth)
            return dict(zip(keys, self.decode(data[1::2], depth), strict=True))
        if tag == "node":
            name, context, children, *attributes = self.decode(data, depth - 1)
            found = {"class": name, "context": context, "children": children}
            _add(found, dict(*attributes))
            return found
        if tag in ("leaf", "member", "flags"):
            name, value = self.decode(data, depth - 1)
            return {"class": name, "value": value}
        if tag.startswith(_TEXT_TAGS):
            return {"class": tag, "value": data}
        return super().tagged(tag, data, depth)
