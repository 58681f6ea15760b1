"""Filling a template. docs/reference/formats.md has the rules.

One recursive function runs twice: to note every mismatch, and then, if there is none, to read.
"""

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import Any, NamedTuple

from .._core.classify import is_record_class, loaded
from .._core.copying import Entangled, attach, detach
from .._core.flatten import tree_leaves
from .._core.instances import set_attributes, slot_names
from .._core.keys import GetAttrKey, MappingKey, SequenceKey, label, shortened
from .._core.nodes import DICTS, NodeDef, PyTree
from .._core.references import METHODS
from .._core.registry import LEAVES
from .._json import classes
from .._json.attributes import extra_attributes, is_only_code, runs_constructor
from .._json.parse import wrap_load_errors
from .._json.rebuilding import rebuild
from .._json.values import can_store, stored_level
from .._objects.containers import ContainerDef
from .._objects.level import Level, Memo, can_open, has_array, one_level
from .._objects.walk import Visit, walk
from .._show.advice import advice, holders
from .mismatches import Mismatches
from .parts import Name, Part
from .reader import Reader
from .records import has_opaque_context, is_array_leaf
from .targets import Arrays

_SEQUENCES = (list, tuple, deque)
_BUILTINS = (*DICTS, *_SEQUENCES)


class _Entry(NamedTuple):
    """A child or an attribute: the template's, the checkpoint's, and the one that was loaded."""

    key: Any
    like: Any
    saved: Part | None
    loaded: Any


def _is_nnx(obj: Any, name: str) -> bool:
    return isinstance(obj, loaded("flax.nnx", name))


class _Filler:
    """What lasts through one load."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.checkpoint = reader.checkpoint
        self.mismatches = Mismatches()
        self.arrays = Arrays(reader, self.mismatches)
        self.memo = Memo()
        self.is_filtered = False  # inside an Equinox module that eqx.filter has emptied
        self.nnx_model: Hashable = None  # the place of the nnx module that all this is inside

    def run(self, like: PyTree, root: Part, is_reading: bool) -> Any:
        """Walk the template."""
        self.is_reading = is_reading
        self.is_flat = not any("node" in part.record for part in root.parts)
        self.choices: list[Any] = []  # all that the template has decided so far
        self.shared: dict[Hashable, tuple[Any, Any]] = {}  # loaded objects, with their templates
        return walk(self.fill, like, Name(root), root.take(), doing="filling the template")

    def fill(self, path: list[Any], like: Any, name: Name, saved: Part | None) -> Visit[Any]:
        """What was saved under a name, in the form that `like` has."""
        while saved and "leaf" in saved.record and type(like) not in LEAVES and has_array(like):
            saved = saved.parts[0].take()  # the template wants the tree that it was saved as
        if is_array_leaf(like):
            return self._array(path, like, saved)
        number = saved and saved.record.get("object")
        if saved and (number, id(like)) in self.shared:
            saved.use = "whole"
            self.choices.append(id(like))
            return self.shared[number, id(like)][0]
        level = stored_level(like) or (one_level(like) if self._opens(like, name) else None)
        if level is None or level.nodedef.constant or self._is_placeholder(level, saved):
            return self._leaf(path, like, saved)
        start, outside = len(self.choices), (self.is_filtered, self.nnx_model, self.arrays.variable)
        self.choices.append(type(like))
        tie = self._enter(path, like, saved)
        if saved and "array" in saved.record:  # a variable that was saved as its array
            array = self._array(path, level.children[0], saved)
            result = level.rebuild([array]) if self.is_reading else None
        else:
            result = yield from _Container(self, level, name, saved).fill(path)
        self.is_filtered, self.nnx_model, self.arrays.variable = outside
        if tie is not None:
            result, _ = self.shared.setdefault(tie, (result, like))
        elif number is not None:  # one saved object gives one, if the template asks the same of it
            result, _ = self.shared.setdefault((number, *self.choices[start:]), (result, like))
            self.shared[number, id(like)] = result, like
        return result

    def _enter(self, path: list[Any], like: Any, saved: Part | None) -> Hashable:
        """Note an Equinox or nnx object. Inside an nnx model, return what its places share."""
        if not self.is_filtered and isinstance(like, loaded("equinox", "Module")):
            self.is_filtered = saved is None or not saved.has_plain_value()
        if self.nnx_model is None:
            self.nnx_model = tuple(path) if _is_nnx(like, "Module") else None
            return None
        if _is_nnx(like, "Variable"):
            self.arrays.variable = self.nnx_model, id(like)
        is_shared = _is_nnx(like, "Variable") or _is_nnx(like, "Module")
        return (self.nnx_model, id(like)) if is_shared else None

    def _opens(self, like: Any, name: Name) -> bool:
        """Whether to fill an object whose class no file can name, and not to replace it."""
        return has_array(like, self.memo) or (is_record_class(type(like)) and bool(name.below()))

    def _array(self, path: list[Any], like: Any, saved: Part | None) -> Any:
        record = None
        if saved:
            saved.use, record = "whole", saved.record
        if not self.is_reading:
            return self.arrays.check(path, like, record)
        self.reader.number = (saved and saved.number) or 0
        array, target = self.arrays.read(like, record)
        self.choices.append(target)
        return array

    def _is_placeholder(self, level: Level, saved: Part | None) -> bool:
        """Whether what was saved is another kind of thing, and takes a container's place whole."""
        like = level.obj
        if saved is None or "node" not in saved.record:
            is_one_array = _is_nnx(like, "Variable") and is_array_leaf(level.children[0])
            return saved is not None and not (is_one_array and "array" in saved.record)
        if type(like) not in _BUILTINS:
            return False
        is_other_kind = self.checkpoint.is_sequence(saved.record) != (type(like) in _SEQUENCES)
        is_class = "keys" in saved.record and (not like or has_opaque_context(saved.record))
        return (is_other_kind or is_class) and not has_array(like, self.memo)

    def _leaf(self, path: list[Any], like: Any, saved: Part | None) -> Any:
        """What was saved, whole. If nothing was, the template's own object."""
        is_none = saved is not None and saved.record == {"value": None}
        # eqx.filter puts None in place of all that it leaves out.
        is_left_out = is_none and (self.is_filtered or (callable(like) and not can_store(like)))
        if saved and not is_left_out:
            is_guided = self.arrays.guide(saved.array_records(), like)
            if not is_guided and can_open(type(like)) and has_array(like):
                self.mismatches.differ(path, "arrays in the template, but not those in the file")
            if can_store(like) or not (saved.array_records() and holders(like)):
                return self.as_saved(saved)
        if not is_only_code(like) and holders(like):  # it would keep the template's weights
            self.mismatches.hide(path, like, advice(like))
        elif not saved and self.checkpoint.is_ours and can_store(like) and not stored_level(like):
            self.mismatches.miss(path)
        self.choices.append(id(like))
        return like

    def as_saved(self, saved: Part) -> Any:
        """A part as a load with no template gives it."""
        saved.take().use = "whole"
        if not self.is_reading:
            return None
        if saved.number is None:
            return self.reader.make(saved.record, [])
        return self.reader.build(saved.number)


