"""Noticing that two dicts have the same names but for a prefix, such as "module."."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .._core.describe import describe
from .._core.keys import MappingKey, where

_PARTS = 4  # torch.compile around DistributedDataParallel around a wrapper makes three
_CANDIDATES = 4  # prefixes kept for one ending, such as "weight", so that time stays linear


def _names(keys: Collection[Any]) -> list[str]:
    return [key.key for key in keys if isinstance(key, MappingKey) and isinstance(key.key, str)]


def _cuts(name: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a name into a prefix and an ending, from the shortest prefix on."""
    start = 0
    for _ in range(_PARTS + 1):
        yield name[:start], name[start:]
        start = name.find(".", start) + 1
        if not start:
            return


def _likeliest_prefixes(left: list[str], right: list[str]) -> tuple[str, str] | None:
    """The prefix on each side by which most names that end alike differ."""
    prefixes: dict[str, list[str]] = {}
    for name in right:
        for prefix, ending in _cuts(name):
            prefixes.setdefault(ending, []).append(prefix)
    votes = Counter[tuple[str, str]]()
    for name in left:
        for prefix, ending in _cuts(name):
            if ending in prefixes:
                votes.update([(prefix, other) for other in prefixes[ending][:_CANDIDATES]])
                break
    return votes.most_common(1)[0][0] if votes else None


def renamed(
    missing: Collection[Any], extra: Collection[Any], path: Sequence[Any]
) -> tuple[dict[Any, Any], str]:
    """The right's key for each of the left's that differs by a prefix, and a line to say so."""
    if not (missing and extra):
        return {}, ""
    left = _names(missing)
    right = _names(extra)
    prefixes = _likeliest_prefixes(left, right)
    if prefixes is None:
        return {}, ""
    old, new = prefixes
    known = set(right)
    pairs: dict[Any, Any] = {}
    for name in left:
        other = new + name.removeprefix(old)
        if name.startswith(old) and other in known:
            pairs[MappingKey(name)] = MappingKey(other)
    is_chance = len(pairs) == 1 and old and new  # as "fc1.weight" and "fc2.weight" are
    if is_chance or 2 * len(pairs) <= min(len(left), len(right)):
        return {}, ""
    names = "1 name" if len(pairs) == 1 else f"{len(pairs):,} names"
    verb = "differs" if len(pairs) == 1 else "differ"
    place = f" in {where(path)}" if path else ""
    texts = [describe(prefix) if prefix else "none" for prefix in prefixes]
    line = f"{names}{place} {verb} by a prefix: "
    return pairs, f"{line}{texts[0]} on the left, {texts[1]} on the right"
