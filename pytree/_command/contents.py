"""Everything that a file stores, under dotted names, so that any two formats line up."""

import filecmp
import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from .._arrays import info
from .._checkpoint import foreign, sources
from .._checkpoint.described import Described, DescribingReader
from .._checkpoint.file import TensorFile, foreign_kind
from .._checkpoint.lazy import LazyReader
from .._checkpoint.records import open_checkpoint
from .._core.instances import attributes
from .._core.keys import MappingKey
from .._diff.api import tree_diff
from .._json.parse import load_error, wrap_load_errors
from .._objects.walk import Visit, walk

METADATA = "__metadata__"
# A pickle can name one list many times over, so that a few bytes stand for billions of values.
MAX_PICKLED_VALUES = 1_000_000  # or one for each byte of the file, if that is more
_SUMS = ("total_size", "total_parameters")  # in an index. They follow from the tensors

Keys: TypeAlias = tuple[Any, ...]  # plain keys and positions
# For an object: its plain value, its class, and what else it holds, by name.
Describe: TypeAlias = Callable[[Any], tuple[Any, str, dict[Any, Any]]]


class Item(NamedTuple):
    """One place in a file.

    The role "bookkeeping" is for the `_metadata` of a state_dict, which most formats drop.
    """

    keys: Keys
    value: Any
    role: Literal["value", "container", "empty", "metadata", "bookkeeping"] = "value"
    cls: str = ""

    @property
    def name(self) -> str:
        """The dotted name, which another place may have too, as "a.b" and "a", "b" do."""
        return ".".join(map(str, self.keys))


class Contents(NamedTuple):
    """One file, or an index and its shards. All formats but "arrays" store classes and nesting."""

    files: list[str]
    format: Literal["pytree", "torch", "arrays"]
    items: list[Item]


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


def by_name(items: Iterable[Item]) -> dict[str, Item]:
    """Items by their dotted names. To one that is taken, a number is added."""
    found: dict[str, Item] = {}
    repeats = Counter[str]()
    for item in items:
        name = unique = item.name
        while unique in found:
            repeats[name] += 1
            unique = f"{name}#{repeats[name] + 1}"
        found[unique] = item
    return found


def _flatten(tree: Any, describe: Describe, path: str) -> list[Item]:
    """Each place in a tree of dicts, lists and tuples. A Counter is one value, as it is saved."""
    items: list[Item] = []
    depths: dict[int, int] = {}
    limit = max(MAX_PICKLED_VALUES, os.path.getsize(path))

    def visit(_: Any, obj: Any, keys: Keys) -> Visit[None]:
        if len(items) > limit:
            raise ValueError(f"it repeats its parts to make more than {limit:,} values")
        depths[id(obj)] = len(keys)
        value, cls, extras = describe(obj)
        bookkeeping = extras.pop("_metadata", None)
        children: list[tuple[Any, Any]] = []
        if isinstance(value, (dict, list, tuple)) and type(value) is not Counter:
            children += dict.items(value) if isinstance(value, dict) else enumerate(value)
            items.append(Item(keys, value, "container" if children or extras else "empty", cls))
        else:
            items.append(Item(keys, value, "value", cls))
        for key, child in (*children, *extras.items()):
            yield MappingKey(key), child, (*keys, key)
        if bookkeeping is not None:
            items.append(Item((*keys, "_metadata"), bookkeeping, "bookkeeping"))

    def on_cycle(_: Any, obj: Any, keys: Keys) -> None:
        items.append(Item(keys, f"<the object {len(keys) - depths[id(obj)]} levels up>"))

    walk(visit, tree, (), on_cycle=on_cycle)
    return items


def _describe_pickled(obj: Any) -> tuple[Any, str, dict[Any, Any]]:
    """`Describe` for what torch.save wrote, whose objects hold their own attributes."""
    if isinstance(obj, foreign.Unbuilt):
        array = obj.as_numpy()
        if array is not None:
            return array, "array", {}
        own = {"arguments": obj.arguments} if obj.arguments else {}
        if type(obj.state) is dict:
            return obj.state, obj.name, own
        return {}, obj.name, own if obj.state is None else own | {"state": obj.state}
    if isinstance(obj, type) and issubclass(obj, foreign.Unbuilt):
        return obj.name, "class or function", {}
    if info.library(obj):
        own = attributes(obj) if info.library(obj) == "torch" else {}
        return obj.detach() if own else obj, "array", own
    return (
        (obj, "dict", attributes(obj)) if isinstance(obj, dict) else (obj, type(obj).__name__, {})
    )


def _metadata(values: dict[str, Any]) -> list[Item]:
    return [Item((METADATA, key), value, "metadata") for key, value in values.items()]


def _describe_saved(obj: Any) -> tuple[Any, str, dict[Any, Any]]:
    """`Describe` for what `save` wrote. Attributes and static fields are plain trees already."""
    value, extras = obj if type(obj) is Described else (obj, {})
    own = dict(extras)  # one object may stand in several places
    return value, own.pop("class", type(value).__name__), own


def _read_safetensors(path: str) -> Contents:
    file = TensorFile(path)
    checkpoint, metadata = open_checkpoint(path, [file]), _metadata(file.user_metadata)
    if not checkpoint.is_ours:
        items = [Item((name,), array) for name, array in LazyReader(checkpoint).load(0).items()]
        return Contents([path], "arrays", items + metadata)
    items = _flatten(DescribingReader(checkpoint).load(0), _describe_saved, path)
    return Contents([path], "pytree", items + metadata)


def _read_shards(path: str) -> Contents:
    index = sources.read_index(path)
    shards = index.require_shards()
    tensors: dict[str, tuple[Item, str]] = {}  # each with its shard
    overridden = []
    metadata = {key: [value] for key, value in index.metadata.items() if key not in _SUMS}
    for shard in shards:
        for name, item in by_name(_read_file(shard, may_be_raw=False).items).items():
            if item.role == "metadata" and item.value not in metadata.setdefault(item.keys[1], []):
                metadata[item.keys[1]].append(item.value)
            elif item.role in ("value", "empty"):
                earlier, origin = tensors.get(name, (item, shard))
                tensors[name] = item, shard
                if origin != shard and tree_diff(earlier.value, item.value, check_library=False):
                    # transformers loads the later one, but both are stored.
                    place = f"{name} (in {os.path.basename(origin)})"
                    overridden.append(Item((place,), earlier.value))
    index.require_tensors(tensors)
    values = {key: own[0] if len(own) == 1 else own for key, own in metadata.items()}
    items = [item for item, _ in tensors.values()] + overridden + _metadata(values)
    return Contents([path, *shards], "arrays", items)


def _read_file(path: str, may_be_raw: bool) -> Contents:
    if os.path.isfile(path) and (reader := foreign.reader_for(path)):
        with wrap_load_errors(path):
            return Contents([path], "torch", _flatten(reader(path), _describe_pickled, path))
    if may_be_raw and os.path.isfile(path) and not path.endswith(".safetensors"):
        with open(path, "rb") as file:
            head = file.read(32)
        if head.startswith(b"version https"):
            raise load_error(path, foreign_kind(head))
        if head[8:10] != b'{"':
            return Contents([path], "arrays", [Item((), RawFile(path))])
    return _read_safetensors(path)


def read(path: str, may_be_raw: bool) -> Contents:
    """What a file or an index holds. One that was found in a folder may be of an unknown format."""
    return _read_shards(path) if sources.is_index(path) else _read_file(path, may_be_raw)
