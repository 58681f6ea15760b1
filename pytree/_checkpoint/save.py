"""From a tree to records and tensors, for a file or for `load` to read as it would a file."""

import json
import math
import os
from collections import Counter, namedtuple
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from .._arrays import dtypes, info, memory
from .._arrays.backends import BACKENDS, Backend, Traits
from .._arrays.stored import StoredArray
from .._core import registry
from .._core.classify import is_value
from .._core.engine.errors import add_path
from .._core.instances import attributes
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, dotted, keystr, label
from .._core.nodes import BUILTINS, MAX_DEPTH, PyTree
from .._json import classes, values
from .._json.attributes import Attributes
from .._objects.level import Level, one_level
from .._objects.walk import Visit, walk
from .._text import SCALARS, error_needing_path
from . import header
from .file import Planned, file_name, require, write_file
from .records import INSIDE, Checkpoint, Record

_Branches = Iterable[tuple[Any, Any]]  # keys and children

_LONG_BYTES = 1024  # longer ones become tensors, to stay out of the header and its limit
_MAX_REFUSALS = 20  # in one error
_RECORD_BYTES = len(r"{\"value\":},")  # the least that a record takes in a header
_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")  # where a tensor keeps its own


def _stored_key(key: Any) -> list[Any]:
    if isinstance(key, SequenceKey):
        return ["index", key.idx]
    if isinstance(key, GetAttrKey):
        return ["attribute", key.name]
    if isinstance(key, MappingKey):
        with suppress(TypeError):  # it serves only names; the context has what rebuilding needs
            return ["item", values.Encoder().encode(key.key)]
    return ["item", label(key)]


def _inside_refused(obj: Any) -> _Branches:
    """What else would have to be stored, once the error about an object was mended."""
    with suppress(TypeError):  # opening it may be what failed
        if level := one_level(obj):
            named = attributes(obj) if level.nodedef.constant else level.static
            if type(obj) not in registry.NODES or level.nodedef.to_dumpable:
                named = {}  # the user has no say in another library's context
            keys = [*level.keys, *map(GetAttrKey, named)]
            return zip(keys, [*level.children, *named.values()], strict=True)
    return ()