class _Container:
    """One container of the template, and what was saved in its place."""

    def __init__(self, filler: _Filler, level: Level, name: Name, saved: Part | None) -> None:
        self.filler, self.level, self.name, self.saved = filler, level, name, saved
        self.cls, nodedef = type(level.obj), level.nodedef
        self.is_same_class = saved is not None and saved.is_saved_from(self.cls)
        # Only a context says what children such a class has: the saved one, or else the template's.
        is_opaque = type(nodedef) in (NodeDef, ContainerDef) or nodedef.to_dumpable is not None
        self.has_saved_context = is_opaque and self.is_same_class
        self.has_fields = bool(nodedef.fields) and not is_opaque
        self.is_copied = isinstance(nodedef, ContainerDef) and not self.is_same_class
        self.takes_entries = self.cls in _BUILTINS or self.has_saved_context
        self.children: list[_Entry] = []
        self.attributes: list[_Entry] = []
        self.kept: dict[str, Any] = {}  # the attributes that stay the template's

    def fill(self, path: list[Any]) -> Visit[Any]:
        """The container, with all that it holds."""
        children, attributes = self._own_parts()
        sources = self.name.take([key for key, _ in (*children, *attributes)], self.saved)
        pairs = list(zip(children, sources, strict=False))
        if not pairs and self.saved is None:
            self.filler.mismatches.empty.append(tuple(shortened(path)))
        # The two sides may group their names in other ways, as a flat dict and a nested one do.
        self.is_regrouped = self.saved is None or any(
            saved.parent is not self.saved if saved else self.name[key] for (key, _), saved in pairs
        )
        for (key, like), saved in pairs:
            yield from self._child(path, key, like, saved)
        for (key, like), saved in zip(attributes, sources[len(children) :], strict=True):
            yield from self._attribute(key, like, saved)
        if self.takes_entries:
            self._adopt_children(path)
        self._adopt_attributes()
        return self._build() if self.filler.is_reading else None

    def _own_parts(self) -> tuple[list[tuple[Any, Any]], list[tuple[Any, Any]]]:
        """The template's children and static fields, and its attributes, each with its key."""
        level = self.level
        keys, children = level.fields() if self.has_fields else (level.keys, level.children)
        pairs = list(zip(keys, children, strict=True))
        extra = () if self.is_copied else classes.array_attributes(level.nodedef, level.context)
        is_made = runs_constructor(level.nodedef)
        own = extra_attributes(level, can_store) if is_made else level.attributes
        count = len(pairs) - len(extra)
        return pairs[:count], [*pairs[count:], *[(GetAttrKey(name), own[name]) for name in own]]

    def _child(self, path: list[Any], key: Any, like: Any, saved: Part | None) -> Visit[None]:
        # Nothing lies under a number or an array, and listing the names of many takes time.
        name = Name() if saved and not can_open(type(like)) else self.name[key]
        is_absent = saved is None and not name
        if is_absent and self._is_gone(like):
            return
        is_own = saved is not None and saved.parent is self.saved and saved.role == "child"
        # Tools leave tied names out of a mapping. A list or a class has all that it had.
        is_complete = self.is_same_class and type(key) is not MappingKey
        lacks_array = is_absent and is_complete and has_array(like)
        if lacks_array or (self.has_saved_context and not is_own):
            self.filler.mismatches.miss([*path, key])
            self.children.append(_Entry(key, like, saved, None))
        elif is_absent and self.has_fields and not is_complete and key.name in self.level.static:
            self.children.append(_Entry(key, like, saved, like))
        else:
            self.children.append(_Entry(key, like, saved, (yield key, like, name, saved)))

    def _is_gone(self, like: Any) -> bool:
        """Whether an entry that the checkpoint lacks was absent, and not merely left out of it."""
        filler = self.filler
        is_values = self.cls in _SEQUENCES and not has_array(self.level.obj, filler.memo)
        is_listed = not self.is_regrouped or (is_values and self.name)
        if not (self.takes_entries and is_listed and filler.checkpoint.is_ours):
            return False
        # tree_to_dict has no entry for an empty container, so its absence says nothing there.
        is_flat = self.is_regrouped or (filler.is_flat and self.cls in DICTS)
        return can_store(like) and not has_array(like) and not (is_flat and not tree_leaves(like))

    def _attribute(self, key: GetAttrKey, like: Any, saved: Part | None) -> Visit[None]:
        filler = self.filler
        # Before version 1.2, tree_to_dict left out the attributes that hold arrays.
        is_optional = not has_array(like, filler.memo) or filler.checkpoint.version in ("1", "1.1")
        if saved is not None and saved.number is None:
            filler.arrays.guide(saved.array_records(), like)
            self.attributes.append(_Entry(key, like, saved, filler.as_saved(saved)))
        elif saved is None and (self.is_same_class or runs_constructor(self.level.nodedef)):
            if not can_store(like):  # any other was not there, or is the constructor's to make
                self.kept[key.name] = like
        elif saved is None and is_optional:
            self.kept[key.name] = like
        else:
            result = yield key, like, self.name[key], saved
            self.attributes.append(_Entry(key, like, saved, result))

    def _adopt_children(self, path: list[Any]) -> None:
        """Add the saved children that the template lacks, and put all in their order."""
        filler, is_sequence = self.filler, self.cls in _SEQUENCES
        # A template checks the arrays where it has any. An optimizer's state starts with none.
        has_arrays = any(has_array(entry.like, filler.memo) for entry in self.children)
        checks_arrays = has_arrays or (not path and self.cls in DICTS)
        taken = {entry.key for entry in self.children}
        for key, part in self._saved_entries():
            if is_sequence:
                key = SequenceKey(int(label(key))) if label(key).isdecimal() else None
            elif self.cls in DICTS and type(key) is not MappingKey:
                key = MappingKey(label(key))
            is_new = key is not None and key not in taken
            if is_new and not (checks_arrays and part.array_records()):
                taken.add(key)
                self.children.append(_Entry(key, None, part, filler.as_saved(part)))
        if is_sequence:
            self.children.sort(key=lambda entry: entry.key.idx)
            if gaps := [n for n, entry in enumerate(self.children) if entry.key.idx != n]:
                filler.mismatches.miss([*path, SequenceKey(gaps[0])])
            if has_arrays and self.saved and self.saved.record["size"] != len(self.level.obj):
                filler.mismatches.resize(path, self.level.obj)
            size, maxlen = len(self.children), getattr(self.level.obj, "maxlen", None)
            if maxlen is not None and size > maxlen and not self.is_same_class:
                filler.mismatches.differ(path, f"{size:,} items in the file, for maxlen={maxlen}")
        elif self.saved and self.is_same_class and not self.is_regrouped:
            order: dict[Any, int] = {part: number for number, part in enumerate(self.saved.parts)}
            self.children.sort(key=lambda entry: order.get(entry.saved, len(order)))

    def _saved_entries(self) -> list[tuple[Any, Part]]:
        """What was saved directly under its name and has no place yet, each with its key."""
        if self.saved is not None:
            found = [(part.key, part) for part in self.saved.parts]
        elif self.cls in _SEQUENCES or all(type(key) is str for key in self.level.obj):
            below = self.name.below()  # whose words cannot say what keys other than text were
            found = [(MappingKey(word), part) for word in below for part in below[word].parts]
        else:
            return []
        return [
            (key, part)
            for key, part in found
            if part.use == "none" and not (self.is_regrouped and "." in label(key))
            if part.role == "child" or (part.role == "static" and part.is_data())
        ]

    def _adopt_attributes(self) -> None:
        """Add the saved attributes that the template lacks, and take a context that is used."""
        for part in self.saved.parts if self.saved else ():
            is_left = part.role == "attribute" and part.use == "none"
            if part.role == "context" and self.has_saved_context:
                part.take()
            elif is_left and (self.cls.__dictoffset__ or part.key.name in slot_names(self.cls)):
                self.attributes.append(_Entry(part.key, None, part, self.filler.as_saved(part)))

    def _build(self) -> Any:
        filler, children = self.filler, [entry.loaded for entry in self.children]
        filler.reader.number = (self.saved and self.saved.number) or 0
        filler.choices += map(id, self.kept.values())
        attributes = {entry.key.name: entry.loaded for entry in self.attributes}
        if self.is_copied:
            return set_attributes(self.level.rebuild(children, memo=filler.memo), attributes)
        built = rebuild(self.level.nodedef, children, self._context(), attributes)
        return attach(built, self._kept_attributes()) if self.kept else built

    def _context(self) -> Any:
        """The context that gives the template's class these children, and no attributes."""
        nodedef, context = self.level.nodedef, self.level.context
        keys = [entry.key for entry in self.children]
        has_setting = self.is_same_class and self.cls in (defaultdict, deque)
        if self.saved and (self.has_saved_context or has_setting):
            data = self.saved.record["context"]
            if isinstance(nodedef, ContainerDef) and not nodedef.to_dumpable:
                layout = data["layout"] | {"array_attributes": []}
                data = data | {"attributes": {}, "layout": layout}
            context = classes.undumpable(nodedef, self.filler.reader.decode(data))
        if self.has_fields:
            context = [[key.name for key in keys], []]
        if self.has_saved_context or self.has_fields or self.cls is deque:
            return nodedef.checked_context(context, len(keys))
        if self.cls in DICTS:
            names = tuple([key.key for key in keys])
            return (context[0], names) if self.cls is defaultdict else names
        return nodedef.with_attributes(context, {})

    def _kept_attributes(self) -> dict[str, Any]:
        """`kept`, in which nothing leads back to the template."""
        kept = dict(self.kept)
        if runs_constructor(self.level.nodedef):  # those in a context have been detached already
            kept = detach(self.level.obj, kept, self.level.children)
            kept = {name: value for name, value in kept.items() if type(value) is not Entangled}
        replaced = {id(entry.like): entry.loaded for entry in (*self.children, *self.attributes)}
        for name, value in self.kept.items():
            if isinstance(value, METHODS) and id(value.__self__) in replaced:
                kept[name] = getattr(replaced[id(value.__self__)], value.__name__)
        return kept


def fill(reader: Reader, start: int, like: PyTree, source_text: str) -> PyTree:
    """What was saved at a record, in a template's form. `source_text` is code that gives it."""
    checkpoint, filler = reader.checkpoint, _Filler(reader)
    tree_leaves(like)  # so that the file is not blamed for a cycle in the template
    with wrap_load_errors(checkpoint.name):
        root = Part(checkpoint, checkpoint.records[start], start)
        filler.run(like, root, is_reading=False)
        filler.arrays.check_absent()
        message = filler.mismatches.message(root, source_text)
    if message:
        raise ValueError(message)
    with reader.naming_errors():
        return filler.run(like, Part(checkpoint, root.record, start), is_reading=True)
