"""What a `Reader` is to build for a template.

The template gives libraries, devices, classes, and what no file can hold. All else comes from the
checkpoint, or is a misfit. A checkpoint of nothing but arrays leaves plain values as they are.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from ..._arrays import buffers, dtypes, info, memory
from ..._arrays.backends import Target, backend_of
from ..._core.flatten import tree_leaves
from ..._core.keys import MappingKey
from ..._core.nodes import PyTree
from ..._core.objects import attributes, set_attributes
from ..._core.registry import LEAVES
from ..._json.parse import wrap_load_errors
from ..._json.values import can_store
from ..._names.places import Group
from ..load import Reader, Step
from ..records import Checkpoint, Record, is_array_leaf
from .containers import ContainerPlan
from .match import Matching
from .misfits import Misfits
from .parts import Role, Saved, Wanted, arrays_in


def _stored_shape(template: Any) -> tuple[int, ...]:
    """An array's shape in a file, where a JAX key has one more axis."""
    if not info.is_key(template):
        return info.shape(template)
    shape, _ = buffers.raw_shape(template)
    return shape


class _Planner:
    def __init__(self, matching: Matching, reader: Reader, misfits: Misfits) -> None:
        self.matching = matching
        self.reader = reader
        self.checkpoint = reader.checkpoint
        self.misfits = misfits
        self.arrays: dict[Hashable, Any] = {}  # so that one object of the template gives one

    @cached_property
    def tied_sources(self) -> dict[Hashable, Saved]:
        """The source of each of the template's arrays that has one, by the array's memory."""
        return {
            memory.identity(wanted.obj): wanted.source
            for wanted in reversed(self.matching.wanted)
            if wanted.is_array and wanted.source is not None and info.library(wanted.obj)
        }

    def plan(self) -> list[Step]:
        """The steps, in pre-order. They are of no use if there are misfits."""
        steps = []
        pending: list[Wanted | Saved] = [self.matching.wanted[0]]
        while pending:
            part = pending.pop()
            if isinstance(part, Saved):
                steps += self._adopted(part)
            elif part.takes_whole:
                steps += self._whole(part)
            elif part.is_array:
                steps.append(self._array(part))
            elif part.nodedef is None:
                steps.append(self._absent_leaf(part))
            else:
                container = ContainerPlan(part, self.matching, self.reader, self.misfits)
                steps.append(container.step)
                pending += reversed(container.parts)
        for saved in self.matching.leftovers:
            if saved.has_data():
                self.misfits.add_extra(saved)
        return steps

    def _as_saved(self, saved: Saved) -> list[Step]:
        if saved.number is not None:
            return self.reader.plan(saved.number)
        if "node" in saved.record:  # the entries that `at` selects in a flat dict
            return self.reader.plan(Group({part.key.key: part.number for part in saved.parts}))
        return [Step(None, 0, lambda _: self.reader.make(saved.record, []))]

    def _adopted(self, saved: Saved) -> list[Step]:
        """The steps for what the template has no part for, in a container that can take it."""
        owner = saved.parent.owner
        if saved.role is Role.ATTRIBUTE and owner is not None:
            self._guide(saved.array_records(), attributes(owner.obj).get(saved.key.name))
        return self._as_saved(saved)

    def _whole(self, wanted: Wanted) -> list[Step]:
        """The steps for what the template has only a placeholder for."""
        assert wanted.source is not None
        is_guided = self._guide(wanted.source.array_records(), wanted.obj)
        if wanted.has_arrays and not wanted.is_array and not is_guided:
            self.misfits.add_different(wanted, "arrays in the template, but not those in the file")
        return self._as_saved(wanted.source)

    def _guide(self, records: list[Record], template: Any) -> bool:
        """Have the arrays in a saved value follow those in the template's, if they are alike."""
        if not records:
            return False
        leafdef = LEAVES.get(type(template))
        if leafdef is not None and leafdef.to_tree is not None:
            template = leafdef.to_tree(template)
        arrays = [leaf for leaf in tree_leaves(template) if is_array_leaf(leaf)]
        # By shape, as keys and attributes need not be stored in the order of the template's leaves.
        arrays.sort(key=_stored_shape)
        records = sorted(records, key=lambda record: self.checkpoint.array(record).shape)
        try:
            targets = [self._target(*pair) for pair in zip(arrays, records, strict=True)]
        except ValueError:
            return False
        self.reader.targets.update(zip(map(id, records), targets, strict=True))
        return True

    def _absent_leaf(self, wanted: Wanted) -> Step:
        if wanted.role is not Role.STATIC:
            should_be_saved = wanted.has_leaves and not wanted.is_needed and self.checkpoint.is_ours
            if should_be_saved or wanted.hides_arrays():
                self.misfits.add_missing(wanted)
        elif not wanted.is_needed and self.matching.has_saved_class(wanted.parent):
            self.misfits.add_missing(wanted)
        return Step(None, 0, lambda _: wanted.obj, id(wanted.obj))

    def _tied_source(self, wanted: Wanted) -> Saved | None:
        """Tools leave tied names out of a mapping. A list or a class has all that it had."""
        absent = wanted
        while absent.parent.source is None and absent.parent.parent is not None:
            absent = absent.parent
        if self.matching.has_saved_class(absent.parent) and type(absent.key) is not MappingKey:
            return None
        return self.tied_sources.get(memory.identity(wanted.obj))

    def _array(self, wanted: Wanted) -> Step:
        source = wanted.source
        if source is None and wanted.parent is not None and info.library(wanted.obj):
            source = self._tied_source(wanted)
        if source is None:
            self.misfits.add_missing(wanted)
            return Step(None, 0)
        record = source.record
        if "array" not in record:
            self.misfits.add_different(wanted, "an array in the template, but not in the file")
            return Step(None, 0)
        self.checkpoint.array(record)  # so that damage is not reported as a misfit
        try:
            target = self._target(wanted.obj, record)
        except ValueError as error:
            self.misfits.add_different(wanted, str(error))
            return Step(None, 0)
        kept = self._kept_attributes(wanted.obj, record, target)

        def make(_: list[Any]) -> Any:
            key = id(record), id(wanted.obj)
            if key not in self.arrays:
                self.arrays[key] = self.reader.array_as(record, target)
            return set_attributes(self.arrays[key], kept) if kept else self.arrays[key]

        return Step(source.number, 0, make, target)

    def _target(self, template: Any, record: Record) -> Target:
        """What an array is to become. A ValueError says why it does not fit."""
        stored = self.checkpoint.array(record)
        shape = _stored_shape(template)
        dtype = "uint32" if info.is_key(template) else info.dtype_name(template)
        backend = backend_of(template)
        if backend is None:  # it is a shape and a dtype of no library that we know
            target = Target(stored._traits._replace(dtype=dtype), self.reader.device)
        else:
            target = backend.target_like(template, stored._traits, self.reader.device)
        traits = target.traits
        fits_shape = shape == stored.shape or info.is_uninitialised(template)
        fits_dtype = traits.dtype == stored.dtype or dtypes.can_widen(stored.dtype, traits.dtype)
        if not (fits_shape and fits_dtype):
            raise ValueError(
                f"{dtype}{list(shape)} in the template, "
                f"{stored.dtype}{list(stored.shape)} in the file"
            )
        if record.get("attributes") and traits.library != "torch":
            raise ValueError(f"it was saved with the attributes {list(record['attributes'])}")
        if self._has_saved_class(target, record):
            traits = traits._replace(requires_grad=stored._traits.requires_grad)
        return target._replace(traits=traits)

    def _has_saved_class(self, target: Target, record: Record) -> bool:
        return (
            self.checkpoint.is_ours
            and target.subclass is None
            and target.traits.library == record["library"]
            and target.traits.parameter == record.get("parameter", False)
        )

    def _kept_attributes(self, template: Any, record: Record, target: Target) -> dict[str, Any]:
        """The attributes that an array takes from the template. The others guide the saved ones."""
        backend = backend_of(template)
        own = {} if backend is None else backend.attributes(template)
        for name, data in record.get("attributes", {}).items():
            self._guide(arrays_in(data), own.pop(name, None))
        if self._has_saved_class(target, record):
            return {name: value for name, value in own.items() if not can_store(value)}
        return own


def load_like(
    checkpoint: Checkpoint, found: int | Group, like: PyTree, device: Any, source_text: str
) -> PyTree:
    """The work of `load` with a template. `source_text` is code that gives the source as a tree."""
    reader = Reader(checkpoint, device)
    misfits = Misfits(checkpoint, source_text)
    matching = Matching(checkpoint, found, like)
    with wrap_load_errors(checkpoint.name):
        steps = _Planner(matching, reader, misfits).plan()
    if misfits:
        raise misfits.error(matching)
    return reader.run(steps)
