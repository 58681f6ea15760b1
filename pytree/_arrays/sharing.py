"""Which of many arrays are tied, and which overlap. That none do is found quickly."""

import operator
import sys
from collections.abc import Hashable, Sequence
from itertools import compress, count
from typing import Any, NamedTuple

from . import info, memory
from .libraries import loaded


class Sharing(NamedTuple):
    """How some values share memory, by their positions."""

    repeats: dict[int, int]  # each array that has the very elements of an earlier one, and that one
    overlapping: list[int]  # other arrays whose memory may overlap another's


_NONE = Sharing({}, [])


def _repeated(keys: Sequence[Hashable]) -> list[int]:
    """The positions of the keys that occur more than once."""
    known: dict[Hashable, int] = {}
    firsts = list(map(known.setdefault, keys, count()))
    if len(known) == len(keys):
        return []
    later = list(compress(count(), map(operator.ne, firsts, count())))
    return sorted({*later, *[firsts[position] for position in later]})


def _overlapping(starts: Sequence[int], ends: Sequence[int]) -> list[int]:
    """The positions of the ranges that meet another."""
    found: set[int] = set()
    longest, end = -1, -1
    for position in sorted(range(len(starts)), key=starts.__getitem__):
        if starts[position] < end:
            found.update((longest, position))
        if ends[position] > end:
            longest, end = position, ends[position]
    return sorted(found)


def _suspect_tensors(tensors: Sequence[Any]) -> list[int]:
    """`_suspects` for plain tensors. Most are cleared by loops that run in C."""
    torch = sys.modules["torch"]
    storages = list(map(torch.Tensor.untyped_storage, tensors))
    # A storage that cannot be resized borrows its memory, as from NumPy, and so may another.
    owns_memory = all(map(torch.UntypedStorage.resizable, storages))
    positions = _repeated(storages) if owns_memory else range(len(tensors))
    if not positions:
        return []
    chosen = [tensors[position] for position in positions]
    starts = list(map(torch.Tensor.data_ptr, chosen))
    sizes = [(x.nbytes if x.is_contiguous() else x.untyped_storage().nbytes()) or 1 for x in chosen]
    ends = list(map(operator.add, starts, sizes))
    return [positions[index] for index in _overlapping(starts, ends)]


def _plain_tensors() -> set[type]:
    return {loaded("torch", "Tensor"), loaded("torch.nn", "Parameter")}


def _suspects(values: Sequence[Any]) -> list[int]:
    """The positions of the arrays that may share memory with another."""
    if len(values) < 2:
        return []
    classes = set(map(type, values))
    if classes <= _plain_tensors():
        try:
            return _suspect_tensors(values)
        except RuntimeError:  # one is sparse, or wrapped by torch.func
            pass
    positions = [position for position, value in enumerate(values) if is_array(value)]
    if len(positions) < len(values):
        return [positions[index] for index in _suspects([values[at] for at in positions])]
    if classes == {loaded("numpy", "ndarray")} and all(x.flags.owndata for x in values):
        return _repeated(list(map(id, values)))
    return _repeated(list(map(memory.address_space, values)))


def _same_views(values: Sequence[Any], suspects: list[int]) -> dict[int, int]:
    """The usual ties, which are quick to tell: torch's tensors that are the very same view."""
    repeats, plain = {}, _plain_tensors()
    firsts: dict[Hashable, int] = {}
    for position in suspects:
        x = values[position]
        try:
            if type(x) in plain and (x.is_cpu or x.is_cuda) and x.data_ptr():
                first = firsts.setdefault((x.data_ptr(), x.dtype), position)
                if first != position and x.is_set_to(values[first]):
                    repeats[position] = first
        except RuntimeError:  # it is sparse, or wrapped by torch.func
            pass
    return repeats


def is_array(value: Any) -> bool:
    """Whether a value can be tied to another."""
    return info.library(value) is not None and not info.is_numpy_scalar(value)


def sharing(values: Sequence[Any]) -> Sharing:
    """How the arrays among some values share memory."""
    suspects = _suspects(values)
    if not suspects:
        return _NONE
    repeats = _same_views(values, suspects)
    others = [position for position in suspects if position not in repeats]
    firsts: dict[Hashable, int] = {}
    spaces: dict[Hashable, list[tuple[int, int, int]]] = {}
    for index in _suspects([values[position] for position in others]):
        position = others[index]
        first = firsts.setdefault(memory.footprint(values[position]), position)
        if first != position:
            repeats[position] = first
        elif extent := memory.extent(values[position]):
            space, start, end = extent
            spaces.setdefault(space, []).append((position, start, end))
    overlapping: list[int] = []
    for members in spaces.values():
        positions, starts, ends = zip(*members, strict=True)
        overlapping += [positions[index] for index in _overlapping(starts, ends)]
    return Sharing(repeats, overlapping)
