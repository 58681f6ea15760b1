"""What a `Reader` is to build for a template.

The template gives libraries, devices, classes, and what no file can hold. All else comes from the
checkpoint, or is a misfit. A checkpoint of nothing but arrays leaves plain values as they are.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from ..._arrays import buffers, dtypes, info, memory
from ..._arrays.backends import Target, backend_of
from ..._classes.fields import FieldsDef
from ..._core.carried import Carried, ContainerDef
from ..._core.copying import Entangled, attach, detach
from ..._core.flatten import tree_leaves
from ..._core.keys import GetAttrKey, MappingKey, SequenceKey, label
from ..._core.nodes import (
    BUILTINS,
    NAMEDTUPLE,
    DefaultDictDef,
    DequeDef,
    DictDef,
    NodeDef,
    PyTree,
    SequenceDef,
)
from ..._core.objects import attributes, set_attributes, slot_names
from ..._core.registry import LEAVES, lookup
from ..._json import classes
from ..._json.attributes import is_only_code, runs_constructor
from ..._json.parse import wrap_load_errors
from ..._json.values import Encoder, can_store
from ..._names.places import Group
from ..._show.advice import holders
from ..._text import SCALARS
from ..load import Reader, Step
from ..records import Checkpoint, Record, is_array_leaf
from .match import Matching, Role, Saved, Wanted, arrays_in
from .misfits import Misfits

_BEFORE_ARRAY_ATTRIBUTES = ("1", "1.1")  # versions whose tree_to_dict left them out


class _Member(NamedTuple):
    """A child, a field or an attribute of a container that is being built."""

    key: Any
    part: Any  # a `Wanted`, or a `Saved` that is built as it was


def _is_attribute(part: Wanted | Saved) -> bool:
    return part.role in (Role.ATTRIBUTE, Role.ARRAY_ATTRIBUTE)


def _is_constant(obj: Any) -> bool:
    nodedef = lookup(type(obj))
    return nodedef is not None and nodedef.constant


def _hides_arrays(leaf: Any) -> bool:
    return type(leaf) not in SCALARS and not is_only_code(leaf) and bool(holders(leaf))


def _has_opaque_context(nodedef: NodeDef) -> bool:
    return type(nodedef) is NodeDef or nodedef.to_dumpable is not None


def _is_sequence(wanted: Wanted) -> bool:
    _, _, context = wanted.node
    if isinstance(wanted.nodedef, ContainerDef):
        return bool(context.children == "positions")
    return isinstance(wanted.nodedef, (SequenceDef, DequeDef))


def _is_mapping(wanted: Wanted) -> bool:
    _, _, context = wanted.node
    if isinstance(wanted.nodedef, ContainerDef):
        return bool(context.children == "items")
    return isinstance(wanted.nodedef, DictDef)


def _says_nothing(saved: Saved) -> bool:
    """Whether no data is lost if a part finds no place."""
    if saved.role is Role.STATIC:
        return saved.record.get("value", True) is None
    if saved.role is Role.ATTRIBUTE:
        return saved.key.name == "_metadata" or saved.key.name.startswith("__")
    if saved.role is Role.CONTEXT:
        keys = [key for _, key in saved.parent.record["keys"]]
        context = saved.record["value"]
        return keys in (context, context.get("value") if type(context) is dict else None)
    return all("node" in part.record for part in saved.subtree())


class _Planner:
    def __init__(self, matching: Matching, reader: Reader, misfits: Misfits) -> None:
        self.matching = matching
        self.reader = reader
        self.checkpoint = reader.checkpoint
        self.misfits = misfits
        self.leftovers = dict.fromkeys(matching.leftovers())
        # Those that a flat checkpoint names as the children of a container, by its name.
        self.leftovers_under: dict[int, list[tuple[str, Saved]]] = {}
        origins = list(matching.numbers)
        for saved in self.leftovers:
            if saved.name and saved.role is Role.CHILD:
                above, text = origins[saved.name - 1]
                self.leftovers_under.setdefault(above, []).append((text, saved))
        self.may_be_flattened = not any("node" in part.record for part in matching.saved[1:])
        self.needed: set[Wanted] = set()  # parts with arrays or functions at or under them
        self.with_leaves: set[Wanted] = set()
        self.ties: dict[Hashable, Saved] = {}
        for wanted in reversed(matching.wanted):
            self._survey(wanted)
        self.arrays: dict[Hashable, Any] = {}

    def _survey(self, wanted: Wanted) -> None:
        if wanted.is_array and wanted.source is not None and info.library(wanted.obj):
            self.ties[memory.identity(wanted.obj)] = wanted.source
        if wanted.source is not None:
            return
        children = [part for part in wanted.parts if part.role is Role.CHILD]
        is_leaf = wanted.nodedef is None
        if (is_leaf and not _is_constant(wanted.obj)) or self.with_leaves.intersection(children):
            self.with_leaves.add(wanted)
        if wanted.has_arrays or self.needed.intersection(children):
            self.needed.add(wanted)
        elif is_leaf and (not can_store(wanted.obj) or _hides_arrays(wanted.obj)):
            self.needed.add(wanted)

    def plan(self) -> list[Step]:
        """The steps, in pre-order. They are of no use if there are misfits."""
        steps = []
        pending: list[Wanted | Saved] = [self.matching.wanted[0]]
        while pending:
            part = pending.pop()
            if isinstance(part, Saved):
                steps += self._as_saved(part)
            elif part.takes_whole:
                steps += self._whole(part)
            elif part.is_array:
                steps.append(self._array(part))
            elif part.nodedef is None:
                steps.append(self._absent_leaf(part))
            else:
                step, members = self._container(part, part.nodedef)
                steps.append(step)
                pending += [member.part for member in reversed(members)]
        for saved in self.leftovers:
            if not _says_nothing(saved):
                self.misfits.add_extra(saved)
        return steps

    def _as_saved(self, saved: Saved) -> list[Step]:
        if saved.number is not None:
            return self.reader.plan(saved.number)
        if "node" not in saved.record:
            return [Step(None, 0, lambda _: self.reader.make(saved.record, []))]
        return self.reader.plan(Group({part.key.key: part.number for part in saved.parts}))

    def _whole(self, wanted: Wanted) -> list[Step]:
        assert wanted.source is not None
        records = wanted.source.array_records()
        is_guided = bool(records) and self._guide(records, wanted.obj)
        if wanted.has_arrays and not wanted.is_array and not is_guided:
            self.misfits.add_different(wanted, "arrays in the template, but not those in the file")
        return self._as_saved(wanted.source)

    def _guide(self, records: list[Record], template: Any) -> bool:
        """Have the arrays in a value follow those of the template's, if the two are alike."""
        leafdef = LEAVES.get(type(template))
        if leafdef is not None and leafdef.to_tree is not None:
            template = leafdef.to_tree(template)
        arrays = [leaf for leaf in tree_leaves(template) if is_array_leaf(leaf)]
        try:
            targets = [self._target(*pair) for pair in zip(arrays, records, strict=True)]
        except ValueError:
            return False
        self.reader.targets.update(zip(map(id, records), targets, strict=True))
        return True

    def _absent_leaf(self, wanted: Wanted) -> Step:
        is_plain = wanted not in self.needed and not _is_constant(wanted.obj)
        if wanted.role is Role.CHILD:
            if (is_plain and self.checkpoint.is_ours) or _hides_arrays(wanted.obj):
                self.misfits.add_missing(wanted)
        elif wanted.role is Role.STATIC and is_plain and self._has_same_class(wanted.parent):
            self.misfits.add_missing(wanted)
        return Step(None, 0, lambda _: wanted.obj, id(wanted.obj))

    # Arrays

    def _target(self, template: Any, record: Record) -> Target:
        """What an array is to become. A ValueError says why it does not fit."""
        stored = self.checkpoint.array(record)
        saved = stored._traits
        shape = info.shape(template)
        dtype = info.dtype_name(template)
        if info.is_key(template):
            shape, _ = buffers.raw_shape(template)
            dtype = "uint32"
        backend = backend_of(template)
        target = Target(saved._replace(dtype=dtype), self.reader.device)
        if backend is not None:
            target = backend.target_like(template, saved, self.reader.device)
        traits = target.traits
        forms = f"{dtype}{list(shape)} in the template, {stored.dtype}{list(stored.shape)} in the file"
        if shape != stored.shape and not info.is_uninitialised(template):
            raise ValueError(forms)
        if traits.dtype != stored.dtype and not dtypes.can_widen(stored.dtype, traits.dtype):
            raise ValueError(forms)
        if self._has_saved_class(target, record):
            return target._replace(traits=traits._replace(requires_grad=saved.requires_grad))
        return target

    def _has_saved_class(self, target: Target, record: Record) -> bool:
        return (
            self.checkpoint.is_ours
            and target.subclass is None
            and target.traits.library == record["library"]
            and target.traits.parameter == record.get("parameter", False)
        )

    def _array(self, wanted: Wanted) -> Step:
        template = wanted.obj
        source = wanted.source
        if source is None and info.library(template):
            source = self.ties.get(memory.identity(template))
        if source is None:
            self.misfits.add_missing(wanted)
            return Step(None, 0)
        record = source.record
        if "array" not in record:
            self.misfits.add_different(wanted, "an array in the template, but not in the file")
            return Step(None, 0)
        self.checkpoint.array(record)  # damage is no misfit
        try:
            target = self._target(template, record)
        except ValueError as error:
            self.misfits.add_different(wanted, str(error))
            return Step(None, 0)
        backend = backend_of(template)
        own = {} if backend is None else backend.attributes(template)
        for name, data in record.get("attributes", {}).items():
            self._guide(arrays_in(data), own.get(name))
        if self._has_saved_class(target, record):
            own = {name: value for name, value in own.items() if not can_store(value)}
        own = {name: own[name] for name in own if name not in record.get("attributes", ())}
        for name in record.get("attributes", ()):
            if target.traits.library != "torch":
                self.misfits.add_different(wanted, f"no place for its attribute {name!r}")

        def make(_: list[Any]) -> Any:
            key = id(record), id(template)
            if key not in self.arrays:
                array = self.reader.array_as(record, target)
                self.arrays[key] = set_attributes(array, own) if own else array
            return self.arrays[key]

        return Step(source.number, 0, make, target)

    # Containers

    def _has_same_class(self, wanted: Wanted) -> bool:
        if wanted.source is None or not self.checkpoint.is_ours:
            return False
        record = wanted.source.record
        name = record["context"] if record["node"] == NAMEDTUPLE.name else record["node"]
        return bool(name == classes.stored_name(type(wanted.obj)))

    def _container(self, wanted: Wanted, nodedef: NodeDef) -> tuple[Step, list[_Member]]:
        has_same_class = self._has_same_class(wanted)
        if has_same_class and _has_opaque_context(nodedef):
            members = self._saved_children(wanted)
        else:
            members = self._children(wanted, has_same_class)
        keys = [member.key for member in members]
        context = None if self.misfits else self._context(wanted, nodedef, keys, has_same_class)
        attribute_members, kept = self._attributes(wanted, nodedef, has_same_class)
        names = [label(member.key) for member in attribute_members]

        def make(parts: list[Any]) -> Any:
            built = nodedef.unflatten(parts[: len(keys)], context)
            if kept:
                attach(built, kept)
            if names:
                set_attributes(built, dict(zip(names, parts[len(keys) :], strict=True)))
            return built

        members += attribute_members
        number = None if wanted.source is None else wanted.source.number
        return Step(number, len(members), make, type(wanted.obj)), members

    def _saved_children(self, wanted: Wanted) -> list[_Member]:
        """The children of a container whose saved context says how many there are."""
        assert wanted.source is not None
        members = []
        for saved in wanted.source.parts:
            if saved.role is Role.CHILD:
                members.append(_Member(saved.key, saved.owner or saved))
            if saved.role is not Role.ATTRIBUTE and not (saved.has_arrays and wanted.has_arrays):
                self.leftovers.pop(saved, None)
        for part in wanted.parts:
            if part.role is Role.CHILD and (part.source is None or part.source.role is not Role.CHILD):
                if part.has_arrays or part in self.needed:
                    self.misfits.add_missing(part)
        return members

    def _children(self, wanted: Wanted, has_same_class: bool) -> list[_Member]:
        """The children and fields of a container, less those that the checkpoint does without."""
        own = [part for part in wanted.parts if not _is_attribute(part)]
        source = wanted.source
        # Whether the two nest in different ways here, as a flat dict and a nested one do.
        is_regrouped = source is None or any(
            part.source.parent is not source if part.source else self.matching.has_saved_name(part)
            for part in own
        )
        can_resize = _is_sequence(wanted) or _is_mapping(wanted)
        can_resize = can_resize or (has_same_class and isinstance(wanted.nodedef, ContainerDef))
        can_shrink = can_resize and self.checkpoint.is_ours and not is_regrouped
        if source is None and _is_sequence(wanted) and not wanted.has_arrays:
            can_shrink = self.checkpoint.is_ours and self.matching.has_saved_name(wanted)
        members = [
            _Member(part.key, part)
            for part in own
            if not (can_shrink and self._can_do_without(part))
        ]
        if can_resize:
            members += self._adopted(wanted, is_regrouped, has_same_class)
        if _is_sequence(wanted):
            members.sort(key=lambda member: member.key.idx)
            for index, member in enumerate(members):
                if member.key.idx != index:
                    self.misfits.add_missing(Wanted(wanted, SequenceKey(index), Role.CHILD, None))
                    break
        elif can_resize and has_same_class and not is_regrouped:
            assert source is not None
            order = {saved.owner or saved: index for index, saved in enumerate(source.parts)}
            members.sort(key=lambda member: order.get(member.part, len(order)))
        return members

    def _can_do_without(self, part: Wanted) -> bool:
        """Whether a template's child is only plain values, which the checkpoint does not have."""
        if part.source is not None or part in self.needed or self.matching.has_saved_name(part):
            return False
        # tree_to_dict has no entry for an empty container, so its absence says nothing there.
        is_flattened = self.may_be_flattened and _is_mapping(part.parent)
        return part in self.with_leaves or not is_flattened

    def _adopted(self, wanted: Wanted, is_regrouped: bool, has_same_class: bool) -> list[_Member]:
        """The saved children that the template lacks, and that its container can take."""
        found: list[tuple[Any, Saved]] = []
        if wanted.source is not None:
            for saved in wanted.source.parts:
                is_child = saved.role is Role.CHILD
                is_field = saved.role is Role.STATIC and not _says_nothing(saved)
                if (is_child or is_field) and not (is_regrouped and "." in label(saved.key)):
                    found.append((saved.key, saved))
        elif _is_sequence(wanted) or all(type(getattr(p.key, "key", "")) is str for p in wanted.parts):
            found = [(MappingKey(t), saved) for t, saved in self.leftovers_under.get(wanted.name, ())]
        # A template checks the arrays where it has any. An optimizer's state starts with none.
        checks_arrays = wanted.has_arrays or wanted.parent is None
        keys = {part.key for part in wanted.parts}
        members = []
        for saved_key, saved in found:
            key = self._key_in(wanted, saved_key)
            is_free = key is not None and key not in keys and saved in self.leftovers
            if is_free and not (checks_arrays and saved.has_arrays):
                del self.leftovers[saved]
                keys.add(key)
                members.append(_Member(key, saved))
        return members

    def _key_in(self, wanted: Wanted, key: Any) -> Any:
        """A saved key as a key of the template's container, or None if it cannot be one."""
        if _is_sequence(wanted):
            return SequenceKey(int(label(key))) if label(key).isdecimal() else None
        if not _is_mapping(wanted):
            return GetAttrKey(label(key))
        return key if isinstance(key, MappingKey) else MappingKey(label(key))

    def _attributes(
        self, wanted: Wanted, nodedef: NodeDef, has_same_class: bool
    ) -> tuple[list[_Member], dict[str, Any]]:
        """The attributes that come from the checkpoint, and those that stay the template's."""
        members = []
        kept = {}
        for part in filter(_is_attribute, wanted.parts):
            if part.source is not None:
                members.append(_Member(part.key, part))
            elif part.role is Role.ATTRIBUTE:
                is_remade = has_same_class or runs_constructor(nodedef)
                if not (is_remade and can_store(part.obj)):
                    kept[part.key.name] = part.obj
            elif not has_same_class and self.checkpoint.version in _BEFORE_ARRAY_ATTRIBUTES:
                kept[part.key.name] = part.obj
            elif not has_same_class:
                members.append(_Member(part.key, part))
        cls = type(wanted.obj)
        for saved in wanted.source.parts if wanted.source else ():
            # Among a dataclass's children, those that are not its fields are attributes.
            is_unknown_field = has_same_class and isinstance(nodedef, FieldsDef)
            if saved in self.leftovers and (saved.role is Role.ATTRIBUTE or is_unknown_field):
                if cls.__dictoffset__ or saved.key.name in slot_names(cls):
                    del self.leftovers[saved]
                    self._guide(saved.array_records(), attributes(wanted.obj).get(saved.key.name))
                    members.append(_Member(saved.key, saved))
        if runs_constructor(nodedef):
            detached = detach(wanted.obj, kept, [])
            kept = {name: v for name, v in detached.items() if type(v) is not Entangled}
        return members, kept

    def _context(self, wanted: Wanted, nodedef: NodeDef, keys: list[Any], has_same_class: bool) -> Any:
        """The context that gives a container of the template's class these children."""
        _, _, own = wanted.node
        record = wanted.source.record if wanted.source and self.checkpoint.is_ours else {}
        if has_same_class and _has_opaque_context(nodedef):
            _, _, context = classes.read_node(nodedef, self._decoded(record), len(keys))
            return context
        if isinstance(nodedef, FieldsDef):
            return nodedef.checked_context([[key.name for key in keys], []], len(keys))
        if isinstance(nodedef, ContainerDef):
            layout = self.reader.decode(record["context"]["layout"]) if has_same_class else own.layout
            return _container_context(own, layout, keys)
        has_saved_kind = record.get("node") == nodedef.name
        if isinstance(nodedef, DefaultDictDef):
            factory, _ = classes.undumpable(nodedef, self._decoded(record)) if has_saved_kind else own
            return factory, tuple([key.key for key in keys])
        if isinstance(nodedef, DictDef):
            return tuple([key.key for key in keys])
        if isinstance(nodedef, DequeDef):
            return nodedef.checked_context(record["context"] if has_saved_kind else own, len(keys))
        self._accept_equal_context(wanted, nodedef)
        return nodedef.with_attributes(own, {})

    def _decoded(self, record: Record) -> Any:
        return self.reader.decode(record["context"])

    def _accept_equal_context(self, wanted: Wanted, nodedef: NodeDef) -> None:
        """Nothing is lost if another class was saved with the very context of the template's."""
        _, _, own = wanted.node
        for saved in wanted.source.parts if wanted.source else ():
            if saved.role is Role.CONTEXT:
                dumped = classes.dumpable(nodedef, nodedef.public_context(own))
                if can_store(dumped) and Encoder().encode(dumped) == saved.record["value"]:
                    self.leftovers.pop(saved, None)


def _container_context(own: Carried, layout: dict[str, Any], keys: list[Any]) -> Carried:
    """A context for a class from `register_container`, with these children and no attributes."""
    names = [] if own.children == "positions" else [getattr(k, "key", label(k)) for k in keys]
    present = set(names)
    layout = layout | {
        "array_attributes": [],
        "mirrored": [name for name in layout.get("mirrored", ()) if name in present],
        "spread": {
            store: [name for name in held if name in present]
            for store, held in layout.get("spread", {}).items()
        },
    }
    return Carried(own.children, tuple(names), layout, {})


def load_like(
    checkpoint: Checkpoint, found: int | Group, like: PyTree, device: Any, source_text: str
) -> PyTree:
    """The work of `load` with a template. `source_text` is code that gives the source as a tree."""
    reader = Reader(checkpoint, device)
    misfits = Misfits(checkpoint, source_text)
    matching = Matching(checkpoint, found, like)
    with wrap_load_errors(checkpoint.name):
        matching.run()
        steps = _Planner(matching, reader, misfits).plan()
    if misfits:
        raise misfits.error(matching)
    return reader.run(steps)
