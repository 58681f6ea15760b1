"""What a checkpoint holds, from headers alone: its records, their names, and its tensors."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from .._arrays import buffers
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, positions
from .._core.nodes import BUILTINS, DICTS, MAX_DEPTH, preorder, subtree_end
from .._core.objects import describe
from .._json import values
from .._json.parse import wrap_load_errors
from .._json.type_names import UnknownTypeError
from .._names.places import Finder, Group, Outline
from . import header, sources
from .file import CONVERTED, Tensor, TensorFile

DICT_NAMES = [BUILTINS[kind].name for kind in DICTS]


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


def size_of(record: dict[str, Any]) -> Any:
    """How many children a record has."""
    return record["size"] if "node" in record else int("leaf" in record)


def _check_shape(records: Any) -> None:
    """Check that the records make one tree, so that no size they claim exceeds their number."""
    sizes = [size_of(record) for record in records]
    if not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("it is damaged: a node has an impossible size")
    try:
        if subtree_end([(None, size, None) for size in sizes], 0) < len(sizes):
            raise ValueError("it is damaged: it holds more than one tree")
    except IndexError:
        raise ValueError("it is damaged: its structure ends too soon") from None
    for step in preorder(sizes) if len(sizes) - sizes.count(0) > MAX_DEPTH else ():
        if step.depth >= MAX_DEPTH and sizes[step.number]:
            raise ValueError("it is damaged: a node has an impossible depth")


def _keys(record: dict[str, Any]) -> Sequence[Any] | None:
    """The keys of a record's children, which names need even for types that are not registered."""
    if "node" not in record:
        return [""] if "leaf" in record else None
    if "keys" in record:
        pairs = record["keys"]
    elif record["node"] in DICT_NAMES:
        context = record["context"]
        keys = context if type(context) is list else context["dict_context"]
        pairs = [("item", key) for key in keys]
    else:
        return positions(record["size"])
    if len(pairs) != record["size"]:
        raise ValueError("it is damaged: a node's keys do not match its size")
    return [_key(kind, data) for kind, data in pairs]


def _key(kind: str, data: Any) -> Any:
    if kind != "item":
        return SequenceKey(int(data)) if kind == "index" else GetAttrKey(str(data))
    if isinstance(data, dict) and data.get(values.TAG) in ("leaf", "node"):
        with suppress(ValueError):  # its class may be unknown, and beside what is wanted
            return MappingKey(values.Decoder().decode(data))
    return MappingKey(PlainDecoder().decode(data))


class Checkpoint:
    """A file, a folder or an index."""

    def __init__(self, path: Any, verify: bool, device: Any = None) -> None:
        self.name = header.file_name(path, "call load(path)")
        self.verify, self.files = verify, list[TensorFile]()
        header.safetensors()
        if os.path.isdir(self.name):
            with wrap_load_errors(self.name):
                self.name = sources.model_in(self.name)
        try:
            with wrap_load_errors(self.name):
                is_index = sources.is_index(self.name)
                self.files = (
                    sources.shards_of(self.name) if is_index else [TensorFile(self.name, verify)]
                )
                records = None if is_index else self.files[0].records()
                self.tensors = {n: t for file in self.files for n, t in file.tensors.items()}
                self.is_ours = records is not None
                self.records: list[dict[str, Any]] = (
                    self._flat(device) if records is None else records
                )
                _check_shape(self.records)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the files."""
        for file in self.files:
            file.close()

    def _flat(self, device: Any) -> list[dict[str, Any]]:
        """The records of a flat dict, for what another tool wrote."""
        names = sorted(self.tensors)
        library = buffers.plain_library(self.files[0].metadata.get("format"), device)
        root = {"node": BUILTINS[dict].name, "size": len(names), "context": names}
        return [root, *[{"array": name, "library": library} for name in names]]

    @cached_property
    def outline(self) -> Outline:
        """The names of the records."""
        with wrap_load_errors(self.name):
            return Outline([_keys(record) for record in self.records])

    def find(self, at: Any) -> int | Group:
        """The number of the record at a place, or a group of such numbers."""
        found: int | Group = 0 if at is None else Finder(0, self.outline.branches).find(at)
        return found

    def subtree(self, start: int) -> range:
        """The numbers of a record and of all under it."""
        return range(start, self.outline.ends[start] if start else len(self.records))

    def paths(self, found: int | Group) -> dict[int, tuple[Any, ...]]:
        """The path of each record under a place, from there."""
        paths: dict[int, tuple[Any, ...]] = {}
        for name, start in found.items() if isinstance(found, Group) else [(None, found)]:
            paths[start] = () if name is None else (MappingKey(name),)
            for step in self.outline.steps[start + 1 : self.outline.ends[start]]:
                key = (self.outline.keys[step.parent] or ())[step.position]
                paths[step.number] = (*paths[step.parent], key) if key else paths[step.parent]
        return paths

    def array(self, record: dict[str, Any]) -> tuple[Tensor, buffers.Traits, tuple[int, ...]]:
        """The tensor that a record names, and the traits and the shape of its array."""
        name, claimed = record["array"], record.get("dtype")
        if name not in self.tensors:
            raise ValueError(f"the tensor {describe(name)} is missing. {CONVERTED}")
        tensor = self.tensors[name]
        dtype, shape = header.stored_form(tensor.code, tensor.shape, claimed)
        if self.verify and claimed not in (None, dtype):
            raise ValueError(f"{describe(name)} is not an array of {claimed}. {CONVERTED}")
        traits: dict[str, Any] = {
            key: record[key] for key in buffers.Traits._fields if key in record
        }
        traits["dtype"] = dtype
        return tensor, buffers.Traits(**traits), shape
