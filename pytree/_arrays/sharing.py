"""Which of many arrays are tied, and which partly overlap. No element is read."""

import functools
import math
import operator
import sys
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count, product
from typing import Any, NamedTuple, TypeAlias

from .._core.classify import is_array_class, loaded
from . import memory

Axes: TypeAlias = tuple[tuple[int, int], ...]  # (step in bytes, size), outermost first
# Where an array's bytes start and end, how they lie, and its position among the values.
Block: TypeAlias = tuple[int, int, Axes, int]


class Sharing(NamedTuple):
    """How some values share memory, by their positions."""

    ties: dict[int, int]  # each array that has the very elements of an earlier one, and that one
    overlaps: list[list[int]]  # groups of the others, in which some have elements in common


def _repeated(keys: Sequence[Hashable]) -> list[int]:
    """The positions of the keys that occur more than once."""
    known: dict[Hashable, int] = {}
    firsts = list(map(known.setdefault, keys, count()))
    if len(known) == len(keys):
        return []
    later = list(compress(count(), map(operator.ne, firsts, count())))
    return sorted({*later, *[firsts[position] for position in later]})


def _meeting(ranges: list[Any]) -> list[list[Any]]:
    """The groups of `(start, end, ...)` whose ranges reach into one another."""
    groups: list[list[Any]] = []
    end = -1
    for one in sorted(ranges):
        if one[0] < end:
            groups[-1].append(one)
        else:
            groups.append([one])
        if one[1] > end:
            end = one[1]
    return [group for group in groups if len(group) > 1]


def _suspect_tensors(tensors: Sequence[Any]) -> list[int]:
    """`_suspects` for plain tensors. Most are cleared by their storages, and views by layout."""
    torch = sys.modules["torch"]
    storages = list(map(torch.Tensor.untyped_storage, tensors))
    # A storage that cannot be resized borrows its memory, as from NumPy, and so may another.
    owns_memory = all(map(torch.UntypedStorage.resizable, storages))
    blocks = []
    layouts: dict[Hashable, tuple[int, int, Axes]] = {}
    for position in _repeated(storages) if owns_memory else range(len(tensors)):
        tensor = tensors[position]
        start, layout = tensor.data_ptr(), (tensor.shape, tensor.stride(), tensor.itemsize)
        if layout not in layouts:
            shape, strides, size = layout
            layouts[layout] = _layout(shape, tuple([size * step for step in strides]), size)
        _, length, axes = layouts[layout]
        blocks.append((start, start + length, axes, position))
    return sorted([position for group in _tangled(blocks) for position in group])


def _suspects(values: Sequence[Any]) -> list[int]:
    """The positions of the arrays that may share memory with another."""
    classes = set(map(type, values))
    arrays = set(filter(is_array_class, classes))
    if len(values) < 2 or not arrays:
        return []
    if arrays != classes:
        positions = [position for position, value in enumerate(values) if type(value) in arrays]
        return [positions[index] for index in _suspects([values[at] for at in positions])]
    ndarray = loaded("numpy", "ndarray")
    if classes.issubset(memory.plain_tensors()):
        try:
            return _suspect_tensors(values)
        except RuntimeError:  # one is sparse or nested, or is wrapped by torch.func
            pass
    elif classes == {ndarray} and all(x.flags.owndata for x in values):
        return _repeated(list(map(id, values)))
    elif any(issubclass(cls, ndarray) for cls in classes):
        return list(range(len(values)))
    return _repeated(list(map(memory.storage_key, values)))


@functools.lru_cache(1024)
def _layout(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int, Axes]:
    """From an array's first element to its lowest byte, from there to its end, and its axes."""
    [offset], runs = memory.traversal((*shape, itemsize), (*strides, 1))
    axes = tuple([(step, size) for (step,), size in runs])
    return offset, 1 + sum([step * (size - 1) for step, size in axes]), axes


def _tangled(blocks: list[Block]) -> Iterator[list[int]]:
    """The positions of each group of blocks that their layout does not show to be apart.

    Blocks with one outermost step, as a matrix's columns have, are apart if they are so within it.
    """
    for group in _meeting(blocks):
        origin, _, first_axes, _ = group[0]
        step, _ = first_axes[0] if first_axes else (0, 0)
        within = []
        for start, end, axes, position in group:
            if axes and axes[0][0] == step:
                low = (start - origin) % step
                high = low + end - start - step * (axes[0][1] - 1)
                if high <= step:
                    within.append((low, high, axes[1:], position))
        if len(within) == len(group):
            yield from _tangled(within)
        else:
            yield [position for *_, position in group]


def _block(array: Any, position: int) -> tuple[Hashable, Block] | None:
    """An array's address space, and its block there."""
    found = memory.location(array)
    if found is None:
        return None
    space, start, strides = found
    offset, length, axes = _layout(tuple(map(int, array.shape)), strides, array.dtype.itemsize)
    return space, (start + offset, start + offset + length, axes, position)


def overlap(arrays: Sequence[Any]) -> bool:
    """Whether any two arrays of one address space have a byte in common."""
    blocks = [block for _, block in filter(None, map(_block, arrays, count()))]
    low, high = min([block[0] for block in blocks]), max([block[1] for block in blocks])
    if sum([math.prod([size for _, size in axes]) for _, _, axes, _ in blocks]) > high - low:
        return True
    marks = bytearray(high - low)
    for start, _, axes, _ in blocks:
        *others, (step, size) = sorted(axes or [(1, 1)], key=operator.itemgetter(1))
        for offsets in product(*[range(0, gap * times, gap) for gap, times in others]):
            first = start - low + sum(offsets)
            run = slice(first, first + step * size, step)
            if 1 in marks[run]:
                return True
            marks[run] = b"\1" * size
    return False


def sharing(values: Sequence[Any]) -> Sharing:
    """How the arrays among some values share memory."""
    ties: dict[int, int] = {}
    firsts: dict[Hashable, int] = {}
    spaces: dict[Hashable, list[Block]] = {}
    for position in _suspects(values):
        array = values[position]
        found = _block(array, position)
        key = (
            (found[0], found[1][:3], memory.dtype_key(array.dtype))
            if found
            else memory.elements_key(array)
        )
        first = firsts.setdefault(key, position)
        if first != position:
            ties[position] = first
        elif found:
            spaces.setdefault(found[0], []).append(found[1])
    if not spaces:
        return Sharing(ties, [])
    groups = [sorted(group) for blocks in spaces.values() for group in _tangled(blocks)]
    return Sharing(ties, [group for group in groups if overlap([values[at] for at in group])])
