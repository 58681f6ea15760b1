"""Comparing two leaves that have no parts: arrays, numbers and text."""

import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._arrays import buffers, info, memory, stored
from .._core.objects import describe
from .._text import class_name, clip, error_needing_path
from .arrays import Gap, gap, is_float, is_number, number_gap, same_bits, same_plain_tensors
from .chunks import PIECE
from .dense import dense_pairs, has_remote_shards, is_sparse
from .result import Difference, Kind, first_unequal, unchecked
from .tolerance import Tolerance, Tolerances

NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def text_difference(left: Any, right: Any) -> Difference | None:
    """How two strings or two bytes objects differ."""
    if left == right:
        return None
    is_long = max(len(left), len(right)) > 30
    detail = f"first at position {first_unequal(left, right):,}" if is_long else ""
    return Difference((), "value", left, right, detail)


def _float_texts(left: complex, right: complex) -> tuple[str, str]:
    """Two floats in as few digits as show how far apart they are, so not as 17.5 and 17.4."""
    gap = abs(left - right)
    for digits in range(3, 18):
        texts = f"{left:.{digits}g}", f"{right:.{digits}g}"
        shown_gap = abs(complex(texts[0]) - complex(texts[1]))
        if not math.isfinite(gap) or abs(shown_gap - gap) <= gap / 4:
            break
    return texts


def _samples(found: Gap, shape: Sequence[int]) -> tuple[str, str]:
    """Each side's element where they differ most."""
    if isinstance(found.left, (float, complex)) and isinstance(found.right, (float, complex)):
        left, right = _float_texts(found.left, found.right)
    else:
        left = describe(found.left)
        right = describe(found.right)
    index: list[str] = []
    rest = found.position
    for size in reversed(shape):
        rest, position = divmod(rest, size)
        index.insert(0, str(position))
    place = f" at [{','.join(index)}]" if index else ""
    return clip(left, 40) + place, clip(right, 40)


def _gap_row(kind: Kind, left: Any, right: Any, found: Gap) -> Difference:
    return Difference(
        (),
        kind,
        left,
        right,
        count=found.number,
        largest=found.largest,
        relative=found.relative,
    )


def _shape_and_dtype(array: Any, other: Any) -> tuple[tuple[Any, ...], str]:
    """A file has only the numbers of a random key, so beside one a key counts as those."""
    if info.library(other) == "stored" and info.is_key(array):
        return buffers.raw_shape(array)[0], "uint32"
    return info.shape(array), info.dtype_name(array)


