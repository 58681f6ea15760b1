"""Reading a tree, or one subtree, from a safetensors file."""

import io
import json
import os
from collections import namedtuple
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from .._arrays import buffers
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, positions, where
from .._core.nodes import BUILTINS, DICTS, MAX_DEPTH, PyTree
from .._core.places import Outline
from .._core.text import clip
from . import codec, contexts, header
from .untrusted import cause, parse

_FOREIGN = {
    b"PK\x03\x04": "it is a zip archive, as torch.save and numpy.savez write",
    b"\x80\x02": "it is a pickle, as old versions of torch.save wrote",
    b"\x80\x04": "it is a pickle",
    b"\x80\x05": "it is a pickle",
    b"\x93NUMPY": "it is a .npy file",
    b"\x1f\x8b": "it is compressed with gzip",
    b"version https://git-lfs": "it is a Git LFS pointer. Run git lfs pull",
}
_DICT_NAMES = [BUILTINS[kind].name for kind in DICTS]


class _Reader:
    """One open file. Its methods may raise anything if the file is damaged."""

    def __init__(self, file: io.BufferedReader, name: str, device: Any) -> None:
        self.file, self.device = file, device
        self.arrays: dict[str, tuple[Any, dict[Any, Any]]] = {}
        self.bytes: dict[str, bytes] = {}
        self.index = 0  # the record in hand, for error messages
        library = header.safetensors()
        try:  # this checks the header's size and nesting, and each tensor's extent
            with library.safe_open(name, "numpy", backend="pread"):
                pass
        except library.SafetensorError as error:
            raise ValueError(self.diagnose(error)) from error
        # The library cannot give NumPy every dtype, so the bytes are read directly.
        self.length = os.fstat(file.fileno()).st_size
        self.start = 8 + int.from_bytes(file.read(8), "little")
        self.entries = json.loads(file.read(min(self.start, self.length) - 8))
        metadata = self.entries.pop("__metadata__", None) or {}
        if header.VERSION_KEY not in metadata and header.TREE_KEY not in metadata:
            self.records = self.plain_records(buffers.plain_library(metadata.get("format")))
        elif metadata[header.VERSION_KEY] != header.VERSION:
            version = clip(metadata[header.VERSION_KEY], 20)
            raise ValueError(f"it has format version {version}, which needs a newer pytree")
        else:
            self.records = parse(metadata[header.TREE_KEY])
        self.check_shape()

    def diagnose(self, error: Exception) -> str:
        head = self.file.read(32)
        if not head:
            return "it is empty"
        if head[8:9] == b"{":
            return f"it is truncated or damaged ({error})"
        known = [text for magic, text in _FOREIGN.items() if head.startswith(magic)]
        return "it is not a safetensors file" + (f": {known[0]}" if known else "")

    def plain_records(self, library: str) -> list[dict[str, Any]]:
        """The records of a flat dict, for a file from another tool."""
        names = sorted(self.entries)
        records = [{"node": BUILTINS[dict].name, "size": len(names), "context": names}]
        for name in names:
            entry = self.entries[name]
            dtype = header.DTYPES.get(entry["dtype"])
            if entry["dtype"] == "F4":  # two to a byte; `array` drops the axis added here
                *outer, last = entry["shape"]
                dtype, entry["shape"] = "float4_e2m1fn_x2", [*outer, last // 2, 1]
            if dtype is None:
                raise ValueError(f"the tensor {name!r} has the unsupported dtype {entry['dtype']}")
            records.append({"array": name, "library": library, "dtype": dtype})
        return records

    def check_shape(self) -> None:
        """Check that the records make one tree, so that no size they claim exceeds their number."""
        missing = [1]
        for record in self.records:
            while missing and not missing[-1]:
                missing.pop()
            if not missing:
                raise ValueError("it is damaged: it holds more than one tree")
            missing[-1] -= 1
            size = _size(record)
            if type(size) is not int or size < 0 or (size and len(missing) > MAX_DEPTH):
                raise ValueError("it is damaged: a node has an impossible size or depth")
            missing.append(size)
        if any(missing):
            raise ValueError("it is damaged: its structure ends too soon")

    def outline(self) -> Outline:
        return Outline([_keys(record) for record in self.records])

    def build(self, start: int, end: int) -> Any:
        # Types first, so that an unregistered one is reported before any data is read.
        plan = {}
        for self.index in range(start, end):
            record = self.records[self.index]
            if "node" in record:
                nodedef = contexts.find_node(record["node"])
                node = contexts.read_node(nodedef, codec.decode(record["context"]), record["size"])
                if node[0] is namedtuple and [*node[2]._fields] != [k for _, k in record["keys"]]:
                    raise ValueError(f"the fields of {node[2].__name__} are not the saved ones")
                plan[self.index] = node, nodedef
            elif "leaf" in record:
                codec.leaf_builder(record["leaf"])
        stack: list[tuple[int, int, list[Any]]] = [(start, -1, [])]
        for index in range(start, end):
            stack.append((index, _size(self.records[index]), []))
            while len(stack[-1][2]) == stack[-1][1]:
                self.index, _, children = stack.pop()
                stack[-1][2].append(
                    self.make(self.records[self.index], plan.get(self.index), children)
                )
        return stack[0][2][0]

    def make(self, record: dict[str, Any], planned: Any, children: list[Any]) -> Any:
        if planned is not None:
            built = contexts.rebuild(planned[0], planned[1], children)
            if "metadata" in record and planned[0][0] in DICTS:
                built._metadata = codec.decode(record["metadata"])
            return built
        if "leaf" in record:
            return codec.leaf_builder(record["leaf"])(children[0])
        if "array" in record:
            return self.array(record)
        if "bytes" in record:
            if record["bytes"] not in self.bytes:
                self.bytes[record["bytes"]] = self.file.read(self.seek(record["bytes"]))
            return self.bytes[record["bytes"]]
        return codec.decode(record["value"])

    def seek(self, name: str) -> int:
        """Go to a tensor's bytes, and return their number."""
        first, last = self.entries[name]["data_offsets"]
        if self.start + last > self.length:
            raise ValueError("it is truncated")
        self.file.seek(self.start + first)
        return int(last - first)

    def fill(self, buffer: Any) -> None:
        if self.file.readinto(buffer) != len(buffer):
            raise ValueError("it is truncated")

    def array(self, record: dict[str, Any]) -> Any:
        """An array. Each tensor is read once, and the records that name it share its memory."""
        name = record["array"]
        if name not in self.arrays:
            shape, stored = (
                self.entries[name]["shape"],
                header.DTYPES.get(self.entries[name]["dtype"]),
            )
            if record["dtype"] in header.NATIVE and record["dtype"] != stored:
                raise ValueError(f"it is damaged: {name!r} is not an array of {record['dtype']}")
            shape = shape if record["dtype"] in header.NATIVE else shape[:-1]
            array = buffers.from_bytes(record, shape, self.seek(name), self.fill, self.device)
            self.arrays[name] = array, {}
        array, forms = self.arrays[name]
        form = (bool(record.get("parameter")), bool(record.get("requires_grad")))
        if form not in forms:
            forms[form] = buffers.dress(array, record)
        return forms[form]


def _size(record: dict[str, Any]) -> Any:
    return record["size"] if "node" in record else int("leaf" in record)


def _keys(record: dict[str, Any]) -> Sequence[Any] | None:
    """The keys of a record's children, which `at=` needs even for types that are not registered."""
    if "node" not in record:
        return [""] if "leaf" in record else None
    if "keys" in record:
        pairs = record["keys"]
    elif record["node"] in _DICT_NAMES:
        context = record["context"]
        pairs = [
            ("item", key) for key in (context if type(context) is list else context["dict_context"])
        ]
    else:
        return positions(record["size"])
    if len(pairs) != record["size"]:
        raise ValueError("it is damaged: a node's keys do not match its size")
    return [_key(kind, data) for kind, data in pairs]


def _key(kind: str, data: Any) -> Any:
    if kind != "item":
        return SequenceKey(int(data)) if kind == "index" else GetAttrKey(str(data))
    try:
        return MappingKey(codec.decode(data))
    except ValueError:  # an enum that is not imported, say, beside the subtree that is wanted
        return MappingKey(str(data))


@contextmanager
def _blaming(name: str, reader: _Reader | None) -> Iterator[None]:
    """Turn whatever a damaged file causes into a ValueError that names the file and the place."""
    try:
        yield
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        place = ""
        if reader is not None:
            with suppress(Exception):  # the keys may be what is damaged
                place = f" at {where(reader.outline().path(reader.index))}"
        raise ValueError(f"Cannot load {name}{place}: {cause(error)}") from error


def read(path: Any, at: Any, device: Any) -> PyTree:
    """The work of `load`."""
    name = header.file_name(path, "call load(path)")
    header.safetensors()
    buffers.check_device(device)
    with open(name, "rb") as file:
        with _blaming(name, None):
            reader = _Reader(file, name, device)
            outline = None if at is None else reader.outline()
        start = 0 if outline is None else outline.find(at)
        with _blaming(name, reader):
            return reader.build(
                start, len(reader.records) if outline is None else outline.ends[start]
            )
