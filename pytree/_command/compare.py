"""Comparing the contents of two files, with the comparison that `tree_diff` runs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from .._core.keys import MappingKey, keystr
from .._diff.leaves import Leaves
from .._diff.result import Diff, Difference
from .._diff.tolerance import Tolerances
from .._diff.trees import Comparison
from .._text import listed
from .contents import METADATA, Contents, Item
from .depth import Groups

_FORMAT = f"{METADATA}.format"  # which says only what library wrote a file
_MAX_ALIKE_ROWS = 5


class Options(NamedTuple):
    """How to compare."""

    tolerances: Tolerances
    depth: int | None
    progress: Callable[[int], Any]


def _path(item: Item) -> tuple[Any, ...]:
    return tuple([MappingKey(key) for key in item.path])


def _is_compared(name: str, item: Item, own: Contents, other: Contents) -> bool:
    """Whether an item that is not a plain value takes part in the comparison."""
    twin = other.items.get(name)
    if item.role == "metadata":
        return twin is not None and name != _FORMAT
    if item.role == "bookkeeping":
        return own.format == other.format and (twin is not None or own.format == "pytree")
    if item.role == "empty":  # nothing below it would show that the other file lacks it
        has_twin = twin is not None and twin.role in ("container", "empty")
        return not has_twin and bool(item.path)
    return False


def _values(own: Contents, other: Contents) -> dict[str, Any]:
    return {
        name: item.value
        for name, item in own.items.items()
        if item.role == "value" or _is_compared(name, item, own, other)
    }


def _structure_rows(left: Contents, right: Contents, known: set[str]) -> list[Difference]:
    """Where two files that store classes and nesting differ in those."""
    rows = []
    for name, item in left.items.items():
        twin = right.items.get(name)
        if twin is None or name in known:
            continue
        if item.path != twin.path:
            samples = (keystr(_path(item)), keystr(_path(twin)))
            rows.append(Difference(_path(item), "type", None, None, "nesting", _samples=samples))
        elif item.cls != twin.cls:
            rows.append(Difference(_path(item), "type", None, None, _samples=(item.cls, twin.cls)))
    alike: dict[Any, list[Difference]] = {}
    for row in rows:
        alike.setdefault(row._detail or row._samples, []).append(row)
    return [row for group in alike.values() for row in _summarized(group)]


def _summarized(rows: list[Difference]) -> list[Difference]:
    """Rows that are all alike, made to print as one line if they are many."""
    if len(rows) <= _MAX_ALIKE_ROWS:
        return rows
    left, right = rows[0]._sides()
    what = "nesting, such as" if rows[0]._detail else "class:"
    line = f"{len(rows):,} places differ in {what} {left} on the left, {right} on the right"
    return [replace(row, _summary=line) for row in rows]


def _metadata_notes(left: Contents, right: Contents) -> list[str]:
    """A line for each side's metadata that was not compared and that the other lacks."""
    notes = []
    for side, own, other in (("left", left, right), ("right", right, left)):
        keys = []
        for name, item in own.items.items():
            if item.role != "metadata":
                continue
            twin = other.items.get(name)
            if twin is None or (name == _FORMAT and twin.value != item.value):
                keys.append(name.removeprefix(f"{METADATA}."))
        if keys:
            notes.append(f"Metadata on the {side} that does not count: {listed(keys, 10)}")
    return notes


def compare(left: Contents, right: Contents, options: Options) -> tuple[Diff, list[str]]:
    """The differences between two files, and lines that name what does not count."""
    ours = _values(left, right)
    theirs = _values(right, left)
    leaves = Leaves(options.tolerances, progress=options.progress)

    def is_leaf(obj: Any) -> bool:
        return obj is not ours and obj is not theirs

    comparison = Comparison(leaves, is_leaf, check_library=False)
    groups = None if options.depth is None else Groups(options.depth)
    if groups is not None:
        leaves.trusts_bits = False  # as the norm of an equal array counts in its group
        leaves.on_gap = lambda value, gap: groups.add(comparison.path[0].key, value, gap)
    rows = []
    mismatched = set()
    for row in comparison.run(ours, theirs, by_state=True):
        first: Any = row.path[0]
        item = (right if row.kind == "extra" else left).items[first.key]
        rows.append(replace(row, path=(*_path(item), *row.path[1:])))
        if row.kind in ("type", "missing", "extra"):
            mismatched.add(first.key)
    if left.format == right.format != "arrays":
        rows[:0] = _structure_rows(left, right, mismatched)
    if groups is not None:
        rows = groups.merge(rows)
    return Diff(rows), _metadata_notes(left, right)
