"""Pairing the parts of a template with those of a checkpoint: by key, or else by dotted name."""

import enum
from collections import deque
from collections.abc import Iterator
from typing import Any

from ..._arrays import dtypes
from ..._classes.fields import FieldsDef
from ..._core.carried import ContainerDef
from ..._core.engine.children import flatten_one_level
from ..._core.engine.walk import Branches, visit_all
from ..._core.keys import GetAttrKey, MappingKey, label
from ..._core.nodes import BUILTINS, DICTS, Node, NodeDef, PyTree
from ..._core.registry import LEAVES, lookup
from ..._json.attributes import extra_attributes, runs_constructor
from ..._json.values import TAG, can_store
from ..._names.places import Group
from ..records import (
    DICT_NAMES,
    INSIDE,
    Checkpoint,
    Record,
    attribute_data,
    has_opaque_context,
    is_array_leaf,
    static_data,
)

_SEQUENCES = (list, tuple, deque)
_SEQUENCE_NAMES = [BUILTINS[kind].name for kind in _SEQUENCES]


class Role(enum.Enum):
    """What a part is to its container."""

    CHILD = enum.auto()
    STATIC = enum.auto()  # a dataclass's static field, or one that is left out for being None
    ATTRIBUTE = enum.auto()
    ARRAY_ATTRIBUTE = enum.auto()  # in a template, an attribute that a map treats as a child
    CONTEXT = enum.auto()  # in a checkpoint, what a flatten function returned


class Part:
    """A container or a leaf, with all that it holds as parts of its own."""

    def __init__(self, parent: Any, key: Any, role: Role) -> None:
        self.parent = parent
        self.key = key
        self.role = role
        self.name = 0  # the number of its dotted name
        self.parts: list[Any] = []
        self.has_arrays = False  # as itself or among its children
        if parent is not None:
            parent.parts.append(self)

    def path(self) -> list[Any]:
        """The keys that lead to it."""
        keys = []
        part = self
        while part.parent is not None:
            if part.key is not INSIDE:
                keys.append(part.key)
            part = part.parent
        return keys[::-1]

    def subtree(self) -> Iterator[Any]:
        """It and all under it, in pre-order."""
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending += reversed(part.parts)


class Saved(Part):
    """A part of a checkpoint. One that lies inside another's record has no number."""

    def __init__(
        self, parent: Any, key: Any, role: Role, record: Record, number: int | None = None
    ) -> None:
        super().__init__(parent, key, role)
        self.record = record
        self.number = number
        self.has_arrays = "array" in record
        self.owner: Wanted | None = None
        self.is_touched = False  # whether it or anything under it has an owner

    def array_records(self) -> list[Record]:
        """The arrays under it, and those that lie inside its value."""
        if "value" not in self.record:
            children = [part for part in self.subtree() if part.role is Role.CHILD or part is self]
            return [part.record for part in children if "array" in part.record]
        return arrays_in(self.record["value"])


class Wanted(Part):
    """A part of a template."""

    def __init__(self, parent: Any, key: Any, role: Role, obj: Any) -> None:
        super().__init__(parent, key, role)
        self.obj = obj
        self.is_array = role in (Role.CHILD, Role.ARRAY_ATTRIBUTE) and is_array_leaf(obj)
        self.has_arrays = self.is_array
        self.nodedef: NodeDef | None = None
        self.node: Node = (None, 0, None)
        self.source: Saved | None = None
        self.takes_whole = False  # whether its source is built as it was saved


def arrays_in(data: Any) -> list[Record]:
    """The records of the arrays in some JSON data."""
    found = []
    pending = [data]
    while pending:
        item = pending.pop()
        if type(item) is dict and item.get(TAG) == "array":
            found.append(item["value"])
        elif type(item) in (dict, list):
            pending += reversed(item.values() if type(item) is dict else item)
    return found


def _add_inner_parts(saved: Saved) -> None:
    """Give a container's static fields, attributes and context each a part."""
    record = saved.record
    inner = {Role.STATIC: static_data(record), Role.ATTRIBUTE: attribute_data(record)}
    if has_opaque_context(record):
        inner[Role.CONTEXT] = {"context": record["context"]}
    for role, named in inner.items():
        for name, data in named.items():
            is_array = type(data) is dict and data.get(TAG) == "array"
            Saved(saved, GetAttrKey(name), role, data["value"] if is_array else {"value": data})


def _saved_role(parent: Record, key: Any) -> Role:
    match parent, key:
        case {"context": {"layout": {"array_attributes": list(names)}}}, GetAttrKey(name=name):
            return Role.ATTRIBUTE if name in names else Role.CHILD
    return Role.CHILD


def _saved_parts(checkpoint: Checkpoint, found: int | Group) -> list[Saved]:
    """The parts of what stands at a place, each after its container."""
    if isinstance(found, Group):
        record = {"node": BUILTINS[dict].name, "size": len(found), "context": list(found)}
        parts = [Saved(None, None, Role.CHILD, record)]
        for name, number in found.items():
            record = checkpoint.records[number]
            parts.append(Saved(parts[0], MappingKey(name), Role.CHILD, record, number))
    else:
        parts = [Saved(None, None, Role.CHILD, checkpoint.records[found], found)]
    for saved in parts:
        branches = None if saved.number is None else checkpoint.outline.branches(saved.number)
        if branches is None:
            continue
        for key, number in zip(*branches, strict=True):
            role = _saved_role(saved.record, key)
            Saved(saved, key, role, checkpoint.records[number], number)
        _add_inner_parts(saved)
        parts += saved.parts
    return parts


