"""A checkpoint as a template meets it: parts that are found by key or by dotted name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from .._core.keys import GetAttrKey, label
from .._core.nodes import NAMEDTUPLE
from .._json.classes import stored_name
from .._json.values import TAG
from . import records
from .records import INSIDE, Checkpoint, Record

Role: TypeAlias = Literal["child", "static", "attribute", "context"]


@dataclass(eq=False, repr=False)
class Part:
    """A record, or else a static field, an attribute or a context that lies inside one.

    Attributes:
        number: That of its record, if it is one.
        use: How much of it the template has a place for.
    """

    checkpoint: Checkpoint
    record: Record
    number: int | None
    parent: "Part | None" = None
    key: Any = None
    role: Role = "child"
    use: Literal["none", "inside", "taken", "whole"] = "none"

    @cached_property
    def parts(self) -> list["Part"]:
        """What it holds directly."""
        checkpoint, record = self.checkpoint, self.record
        branches = None if self.number is None else checkpoint.branches(self.number)
        if branches is None:
            return []
        found = []
        attribute_keys = [GetAttrKey(name) for name in records.array_attribute_names(record)]
        for key, number in zip(*branches, strict=True):
            role: Role = "attribute" if key in attribute_keys else "child"
            found.append(Part(checkpoint, checkpoint.records[number], number, self, key, role))
        inner: dict[Role, dict[str, Any]] = {
            "static": records.static_data(record),
            "attribute": records.attribute_data(record),
        }
        if records.has_opaque_context(record):
            inner["context"] = {"context": record["context"]}
        for role, named in inner.items():
            for name, data in named.items():
                own = data["value"] if _is_array(data) else {"value": data}
                found.append(Part(checkpoint, own, None, self, GetAttrKey(name), role))
        return found

    def take(self) -> "Part":
        """Give it a place in the template, and return it."""
        above = self.parent
        while above is not None and above.use == "none":
            above.use = "inside"
            above = above.parent
        self.use = "taken"
        return self

    def path(self) -> list[Any]:
        """The keys that lead to it."""
        keys, part = [], self
        while part.parent is not None:
            keys.append(part.key)
            part = part.parent
        return [key for key in reversed(keys) if key is not INSIDE]

    def subtree(self, enters: Callable[["Part"], bool] = lambda _: True) -> Iterator["Part"]:
        """It and what is under it, in pre-order."""
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending += reversed(part.parts) if enters(part) else ()

    def is_saved_from(self, cls: type) -> bool:
        """Whether it is a container that `save` made of this class."""
        name = self.record.get("node")
        name = self.record["context"] if name == NAMEDTUPLE.name else name
        return self.checkpoint.is_ours and name == stored_name(cls)

    def is_data(self) -> bool:
        """Whether it is a leaf that would be missed if it were left out."""
        if self.role == "child":
            return "node" not in self.record
        if self.role == "context" and self.parent:  # a mapping's may be no more than its keys
            keys = [key for _, key in self.parent.record["keys"]]
            return self.record["value"] not in (keys, {TAG: "tuple", "value": keys})
        is_bookkeeping = self.key.name == "_metadata" or self.key.name.startswith("__")
        return not (is_bookkeeping or "node" in self.record or self.record == {"value": None})

    def has_plain_value(self) -> bool:
        """Whether some leaf under it is neither an array nor None."""
        children = (part for part in self.subtree() if part.role == "child")
        return any(part.record.get("value") is not None for part in children)

    def array_records(self) -> list[Record]:
        """The arrays among its children, or inside its value."""
        if self.number is None:
            return [self.record] if "array" in self.record else arrays_in(self.record["value"])
        found = [self.checkpoint.records[n] for n in self.checkpoint.subtree(self.number)]
        return [record for record in found if "array" in record]

    def unused(self) -> list["Part"]:
        """The leaves under it that found no place. Their attributes go without saying."""
        found = []
        for part in self.subtree(lambda part: part.use in ("inside", "taken")):
            if part.use == "none":
                data = [own for own in part.subtree() if own.is_data()]
                found += [own for own in data if own.role == "child"] or ([part] if data else [])
        return found


def _is_array(data: Any) -> bool:
    return type(data) is dict and data.get(TAG) == "array"


def arrays_in(data: Any) -> list[Record]:
    """The records of the arrays in some JSON data."""
    if _is_array(data):
        return [data["value"]]
    items = data.values() if type(data) is dict else data if type(data) is list else ()
    return [record for item in items for record in arrays_in(item)]


class Name:
    """All that a checkpoint has at one dotted name and under it. It is false if that is nothing."""

    def __init__(self, *parts: Part, above: "Name | None" = None) -> None:
        self.above = above  # which keeps Python 3.13 from freeing a long name by recursion
        self.parts = list(parts)
        self._below: dict[str, Name] = {}
        self._is_open = False

    def __bool__(self) -> bool:
        return bool(self.parts or self._below)

    def below(self) -> dict[str, "Name"]:
        """The names that are one word longer. Only those that a template reaches are listed."""
        for part in () if self._is_open else self.parts:
            for inner in [inner for inner in part.parts if inner.role != "context"]:
                name = self
                for word in () if inner.key is INSIDE else label(inner.key).split("."):
                    name = name._below.setdefault(word, Name(above=name))
                name.parts.append(inner)
        self._is_open = True
        return self._below

    def __getitem__(self, key: Any) -> "Name":
        name = self
        for word in label(key).split("."):
            name = name.below().get(word) or Name()
        return name

    def take(self, keys: Sequence[Any], container: Part | None) -> list[Part | None]:
        """The part for each key: the saved container's own, or else any with that dotted name."""
        inside = container.parts if container else []
        by_key = {
            part.key: part for part in inside if part.role != "context" and part.use == "none"
        }
        found = [by_key.pop(key).take() if key in by_key else None for key in keys]
        return [part or self[key]._take_any() for key, part in zip(keys, found, strict=True)]

    def _take_any(self) -> Part | None:
        return next((part.take() for part in self.parts if part.use in ("none", "inside")), None)