@dataclass
class Leaves:
    """The rules by which arrays and numbers are compared.

    Attributes:
        tolerances: The tolerance for each pair of dtypes.
        check_dtype: Whether numbers of two dtypes always differ.
        trusts_bits: Whether nothing more need be known of arrays that are the same in memory.
        progress: It is told how many elements have just been compared.
        on_gap: It is given the left value and the gap of all that is measured, equal or not.
    """

    tolerances: Tolerances
    check_dtype: bool = True
    trusts_bits: bool = True
    progress: Callable[[int], Any] = int
    on_gap: Callable[[Any, Gap], None] | None = None

    def same_stored(self, left: Any, right: Any) -> bool:
        """Whether two small stored arrays have the same bytes. May return False for equal ones."""
        if left.nbytes > PIECE or left.shape != right.shape or left.dtype != right.dtype:
            return False
        if stored.read_bytes(left) != stored.read_bytes(right):
            return False
        self.progress(math.prod(left.shape))
        return True

    def numbers(self, left: Any, right: Any) -> Difference | None:
        """How two numbers differ. Each is Python's own, or an array with no axes."""
        dtypes = []
        values = []
        for side in (left, right):
            is_array = info.library(side) is not None
            dtypes.append(info.dtype_name(side) if is_array else NUMBER_DTYPES[type(side)])
            values.append(side.item() if is_array else side)
        found = number_gap(values[0], values[1], self.tolerances(*dtypes))
        if self.on_gap is not None:
            self.on_gap(left, found)
        return _gap_row("value", left, right, found) if found.number else None

    def arrays(self, left: Any, right: Any) -> Difference | None:
        """How two arrays differ."""
        if self.trusts_bits and same_plain_tensors(left, right):
            self.progress(left.numel())
            return None
        shape, dtype = _shape_and_dtype(left, right)
        other_shape, other_dtype = _shape_and_dtype(right, left)
        if shape != other_shape:
            return Difference((), "shape", left, right)
        is_cast = dtype != other_dtype
        if info.library(left) == info.library(right):
            is_cast = is_cast or (self.check_dtype and left.dtype != right.dtype)
        has_values = memory.has_values(left) and memory.has_values(right)
        if is_cast and not (has_values and self._comparable(dtype, other_dtype)):
            return Difference((), "dtype", left, right)
        if not has_values:
            return unchecked(left, right, "no values")
        if info.library(left) == "stored" and stored.is_opaque(left):
            return self._bytes(left, right)
        tolerance = self.tolerances(dtype, other_dtype)
        if info.is_key(left) or info.is_key(right):
            tolerance = Tolerance()
        return self._values(left, right, tolerance, is_cast and self.check_dtype)

    def _comparable(self, dtype: str, other: str) -> bool:
        """Whether the values of arrays of two dtypes are worth comparing."""
        if self.check_dtype:
            return is_float(dtype) and is_float(other)
        is_text = dtype[:2] == other[:2] and dtype[:2] in ("<U", "|S")
        return is_text or (is_number(dtype) and is_number(other))

    def _bytes(self, left: Any, right: Any) -> Difference | None:
        """How two stored arrays differ whose dtype no library has."""
        numpy = importlib.import_module("numpy")
        sizes = [min(PIECE, left.nbytes - start) for start in range(0, left.nbytes, PIECE)]
        pieces = zip(stored.read_pieces(left, sizes), stored.read_pieces(right, sizes), strict=True)
        number = 0
        for a, b in pieces:
            number += int((numpy.frombuffer(a, "uint8") != numpy.frombuffer(b, "uint8")).sum())
        self.progress(info.elements(left))
        detail = f"{number:,} of {left.nbytes:,} bytes"
        return Difference((), "value", left, right, detail, number) if number else None

    def _gap(self, a: Any, b: Any, tolerance: Tolerance) -> Gap:
        """The gap between two dense arrays. A file is read only once."""
        is_in_memory = "stored" not in (info.library(a), info.library(b))
        try:
            if is_in_memory and self.trusts_bits and same_bits(a, b):
                self.progress(info.elements(a))
                return Gap()
            return gap(a, b, tolerance, self.progress)
        except RuntimeError as error:
            raise error_needing_path(
                f"This {class_name(a)} cannot be compared ({clip(str(error), 80)}). Convert it to "
                "a plain array, outside any transform."
            ) from error

    def _values(
        self, left: Any, right: Any, tolerance: Tolerance, is_cast: bool
    ) -> Difference | None:
        """How two arrays of one shape differ. If `is_cast`, their dtypes alone make a row."""
        total = Gap()
        pairs = dense_pairs(left, right)
        for number, (a, b) in enumerate(pairs):
            if info.shape(a) != info.shape(b):  # a part of a nested tensor
                texts = [f"part {number} is {info.shape_text(side)}" for side in (a, b)]
                return Difference((), "shape", left, right, _samples=(texts[0], texts[1]))
            total = total.plus(self._gap(a, b, tolerance))
        if self.on_gap is not None:
            self.on_gap(left, total)
        if is_cast:
            return replace(_gap_row("dtype", left, right, total), _size=info.elements(left))
        if not total.number:
            if has_remote_shards(left):
                return unchecked(left, right, "shards on other ranks: use .full_tensor()")
            return None
        # A position in a part of an array would mislead.
        is_whole = len(pairs) == 1 and info.shape(pairs[0][0]) == info.shape(left)
        has_positions = is_whole and not (is_sparse(left) or is_sparse(right))
        samples = _samples(total, info.shape(left) if has_positions else ())
        row = _gap_row("value", left, right, total)
        return replace(row, _size=info.elements(left), _samples=samples)