class _Writer(values.Encoder):
    """Collects a tree's records, in pre-order, and its tensors."""

    max_size: float = header.MAX_HEADER

    def __init__(self, tree: PyTree) -> None:
        super().__init__()
        self.records: list[Record] = []
        self.size = 0  # the bytes of header that they are sure to take
        self.tensors: dict[str, Any] = {}
        self.tensor_names: dict[Hashable, str] = {}  # by the identity of their arrays
        self.name_counts = {"__metadata__": 1}
        # Each object stays with its first record, so that no other gets its id or its memory.
        self.objects: dict[int, tuple[Record, Any]] = {}
        self.shared_objects = 0
        # By a container's id and depth: the records of a visit after its first, and their size.
        self.repeats: dict[tuple[int, int], tuple[slice, int]] = {}
        self.refusals: dict[str, Exception] = {}  # the first of each kind
        walk(self._visit, tree, doing="saving the value")
        if self.refusals:  # one error tells of all that cannot be stored
            first, *_ = self.refusals.values()
            first.args = ("\n".join(map(str, self.refusals.values())),)
            raise first

    def _visit(self, path: list[Any], obj: Any) -> Visit[None]:
        self.path, start, size = path, len(self.records), self.size
        is_repeat = id(obj) in self.objects
        try:
            record, branches = self._record(obj)
        except (TypeError, ValueError) as error:
            self._refuse(error)
            record, branches = {}, _inside_refused(obj)
        if "array" not in record and not is_value(obj):
            self._note_object(obj, record)
        self.objects.setdefault(id(obj), (record, obj))
        text = json.dumps(record["value"], separators=(",", ":")) if "value" in record else ""
        self._add([record], len(text))
        for key, child in branches:
            if type(child) in SCALARS and len(path) < MAX_DEPTH:  # or the walk must refuse it
                data = self.encode(child)
                self._add([{"value": data}], len(str(data)))
            elif repeat := self.repeats.get((id(child), len(path) + 1)):
                span, span_size = repeat
                self._add(self.records[span], span_size - _RECORD_BYTES)
            elif not self.refusals or self._may_show_more(child):
                yield key, child
        if is_repeat and "node" in record:  # from the second on, all its places read the same
            self.repeats[id(obj), len(path)] = slice(start, len(self.records)), self.size - size

    def _may_show_more(self, child: Any) -> bool:
        """Whether to look at a child once the save is lost, to tell of all faults at once."""
        return id(child) not in self.objects and len(self.refusals) < _MAX_REFUSALS

    def _add(self, records: list[Record], size: int) -> None:
        self.records += records
        self.size += size + _RECORD_BYTES
        if self.size > self.max_size:
            raise ValueError(header.TOO_LARGE)

    def _refuse(self, error: Exception) -> None:
        """Keep one of our own errors for the end. Any other is raised now."""
        if not vars(error).get("_wants_path"):
            raise error
        first_sentence, _, _ = str(error).partition(". ")
        add_path(error, [*self.path, *self.within], "saving the value")
        self.refusals.setdefault(first_sentence, error)

    def unstorable_attribute(self, error: Exception) -> None:
        self._refuse(error)

    def _record(self, obj: Any) -> tuple[Record, _Branches]:
        leafdef = registry.LEAVES.get(type(obj))
        if leafdef is not None and leafdef.to_tree is not None:
            return {"leaf": leafdef.name}, [(INSIDE, leafdef.to_tree(obj))]
        if level := values.stored_level(obj):
            return self._node_record(level), zip(level.keys, level.children, strict=True)
        library = info.library(obj)
        if library and not (info.is_numpy_scalar(obj) or dtypes.is_text_array(obj)):
            return self._array_record(obj, library, 0), ()
        if type(obj) is bytes and len(obj) > _LONG_BYTES:
            plan = Planned("U8", [len(obj)], 1, len(obj), lambda: memoryview(obj))
            return {"bytes": self._tensor_name(obj, plan)}, ()
        return {"value": self.encode(obj)}, ()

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

    def _node_record(self, level: Level) -> Record:
        nodedef, size = level.nodedef, len(level.children)
        context, extra = self.take_apart(level)
        context = self.context(nodedef, context)
        record = {"node": classes.node_name(nodedef), "size": size, "context": context}
        if nodedef.type not in BUILTINS or nodedef.type is namedtuple:
            record["keys"] = [_stored_key(key) for key in level.keys]
        if extra:
            record["attributes"] = self.attributes(extra)
        return record

    def array(self, value: Any, depth: int) -> Any:
        library = info.library(value)
        if not (self.within and library):
            return super().array(value, depth)
        return self._array_record(value, library, depth)

    def _array_record(self, array: Any, library: str, depth: int) -> Record:
        backend = BACKENDS.get(library)
        traits, name = (
            self._stored_tensor(array) if backend is None else self._tensor(array, backend)
        )
        record = {"array": name, **{key: value for key, value in traits._asdict().items() if value}}
        is_first = self._note_object(array, record)
        # Inside attributes they are written once, as two tensors may be each other's attributes.
        if backend is not None and (is_first or not self.within):
            if own := Attributes(backend.attributes(array)):
                record["attributes"] = self.attributes(own, depth)
            hooks = [name for name in _HOOKS if getattr(array, name, None)]
            self.left_out += [f"{keystr(self.place())}.{name}" for name in hooks]
        return record

    def _tensor(self, array: Any, backend: Backend) -> tuple[Traits, str]:
        """An array's traits, and the name of its tensor."""
        traits, place = backend.traits(array), self.place()
        shape, itemsize = backend.raw_shape(array)

        def data() -> memoryview:
            try:
                return backend.to_bytes(array)
            except Exception as error:
                add_path(error, place, "reading the array")
                raise

        code, stored_shape = header.stored_as(traits.dtype, shape, itemsize)
        plan = Planned(code, stored_shape, itemsize, math.prod(shape) * itemsize, data)
        return traits, self._tensor_name(memory.identity(array), plan)

    def _stored_tensor(self, array: StoredArray) -> tuple[Traits, str]:
        raise error_needing_path(
            "A StoredArray holds no data. Read it first: "
            "pytree.tree_map_only(pytree.StoredArray, pytree.StoredArray.read, tree)."
        )

    def _tensor_name(self, identity: Hashable, tensor: Any) -> str:
        """Add a tensor, unless it is tied to another, and return its name."""
        if identity not in self.tensor_names:
            base = dotted([key for key in self.place() if key is not INSIDE])
            name = base = base.encode(errors="backslashreplace").decode() or "tensor"
            while name in self.name_counts:
                self.name_counts[base] += 1
                name = f"{base}#{self.name_counts[base]}"
            self.name_counts[name] = 1
            self.tensor_names[identity] = name
            self.tensors[name] = tensor
        return self.tensor_names[identity]


