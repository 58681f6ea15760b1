"""A checkpoint as plain containers around arrays that have not been read."""

import os
from typing import Any, NamedTuple

from .._arrays.backends import Traits
from .._core.keys import KeyPath, MappingKey, label, positions
from .._core.nodes import BUILTINS, PyTree
from .._json import values
from .._json.parse import wrap_load_errors
from .._objects.walk import Visit, walk
from . import records
from .file import TensorFile, file_name, require
from .reader import Reader
from .records import Checkpoint, PlainDecoder, Record, open_checkpoint

_PLAIN_NAMES = [BUILTINS[kind].name for kind in (dict, list, tuple)]
# The tags of values whose class or library may be absent, so that text must stand for them.
_TEXT_TAGS = ("torch.", "jax.", "member", "flags", "class")
_ARRAY_CLASSES = {"numpy": "numpy.ndarray", "torch": "torch.Tensor", "jax": "jax.Array"}


class LazyReader(Reader, PlainDecoder):
    """Builds a tree that needs no class and no array library."""

    def load(self, start: int) -> Any:
        """The tree under a record."""
        for file in self.checkpoint.files:
            file.wait_for_mtime_tick()
        with self.naming_errors():
            if self.checkpoint.is_ours or start:
                return self.build(start)
            _, *entries = self.checkpoint.records  # another tool's flat dict, which may be long
            return {record["array"]: self.checkpoint.array(record) for record in entries}

    def make(self, record: Record, children: list[Any]) -> Any:
        """A dict, list or tuple for a container, and its tree for a registered leaf."""
        if "leaf" in record:
            return children[0]
        if "node" not in record:
            return super().make(record, children)
        if record["node"] == BUILTINS[tuple].name:
            return tuple(children)
        keys = _dict_keys(self.checkpoint, record)
        return children if keys is None else dict(zip(keys, children, strict=True))

    def array(self, record: Any, target: Any = None) -> Any:
        """A StoredArray. Tied arrays are one object, so that they count once."""
        return self.tensors.setdefault(("array", record["array"]), self.checkpoint.array(record))


def _dict_keys(checkpoint: Checkpoint, record: Record) -> list[Any] | None:
    """The keys of the dict that stands for a container, or None if a sequence does."""
    if checkpoint.is_sequence(record):
        return None
    names = [key.key if type(key) is MappingKey else label(key) for key in checkpoint.keys(record)]
    return names if len(set(names)) == len(names) else None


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
        self.table: dict[KeyPath, dict[str, Any]] = {}

    def visit(self, path: list[Any], record: Record, number: int) -> Visit[None]:
        """Add the extras of a record and of all under it, by their paths in the lazy tree."""
        checkpoint, own = self.reader.checkpoint, self.extras(record)
        if own:
            self.table[tuple(path)] = own
        while "leaf" in record:  # it is in one place with its tree
            number += 1
            record = checkpoint.records[number]
            if inner := self.extras(record):
                _add(own, {"to_tree": inner})
        numbers = checkpoint.children[number]
        names = _dict_keys(checkpoint, record) if numbers else None
        keys = positions(len(numbers)) if names is None else map(MappingKey, names)
        for key, child in zip(keys, numbers, strict=True):
            yield key, checkpoint.records[child], child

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


class LazyFile(NamedTuple):
    """All that one safetensors file stores.

    Attributes:
        tree: What `load_lazy` gives.
        extras: What that leaves out, by path: each object's "class", and its static fields,
            context and attributes by name. The values are plain trees.
        metadata: The file's own, less what `save` keeps there.
        is_ours: Whether `save` wrote it.
    """

    tree: Any
    extras: dict[KeyPath, dict[str, Any]]
    metadata: dict[str, str]
    is_ours: bool


def read_lazy(path: str) -> LazyFile:
    """One file, for the command."""
    file = TensorFile(path)
    checkpoint = open_checkpoint(path, [file])
    reader = LazyReader(checkpoint)
    tree, decoder = reader.load(0), _ExtrasDecoder(reader)
    if checkpoint.is_ours:
        with wrap_load_errors(path):
            walk(decoder.visit, checkpoint.records[0], 0)
    return LazyFile(tree, decoder.table, file.user_metadata, checkpoint.is_ours)


def load_lazy(path: str | os.PathLike[str], *, at: str | KeyPath | None = None) -> PyTree:
    """Return a checkpoint's tree without reading its arrays, to list, count or compare it.

    This needs neither torch nor any saved class. Classes come as plain dicts, lists and tuples
    under the same names, without their static data. A value whose class or library is not
    imported, such as an enum's member, comes as text.

    Args:
        path: A file, a folder or an index, as for :func:`load`.
        at: One place, named as for :func:`key_get`.

    Returns:
        A tree with a :class:`StoredArray` for each array.

    Raises:
        ValueError: The checkpoint's headers are damaged, foreign or of a newer format.
        FileNotFoundError: There is no such file, a shard is missing, or a folder has no model.
        KeyError: There is nothing at ``at``. The message offers near matches.
        ImportError: The ``[save]`` extra is not installed.

    Example:
        >>> pytree.save({"w": np.ones((64, 128), np.float32), "step": 3}, "state.safetensors")
        >>> pytree.load_lazy("state.safetensors")
        {'w': StoredArray(f32[64,128]), 'step': 3}

    See Also:
        :func:`tree_summary` and :func:`tree_diff` take the result.
    """
    require("numpy")
    checkpoint = open_checkpoint(file_name(path, "call load_lazy(path)"))
    return LazyReader(checkpoint).load(checkpoint.find(at))
