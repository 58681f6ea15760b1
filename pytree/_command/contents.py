"""Everything that a file stores, under dotted names, so that any two formats line up."""

import filecmp
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .._arrays import info
from .._checkpoint import foreign, sources
from .._checkpoint.file import TensorFile, foreign_kind
from .._checkpoint.lazy import open_lazy
from .._core.engine.walk import Branches, visit_all
from .._core.keys import MappingKey, SequenceKey
from .._core.objects import attributes
from .._diff.api import tree_diff
from .._diff.opaque import tensor_attributes
from .._json.parse import load_error, wrap_load_errors

METADATA = "__metadata__"
# A pickle can name one list many times over, so that a few bytes stand for billions of values.
MAX_PICKLED_VALUES = 1_000_000  # or one for each byte of the file, if that is more
_SUMS = ("total_size", "total_parameters")  # in an index. They follow from the tensors


class Item(NamedTuple):
    """One place in a file.

    The role "bookkeeping" is for the `_metadata` of a state_dict, which most formats drop.
    """

    path: tuple[Any, ...]  # plain keys and positions
    value: Any
    role: Literal["value", "container", "empty", "metadata", "bookkeeping"] = "value"
    cls: str = ""

    @property
    def name(self) -> str:
        """The dotted name, which another place may have too, as "a.b" and "a", "b" do."""
        return ".".join(map(str, self.path))


@dataclass
class Contents:
    """One file, or an index and its shards.

    Attributes:
        files: The paths that were read.
        format: "pytree" and "torch" store classes and nesting, and "arrays" does not.
        items: Each place, by its dotted name. If that is taken, a number is added to it.
    """

    files: list[str]
    format: Literal["pytree", "torch", "arrays"] = "arrays"
    items: dict[str, Item] = field(default_factory=dict)
    _repeats: Counter[str] = field(default_factory=Counter)

    def add(self, item: Item) -> None:
        """Add a place."""
        name = unique = item.name
        while unique in self.items:
            self._repeats[name] += 1
            unique = f"{name}#{self._repeats[name] + 1}"
        self.items[unique] = item

    def add_metadata(self, values: dict[str, Any]) -> None:
        """Add what a file says about itself."""
        for key, value in values.items():
            self.add(Item((METADATA, key), value, "metadata"))


class RawFile:
    """A file of an unknown format, such as ONNX, which is compared as bytes."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __eq__(self, other: object) -> bool:
        filecmp.clear_cache()  # which would trust the files' times
        return isinstance(other, RawFile) and filecmp.cmp(self._path, other._path, shallow=False)

    def __hash__(self) -> int:
        return os.path.getsize(self._path)

    def __repr__(self) -> str:
        return f"{os.path.getsize(self._path):,} bytes of unknown format"


def _children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and values of a dict, a list or a tuple. A Counter is one value, as it is saved."""
    if isinstance(value, dict) and type(value) is not Counter:
        return [(MappingKey(key), child) for key, child in dict.items(value)]
    if isinstance(value, (list, tuple)):
        return [(SequenceKey(index), child) for index, child in enumerate(value)]
    return None


class _Flattener:
    """Adds each place of a tree of dicts, lists and tuples to a file's contents."""

    def __init__(self, contents: Contents, extras: dict[Any, dict[str, Any]]) -> None:
        self.contents = contents
        self.extras = extras
        self.ancestors: dict[int, Any] = {}  # by id, from the root down

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        while len(self.ancestors) > len(path):
            self.ancestors.popitem()
        keys = tuple([key.idx if type(key) is SequenceKey else key.key for key in path])
        if type(obj) is _Bookkeeping:
            self.contents.add(Item(keys, obj.value, "bookkeeping"))
            return None
        if id(obj) in self.ancestors:
            levels = len(self.ancestors) - list(self.ancestors).index(id(obj))
            self.contents.add(Item(keys, f"<the object {levels} levels up>"))
            return None
        value, cls, extras = self.describe(obj, path)
        if "_metadata" in extras:
            extras["_metadata"] = _Bookkeeping(extras["_metadata"])
        children = _children(value)
        branches = list(children or ())
        branches += [(MappingKey(key), child) for key, child in extras.items()]
        if children is None:
            self.contents.add(Item(keys, value, "value", cls))
        elif all(type(child) is _Bookkeeping for _, child in branches):
            self.contents.add(Item(keys, value, "empty", cls))
        else:
            self.contents.add(Item(keys, value, "container", cls))
        if not branches:
            return None
        self.ancestors[id(obj)] = obj
        return [key for key, _ in branches], [child for _, child in branches]

    def describe(self, obj: Any, path: list[Any]) -> tuple[Any, str, dict[Any, Any]]:
        """An object's plain value, its class, and what else it holds, by name."""
        # A place takes its extras once, as an attribute may have the name of an item.
        own = self.extras.pop(tuple(path), {})
        return obj, own.pop("class", type(obj).__name__), own


