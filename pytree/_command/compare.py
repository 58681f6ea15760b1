"""Comparing the contents of two files, with the comparison that `tree_diff` runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from .._core.keys import MappingKey, keystr
from .._diff.leaves import Leaves
from .._diff.result import Diff, Difference
from .._diff.tolerance import Tolerances, fixed_tolerances
from .._diff.trees import Comparison
from .._text import listed
from .contents import METADATA, Contents, Item
from .depth import Groups

_FORMAT = f"{METADATA}.format"  # which says only what library wrote a file
_LIKE_ROWS = 5  # more changes of class or nesting than this, all alike, print as one line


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


def _is_spare_copy(name: str, contents: Contents) -> bool:
    """Whether a tensor only repeats what a later shard has."""
    original = contents.items.get(contents.repeated[name])
    if original is None:
        return False
    exact = Comparison(Leaves(fixed_tolerances(0, 0)), check_library=False)
    return not exact.run(contents.items[name].value, original.value)


def _values(own: Contents, other: Contents) -> dict[str, Any]:
    values = {
        name: item.value
        for name, item in own.items.items()
        if item.role == "value" or _is_compared(name, item, own, other)
    }
    for name in own.repeated:
        if name in values and _is_spare_copy(name, own):
            del values[name]
    return values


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
    likes = Counter([row._detail or row._samples for row in rows])
    firsts: dict[Any, str] = {}
    for position, row in enumerate(rows):
        like = row._detail or row._samples
        if likes[like] > _LIKE_ROWS:
            ours, theirs = row._sides()
            what = "nesting, such as" if row._detail else "class:"
            line = (
                f"{likes[like]:,} places differ in {what} {ours} on the left, {theirs} on the right"
            )
            rows[position] = replace(row, _summary=firsts.setdefault(like, line))
    return rows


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
