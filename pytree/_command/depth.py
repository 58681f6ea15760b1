"""`pytree diff --depth`: one row for all that lies below some levels of names."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .._arrays import info
from .._core.keys import MappingKey, dotted
from .._diff.arrays import Gap, is_float
from .._diff.result import Difference
from .._text import count
from .selection import split_path


@dataclass
class _Group:
    """What was measured under one name, equal or not."""

    floats: Gap = field(default_factory=Gap)
    others: Gap = field(default_factory=Gap)  # integer arrays and plain numbers
    elements: int = 0
    names: set[str] = field(default_factory=set)
    rows: list[Difference] = field(default_factory=list)

    def relative(self) -> float:
        """That of the float arrays, whose change a step count or a table of ids would swamp."""
        return self.floats.relative or self.others.relative


class Groups:
    """Collects the gaps of a comparison, and then merges its rows."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.groups: dict[str, _Group] = {}

    def _head(self, name: str) -> str:
        return ".".join(name.split(".")[: self.depth])

    def add(self, name: str, left: Any, gap: Gap) -> None:
        """Note what was measured at a dotted name."""
        group = self.groups.setdefault(self._head(name), _Group())
        group.names.add(name)
        is_array = info.library(left) is not None
        group.elements += info.elements(left) if is_array else 1
        if is_array and is_float(info.dtype_name(left)):
            group.floats = group.floats.plus(gap)
        else:
            group.others = group.others.plus(gap)

    def merge(self, rows: list[Difference]) -> list[Difference]:
        """One row for each group that has any. Those that print as one line stay as they are."""
        changed: dict[str, _Group] = {}
        for row in rows:
            if not row._summary:
                name = dotted(row.path)
                head = self._head(name)
                group = changed.setdefault(head, self.groups.get(head, _Group()))
                group.names.add(name)
                group.rows.append(row)
        merged = [row for row in rows if row._summary]
        for head, group in changed.items():
            merged += group.rows if group.names == {head} else [self._row(group)]
        return merged

    def _row(self, group: _Group) -> Difference:
        keys = [key.key for key in group.rows[0].path if isinstance(key, MappingKey)]
        head, _ = split_path(keys, self.depth)
        kinds = Counter([row.kind for row in group.rows])
        total = group.floats.plus(group.others)
        detail = f"{len(group.rows):,} of {count(len(group.names), 'leaf', 'leaves')}"
        if set(kinds) != {"value"}:
            detail = ", ".join([f"{number:,} {kind}" for kind, number in kinds.items()])
        is_measured = total.number or all(row.largest != math.inf for row in group.rows)
        return Difference(
            tuple([MappingKey(key) for key in head]),
            next((kind for kind in kinds if kind != "value"), "value"),
            None,
            None,
            detail,
            count=total.number if is_measured else len(group.rows),
            largest=total.largest if is_measured else math.inf,
            relative=group.relative() if is_measured else math.inf,
            _size=group.elements if is_measured else 0,
            _samples=("", ""),
        )
