"""A checkpoint as plain containers around arrays that have not been read."""

from typing import Any, NamedTuple

from .._arrays import buffers
from .._arrays.stored import Fill, stored_array
from .._core.carried import public
from .._core.keys import GetAttrKey, KeyPath, MappingKey, SequenceKey, label
from .._core.nodes import BUILTINS, fixed_fields
from .._json.parse import wrap_load_errors
from .._names.places import Group
from .file import Tensor
from .load import Reader, read_array
from .records import DICT_NAMES, Checkpoint, PlainDecoder


class _Source(NamedTuple):
    tensor: Tensor
    traits: buffers.Traits
    shape: tuple[int, ...]

    def filler(self) -> Fill:
        return wrap_load_errors(self.tensor.file.name)(self.tensor.filler())

    def read(self, device: Any) -> Any:
        buffers.check_device(device)
        with wrap_load_errors(self.tensor.file.name):
            return buffers.as_saved(read_array(*self, device), self.traits, False)


class LazyReader(Reader, PlainDecoder):
    """Builds a tree that needs no class and no array library."""

    array = PlainDecoder.array

    def prepare(self, record: dict[str, Any]) -> None:
        """No class is needed."""

    def restore(self, built: Any, record: dict[str, Any]) -> None:
        """Plain containers have no attributes."""

    def make(self, record: dict[str, Any], children: list[Any]) -> Any:
        """A dict, list or tuple for a container, and its tree for a registered leaf."""
        if "leaf" in record:
            return children[0]
        if "node" not in record:
            return super().make(record, children)
        keys = self.checkpoint.outline.keys[self.number] or ()
        named = {
            key.key if type(key) is MappingKey else label(key): c
            for key, c in zip(keys, children, strict=True)
        }
        if record["node"] == BUILTINS[tuple].name:
            return tuple(children)
        is_sequence = "keys" not in record and record["node"] not in DICT_NAMES
        is_sequence |= bool(keys) and all(type(key) is SequenceKey for key in keys)
        return children if is_sequence or len(named) < len(children) else named

    def make_array(self, record: dict[str, Any]) -> Any:
        """A StoredArray. Tied arrays are one object, so that they count once."""
        source = _Source(*self.checkpoint.array(record))
        array = stored_array(source.shape, source.traits.dtype, source.tensor.size, source)
        return self.loaded.setdefault(source.tensor.name, array)

    def classes(self, found: int | Group) -> dict[KeyPath, dict[str, Any]]:
        """What `build` leaves out: the name and the static data of each class, by path."""
        records, table = self.checkpoint.records, {}
        has_classes = any("keys" in record for record in records)
        for number, path in self.checkpoint.paths(found).items() if has_classes else ():
            if "keys" in (record := records[number]):
                keys: list[Any] = [MappingKey(k.name) if type(k) is GetAttrKey else k for k in path]
                table[tuple(keys)] = {"class": record["node"], **self._static(record)}
        return table

    def _static(self, record: dict[str, Any]) -> dict[str, Any]:
        context, names = self.decode(record["context"]), [name for _, name in record["keys"]]
        match context:
            case [fields, list(), *static] if fields == names and len(static) in (0, 2):
                return fixed_fields(context)
            case {"children": _, "attributes": dict(own)}:  # from register_container
                return public(own)
        return {"context": context}


def open_lazy(path: Any) -> LazyReader:
    """A reader for a checkpoint whose files are closed again."""
    checkpoint = Checkpoint(path, verify=True)
    checkpoint.close()
    for file in checkpoint.files:
        file.wait_for_mtime_tick()
    return LazyReader(checkpoint)
