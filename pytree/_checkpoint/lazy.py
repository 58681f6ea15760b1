"""A checkpoint as plain containers around arrays that have not been read."""

import os
from typing import Any

from .._core.keys import KeyPath, MappingKey, label
from .._core.nodes import BUILTINS, PyTree
from .file import file_name, require
from .reader import Reader
from .records import PlainDecoder, Record, open_checkpoint


class LazyReader(Reader, PlainDecoder):
    """Builds a tree that needs no class and no array library."""

    def load(self, start: int) -> Any:
        """The tree under a record."""
        for file in self.checkpoint.files:
            file.wait_for_mtime_tick()
        with self.naming_errors():
            if self.checkpoint.is_ours or start:
                return self.build(start)
            _, *entries = self.checkpoint.records  # another tool's flat dict, which may be long
            return {record["array"]: self.checkpoint.array(record) for record in entries}

    def make(self, record: Record, children: list[Any]) -> Any:
        """A dict, list or tuple for a container, and its tree for a registered leaf."""
        if "leaf" in record:
            return children[0]
        if "node" not in record:
            return super().make(record, children)
        if record["node"] == BUILTINS[tuple].name:
            return tuple(children)
        if self.checkpoint.is_sequence(record):
            return children
        keys = self.checkpoint.keys(record)
        names = [key.key if type(key) is MappingKey else label(key) for key in keys]
        return dict(zip(names, children, strict=True)) if len({*names}) == len(names) else children

    def array(self, record: Any, target: Any = None) -> Any:
        """A StoredArray. Tied arrays are one object, so that they count once."""
        return self.tensors.setdefault(("array", record["array"]), self.checkpoint.array(record))


def load_lazy(path: str | os.PathLike[str], *, at: str | KeyPath | None = None) -> PyTree:
    """Return a checkpoint's tree without reading its arrays, to list, count or compare it.

    This needs neither torch nor any saved class. Classes come as plain dicts, lists and tuples
    under the same names, without their static data. A value whose class or library is not
    imported, such as an enum's member, comes as text.

    Args:
        path: A file, a folder or an index, as for :func:`load`.
        at: One place, named as for :func:`key_get`.

    Returns:
        A tree with a :class:`StoredArray` for each array.

    Raises:
        ValueError: The checkpoint's headers are damaged, foreign or of a newer format.
        FileNotFoundError: There is no such file, a shard is missing, or a folder has no model.
        KeyError: There is nothing at ``at``. The message offers near matches.
        ImportError: The ``[save]`` extra is not installed.

    Example:
        >>> pytree.save({"w": np.ones((64, 128), np.float32), "step": 3}, "state.safetensors")
        >>> pytree.load_lazy("state.safetensors")
        {'w': StoredArray(f32[64,128]), 'step': 3}

    See Also:
        :func:`tree_summary` and :func:`tree_diff` take the result.
    """
    require("numpy")
    checkpoint = open_checkpoint(file_name(path, "call load_lazy(path)"))
    return LazyReader(checkpoint).load(checkpoint.find(at))
