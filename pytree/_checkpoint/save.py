"""From a tree to records and tensors, for a file or for `load` to read as it would a file."""

import json
import math
import random
from collections import Counter, namedtuple
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .._arrays import buffers, dtypes, info, memory
from .._arrays.backends import BACKENDS, Traits
from .._arrays.stored import StoredArray
from .._core import registry
from .._core.engine.children import flatten_one_level
from .._core.engine.errors import add_path
from .._core.engine.walk import Branches, visit_all
from .._core.flatten import tree_leaves
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, dotted, keystr, label, shortened
from .._core.nodes import BUILTINS, NodeDef, PyTree
from .._core.objects import attributes, contents, is_value
from .._json import classes, values
from .._json.attributes import Attributes
from .._json.parse import cause
from .._show.advice import should_register
from .._text import SCALARS, error_needing_path, name_of
from . import header
from .file import Planned, file_name, header_too_large, require, require_safetensors, write_file
from .records import INSIDE, Checkpoint, Record, is_array_leaf

_LONG_BYTES = 1024  # longer ones become tensors, to stay out of the header and its limit
_MAX_REFUSALS = 20  # in one error
_SAMPLE = 10_000  # leaves, by which the size of a very long header is foreseen
_MAX_SAMPLED_SIZE = 200  # bytes of header that one of them counts for


def _bytes_of(array: Any, path: Sequence[Any]) -> memoryview:
    try:
        return buffers.to_bytes(array)
    except Exception as error:
        add_path(error, path, "reading the array")
        raise


def _plan_array(array: Any, dtype: str, path: Sequence[Any]) -> Planned:
    shape, itemsize = buffers.raw_shape(array)
    code, stored_shape = header.stored_as(dtype, shape, itemsize)
    size = math.prod(shape) * itemsize
    return Planned(code, stored_shape, itemsize, size, partial(_bytes_of, array, path))


def _plan_bytes(data: bytes) -> Planned:
    return Planned("U8", [len(data)], 1, len(data), lambda: memoryview(data))


def _stored_key(key: Any) -> list[Any]:
    if isinstance(key, SequenceKey):
        return ["index", key.idx]
    if isinstance(key, GetAttrKey):
        return ["attribute", key.name]
    if isinstance(key, MappingKey):
        with suppress(TypeError):  # it serves only names; the context has what rebuilding needs
            return ["item", values.Encoder().encode(key.key)]
    return ["item", label(key)]


class _DryRun(values.Decoder):
    """Reads back what was just encoded, so that a file that cannot be loaded is never written."""

    def array(self, record: Any) -> Any:
        return None

    def tagged(self, tag: str, data: Any, depth: int) -> Any:
        # A constructor or a from_tree may have effects, which a save must not.
        return object() if tag in ("leaf", "node") else super().tagged(tag, data, depth)


def _check_context(nodedef: NodeDef, context: Any, arity: int) -> None:
    if nodedef.type is dict and all(type(key) is str for key in context):
        return  # most nodes are such, and always read back
    if nodedef.to_dumpable is None or values.TAG not in json.dumps(context):
        try:
            classes.read_node(nodedef, _DryRun().decode(context), arity)
        except Exception as error:
            raise error_needing_path(
                f"This {name_of(nodedef.type)} could not be loaded again: {cause(error)}"
            ) from error


def _inside_refused(obj: Any) -> Branches:
    """What else would have to be stored, once the error about an object was mended."""
    nodedef = registry.lookup(type(obj))
    keys: list[Any] = []
    children: list[Any] = []
    named: dict[str, Any] = {}
    if nodedef is not None:
        with suppress(TypeError):  # flattening may be what failed
            (_, _, context), own_keys, children = flatten_one_level(obj, nodedef)
            keys = list(own_keys)
            if nodedef.to_dumpable is None:
                named = attributes(obj) if nodedef.constant else nodedef.static_items(context)
    elif should_register(obj):
        keys, children = contents(obj) or ([], [])
        named = {} if keys else attributes(obj)
    return [*keys, *map(GetAttrKey, named)], [*children, *named.values()]


