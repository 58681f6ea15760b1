"""From a tree to the records and the tensors of a file."""

import json
import math
from collections import namedtuple
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .._arrays import buffers, dtypes, info, memory
from .._core import registry
from .._core.engine.children import flatten_one_level
from .._core.engine.errors import add_path
from .._core.engine.walk import Branches, visit_all
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, dotted, keystr, label, shortened
from .._core.nodes import BUILTINS, NodeDef, PyTree
from .._core.objects import attributes, is_value
from .._core.registry import spec_context
from .._json import classes, values
from .._json.leftovers import Leftovers, leftovers
from .._json.parse import cause
from .._text import SCALARS, error_needing_path, name_of
from . import header
from .file import Planned, file_name, require_safetensors, write_file

_LONG_BYTES = 1024  # longer ones become tensors, to stay out of the header and its limit
_INSIDE = ""  # the key from a registered leaf to its tree, which adds nothing to a path


def _bytes_of(array: Any, path: Sequence[Any]) -> memoryview:
    try:
        return buffers.to_bytes(array)
    except Exception as error:
        add_path(error, path, "reading the array")
        raise


class _DryRun(values.Decoder):
    """Reads back what was just encoded, so that a file that cannot be loaded is never written."""

    def array(self, record: Any) -> Any:
        return None

    def tagged(self, tag: str, data: Any, depth: int) -> Any:
        # A constructor or a from_tree may have effects, which a save must not.
        return object() if tag in ("leaf", "node") else super().tagged(tag, data, depth)


