"""A checkpoint as plain containers around arrays that have not been read."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._arrays.backends import Traits, backend_named
from .._core.keys import KeyPath, MappingKey, SequenceKey, label, positions
from .._core.nodes import BUILTINS
from .._json import values
from .._json.parse import wrap_load_errors
from .._names.places import Group
from .file import TensorFile
from .load import Reader
from .records import (
    DICT_NAMES,
    PlainDecoder,
    Record,
    attribute_data,
    has_opaque_context,
    open_checkpoint,
    static_data,
    traits_of,
)

_PLAIN_NAMES = [BUILTINS[kind].name for kind in (dict, list, tuple)]
# The tags of values whose class or library may be absent, so that text must stand for them.
_TEXT_TAGS = ("torch.", "jax.", "member", "flags", "class")


class LazyReader(Reader, PlainDecoder):
    """Builds a tree that needs no class and no array library."""

    def build(self, found: int | Group) -> Any:
        """What stands at a place that `Checkpoint.find` gave."""
        if self.checkpoint.is_ours or found != 0:
            return super().build(found)
        _, *records = self.checkpoint.records  # a flat dict, which may be very long
        return {record["array"]: self.checkpoint.array(record) for record in records}

    def prepare(self, record: Record) -> None:
        """No class is needed."""

    def make(self, record: Record, children: list[Any]) -> Any:
        """A dict, list or tuple for a container, and its tree for a registered leaf."""
        if "leaf" in record:
            return children[0]
        if "node" not in record:
            return super().make(record, children)
        if record["node"] == BUILTINS[tuple].name:
            return tuple(children)
        keys = self._dict_keys(self.number)
        return children if keys is None else dict(zip(keys, children, strict=True))

    def _dict_keys(self, number: int) -> list[Any] | None:
        """The keys of the dict that stands for a container, or None if a sequence does."""
        record = self.checkpoint.records[number]
        if "keys" not in record and record["node"] not in DICT_NAMES:
            return None
        keys = self.checkpoint.keys(number) or ()
        if keys and all(type(key) is SequenceKey for key in keys):
            return None
        names = [key.key if type(key) is MappingKey else label(key) for key in keys]
        return names if len(set(names)) == len(names) else None

    def array(self, record: Any) -> Any:
        """A StoredArray. Tied arrays are one object, so that they count once."""
        return self.tensors.setdefault(("array", record["array"]), self.checkpoint.array(record))

    def extras(self, found: int | Group) -> dict[KeyPath, dict[str, Any]]:
        """All that is stored and that `build` leaves out, by the path in the tree that it builds.

        That is each object's "class", and its static fields, context and attributes by name. The
        values are plain trees.
        """
        if not self.checkpoint.is_ours:
            return {}
        pending: list[tuple[int, KeyPath]]
        if isinstance(found, Group):
            pending = [(number, (MappingKey(name),)) for name, number in reversed(found.items())]
        else:
            pending = [(found, ())]
        decoder = _ExtrasDecoder(self)
        table: dict[KeyPath, dict[str, Any]] = {}
        with wrap_load_errors(self.checkpoint.name):
            while pending:
                number, path = pending.pop()
                own = decoder.extras(self.checkpoint.records[number])
                if own and path in table:  # a registered leaf and its tree are in one place
                    _add(table[path], {"to_tree": own})
                elif own:
                    table[path] = own
                pending += reversed(self._branches(number, path))
        return table

    def _branches(self, number: int, path: KeyPath) -> list[tuple[int, KeyPath]]:
        """A record's children, each with its path in the tree that `build` builds."""
        record = self.checkpoint.records[number]
        if "node" not in record:
            return [(number + 1, path)] if "leaf" in record else []
        children = self.checkpoint.outline.children[number]
        names = self._dict_keys(number)
        keys = positions(len(children)) if names is None else [MappingKey(name) for name in names]
        return [(child, (*path, key)) for child, key in zip(children, keys, strict=True)]


def _add(extras: dict[str, Any], more: dict[str, Any]) -> None:
    """Add to a table, and lose nothing if an attribute is called "class" or "context"."""
    for name, value in more.items():
        while name in extras:
            name += "_"
        extras[name] = value


@lru_cache(256)
def _array_class(traits: Traits) -> str:
    """An array's class, with all else that sets it apart from a plain one."""
    notes = [name for name in ("requires_grad", "big_endian", "weak_type") if getattr(traits, name)]
    if traits.key:
        notes.append(f"key {traits.key}")
    name = backend_named(traits.library).class_name(traits)
    return f"{name} ({', '.join(notes)})" if notes else name


class _ExtrasDecoder(values.Decoder):
    """Reads values as plain trees that keep each class's name, whatever has been imported."""

    def __init__(self, reader: LazyReader) -> None:
        self.reader = reader

    def extras(self, record: Record) -> dict[str, Any]:
        """What a record holds besides its children, its tensor or its value."""
        found: dict[str, Any] = {}
        if "array" in record:
            found["class"] = _array_class(traits_of(record, ""))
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
        attributes = None if "value" in record else attribute_data(record)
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
            case _ if has_opaque_context(record):
                found["context"] = self.decode(context)
        found = {name: value for name, value in found.items() if value is not None}
        _add(found, self.decode(static_data(record)))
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


def open_lazy(name: str, files: Sequence[TensorFile] | None = None) -> LazyReader:
    """A reader for some files, which by default are those that a path stands for."""
    checkpoint = open_checkpoint(name, files)
    for file in checkpoint.files:
        file.wait_for_mtime_tick()
    return LazyReader(checkpoint)


class LazyFile(NamedTuple):
    """All that one safetensors file stores."""

    tree: Any
    extras: dict[KeyPath, dict[str, Any]]
    metadata: dict[str, str]
    is_ours: bool


def read_lazy(path: str) -> LazyFile:
    """One file, for the command."""
    file = TensorFile(path)
    reader = open_lazy(path, [file])
    return LazyFile(
        reader.build(0), reader.extras(0), file.user_metadata, reader.checkpoint.is_ours
    )