class _SourceWriter(_Writer):
    """For a tree that is loaded from, whose arrays may still be in their files."""

    max_size = math.inf

    def __init__(self, tree: PyTree, verify: bool) -> None:
        self.verify = verify
        super().__init__(tree)

    def _record(self, obj: Any) -> tuple[Record, _Branches]:
        cls = type(obj)
        is_known = registry.lookup(cls) is not None or cls in registry.LEAVES or cls is Counter
        is_other_mapping = isinstance(obj, Mapping) and not is_known  # as numpy.load's is
        return super()._record(dict(obj.items()) if is_other_mapping else obj)

    def _stored_tensor(self, array: StoredArray) -> tuple[Traits, str]:
        entry = array._entry if self.verify else array._entry._replace(crc=None)
        return array._traits, self._tensor_name(id(array._entry), entry)


def as_checkpoint(tree: PyTree, verify: bool) -> Checkpoint:
    """What `load` would find in a file of this tree. No array is read or copied yet."""
    writer = _SourceWriter(tree, verify)
    builtin_names = [nodedef.name for nodedef in BUILTINS.values()]
    has_only_arrays = all(
        "array" in record or (record.get("node") in builtin_names and record["size"])
        for record in writer.records
    )
    return Checkpoint("the source tree", writer.records, writer.tensors, (), not has_only_arrays)


def save(tree: PyTree, path: str | os.PathLike[str]) -> None:
    """Write a whole tree to one safetensors file, with checksums and without pickle.

    The tree may mix torch, NumPy and JAX arrays with plain values, and with classes that are
    registered here, with torch or with JAX. Arrays are stored under their dotted names, so other
    tools can read them, and tied ones only once. All data is stored, attributes included, or the
    tree is refused. Equal trees give equal bytes.

    The file is replaced in one step and synced to disk: after an error or a crash, the old file
    or the new one is whole.

    Args:
        tree: What to save.
        path: The file. A symlink is followed, and ``~`` is the home folder. An existing file keeps
            its mode, and its owner and group where the system allows.

    Raises:
        TypeError: Something cannot be stored. The message has a path and a fix for each kind.
        ValueError: The structure and the plain values do not fit the file's header.
        OSError: The file cannot be written, the path names a folder, or the mount takes only
            sequential writes.
        RecursionError: The tree contains itself, or is too deep.
        ImportError: NumPy, of the ``[save]`` extra, is not installed.

    Warns:
        UserWarning: Some attributes are only code, such as hooks, and were left out.

    Example:
        >>> pytree.save({"w": np.ones(2), "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors")
        {'w': array([1., 1.]), 'step': 3}

    See Also:
        :func:`load` reads it back, and :func:`register_leaf` lets it store another class.
    """
    name = file_name(path, "call save(tree, path)")
    require("numpy")
    writer = _Writer(tree)
    text = json.dumps(writer.records, separators=(",", ":"))
    metadata = {header.VERSION_KEY: header.VERSION, header.TREE_KEY: text}
    if header.HAS_TORCH in text:
        metadata["format"] = "pt"  # Hugging Face's loaders look for this
    write_file(name, metadata, writer.tensors)
    values.warn_of(writer.left_out, f"{name} was saved", 2)
