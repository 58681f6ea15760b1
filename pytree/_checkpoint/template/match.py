"""Pairing the parts of a template with those of a checkpoint: by key, or else by dotted name."""

from collections import deque
from functools import cached_property
from typing import Any

from ..._core.keys import MappingKey, label
from ..._core.nodes import BUILTINS, DICTS, NAMEDTUPLE, PyTree
from ..._core.registry import LEAVES
from ..._json.classes import stored_name
from ..._json.parse import wrap_load_errors
from ..._json.values import can_store
from ..._names.places import Group
from ..records import (
    DICT_NAMES,
    INSIDE,
    Checkpoint,
    Record,
    has_opaque_context,
)
from .parts import Role, Saved, Wanted, saved_parts, wanted_parts

_SEQUENCES = (list, tuple, deque)
_SEQUENCE_NAMES = [BUILTINS[kind].name for kind in _SEQUENCES]


def _is_placeholder(obj: Any, record: Record) -> bool:
    """Whether a built-in container is no more than a placeholder for the saved one."""
    if type(obj) not in (*DICTS, *_SEQUENCES):
        return False
    if "keys" in record and (not obj or has_opaque_context(record)):
        return True
    if type(obj) in DICTS:
        return record["node"] in _SEQUENCE_NAMES
    return record["node"] in DICT_NAMES or any(k != "index" for k, _ in record.get("keys", ()))


class Matching:
    """A template and a checkpoint, with a source for each part of the template that has one."""

    def __init__(self, checkpoint: Checkpoint, found: int | Group, like: PyTree) -> None:
        # Each dotted name is numbered by the one before its last dot and the text after it, so
        # that a deep tree takes no longer than a wide one.
        self.numbers: dict[tuple[int, str], int] = {}
        self.checkpoint = checkpoint
        with wrap_load_errors(checkpoint.name):
            self.saved = saved_parts(checkpoint, found)
            self._index(self.saved)
        self.is_flat = not any("node" in saved.record for saved in self.saved[1:])
        self.saved_names = len(self.numbers)
        self.by_name: dict[int, deque[Saved]] = {}
        for saved in self.saved[1:]:
            if saved.key is not INSIDE and saved.role is not Role.CONTEXT:
                self.by_name.setdefault(saved.name, deque()).append(saved)
        self.wanted = wanted_parts(like)
        self._index(self.wanted)
        with wrap_load_errors(checkpoint.name):
            self._pair_all()
        for wanted in reversed(self.wanted):
            if wanted.source is None:
                wanted.survey()
        self.leftovers = dict.fromkeys(self._untouched())  # as a set that keeps its order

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

    def has_saved_class(self, wanted: Wanted) -> bool:
        """Whether a container's source was saved from its class."""
        if wanted.source is None or not self.checkpoint.is_ours:
            return False
        record = wanted.source.record
        name = record["context"] if record["node"] == NAMEDTUPLE.name else record["node"]
        return bool(name == stored_name(type(wanted.obj)))

    def claim(self, saved: Saved) -> bool:
        """Take a part from the leftovers. Returns whether it was among them."""
        is_leftover = saved in self.leftovers
        self.leftovers.pop(saved, None)
        return is_leftover

    def leftovers_under(self, wanted: Wanted) -> list[tuple[Any, Saved]]:
        """Those whose dotted names are a container's and one more key, each with that key."""
        return self._leftovers_by_container.get(wanted.name, [])

    @cached_property
    def _leftovers_by_container(self) -> dict[int, list[tuple[Any, Saved]]]:
        names = {number: name for name, number in self.numbers.items()}
        table: dict[int, list[tuple[Any, Saved]]] = {}
        for saved in self.leftovers:
            if saved.name and saved.role is Role.CHILD:
                above, text = names[saved.name]
                table.setdefault(above, []).append((MappingKey(text), saved))
        return table

    def _pair_all(self) -> None:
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
        if "node" not in saved.record:
            wanted.takes_whole = not wanted.is_array or "leaf" in saved.record
        elif wanted.nodedef is not None:
            wanted.takes_whole = not wanted.has_arrays and _is_placeholder(wanted.obj, saved.record)
        elif wanted.is_array or (saved.has_arrays and not can_store(wanted.obj)):
            return  # such as a module, in place of its state_dict
        else:
            wanted.takes_whole = True
        wanted.source = saved
        saved.owner = wanted
        above: Saved | None = saved
        while above is not None and not above.is_touched:
            above.is_touched = True
            above = above.parent

    def _untouched(self) -> list[Saved]:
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