class _Writer(values.Encoder):
    """Collects a tree's records, in pre-order, and its tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[Record] = []
        self.tensors: dict[str, Any] = {}
        self.tensor_names: dict[Hashable, str] = {}  # by the identity of their arrays
        self.name_counts = {"__metadata__": 1}
        # Each object stays with its first record, so that no other gets its id or its memory.
        self.objects: dict[int, tuple[Record, Any]] = {}
        self.shared_objects = 0
        self.checked_types: set[Any] = set()
        self.path: Sequence[Any] = ()
        self.left_out_paths: list[str] = []
        self.refusals: dict[str, Exception] = {}  # the first of each kind
        self.refused_attributes: dict[GetAttrKey, Any] = {}  # of the object in hand

    def collect(self, tree: PyTree) -> None:
        """Walk the whole tree, and then raise one error for all that cannot be stored."""
        visit_all(tree, self._visit)
        if self.refusals:
            first, *others = self.refusals.values()
            if others:
                first.args = ("\n".join([str(error) for error in (first, *others)]),)
            raise first

    def _visit(self, obj: Any, path: list[Any]) -> Branches | None:
        if type(obj) in SCALARS:
            self.records.append({"value": self.encode(obj)})
            return None
        if self.refusals and (id(obj) in self.objects or len(self.refusals) >= _MAX_REFUSALS):
            return None
        self.path = path
        try:
            record, branches = self._record(obj)
        except (TypeError, ValueError) as error:
            self._refuse(error)
            self.objects[id(obj)] = {}, obj
            record = {}
            branches = _inside_refused(obj)
        if "array" not in record and not is_value(obj):
            self._note_object(obj, record)
        self.records.append(record)
        self.left_out_paths += [keystr(shortened(path)) + name for name in self.left_out]
        self.left_out.clear()
        if self.refused_attributes:  # they may hold more classes to tell of
            keys, children = branches or ((), ())
            refused = self.refused_attributes
            branches = [*(keys or ()), *refused], [*children, *refused.values()]
            self.refused_attributes = {}
        return branches

    def _refuse(self, error: Exception) -> None:
        """Keep one of our own errors for the end. Any other is raised now."""
        if not vars(error).get("_wants_path"):
            raise error
        first_sentence, _, _ = str(error).partition(". ")
        add_path(error, [*self.path, *self.within], "saving the value")
        self.refusals.setdefault(first_sentence, error)

    def unstorable_attribute(self, value: Any, error: Exception) -> None:
        self._refuse(error)
        self.refused_attributes[self.within[-1]] = value

    def _record(self, obj: Any) -> tuple[Record, Branches | None]:
        cls = type(obj)
        nodedef = registry.lookup(cls)
        if nodedef is not None and not dtypes.is_size(obj):
            return self._node_record(obj, nodedef)
        leafdef = registry.LEAVES.get(cls)
        if leafdef is not None and leafdef.to_tree is not None:
            return {"leaf": leafdef.name}, ([INSIDE], [leafdef.to_tree(obj)])
        if info.library(obj) and is_array_leaf(obj):
            return self._array_record(obj, 0), None
        if cls is bytes and len(obj) > _LONG_BYTES:
            return {"bytes": self._tensor_name(obj, partial(_plan_bytes, obj))}, None
        return {"value": self.encode(obj)}, None

    def _note_object(self, obj: Any, record: Record) -> bool:
        """Give the records of one object one number. Returns whether this is the first."""
        first, _ = self.objects.setdefault(id(obj), (record, obj))
        if first is record:
            return True
        if "object" not in first:
            self.shared_objects += 1
            first["object"] = self.shared_objects
        record["object"] = first["object"]
        return False

    def _node_record(self, obj: Any, nodedef: NodeDef) -> tuple[Record, Branches]:
        if nodedef.type not in self.checked_types:
            classes.check_constructor(nodedef)
            self.checked_types.add(nodedef.type)
        level = flatten_one_level(obj, nodedef)
        size = len(level.children)
        context, extra = self.take_apart(obj, nodedef, level)
        context = self.context(nodedef, context)
        record = {"node": classes.node_name(nodedef), "size": size, "context": context}
        if nodedef.type not in BUILTINS or nodedef.type is namedtuple:
            record["keys"] = [_stored_key(key) for key in level.keys]
        _check_context(nodedef, context, size)
        if extra:
            record["attributes"] = self.attributes(extra)
        return record, (level.keys, level.children)

    def array(self, value: Any, depth: int) -> Any:
        return self._array_record(value, depth) if self.within else super().array(value, depth)

    def _array_record(self, array: Any, depth: int) -> Record:
        traits, name = self._tensor(array)
        record = {"array": name, **{key: value for key, value in traits._asdict().items() if value}}
        is_first = self._note_object(array, record)
        backend = BACKENDS.get(info.library(array) or "")
        # Inside attributes they are written once, as two tensors may be each other's attributes.
        if backend is not None and (is_first or not self.within):
            own = Attributes.of(backend.attributes(array))
            if own:
                record["attributes"] = self.attributes(own, depth)
            self.left_out += [f"{keystr(self.within)}.{name}" for name in backend.hooks(array)]
        return record

    def _tensor(self, array: Any) -> tuple[Traits, str]:
        """An array's traits, and the name of its tensor."""
        traits = buffers.traits(array)
        plan = partial(_plan_array, array, traits.dtype, (*shortened(self.path), *self.within))
        return traits, self._tensor_name(memory.identity(array), plan)

    def _tensor_name(self, identity: Hashable, plan: Callable[[], Any]) -> str:
        """Add a tensor, unless it is tied to another, and return its name."""
        if identity not in self.tensor_names:
            keys = [key for key in (*shortened(self.path), *self.within) if key is not INSIDE]
            base = dotted(keys).encode(errors="backslashreplace").decode() or "tensor"
            name = base
            while name in self.name_counts:
                self.name_counts[base] += 1
                name = f"{base}#{self.name_counts[base]}"
            self.name_counts[name] = 1
            self.tensor_names[identity] = name
            self.tensors[name] = plan()
        return self.tensor_names[identity]


