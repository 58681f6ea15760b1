"""`pytree diff`: pairing the files under two paths, and reporting how each pair differs."""

import filecmp
import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._arrays import info
from .._checkpoint.file import require
from .._checkpoint.sources import by_preference, model_of
from .._core.keys import dotted, keystr
from .._diff.result import Diff, Difference, by_change
from .._diff.tolerance import fixed_tolerances
from .._text import count, listed, printable
from .compare import Options, compare
from .contents import Contents
from .report import Report
from .selection import Selection, Side, heading, open_sides, resolve_at, select, under


class _Pair(NamedTuple):
    """Two files to compare, or one that the other side lacks."""

    name: str
    left: Contents | None
    right: Contents | None
    notes: list[str]


def _paired_names(left: Side, right: Side) -> list[tuple[str | None, str | None]]:
    """Match files by the model that they hold, so that its format and shards may differ."""
    models: dict[str, tuple[list[str], list[str]]] = {}
    for position, side in enumerate((left, right)):
        for name in side.names:
            models.setdefault(model_of(name), ([], []))[position].append(name)
    pairs: list[tuple[str | None, str | None]] = []
    for ours, theirs in models.values():
        ours.sort(key=by_preference)
        theirs.sort(key=by_preference)
        if ours and theirs:  # what a library would load from each
            pairs.append((ours.pop(0), theirs.pop(0)))
        pairs += [(name, name) for name in ours if name in theirs]
        only_ours = [name for name in ours if name not in theirs]
        only_theirs = [name for name in theirs if name not in ours]
        pairs += itertools.zip_longest(only_ours, only_theirs)
    has_lone_file = len(left.names) == 1 or len(right.names) == 1
    if has_lone_file and left.names and right.names and not any(a and b for a, b in pairs):
        first = (left.names[0], right.names[0])
        is_one_folder = os.path.dirname(first[0]) == os.path.dirname(first[1])
        if is_one_folder or not (left.is_folder and right.is_folder):
            return [first, *[(a, b) for a, b in pairs if a != first[0] and b != first[1]]]
    return pairs


def _descend(pair: _Pair, at: str) -> None:
    """Keep what is under a name. Bare weights, against the same in a wrapper, stay whole."""
    sides = [contents for contents in (pair.left, pair.right) if contents is not None]
    parts = [under(contents, at) for contents in sides]
    # A name that the wrapped file has outside its wrapper too says nothing about bare weights.
    wrapped: set[str] = set()
    for contents, part in zip(sides, parts, strict=True):
        wrapped |= part.keys() - contents.items.keys() - {""}
    for contents, part in zip(sides, parts, strict=True):
        if not part and wrapped & contents.items.keys():
            pair.notes.append(f"{contents.files[0]} has no {at!r}, so all of it was compared")
        else:
            contents.items = part


@contextmanager
def _progress_bar(pairs: list[_Pair]) -> Iterator[Callable[[int], Any]]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield int
        return
    values = [item.value for pair in pairs if pair.left for item in pair.left.items.values()]
    total = sum([info.elements(value) for value in values if info.library(value)])
    with require("tqdm").tqdm(total=total, unit=" elements", unit_scale=True, leave=False) as bar:
        yield bar.update


def _other_files(left: Side, right: Side) -> list[str]:
    """A line that names the files that differ and hold no weights, such as config.json."""
    if not (left.is_folder and right.is_folder):
        return []
    filecmp.clear_cache()
    names = sorted({*left.others, *right.others})
    equal, _, _ = filecmp.cmpfiles(left.path, right.path, names, shallow=False)
    unequal = sorted(set(names) - set(equal))
    return [f"Other files that differ, and do not count: {listed(unequal, 10)}"] if unequal else []


def _record(name: str, row: Difference) -> dict[str, Any]:
    left, right = row._sides()
    return {
        "file": name,
        "path": keystr(row.path),
        "name": dotted(row.path),
        "kind": row.kind,
        "left": left or None,
        "right": right or None,
        "detail": row._summary or row._description(),
        "count": row.count,
        "largest": None if row.largest == math.inf else row.largest,
        "relative": None if row.relative == math.inf else row.relative,
    }


def _compare_pair(pair: _Pair, options: Options, sort: bool) -> tuple[Diff, str]:
    """The rows for a pair of files, and their section of the text."""
    if pair.left is not None and pair.right is not None:
        rows, notes = compare(pair.left, pair.right, options)
        pair.notes.extend(notes)
        table = rows._table(see_all="--json gives all, and --depth fewer", is_sorted=sort)
        headings = [heading(pair.left, "left:  "), heading(pair.right, "right: ")]
        return rows, "\n".join([*headings, *map(printable, pair.notes), table.text()])
    if pair.left is not None:
        row = Difference((), "missing", None, None, "a whole file", _samples=(pair.name, ""))
        return Diff([row]), heading(pair.left, "Only on the left: ")
    assert pair.right is not None
    row = Difference((), "extra", None, None, "a whole file", _samples=("", pair.name))
    return Diff([row]), heading(pair.right, "Only on the right: ")


def _pairs(left: Side, right: Side, selection: Selection) -> list[_Pair]:
    """The files to compare, with the items that the options choose."""
    pairs = [
        _Pair(a or b or "", left.contents.get(a or ""), right.contents.get(b or ""), [])
        for a, b in _paired_names(left, right)
    ]
    if selection.at:
        at = resolve_at(selection.at, [left, right])
        for pair in pairs:
            _descend(pair, at)
    select([left, right], selection)
    if not any(selection):
        return pairs
    return [pair for pair in pairs if any(own and own.items for own in (pair.left, pair.right))]


def diff(
    paths: tuple[str, str],
    selection: Selection,
    rtol: float,
    atol: float,
    depth: int | None,
    sort: bool,
) -> Report:
    """Compare all that two paths hold."""
    tolerances = fixed_tolerances(rtol, atol)
    (left, right), selection = open_sides(paths, selection)
    pairs = _pairs(left, right, selection)
    sections = []
    found: list[tuple[str, Difference]] = []
    differing = 0
    with _progress_bar(pairs) as progress:
        for pair in pairs:
            rows, section = _compare_pair(pair, Options(tolerances, depth, progress), sort)
            sections.append(section)
            found += [(pair.name, row) for row in rows]
            differing += bool(rows)
    others = _other_files(left, right)
    footer = [printable(line) for line in others]
    if len(pairs) > 1:
        footer.append(f"Differences in {differing:,} of {count(len(pairs), 'file')}")
    if footer:
        sections.append("\n".join(footer))
    if sort:
        found.sort(key=lambda named: by_change(named[1]))

    def document() -> dict[str, Any]:
        files = [
            {
                "name": pair.name,
                "left": pair.left.files if pair.left else [],
                "right": pair.right.files if pair.right else [],
            }
            for pair in pairs
        ]
        return {
            "equal": not found,
            "files": files,
            "differences": [_record(name, row) for name, row in found],
            "not_compared": [note for pair in pairs for note in pair.notes] + others,
        }

    return Report("\n\n".join(sections), document, bool(found))
