"""Noticing that two dicts have the same names but for a prefix, such as "module."."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

from .._core.keys import MappingKey, where
from .._core.objects import describe
from .._text import count

_SIDES = ("on the left", "on the right")
_PARTS = 4  # torch.compile around DistributedDataParallel around a wrapper makes three


def _names(keys: Collection[Any]) -> set[str]:
    return {key.key for key in keys if isinstance(key, MappingKey) and isinstance(key.key, str)}


def _likely_prefixes(names: set[str]) -> list[str]:
    found = [""]
    for parts in range(1, _PARTS + 1):
        cut = [name.split(".", parts) for name in sorted(names)]
        starts = Counter([".".join(name[:-1]) + "." for name in cut if len(name) > parts])
        found += [start for start, _ in starts.most_common(1)]
    return found


def renamed(
    missing: Collection[Any],
    extra: Collection[Any],
    path: Sequence[Any],
    names: Sequence[str] = _SIDES,
) -> tuple[dict[Any, Any], str]:
    """The right's key for each of the left's that differs by a prefix, and a line to say so."""
    left, right = _names(missing), _names(extra)
    best: tuple[dict[str, str], str, str] = {}, "", ""
    for old, new in product(_likely_prefixes(left), _likely_prefixes(right)):
        pairs = {name: new + name[len(old) :] for name in left if name.startswith(old)}
        pairs = {name: other for name, other in pairs.items() if other in right}
        best = (pairs, old, new) if len(pairs) > len(best[0]) else best
    pairs, old, new = best
    if len(pairs) < 2 or 2 * len(pairs) <= min(len(left), len(right)):
        return {}, ""
    sides = [describe(prefix) if prefix else "none" for prefix in (old, new)]
    line = (
        f"{count(len(pairs), 'name')}{f' in {where(path)}' if path else ''} differ by a prefix: "
        f"{sides[0]} {names[0]}, {sides[1]} {names[1]}"
    )
    return {MappingKey(name): MappingKey(other) for name, other in pairs.items()}, line
