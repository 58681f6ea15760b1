"""`pytree diff`: pairing the files under two paths, and reporting how each pair differs."""

import filecmp
import itertools
import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from .._arrays import info
from .._checkpoint.file import require
from .._checkpoint.sources import by_preference, model_of
from .._core.keys import dotted, keystr
from .._diff.result import Diff, Difference, by_change
from .._diff.rules import Rules
from .._text import count, listed, printable
from .compare import compare
from .contents import Contents
from .report import heading
from .selection import Side, open_sides, resolve_at, select, under

_NO_FILE = Contents([], "arrays", [])


class _Pair(NamedTuple):
    """Two files to compare, or one and `_NO_FILE`."""

    name: str
    left: Contents
    right: Contents
    notes: list[str]


def _paired_names(left: Side, right: Side) -> list[tuple[str, str]]:
    """Match files by the model that they hold, so that its format and shards may differ."""
    models: dict[str, tuple[list[str], list[str]]] = {}
    for position, side in enumerate((left, right)):
        for name in side.contents:
            models.setdefault(model_of(name), ([], []))[position].append(name)
    pairs = []
    for ours, theirs in models.values():
        ours.sort(key=by_preference)
        theirs.sort(key=by_preference)
        if ours and theirs:  # what a library would load from each
            pairs.append((ours.pop(0), theirs.pop(0)))
        pairs += [(name, name) for name in ours if name in theirs]
        only_ours = [name for name in ours if name not in theirs]
        only_theirs = [name for name in theirs if name not in ours]
        pairs += itertools.zip_longest(only_ours, only_theirs, fillvalue="")
    # A lone file that found no match is meant for the other side's first, whatever its name.
    if min(len(left.contents), len(right.contents)) == 1 and not any(map(all, pairs)):
        first = next(iter(left.contents)), next(iter(right.contents))
        is_one_folder = os.path.dirname(first[0]) == os.path.dirname(first[1])
        if is_one_folder or not (left.is_folder and right.is_folder):
            return [first, *[(a, b) for a, b in pairs if a != first[0] and b != first[1]]]
    return pairs


def _descend(pair: _Pair, at: str) -> None:
    """Keep what is under a name. Bare weights, against the same in a wrapper, stay whole."""
    sides = (pair.left, pair.right)
    parts = [under(contents, at) for contents in sides]
    ours, theirs = [{item.name for item in contents.items} for contents in sides]
    # A name that the wrapped file has outside its wrapper too says nothing about bare weights.
    only_here = ours - theirs - {""}, theirs - ours - {""}
    for contents, part, other, names in zip(sides, parts, parts[::-1], only_here, strict=True):
        if not part and any(item.name in names for item in other):
            pair.notes.append(f"{contents.files[0]} has no {at!r}, so all of it was compared")
        else:
            contents.items[:] = part


def _pairs(left: Side, right: Side, options: Namespace) -> list[_Pair]:
    """The files to compare, with the items that the options choose."""
    pairs = [
        _Pair(a or b, left.contents.get(a, _NO_FILE), right.contents.get(b, _NO_FILE), [])
        for a, b in _paired_names(left, right)
    ]
    if options.at:
        at = resolve_at(options.at, [left, right])
        for pair in pairs:
            _descend(pair, at)
    has_chosen = select([left, right], options) or options.at
    return [pair for pair in pairs if pair.left.items or pair.right.items or not has_chosen]


@contextmanager
def _progress_bar(pairs: list[_Pair]) -> Iterator[Callable[[Any], Any]]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield id
        return
    values = [item.value for pair in pairs for item in pair.left.items]
    total = sum([info.elements(value) for value in values if info.library(value)])
    with require("tqdm").tqdm(total=total, unit=" elements", unit_scale=True, leave=False) as bar:
        yield lambda array: bar.update(info.elements(array))


def _other_files(left: Side, right: Side) -> list[str]:
    """A line that names the files that differ and hold no weights, such as config.json."""
    names = {*left.others, *right.others} if left.is_folder and right.is_folder else set()
    filecmp.clear_cache()
    equal, _, _ = filecmp.cmpfiles(left.path, right.path, names, shallow=False)
    unequal = sorted(names - set(equal))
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


def _compare_pair(pair: _Pair, rules: Rules, options: Namespace) -> tuple[Diff, str]:
    """The rows for a pair of files, and their section of the text."""
    name, left, right, notes = pair
    if right is _NO_FILE:
        row = Difference((), "missing", None, None, "a whole file", _samples=(name, ""))
        return Diff([row]), heading(left.files, "Only on the left: ")
    if left is _NO_FILE:
        row = Difference((), "extra", None, None, "a whole file", _samples=("", name))
        return Diff([row]), heading(right.files, "Only on the right: ")
    rows, metadata = compare(left, right, rules, options.depth)
    notes += metadata
    table = rows._table(see_all="--json gives all, and --depth fewer", is_sorted=options.sort)
    headings = [heading(left.files, "left:  "), heading(right.files, "right: ")]
    return rows, "\n".join([*headings, *map(printable, notes), table.text()])


def diff(options: Namespace) -> tuple[str, bool]:
    """Compare all that two paths hold. Return what to print, and whether anything differs."""
    rules = Rules(options.rtol, options.atol, check_library=False)
    left, right = open_sides([options.a, options.b], options)
    pairs = _pairs(left, right, options)
    with _progress_bar(pairs) as progress:
        results = [
            _compare_pair(pair, replace(rules, progress=progress), options) for pair in pairs
        ]
    others = _other_files(left, right)
    found = [
        (pair.name, row) for pair, (rows, _) in zip(pairs, results, strict=True) for row in rows
    ]
    if not options.json:
        footer = [printable(line) for line in others]
        if len(pairs) > 1:
            differing = sum([bool(rows) for rows, _ in results])
            footer.append(f"Differences in {differing:,} of {count(len(pairs), 'file')}")
        sections = [*[section for _, section in results], "\n".join(footer)]
        return "\n\n".join(filter(None, sections)), bool(found)
    if options.sort:
        found.sort(key=lambda named: by_change(named[1]))
    document = {
        "equal": not found,
        "files": [{"name": name, "left": a.files, "right": b.files} for name, a, b, _ in pairs],
        "differences": [_record(name, row) for name, row in found],
        "not_compared": [note for pair in pairs for note in pair.notes] + others,
    }
    return json.dumps(document, indent=2), bool(found)
