"""Which of many arrays are tied, and which overlap. That none do is found quickly."""

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .._text import SCALARS
from . import info, memory
from .libraries import loaded


class Sharing(NamedTuple):
    """How some values share memory, by their positions."""

    repeats: dict[int, int]  # each array that has the very elements of an earlier one, and that one
    overlapping: list[int]  # other arrays whose memory may overlap another's


def _repeated(keys: Sequence[Hashable]) -> list[int]:
    """The positions of the keys that occur more than once."""
    if len(set(keys)) == len(keys):
        return []
    counts = Counter(keys)
    return [position for position, key in enumerate(keys) if counts[key] > 1]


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
    """`_suspects` for plain tensors, in a few loops that run in C."""
    tensor = sys.modules["torch"].Tensor
    starts = list(map(tensor.data_ptr, tensors))
    if not any(map(tensor.storage_offset, tensors)):  # then two on one storage start together
        return _repeated(starts)
    sizes = [x.nbytes if x.is_contiguous() else x.untyped_storage().nbytes() for x in tensors]
    ends = [start + max(size, 1) for start, size in zip(starts, sizes, strict=True)]
    return _overlapping(starts, ends)


def _suspects(values: Sequence[Any]) -> list[int]:
    """The positions of the arrays that may share memory with another."""
    plain = {loaded("torch", "Tensor"), loaded("torch.nn", "Parameter")}
    classes = set(map(type, values))
    if classes.issubset(SCALARS):
        return []
    positions: Sequence[int] = range(len(values))
    arrays = values
    if not classes <= plain:
        positions = [position for position, value in enumerate(values) if is_array(value)]
        arrays = [values[position] for position in positions]
        classes = set(map(type, arrays))
    if classes == {loaded("numpy", "ndarray")} and all(x.flags.owndata for x in arrays):
        return [positions[index] for index in _repeated(list(map(id, arrays)))]
    if arrays and classes <= plain:
        try:
            return [positions[index] for index in _suspect_tensors(arrays)]
        except RuntimeError:  # one is sparse, or wrapped by torch.func
            pass
    return [positions[index] for index in _repeated(list(map(memory.address_space, arrays)))]


def is_array(value: Any) -> bool:
    """Whether a value can be tied to another."""
    return info.library(value) is not None and not info.is_numpy_scalar(value)


def sharing(values: Sequence[Any]) -> Sharing:
    """How the arrays among some values share memory."""
    repeats: dict[int, int] = {}
    firsts: dict[Hashable, int] = {}
    spaces: dict[Hashable, list[tuple[int, int, int]]] = {}
    for position in _suspects(values):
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
