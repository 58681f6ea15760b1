"""A template and a checkpoint in one form: trees of parts, with attributes and static fields."""

import enum
from collections.abc import Iterator
from typing import Any

from ..._arrays import dtypes
from ..._classes.fields import FieldsDef
from ..._core.engine.children import flatten_one_level
from ..._core.engine.walk import Branches, visit_all
from ..._core.keys import GetAttrKey, MappingKey
from ..._core.nodes import BUILTINS, Node, NodeDef, PyTree
from ..._core.registry import lookup
from ..._json.attributes import extra_attributes, is_only_code, runs_constructor
from ..._json.classes import array_attributes
from ..._json.values import TAG, can_store
from ..._names.places import Group
from ..._show.advice import holders
from ..._text import SCALARS
from ..records import (
    INSIDE,
    Checkpoint,
    Record,
    array_attribute_names,
    attribute_data,
    has_opaque_context,
    is_array_leaf,
    static_data,
)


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

    def has_data(self) -> bool:
        """Whether anything is lost if it finds no place in the template."""
        if self.role in (Role.STATIC, Role.ATTRIBUTE) and self.record == {"value": None}:
            return False
        if self.role is Role.ATTRIBUTE:  # less torch's and other libraries' bookkeeping
            return not (self.key.name == "_metadata" or self.key.name.startswith("__"))
        if self.role is Role.CONTEXT:  # a mapping's may be no more than its keys
            keys = [key for _, key in self.parent.record["keys"]]
            return self.record["value"] not in (keys, {TAG: "tuple", "value": keys})
        return any("node" not in part.record for part in self.subtree())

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
        # A container may have a shape and a dtype too, as Flax's variables do.
        is_array = lookup(type(obj)) is None and is_array_leaf(obj)
        self.is_array = is_array and role in (Role.CHILD, Role.ARRAY_ATTRIBUTE)
        self.has_arrays = self.is_array
        self.nodedef: NodeDef | None = None
        self.node: Node = (None, 0, None)
        self.source: Saved | None = None
        self.takes_whole = False  # whether its source is built as it was saved
        # These two are set only if it has no source.
        self.has_leaves = False
        self.is_needed = False  # whether it has arrays, or what no file can hold

    def hides_arrays(self) -> bool:
        """Whether it is a leaf with arrays inside, such as a module."""
        if self.nodedef is not None or type(self.obj) in SCALARS or is_only_code(self.obj):
            return False
        return bool(holders(self.obj))

    def survey(self) -> None:
        """Find what would be lost without it. Its children have been surveyed."""
        if self.nodedef is not None:
            children = [part for part in self.parts if part.role is Role.CHILD]
            self.has_leaves = any(part.has_leaves or part.source for part in children)
            self.is_needed = self.has_arrays or any(part.is_needed for part in children)
            return
        nodedef = lookup(type(self.obj))
        self.has_leaves = nodedef is None or not nodedef.constant
        self.is_needed = self.is_array or not can_store(self.obj) or self.hides_arrays()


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


def saved_parts(checkpoint: Checkpoint, found: int | Group) -> list[Saved]:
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
        attribute_keys = [GetAttrKey(name) for name in array_attribute_names(saved.record)]
        for key, number in zip(*branches, strict=True):
            role = Role.ATTRIBUTE if key in attribute_keys else Role.CHILD
            Saved(saved, key, role, checkpoint.records[number], number)
        _add_inner_parts(saved)
        parts += saved.parts
    return parts


def wanted_parts(like: PyTree) -> list[Wanted]:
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
        attribute_keys = [GetAttrKey(name) for name in array_attributes(nodedef, context)]
        for key, child in zip(level.keys, level.children, strict=True):
            role = Role.ARRAY_ATTRIBUTE if key in attribute_keys else Role.CHILD
            Wanted(wanted, key, role, child)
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
