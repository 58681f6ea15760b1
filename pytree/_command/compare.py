"""The differences between two files: `tree_diff` of their values by dotted name."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from .._arrays import info
from .._core.keys import KeyPath, MappingKey, dotted, keystr
from .._diff.leaves import equal_stats
from .._diff.result import Diff, Difference, Kind
from .._diff.rules import Rules, is_float
from .._diff.stats import ErrorStats
from .._diff.trees import differences
from .._text import count, listed
from .contents import METADATA, Contents, Item, Keys, by_name
from .selection import split_keys

_FORMAT = f"{METADATA}.format"  # which says only what library wrote a file
_MAX_ALIKE_ROWS = 5


def _path(keys: Keys) -> KeyPath:
    return tuple([MappingKey(key) for key in keys])


def _values(own: dict[str, Item], other: dict[str, Item], formats: set[str]) -> dict[str, Any]:
    """The values of one file that take part in the comparison."""

    def counts(name: str, item: Item) -> bool:
        twin = other.get(name)
        if item.role == "metadata":
            return twin is not None and name != _FORMAT
        if item.role == "bookkeeping":
            return len(formats) == 1 and (twin is not None or "pytree" in formats)
        # Nothing below an empty container would show that the other file lacks it.
        has_twin = twin is not None and twin.role in ("container", "empty")
        return item.role == "empty" and not has_twin and bool(item.keys)

    return {
        name: item.value for name, item in own.items() if item.role == "value" or counts(name, item)
    }


def _structure_rows(pairs: list[tuple[Item, Item]]) -> list[Difference]:
    """Where two files differ in nesting or in classes. Many alike rows print as one line."""
    alike = defaultdict[Any, list[Difference]](list)
    for item, twin in pairs:
        if item.keys != twin.keys or item.cls != twin.cls:
            path = _path(item.keys)
            detail = "nesting" if item.keys != twin.keys else ""
            texts = (keystr(path), keystr(_path(twin.keys))) if detail else (item.cls, twin.cls)
            row = Difference(path, "type", None, None, detail, _samples=texts)
            alike[detail or texts].append(row)
    found = []
    for key, rows in alike.items():
        left, right = rows[0]._sides()
        what = "nesting, such as" if key == "nesting" else "class:"
        line = f"{len(rows):,} places differ in {what} {left} on the left, {right} on the right"
        summary = line if len(rows) > _MAX_ALIKE_ROWS else ""
        found += [replace(row, _summary=summary) for row in rows]
    return found


def _metadata_note(side: str, own: dict[str, Item], other: dict[str, Item]) -> list[str]:
    """A line for the metadata of one side that was not compared and that the other lacks."""
    keys = [
        name.removeprefix(f"{METADATA}.")
        for name, item in own.items()
        if item.role == "metadata"
        and (name not in other or (name == _FORMAT and other[name].value != item.value))
    ]
    return [f"Metadata on the {side} that does not count: {listed(keys, 10)}"] if keys else []


def _group_row(keys: Keys, rows: list[Difference], equal: list[tuple[Any, Any]]) -> Difference:
    """One row for all that lies under a name: some rows, and the pairs of values that have none."""
    parts = [(row.left, row._stats) for row in rows]
    parts += [(left, equal_stats(left, right)) for left, right in equal]
    floats, others = ErrorStats(), ErrorStats()
    for value, stats in parts:
        is_floats = info.library(value) and is_float(info.dtype_name(value))
        (floats if is_floats else others).add(stats or ErrorStats())
    # A step count or a table of ids would swamp the change of the floats.
    relative = floats.relative or others.relative
    total = replace(floats)
    total.add(others)
    kinds = Counter([row.kind for row in rows])
    kind: Kind = next((kind for kind in kinds if kind != "value"), "value")
    detail = f"{len(rows):,} of {count(len(parts), 'leaf', 'leaves')}"
    if kind != "value":
        detail = ", ".join([f"{number:,} {kind}" for kind, number in kinds.items()])
    row = Difference(_path(keys), kind, None, None, detail, len(rows), _samples=("", ""))
    if not total.count and any(row.largest == math.inf for row in rows):
        return row
    return replace(
        row, count=total.count, largest=total.largest, relative=relative, _size=total.size
    )


def _by_depth(
    rows: list[tuple[str, Difference]], left: dict[str, Any], right: dict[str, Any], depth: int
) -> list[Difference]:
    """One row for all below some levels of names. Rows that print as one line stay as they are."""
    changed = defaultdict[Keys, list[tuple[str, Difference]]](list)
    for name, row in rows:
        if not row._summary:
            changed[tuple(name.split(".")[:depth])].append((name, row))
    equal = defaultdict[Keys, list[tuple[Any, Any]]](list)
    unequal = {name for group in changed.values() for name, _ in group}
    for name, value in left.items():
        if name not in unequal:
            equal[tuple(name.split(".")[:depth])].append((value, right.get(name, value)))
    merged = [row for _, row in rows if row._summary]
    for head, group in changed.items():
        own = [row for _, row in group]
        keys, _ = split_keys(tuple([getattr(key, "key", key) for key in own[0].path]), depth)
        is_alone = not equal[head] and {name for name, _ in group} == {".".join(head)}
        merged += own if is_alone else [_group_row(keys, own, equal[head])]
    return merged


def compare(a: Contents, b: Contents, rules: Rules, depth: int | None) -> tuple[Diff, list[str]]:
    """The differences between two files, and lines that name what does not count."""
    ours, theirs = by_name(a.items), by_name(b.items)
    formats: set[str] = {a.format, b.format}
    left, right = _values(ours, theirs, formats), _values(theirs, ours, formats)
    rules = replace(rules, is_leaf=lambda obj: obj is not left and obj is not right)
    rows = []
    for row in differences(left, right, rules):
        first: Any = row.path[0]
        item = (theirs if row.kind == "extra" else ours)[first.key]
        rows.append((first.key, replace(row, path=(*_path(item.keys), *row.path[1:]))))
    if a.format == b.format != "arrays":
        known = {name for name, row in rows if row.kind in ("type", "missing", "extra")}
        shared = [name for name in ours if name in theirs and name not in known]
        structure = _structure_rows([(ours[name], theirs[name]) for name in shared])
        rows[:0] = [(dotted(row.path), row) for row in structure]
    diff = Diff([row for _, row in rows] if depth is None else _by_depth(rows, left, right, depth))
    return diff, _metadata_note("left", ours, theirs) + _metadata_note("right", theirs, ours)