class _SourceWriter(_Writer):
    """For a tree that is loaded from, whose arrays may still be in their files."""

    def __init__(self, verify: bool) -> None:
        super().__init__()
        self.verify = verify

    def _record(self, obj: Any) -> tuple[Record, Branches | None]:
        cls = type(obj)
        is_known = registry.lookup(cls) is not None or cls in registry.LEAVES or cls is Counter
        if isinstance(obj, Mapping) and not is_known:  # such as numpy.load's, or Flax's FrozenDict
            obj = dict(obj.items())
        return super()._record(obj)

    def _tensor(self, array: Any) -> tuple[Traits, str]:
        if type(array) is not StoredArray:
            return super()._tensor(array)
        entry = array._entry if self.verify else array._entry._replace(crc=None)
        return array._traits, self._tensor_name(id(array._entry), lambda: entry)


def as_checkpoint(tree: PyTree, verify: bool) -> Checkpoint:
    """What `load` would find in a file of this tree. No array is read or copied yet."""
    require("numpy")
    writer = _SourceWriter(verify)
    writer.collect(tree)
    builtin_names = [nodedef.name for nodedef in BUILTINS.values()]
    has_only_arrays = all(
        "array" in record or (record.get("node") in builtin_names and record["size"])
        for record in writer.records
    )
    return Checkpoint("the source tree", writer.records, writer.tensors, (), not has_only_arrays)


def _is_surely_too_large(tree: PyTree) -> bool:
    """Whether a tree's plain values overflow a header. Encoding millions takes many seconds."""
    try:
        leaves = tree_leaves(tree)
    except Exception:  # the walk that follows will say where
        return False
    if len(leaves) * _MAX_SAMPLED_SIZE < header.MAX_HEADER:
        return False
    sample = random.Random(0).choices(leaves, k=_SAMPLE)
    # No size is far above the mean, so the sample is off by well under the margin.
    sizes = [min(_least_size(leaf), _MAX_SAMPLED_SIZE) for leaf in sample]
    return sum(sizes) / _SAMPLE * len(leaves) > 1.1 * header.MAX_HEADER


def _least_size(leaf: Any) -> int:
    """The bytes of header that a leaf is sure to take. Records are JSON inside a JSON string."""
    data = 0
    if type(leaf) in SCALARS or info.is_numpy_scalar(leaf):
        with suppress(TypeError):
            data = values.Encoder().encode(leaf[:_MAX_SAMPLED_SIZE] if type(leaf) is str else leaf)
    return len(json.dumps(json.dumps({"value": data}, separators=(",", ":")))) - 1


def write(tree: PyTree, path: Any) -> None:
    """The work of `save`."""
    name = file_name(path, "call save(tree, path)")
    require("numpy")
    require_safetensors()
    if _is_surely_too_large(tree):
        raise header_too_large(name)
    writer = _Writer()
    writer.collect(tree)
    text = json.dumps(writer.records, separators=(",", ":"))
    metadata = {header.VERSION_KEY: header.VERSION, header.TREE_KEY: text}
    if header.HAS_TORCH in text:
        metadata["format"] = "pt"  # Hugging Face's loaders look for this
    write_file(name, metadata, writer.tensors)
    values.warn_of(writer.left_out_paths, f"{name} was saved", 3)
