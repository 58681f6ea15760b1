"""Writing a tree to one safetensors file."""

import json
import math
import os
import re
from collections import OrderedDict, namedtuple
from collections.abc import Hashable
from typing import Any

from .._arrays import buffers, dtypes, facts
from .._core import registry
from .._core.children import child_keys
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, dotted, label
from .._core.nodes import BUILTINS, NodeDef, PyTree
from .._core.walk import Branches, visit_all
from . import codec, contexts, header
from .atomic import replacing

_LONG_BYTES = 1024  # longer ones become tensors, to stay out of the header and its limit
_MAX_HEADER = 100_000_000
_INSIDE = ""  # the key from a registered leaf to its tree, which adds nothing to a path


def _key_record(key: Any) -> list[Any]:
    if isinstance(key, SequenceKey):
        return ["index", key.idx]
    if isinstance(key, MappingKey):
        try:
            return ["item", codec.encode(key.key)]
        except TypeError:  # it serves only `at=`; the context has what rebuilding needs
            return ["item", label(key)]
    return ["attribute" if isinstance(key, GetAttrKey) else "item", label(key)]


class _Writer:
    """Collects a tree's records, in pre-order, and its tensors."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.tensors: dict[str, tuple[str, buffers.Buffer]] = {}
        # The array stays with its name, so that its memory is not reused for another.
        self.stored: dict[Hashable, tuple[str, Any]] = {}
        self.uses = {"__metadata__": 1}

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        cls = type(obj)
        nodedef, leafdef = registry.lookup(cls), registry.LEAVES.get(cls)
        if nodedef is not None and not dtypes.is_size(obj):
            return self.node(obj, nodedef)
        if leafdef is not None and leafdef.to_tree is not None:
            self.records.append({"leaf": leafdef.name})
            return [_INSIDE], [leafdef.to_tree(obj)]
        library = facts.library(obj)
        if library is not None and not facts.is_numpy_scalar(obj):
            self.records.append(self.array(obj, library, path))
        elif cls is bytes and len(obj) > _LONG_BYTES:
            self.records.append(
                {"bytes": self.array(buffers.as_array(obj), "numpy", path)["array"]}
            )
        else:
            self.records.append({"value": codec.encode(obj)})
        return None

    def node(self, obj: Any, nodedef: NodeDef) -> Branches:
        node, children = contexts.split_whole(obj, nodedef)
        keys = child_keys(obj, node, nodedef)
        context = codec.encode_context(nodedef, contexts.node_dumpable(node, nodedef))
        record = {"node": contexts.node_name(nodedef), "size": node[1], "context": context}
        if node[0] not in BUILTINS or node[0] is namedtuple:
            record["keys"] = [_key_record(key) for key in keys]
        if node[0] is OrderedDict and hasattr(obj, "_metadata"):
            record["metadata"] = codec.encode(obj._metadata)
        self.records.append(record)
        return keys, children

    def array(self, array: Any, library: str, path: list[Any]) -> dict[str, Any]:
        traits = buffers.traits(array, library)
        identity = buffers.identity(array, library)
        if identity not in self.stored:
            name = self.new_name(path)
            self.stored[identity] = name, array
            self.tensors[name] = traits["dtype"], buffers.to_buffer(array, traits)
        return {"array": self.stored[identity][0], **traits}

    def new_name(self, path: list[Any]) -> str:
        text = dotted([key for key in path if key is not _INSIDE]) or "tensor"
        name = base = text.encode(errors="backslashreplace").decode()
        while name in self.uses:
            self.uses[base] += 1
            name = f"{base}#{self.uses[base]}"
        self.uses[name] = 1
        return name


def write(tree: PyTree, path: Any) -> None:
    """The work of `save`."""
    name = header.file_name(path, "call save(tree, path)")
    library = header.safetensors()
    writer = _Writer()
    visit_all(tree, writer.visit)
    text = json.dumps(writer.records, separators=(",", ":"))
    too_large = ValueError(
        f"Cannot save {name}: the structure and the plain values need more than the 100 MB that a "
        "safetensors header holds. Store long lists of numbers as arrays, and long text as bytes."
    )
    if len(text) + text.count('"') > _MAX_HEADER:
        raise too_large
    metadata = {header.VERSION_KEY: header.VERSION, header.TREE_KEY: text}
    if any(record.get("library") == "torch" for record in writer.records):
        metadata["format"] = "pt"  # Hugging Face's loaders look for this
    specs = {}
    for key, (dtype, buffer) in writer.tensors.items():
        stored, axis = header.stored_as(dtype, buffer.itemsize)
        specs[key] = library.TensorSpec(
            dtype=stored,
            shape=[*buffer.shape, *axis],
            data_ptr=buffer.address or 8,  # an empty tensor's is null, which Rust does not allow
            data_len=math.prod(buffer.shape) * buffer.itemsize,
        )
    try:
        with replacing(name) as draft:
            library.serialize_file(specs, draft, metadata)
    except library.SafetensorError as error:
        code = re.search(r"os error (\d+)", str(error))
        if code is None:
            raise (
                too_large if "too large" in str(error) else OSError(f"{name}: {error}")
            ) from error
        raise OSError(int(code[1]), os.strerror(int(code[1])), name) from error
    except OSError as error:  # name the user's file, not the temporary one
        raise OSError(error.errno, error.strerror or str(error), name) from error
