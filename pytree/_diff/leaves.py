"""Comparing two leaves that have no parts: arrays, numbers and text."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._arrays import buffers, info, memory
from .._arrays.info import is_sharded
from .._core.objects import describe
from .._text import class_name, clip, error_needing_path, short_dtype
from .arrays import Gap, Tolerance, gap, plainly_equal
from .dense import dense_pairs, is_sparse
from .result import Difference, first_unequal


def _number(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else describe(value)


def number_difference(left: Any, right: Any, tolerance: Tolerance) -> Difference | None:
    """How two of Python's numbers differ."""
    found = tolerance.between(left, right)
    detail = f"difference {_number(found.largest)}" if found.largest != math.inf else ""
    return Difference((), "value", left, right, detail, 1, found.largest) if found.number else None


def text_difference(left: Any, right: Any) -> Difference | None:
    """How two strings or two bytes objects differ."""
    if left == right:
        return None
    is_long = max(len(left), len(right)) > 30
    detail = f"first at position {first_unequal(left, right):,}" if is_long else ""
    return Difference((), "value", left, right, detail)


def _samples(found: Gap, shape: Sequence[int]) -> tuple[str, str]:
    """Each side's element where they differ most, in as few digits as tell them apart."""
    index, rest = list[int](), found.position
    for size in reversed(shape):
        rest, position = divmod(rest, size)
        index.insert(0, position)
    sides = found.left, found.right
    texts = [describe(side) for side in sides]
    if all(isinstance(side, (float, complex)) for side in sides):
        shorter = [[f"{side:.{digits}g}" for side in sides] for digits in range(3, 17)]
        texts = next((pair for pair in shorter if pair[0] != pair[1]), texts)
    place = f" at [{','.join(map(str, index))}]" if index else ""
    return texts[0] + place, texts[1] + place


def _form(array: Any, other: Any) -> tuple[tuple[Any, ...], str]:
    """An array's shape and dtype. A file has only the numbers of a random key."""
    if info.is_key(array) and info.library(other) == "stored":
        return buffers.raw_shape(array)[0], "uint32"
    return info.shape(array), info.dtype_name(array)


def array_difference(
    left: Any,
    right: Any,
    tolerance: Tolerance,
    skip: Callable[[str], None],
    progress: Callable[[int], Any],
) -> Difference | None:
    """How two arrays differ. `skip` is told why, if their values are not all compared."""
    if plainly_equal(left, right):
        progress(left.numel())
        return None
    (shape, dtype), (other_shape, other_dtype) = _form(left, right), _form(right, left)
    if shape != other_shape:
        return Difference((), "shape", left, right)
    same_library = info.library(left) == info.library(right)
    cast = left.dtype != right.dtype if same_library else dtype != other_dtype
    floats = all("float" in name and not name.endswith("_x2") for name in (dtype, other_dtype))
    recast = Difference((), "dtype", left, right) if cast else None
    if cast and not floats:
        return recast
    if not (memory.has_values(left) and memory.has_values(right)):
        skip("the values of arrays that have none, such as meta tensors")
        return recast
    if is_sharded(left):
        skip("the shards on other ranks")
    tolerance = Tolerance() if info.is_key(left) or info.is_key(right) else tolerance
    total, pairs = Gap(), dense_pairs(left, right)
    for number, (a, b) in enumerate(pairs):
        if info.shape(a) != info.shape(b):  # a part of a nested tensor
            x, y = (f"part {number} is {info.shape_text(side)}" for side in (a, b))
            return Difference((), "shape", left, right, _samples=(x, y))
        try:
            total = total.plus(gap(a, b, tolerance, progress))
        except (RuntimeError, NotImplementedError) as error:
            raise error_needing_path(
                f"This {class_name(a)} cannot be compared ({clip(str(error), 80)}). Convert it to "
                "a plain array, outside any transform."
            ) from error
    if not total.number:
        return recast and Difference((), "dtype", left, right, "", 0, 0.0)
    is_direct = len(pairs) == 1 and info.shape(pairs[0][0]) == shape and not is_sharded(left)
    is_direct = is_direct and not (is_sparse(left) or is_sparse(right))
    is_measured = total.largest != math.inf or isinstance(total.left, (float, complex))
    detail = f"{total.number:,} of {info.elements(left):,}"
    detail += f", largest difference {clip(_number(total.largest), 30)}" if is_measured else ""
    if cast:
        return Difference((), "dtype", left, right, detail, total.number, total.largest)
    name = f"{short_dtype(left)}{info.shape_text(left)}: " if shape else ""
    a, b = (name + clip(text, 50) for text in _samples(total, shape if is_direct else ()))
    return Difference((), "value", left, right, detail, *total[:2], _samples=(a, b))