class _Bookkeeping:
    def __init__(self, value: Any) -> None:
        self.value = value


class _PickleFlattener(_Flattener):
    """The same for what torch.save wrote, whose objects hold their own attributes."""

    def __init__(self, contents: Contents, limit: int) -> None:
        super().__init__(contents, {})
        self.limit = limit

    def describe(self, obj: Any, path: list[Any]) -> tuple[Any, str, dict[Any, Any]]:
        if len(self.contents.items) > self.limit:
            raise ValueError(f"it repeats its parts to make more than {self.limit:,} values")
        if isinstance(obj, foreign.Unbuilt):
            return self._unbuilt(obj)
        if info.library(obj):
            own = dict(tensor_attributes(obj) or {})
            return obj.detach() if own else obj, "array", own
        if isinstance(obj, type) and issubclass(obj, foreign.Unbuilt):
            return obj.name, "class or function", {}
        if isinstance(obj, dict):
            return obj, "dict", attributes(obj)
        return obj, type(obj).__name__, {}

    def _unbuilt(self, obj: foreign.Unbuilt) -> tuple[Any, str, dict[Any, Any]]:
        array = obj.as_numpy()
        if array is not None:
            return array, "array", {}
        own = {"arguments": obj.arguments} if obj.arguments else {}
        if type(obj.state) is dict:
            return obj.state, obj.name, own
        if obj.state is not None:
            own["state"] = obj.state
        return {}, obj.name, own


def _read_safetensors(file: TensorFile) -> Contents:
    reader = open_lazy(file.name, [file])
    tree = reader.build(0)
    if not reader.checkpoint.is_ours:
        return Contents([file.name], items={name: Item((name,), tree[name]) for name in tree})
    contents = Contents([file.name], "pytree")
    visit_all(tree, _Flattener(contents, reader.extras(0)).visit)
    return contents


def _read_foreign(path: str, tree: Any) -> Contents:
    contents = Contents([path], "torch")
    limit = max(MAX_PICKLED_VALUES, os.path.getsize(path))
    visit_all(tree, _PickleFlattener(contents, limit).visit)
    return contents


def _read_file(path: str, may_be_raw: bool) -> tuple[Contents, dict[str, str]]:
    """One file's contents, and apart from those its metadata."""
    if os.path.isfile(path):
        reader = foreign.reader_for(path)
        if reader is not None:
            with wrap_load_errors(path):
                return _read_foreign(path, reader(path)), {}
        if may_be_raw and not path.endswith(".safetensors"):
            with open(path, "rb") as handle:
                head = handle.read(32)
            if head.startswith(b"version https"):
                raise load_error(path, foreign_kind(head))
            if head[8:10] != b'{"':
                return Contents([path], items={"": Item((), RawFile(path))}), {}
    file = TensorFile(path)
    return _read_safetensors(file), file.user_metadata


def _read_shards(path: str) -> Contents:
    index = sources.read_index(path)
    whole = Contents([path, *index.require_shards()])
    origins: dict[str, str] = {}
    metadata = {key: [value] for key, value in index.metadata.items() if key not in _SUMS}
    for shard in index.shards():
        contents, own_metadata = _read_file(shard, may_be_raw=False)
        for name, item in contents.items.items():
            if item.role in ("container", "bookkeeping"):
                continue
            earlier = whole.items.get(name)
            if earlier is not None and tree_diff(earlier.value, item.value, check_library=False):
                # transformers loads the later one, but both are stored.
                whole.add(earlier._replace(path=(f"{name} (in {origins[name]})",)))
            whole.items[name] = item
            origins[name] = os.path.basename(shard)
        for key, value in own_metadata.items():
            if value not in metadata.setdefault(key, []):
                metadata[key].append(value)
    index.require_tensors(whole.items)
    whole.add_metadata({key: own[0] if len(own) == 1 else own for key, own in metadata.items()})
    return whole


def _read(path: str, may_be_raw: bool) -> Contents:
    if sources.is_index(path):
        return _read_shards(path)
    contents, metadata = _read_file(path, may_be_raw)
    contents.add_metadata(metadata)
    return contents


def read_all(paths: Iterable[tuple[str, bool]]) -> dict[str, Contents]:
    """The contents of each path. One that was found in a folder may be of an unknown format."""
    # A saved dtype is text until torch is imported, so the files that import it come first.
    ordered = sorted(set(paths), key=lambda own: (not foreign.needs_torch(own[0]), own))
    return {path: _read(path, is_in_folder) for path, is_in_folder in ordered}