def _array_attributes(nodedef: NodeDef, context: Any) -> list[GetAttrKey]:
    if isinstance(nodedef, ContainerDef):
        return [GetAttrKey(name) for name in context.array_attributes]
    if isinstance(nodedef, FieldsDef):
        names, *_ = context
        return [GetAttrKey(name) for name in names if name not in nodedef.order]
    return []


def _wanted_parts(like: PyTree) -> list[Wanted]:
    """The parts of a template, each after its container."""
    parts = [Wanted(None, None, Role.CHILD, like)]
    unvisited = [parts[0]]

    def visit(obj: Any, path: list[Any]) -> Branches | None:
        wanted = unvisited.pop()
        nodedef = lookup(type(obj))
        if nodedef is None or nodedef.constant or dtypes.is_size(obj):
            return None
        level = flatten_one_level(obj, nodedef)
        wanted.nodedef = nodedef
        wanted.node = level.node
        _, _, context = level.node
        array_attributes = _array_attributes(nodedef, context)
        for key, child in zip(level.keys, level.children, strict=True):
            Wanted(wanted, key, Role.ARRAY_ATTRIBUTE if key in array_attributes else Role.CHILD, child)
        unvisited.extend(reversed(wanted.parts))
        if isinstance(nodedef, FieldsDef):
            for name, value in nodedef.static_items(context).items():
                Wanted(wanted, GetAttrKey(name), Role.STATIC, value)
        attributes = nodedef.attributes(context)
        if runs_constructor(nodedef):
            attributes = extra_attributes(obj, nodedef, level, can_store)
        for name, value in attributes.items():
            Wanted(wanted, GetAttrKey(name), Role.ATTRIBUTE, value)
        parts.extend(wanted.parts)
        return level.keys, level.children

    visit_all(like, visit)
    return parts


def _is_another_kind(obj: Any, record: Record) -> bool:
    """Whether a built-in container goes by position and the saved one by name, or the reverse."""
    if type(obj) in DICTS:
        return record["node"] in _SEQUENCE_NAMES
    is_named = record["node"] in DICT_NAMES or any(k != "index" for k, _ in record.get("keys", ()))
    return type(obj) in _SEQUENCES and is_named


class Matching:
    """A template and a checkpoint, with a source for each part of the template that has one."""

    def __init__(self, checkpoint: Checkpoint, found: int | Group, like: PyTree) -> None:
        # Each dotted name is numbered by the one before its last dot and the text after it, so
        # that a deep tree takes no longer than a wide one.
        self.numbers: dict[tuple[int, str], int] = {}
        self.saved = _saved_parts(checkpoint, found)
        self._index(self.saved)
        self.saved_names = len(self.numbers)
        self.by_name: dict[int, deque[Saved]] = {}
        for saved in self.saved[1:]:
            if saved.key is not INSIDE and saved.role is not Role.CONTEXT:
                self.by_name.setdefault(saved.name, deque()).append(saved)
        self.wanted = _wanted_parts(like)
        self._index(self.wanted)

    def _index(self, parts: list[Any]) -> None:
        """Number the names, and find which parts have arrays."""
        for part in parts[1:]:
            part.name = part.parent.name
            for text in () if part.key is INSIDE else label(part.key).split("."):
                part.name = self.numbers.setdefault((part.name, text), len(self.numbers) + 1)
        for part in reversed(parts[1:]):
            if part.has_arrays and part.role in (Role.CHILD, Role.ARRAY_ATTRIBUTE):
                part.parent.has_arrays = True

    def has_saved_name(self, wanted: Wanted) -> bool:
        """Whether the checkpoint has anything at or under a part's dotted name."""
        return wanted.name <= self.saved_names

    def run(self) -> None:
        """Give the parts their sources."""
        self._pair(self.wanted[0], self.saved[0])
        pending = [self.wanted[0]]
        while pending:
            wanted = pending.pop()
            if wanted.parts and not wanted.takes_whole:
                self._pair_parts(wanted)
                pending += reversed(wanted.parts)

    def _pair_parts(self, wanted: Wanted) -> None:
        inside = wanted.source.parts if wanted.source else []
        by_key = {saved.key: saved for saved in inside if saved.role is not Role.CONTEXT}
        for part in wanted.parts:
            if part.key in by_key and by_key[part.key].owner is None:
                self._pair(part, by_key[part.key])
        for part in wanted.parts:
            candidates = self.by_name.get(part.name)
            while candidates and part.source is None:
                saved = candidates.popleft()
                if saved.owner is None:
                    self._pair(part, saved)

    def _pair(self, wanted: Wanted, saved: Saved) -> None:
        """Make one part the source of another, if it can be."""
        if wanted.has_arrays and type(wanted.obj) not in LEAVES:
            while "leaf" in saved.record:  # the template wants the tree that the leaf was saved as
                [saved] = saved.parts
        is_node = "node" in saved.record
        if wanted.is_array:
            if is_node:
                return
            wanted.takes_whole = "leaf" in saved.record
        elif wanted.nodedef is None:
            if is_node and saved.has_arrays and not can_store(wanted.obj):
                return  # such as a module, in place of its state_dict
            wanted.takes_whole = True
        elif is_node:
            wanted.takes_whole = not wanted.has_arrays and _is_another_kind(wanted.obj, saved.record)
        else:
            wanted.takes_whole = True
        wanted.source = saved
        saved.owner = wanted
        above: Saved | None = saved
        while above is not None and not above.is_touched:
            above.is_touched = True
            above = above.parent

    def leftovers(self) -> list[Saved]:
        """The largest parts of the checkpoint of which the template wants nothing."""
        found = []
        pending = [self.saved[0]]
        while pending:
            saved = pending.pop()
            if not saved.is_touched:
                found.append(saved)
            elif saved.owner is None or not saved.owner.takes_whole:
                pending += reversed(saved.parts)
        return found