class _Writer(values.Encoder):
    """Collects a tree's records, in pre-order, and its tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[dict[str, Any]] = []
        self.tensors: dict[str, Planned] = {}
        self.names: dict[Hashable, str] = {}  # of the tensors, by identity
        self.uses = {"__metadata__": 1}
        # Each object stays with its first record, so that no other gets its id or its memory.
        self.objects: dict[int, tuple[dict[str, Any], Any]] = {}
        self.repeated = 0
        self.checked: set[Any] = set()
        self.path: Sequence[Any] = ()
        self.lost_paths: list[str] = []

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        self.path, branches = path, None
        cls = type(obj)
        nodedef, leafdef = registry.lookup(cls), registry.LEAVES.get(cls)
        if nodedef is not None and not dtypes.is_size(obj):
            record, branches = self.node(obj, nodedef)
        elif leafdef is not None and leafdef.to_tree is not None:
            record, branches = {"leaf": leafdef.name}, ([_INSIDE], [leafdef.to_tree(obj)])
        elif info.library(obj) and not (info.is_numpy_scalar(obj) or dtypes.is_text_array(obj)):
            record = self.array_record(obj, 0)
        elif cls is bytes and len(obj) > _LONG_BYTES:
            record = {"bytes": self.tensor(obj, "uint8", (len(obj),), 1, lambda: memoryview(obj))}
        else:
            record = {"value": self.encode(obj)}
        if "array" not in record and not is_value(obj) and cls not in SCALARS:
            self.note_object(obj, record)
        self.records.append(record)
        if self.lost:
            self.lost_paths += [keystr(shortened(path)) + name for name in self.lost]
            self.lost.clear()
        return branches

    def note_object(self, obj: Any, record: dict[str, Any]) -> bool:
        """Give the records of one object one number. Returns whether this is the first."""
        first, _ = self.objects.setdefault(id(obj), (record, obj))
        if first is not record:
            if "object" not in first:
                first["object"] = self.repeated = self.repeated + 1
            record["object"] = first["object"]
        return first is record

    def node(self, obj: Any, nodedef: NodeDef) -> tuple[dict[str, Any], Branches]:
        node, keys, children = level = flatten_one_level(obj, nodedef)
        context = self.context(nodedef, classes.dumpable(nodedef, spec_context(node)))
        record = {"node": classes.node_name(nodedef), "size": len(children), "context": context}
        if nodedef.type not in BUILTINS or nodedef.type is namedtuple:
            record["keys"] = [self.key(key) for key in keys]
        if nodedef.type not in self.checked:
            classes.check_constructor(nodedef)
            self.checked.add(nodedef.type)
        # Most nodes are dicts of plain names, which always read back.
        if nodedef.type is not dict or not all(type(key) is str for key in context):
            self.check_context(nodedef, context, len(children))
        if rest := leftovers(obj, nodedef, level):
            known = len(self.lost)
            record["attributes"] = self.attributes(rest)
            if self.lost[known:] and nodedef.type not in BUILTINS and nodedef.fields is None:
                # The flatten function may have turned them into something else.
                rebuilt = attributes(nodedef.unflatten(list(children), spec_context(node)))
                back = [f".{n}" for n in rest if type(rebuilt.get(n)) is type(rest[n])]
                self.lost[known:] = [name for name in self.lost[known:] if name not in back]
        return record, (keys, children)

    def check_context(self, nodedef: NodeDef, context: Any, arity: int) -> None:
        if nodedef.to_dumpable is None or values.TAG not in json.dumps(context):
            try:
                classes.read_node(nodedef, _DryRun().decode(context), arity)
            except Exception as error:
                raise error_needing_path(
                    f"This {name_of(nodedef.type)} could not be loaded again: {cause(error)}"
                ) from error

    def key(self, key: Any) -> list[Any]:
        if isinstance(key, SequenceKey):
            return ["index", key.idx]
        if isinstance(key, MappingKey):
            with suppress(TypeError):  # it serves only names; the context has what rebuilding needs
                return ["item", values.Encoder().encode(key.key)]
        return ["attribute" if isinstance(key, GetAttrKey) else "item", label(key)]

    def attributes(self, values: Leftovers, depth: int = 0) -> dict[str, Any]:
        known = len(self.tensors)
        found = super().attributes(values, depth)
        if not self.within and len(self.tensors) > known:  # drop those of what was then lost
            text = json.dumps(found)
            unused = {n for n in list(self.tensors)[known:] if json.dumps(n) not in text}
            for name in unused:
                del self.tensors[name]
        return found

    def array(self, value: Any, depth: int) -> Any:
        return self.array_record(value, depth) if self.within else super().array(value, depth)

    def array_record(self, array: Any, depth: int) -> dict[str, Any]:
        traits, path = buffers.traits(array), (*shortened(self.path), *self.within)
        data = partial(_bytes_of, array, path)
        name = self.tensor(memory.identity(array), traits.dtype, *buffers.raw_shape(array), data)
        record = {"array": name, **{k: v for k, v in zip(traits._fields, traits, strict=True) if v}}
        is_first = self.note_object(array, record)
        if traits.library == "torch" and (is_first or not self.within) and vars(array):
            record["attributes"] = self.attributes(Leftovers(vars(array)), depth)
        return record

    def tensor(
        self, identity: Hashable, dtype: str, shape: Sequence[int], itemsize: int, data: Any
    ) -> str:
        """Plan to write a tensor, unless it is tied to another, and return its name."""
        if self.names.get(identity) not in self.tensors:
            keys = [key for key in (*shortened(self.path), *self.within) if key is not _INSIDE]
            name = base = dotted(keys).encode(errors="backslashreplace").decode() or "tensor"
            while name in self.uses:
                self.uses[base] += 1
                name = f"{base}#{self.uses[base]}"
            self.uses[name], self.names[identity] = 1, name
            form = header.stored_as(dtype, shape, itemsize)
            self.tensors[name] = Planned(*form, itemsize, math.prod(shape) * itemsize, data)
        return self.names[identity]


def write(tree: PyTree, path: Any) -> None:
    """The work of `save`."""
    name = file_name(path, "call save(tree, path)")
    require_safetensors()
    writer = _Writer()
    visit_all(tree, writer.visit)
    text = json.dumps(writer.records, separators=(",", ":"))
    metadata = {header.VERSION_KEY: header.VERSION, header.TREE_KEY: text}
    if header.HAS_TORCH in text:
        metadata["format"] = "pt"  # Hugging Face's loaders look for this
    write_file(name, metadata, writer.tensors)
    values.warn_of(writer.lost_paths, f"{name} was saved", 3)
