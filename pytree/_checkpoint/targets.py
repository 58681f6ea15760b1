"""Filling the arrays of a template: what each asks for, and whether a saved one fits it."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._arrays import buffers, dtypes, info, memory
from .._arrays.backends import Target, backend_of
from .._arrays.stored import read_bytes
from .._core.describe import describe
from .._core.flatten import tree_leaves
from .._core.instances import set_attributes
from .._core.keys import shortened
from .._core.registry import LEAVES
from .._json.values import can_store
from .mismatches import Mismatches
from .parts import arrays_in
from .reader import Reader
from .records import Record, is_array_leaf


class Arrays:
    """The arrays of one template. Each is checked before any is read."""

    def __init__(self, reader: Reader, mismatches: Mismatches) -> None:
        self.reader = reader
        self.checkpoint = reader.checkpoint
        self.mismatches = mismatches
        self.variable: Hashable = None  # stands for the nnx variable that is being filled
        # By `_tie`: an array's first place, its record, and itself, to keep its memory.
        self.sources: dict[Hashable, tuple[Sequence[Any], Record, Any]] = {}
        self.absent: list[tuple[Sequence[Any], Hashable]] = []  # which may yet prove to be tied
        # So that one object of the template gives one. That is kept too, and with it its id.
        self.made: dict[Hashable, tuple[Any, Any]] = {}

    def check(self, path: list[Any], like: Any, record: Record | None) -> None:
        """Note it if an array does not fit."""
        place = tuple(shortened(path))
        if record is None:
            self.absent.append((place, self._tie(like)))
            return
        if "array" not in record:
            saved = describe(record["value"]) if "value" in record else "no array"
            self.mismatches.differ(path, f"an array in the template, but {saved} in the file")
            return
        stored = self.checkpoint.array(record)  # here, so that damage is no mismatch
        try:
            self._target(like, record)
        except ValueError as error:
            self.mismatches.differ(path, str(error))
        other, first, _ = self.sources.setdefault(self._tie(like), (place, record, like))
        if first["array"] != record["array"]:
            tied = self.checkpoint.array(first)
            if tied.dtype != stored.dtype or read_bytes(tied) != read_bytes(stored):
                self.mismatches.untie(path, other)

    def _tie(self, like: Any) -> Hashable:
        """Equal for two places of the template at which an update of one would reach the other."""
        if self.variable is not None:
            return self.variable, id(like)
        # A JAX array cannot change, so one that stands in two places is only a common start.
        return memory.identity(like) if info.library(like) in ("torch", "numpy") else object()

    def check_absent(self) -> None:
        """Note each array that the checkpoint lacks, unless it is tied to one that is there."""
        for path, tie in self.absent:
            if tie not in self.sources:
                self.mismatches.miss(path)

    def read(self, like: Any, record: Record | None) -> tuple[Any, Target]:
        """The array for one that was checked, and what it was asked to be."""
        if record is None:
            _, record, _ = self.sources[self._tie(like)]
        target, backend = self._target(like, record), backend_of(like)
        kept = backend.attributes(like) if backend else {}
        for name, data in record.get("attributes", {}).items():
            self.guide(arrays_in(data), kept.pop(name, None))
        if self._has_saved_class(target, record):
            kept = {name: value for name, value in kept.items() if not can_store(value)}
        key = id(record), id(like)
        if key not in self.made:
            self.made[key] = self.reader.array(record, target), like
        array, _ = self.made[key]
        return set_attributes(array, kept) if kept else array, target

    def guide(self, records: list[Record], like: Any) -> bool:
        """Have the arrays in an attribute or a registered leaf follow the template's, if alike."""
        if not records:
            return False
        to_tree = getattr(LEAVES.get(type(like)), "to_tree", None)
        arrays = list(filter(is_array_leaf, tree_leaves(to_tree(like) if to_tree else like)))
        # By shape, as keys and attributes need not be stored in the order of the template's leaves.
        arrays.sort(key=_stored_shape)
        records = sorted(records, key=lambda record: self.checkpoint.array(record).shape)
        try:
            targets = [self._target(*pair) for pair in zip(arrays, records, strict=True)]
        except ValueError:
            return False
        self.reader.targets.update(zip(map(id, records), targets, strict=True))
        return True

    def _target(self, like: Any, record: Record) -> Target:
        """What an array is to become. A ValueError says why it does not fit."""
        stored, backend = self.checkpoint.array(record), backend_of(like)
        device = self.reader.device
        if backend is None:  # it is a shape and a dtype of no library that we know
            target = Target(stored._traits._replace(dtype=info.dtype_name(like)), device)
        else:
            target = backend.target_like(like, stored._traits, device)
        traits, shape = target.traits, _stored_shape(like)
        fits_shape = shape == stored.shape or info.is_uninitialised(like)
        fits_dtype = traits.dtype == stored.dtype or dtypes.can_widen(stored.dtype, traits.dtype)
        if not (fits_shape and fits_dtype):
            saved = f"{stored.dtype}{list(stored.shape)}"
            raise ValueError(f"{traits.dtype}{list(shape)} in the template, {saved} in the file")
        if record.get("attributes") and traits.library != "torch":
            raise ValueError(f"it was saved with the attributes {list(record['attributes'])}")
        if self._has_saved_class(target, record):
            traits = traits._replace(requires_grad=stored._traits.requires_grad)
        return target._replace(traits=traits)

    def _has_saved_class(self, target: Target, record: Record) -> bool:
        saved = record["library"], record.get("parameter", False), None
        wanted = target.traits.library, target.traits.parameter, target.subclass
        return self.checkpoint.is_ours and saved == wanted


def _stored_shape(like: Any) -> tuple[int, ...]:
    """An array's shape in a file, where a JAX key has one more axis."""
    return buffers.raw_shape(like)[0] if info.is_key(like) else info.shape(like)
