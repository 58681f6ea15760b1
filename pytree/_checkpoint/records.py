"""What a checkpoint holds, from headers alone: its records, their names, and its tensors."""

import bisect
import importlib.util
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .._arrays import dtypes
from .._arrays.backends import BACKENDS, MAX_EMPTY_ELEMENTS, Traits, is_jax_device
from .._arrays.stored import StoredArray
from .._core.classify import is_array
from .._core.describe import describe
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, positions
from .._core.nodes import BUILTINS, DICTS, MAX_DEPTH, NAMEDTUPLE
from .._json import values
from .._json.classes import UnknownTypeError
from .._json.parse import wrap_load_errors
from .._names.places import Finder, Group
from . import header, sources
from .file import CONVERTED, TensorFile

Record = dict[str, Any]

_DICT_NAMES = [BUILTINS[kind].name for kind in DICTS]
_traits = lru_cache(256)(Traits)  # most arrays of a checkpoint have the same
_FLAGS = Traits._field_defaults
INSIDE = ""  # the key from a registered leaf to its tree, which adds nothing to a path


class PlainDecoder(values.Decoder):
    """Reads values without any class or library that is not here already, and runs no hook."""

    def array(self, record: Any) -> Any:
        """An array in an attribute, by name."""
        return record["array"]

    def tagged(self, tag: str, data: Any, depth: int) -> Any:
        """The value, or else text or a tuple that stands for it."""
        if tag in ("leaf", "node"):
            name, *parts = data
            return f"{name}({', '.join([repr(self.decode(part, depth)) for part in parts])})"
        if tag.startswith(("torch.", "jax.")) and tag.partition(".")[0] not in sys.modules:
            return tuple(data) if tag == "torch.Size" else f"{tag}({data})"
        try:
            return super().tagged(tag, data, depth)
        except UnknownTypeError:
            return data if tag == "class" else f"{data[0]}.{data[1]}"


def is_array_leaf(leaf: Any) -> bool:
    """Whether a value is, or stands for, an array that is stored as a tensor."""
    return is_array(leaf) and not dtypes.is_text_array(leaf)


def _is_dataclass(record: Record) -> bool:
    match record:
        case {"keys": keys, "context": [[*fields], [*absent], *others]} if len(others) in (0, 2, 3):
            return (
                keys == [["attribute", name] for name in fields]
                and all(type(name) is str for name in absent)
                and all(type(part) is list for part in others)
            )
    return False


def static_data(record: Record) -> dict[str, Any]:
    """A dataclass's static and None fields as JSON data, read without its class."""
    if not _is_dataclass(record):
        return {}
    _, absent, *static = record["context"][:4]
    return dict.fromkeys(absent) | dict(zip(*static, strict=True))


def array_attribute_names(record: Record) -> list[str]:
    """The children of a container that are attributes, and not its items or fields."""
    match record:
        case {"context": {"layout": {"array_attributes": list(names)}}}:
            return names
        case {"context": [_, _, _, _, list(names)]} if _is_dataclass(record):
            return names
    return []


def has_opaque_context(record: Record) -> bool:
    """Whether a record has a context that only its own class can make sense of."""
    match record:
        case {"context": None | {"children": _, "layout": _, "attributes": _}}:
            return False
    return "keys" in record and record["node"] != NAMEDTUPLE.name and not _is_dataclass(record)


def attribute_data(record: Record) -> dict[str, Any]:
    """An object's attributes that are not children as JSON data, read without its class."""
    match record:
        case {"context": {"children": _, "layout": _, "attributes": dict(attributes)}}:
            return attributes  # from register_container
        case {"metadata": metadata}:  # version 1 kept only this one, of a state_dict
            return {"_metadata": metadata}
    return dict(record.get("attributes", {}))


def _children(records: list[Record]) -> list[Sequence[int]]:
    """The numbers of each record's children. The records must make one tree."""
    found: list[Sequence[int]] = []
    unfinished: list[tuple[list[int], int]] = [([], 1)]  # each container's children, and its size
    for number, record in enumerate(records):
        size = record["size"] if "node" in record else int("leaf" in record)
        if type(size) is not int or size < 0 or (size and len(unfinished) > MAX_DEPTH):
            raise ValueError("it is damaged: a node has an impossible size or depth")
        if not unfinished:
            raise ValueError("it is damaged: it holds more than one tree")
        unfinished[-1][0].append(number)
        if size:
            unfinished.append(([], size))
        found.append(unfinished[-1][0] if size else ())
        while unfinished and len(unfinished[-1][0]) == unfinished[-1][1]:
            unfinished.pop()
    if unfinished:
        raise ValueError("it is damaged: its structure ends too soon")
    return found


def _key(kind: str, data: Any) -> Any:
    if kind == "index":
        return SequenceKey(int(data))
    if kind != "item":
        return GetAttrKey(str(data))
    if type(data) is str:
        return MappingKey(data)
    if isinstance(data, dict) and data.get(values.TAG) in ("leaf", "node"):
        with suppress(ValueError):  # its class may be unknown, and beside what is wanted
            return MappingKey(values.Decoder().decode(data))
    return MappingKey(PlainDecoder().decode(data))


