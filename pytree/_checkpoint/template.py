"""Filling a copy of a template from a checkpoint, by dotted name."""

import sys
import warnings
from typing import Any

from .._arrays import buffers, dtypes, info, memory
from .._arrays.backends import backend_of
from .._arrays.info import is_sharded
from .._core.flatten import tree_leaves_with_path
from .._core.keys import MappingKey, dotted
from .._core.nodes import BUILTINS, PyTree
from .._core.objects import describe, set_attributes
from .._core.registry import LEAVES, lookup
from .._diff.prefixes import renamed
from .._json.parse import wrap_load_errors
from .._names.dotted import tree_to_dict
from .._names.places import Group
from .._names.update import tree_update
from .._show.advice import advice, holders
from .._text import class_name, count, printable_lines
from .load import Reader
from .records import Checkpoint

_LISTED = 10  # of each kind of fault


def _is_array(leaf: Any) -> bool:
    return info.is_shaped(leaf) and not (info.is_numpy_scalar(leaf) or dtypes.is_text_array(leaf))


def _is_whole(value: Any) -> bool:
    """Whether a container is filled as one value, since it has no leaves to go by."""
    return dtypes.is_size(value) or (type(value) in BUILTINS and not value)


def _paths(checkpoint: Checkpoint, found: int | Group) -> dict[int, tuple[Any, ...]]:
    """The path of each record under a place, from there."""
    paths: dict[int, tuple[Any, ...]] = {}
    outline = checkpoint.outline
    for name, start in found.items() if isinstance(found, Group) else [(None, found)]:
        paths[start] = () if name is None else (MappingKey(name),)
        for step in outline.steps[start + 1 : outline.ends[start]]:
            key = (outline.keys[step.parent] or ())[step.position]
            paths[step.number] = (*paths[step.parent], key) if key else paths[step.parent]
    return paths


def _misfit(leaf: Any, dtype: str, shape: tuple[int, ...]) -> str:
    """How a stored array differs from the template's, or nothing."""
    if info.library(leaf) == "torch" and (
        is_sharded(leaf) or leaf.layout != sys.modules["torch"].strided
    ):
        return "the template's tensor is sharded or sparse, and only dense ones can be filled"
    own = info.shape(leaf), info.dtype_name(leaf)
    if info.is_key(leaf):
        own = buffers.raw_shape(leaf)[0], "uint32"
    if own == (shape, dtype) or (info.is_uninitialised(leaf) and own[1] == dtype):
        return ""
    return f"{own[1]}{list(own[0])} in the template, {dtype}{list(shape)} in the file"


class _Filling:
    def __init__(self, checkpoint: Checkpoint, found: int | Group, like: PyTree) -> None:
        self.checkpoint = checkpoint
        self.names = {number: dotted(path) for number, path in _paths(checkpoint, found).items()}
        self.leaves = tree_to_dict(like, is_leaf=_is_whole)
        self.sources: dict[str, int] = {}  # the record for each leaf of the template
        self.faults: dict[str, list[str]] = {}
        self.unused: list[str] = []
        self.match()
        self.tie()

    def fault(self, kind: str, name: str, detail: str = "") -> None:
        self.faults.setdefault(kind, []).append(describe(name) + (detail and f": {detail}"))

    def match(self) -> None:
        records, covered = self.checkpoint.records, range(0)
        for number, name in self.names.items():
            record, leaf = records[number], self.leaves.get(name)
            if number in covered:
                continue
            if (
                "node" in record
            ):  # already_returned whole only for a leaf, and if that hides no array
                below = self.checkpoint.subtree(number)
                if (
                    name not in self.leaves
                    or _is_array(leaf)
                    or any("array" in records[n] for n in below)
                ):
                    continue
            if name not in self.leaves:
                if "array" in record:
                    self.fault("extra in the file", name)
                elif "leaf" not in record:
                    self.unused.append(name)
                continue
            if name in self.sources:
                self.fault("twice in the file", name)
            elif _is_array(leaf) and "array" not in record:
                if "leaf" in record and type(leaf) not in LEAVES:
                    continue
                if "leaf" not in record:
                    self.fault("different", name, "an array in the template, but not in the file")
            elif _is_array(leaf):
                with wrap_load_errors(self.checkpoint.name):
                    stored = self.checkpoint.array(record)
                if detail := _misfit(leaf, stored.dtype, stored.shape):
                    self.fault("different", name, detail)
            self.sources[name], covered = number, self.checkpoint.subtree(number)

    def tie(self) -> None:
        arrays = {name: leaf for name, leaf in self.leaves.items() if _is_array(leaf)}
        ties = {
            memory.identity(leaf): self.sources[name]
            for name, leaf in arrays.items()
            if name in self.sources and info.library(leaf)
        }
        for name, leaf in arrays.items():
            if name not in self.sources and memory.identity(leaf) in ties:
                self.sources[name] = ties[memory.identity(leaf)]
            elif name not in self.sources:
                self.fault("missing from the file", name)

    def refuse_faults(self) -> None:
        lines = []
        for kind, items in self.faults.items():
            lines += [f"{len(items):,} {kind}:", *[f"  {item}" for item in items[:_LISTED]]]
            lines += [f"  and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
        if not lines:
            return
        stored: list[Any] = [
            MappingKey(name)
            for n, name in self.names.items()
            if "array" in self.checkpoint.records[n] and name not in self.leaves
        ]
        absent: list[Any] = [MappingKey(name) for name in self.leaves if name not in self.sources]
        _, line = renamed(absent, stored, (), ("in the template", "in the file"))
        lines += [f"{line}."] if line else []
        for name, leaf in self.leaves.items():
            if not _is_array(leaf) and lookup(type(leaf)) is None and holders(leaf):
                lines.append(f"{class_name(leaf)} at {describe(name)} hides arrays. {advice(leaf)}")
                break
        text = f"{self.checkpoint.name} does not fit the template.\n" + "\n".join(lines)
        raise ValueError(printable_lines(text))

    def values(self, device: Any) -> list[Any]:
        reader = Reader(self.checkpoint, device)
        values = dict(self.leaves)
        made = {}
        for name, number in self.sources.items():
            leaf, record = self.leaves[name], self.checkpoint.records[number]
            backend = backend_of(leaf)
            if not (backend and _is_array(leaf) and "array" in record):
                values[name] = reader.build(number)
                continue
            if (number, id(leaf)) not in made:
                saved = self.checkpoint.array(record)._traits
                reader.targets[id(record)] = backend.target_like(leaf, saved, device)
                array = made[number, id(leaf)] = reader.build(number)
                set_attributes(array, backend.attributes(leaf) | backend.attributes(array))
            values[name] = made[number, id(leaf)]
        return list(values.values())


def fill(checkpoint: Checkpoint, found: int | Group, like: PyTree, device: Any) -> PyTree:
    """The work of `load` with a template."""
    filling = _Filling(checkpoint, found, like)
    filling.refuse_faults()
    paths = [path for path, _ in tree_leaves_with_path(like, _is_whole)]
    result = tree_update(
        like, dict(zip(paths, filling.values(device), strict=True)), is_leaf=_is_whole
    )
    if filling.unused:
        warnings.warn(
            f"The template has no place for {count(len(filling.unused), 'plain value')} of the "
            f"file: {describe(filling.unused)}.",
            stacklevel=3,
        )
    return result