@dataclass(eq=False, repr=False)
class Checkpoint:
    """A tree as records in pre-order, and the tensors that they name.

    Attributes:
        name: What to call it in messages.
        records: The records.
        tensors: Each tensor's entry, by name.
        files: The files that hold the tensors, if any do.
        is_ours: Whether it can hold plain values and classes. Other tools store only arrays.
        verify: Whether a tensor must have the dtype that its record claims.
    """

    name: str
    records: list[Record]
    tensors: Mapping[str, Any]
    files: Sequence[TensorFile]
    is_ours: bool
    verify: bool = True

    def __post_init__(self) -> None:
        self.version = self.files[0].metadata.get(header.VERSION_KEY) if self.files else None
        self.children = _children(self.records)

    def is_sequence(self, record: Record) -> bool:
        """Whether the keys of a container are positions."""
        if "keys" in record:
            return bool(record["keys"]) and all(kind == "index" for kind, _ in record["keys"])
        return record["node"] not in _DICT_NAMES

    def keys(self, record: Record) -> Sequence[Any]:
        """The keys of a container's children, which need no class."""
        if "keys" in record:
            pairs = record["keys"]
        elif record["node"] in _DICT_NAMES:
            context = record["context"]
            keys = context if type(context) is list else context["dict_context"]
            pairs = [("item", key) for key in keys]
        else:
            return positions(record["size"])
        if len(pairs) != record["size"]:
            raise ValueError("it is damaged: a node's keys do not match its size")
        return [_key(kind, data) for kind, data in pairs]

    def branches(self, number: int) -> tuple[Sequence[Any], Sequence[int]] | None:
        """The keys and the numbers of a record's children, or None if it can have none."""
        record = self.records[number]
        if "node" not in record:
            return ([INSIDE], self.children[number]) if "leaf" in record else None
        with wrap_load_errors(self.name):
            return self.keys(record), self.children[number]

    def path(self, number: int) -> list[Any]:
        """The key path of a record."""
        path, at = [], 0
        while at != number and (branches := self.branches(at)):
            keys, children = branches
            position = bisect.bisect(children, number) - 1
            path.append(keys[position])
            at = children[position]
        return path

    def find(self, at: Any) -> int:
        """The number of the record at a place. Some entries of a flat dict get one of their own."""
        found: int | Group = 0 if at is None else Finder(0, self.branches).find(at)
        if not isinstance(found, Group):
            return found
        self.records.append(_dict_record(list(found)))
        self.children.append(list(found.values()))
        return len(self.records) - 1

    def subtree(self, start: int) -> list[int]:
        """The numbers of a record and of all under it, each after its children."""
        found, pending = [], [start]
        while pending:
            found.append(pending.pop())
            pending += self.children[found[-1]]
        return found[::-1]

    def array(self, record: Record) -> StoredArray:
        """The array that a record stands for, as yet unread."""
        name = record["array"]
        claimed = record.get("dtype")
        if name not in self.tensors:
            raise ValueError(f"the tensor {describe(name)} is missing. {CONVERTED}")
        entry = self.tensors[name]
        dtype, shape = header.stored_form(entry.code, entry.shape, claimed)
        if self.verify and claimed not in (None, dtype):
            raise ValueError(f"{describe(name)} is not an array of {claimed}. {CONVERTED}")
        if not entry.size and math.prod(shape) > MAX_EMPTY_ELEMENTS:
            raise ValueError(f"it is damaged: {describe(name)} has a shape but no bytes for it")
        if record["library"] not in BACKENDS:
            raise ValueError(f"{describe(record['library'])} is not an array library")
        flags = map(record.get, _FLAGS, _FLAGS.values())
        array = StoredArray()  # which has no constructor, as that would be public
        array.shape = shape
        array.ndim = len(shape)
        array.dtype = dtype
        array.nbytes = entry.size
        array._entry = entry
        array._traits = _traits(record["library"], dtype, *flags)
        return array


def _dict_record(keys: list[str]) -> Record:
    return {"node": BUILTINS[dict].name, "size": len(keys), "context": keys}


def open_checkpoint(
    name: str, files: Sequence[TensorFile] | None = None, verify: bool = True, device: Any = None
) -> Checkpoint:
    """The checkpoint in some files, which by default are those that a path stands for."""
    files = sources.open_model(name) if files is None else files
    name = files[0].name if len(files) == 1 else name
    with wrap_load_errors(name):
        records = files[0].records(verify) if len(files) == 1 else None
        tensors = {key: entry for file in files for key, entry in file.tensors.items()}
        if records is not None:
            return Checkpoint(name, records, tensors, files, is_ours=True, verify=verify)
    # What another tool wrote is a flat dict.
    is_numpy = files[0].metadata.get("format") == "np" or not importlib.util.find_spec("torch")
    library = "jax" if is_jax_device(device) else "numpy" if is_numpy else "torch"
    keys = sorted(tensors)
    records = [_dict_record(keys), *[{"array": key, "library": library} for key in keys]]
    return Checkpoint(name, records, tensors, files, is_ours=False)
