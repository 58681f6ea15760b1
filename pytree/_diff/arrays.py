"""How far apart the values of two arrays are. They have one shape, and one dtype or two floats."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from .._arrays import info, memory
from .chunks import paired, to_numpy

_NUMBER = re.compile(r"u?int\d+|b?(float|complex)\d+(_e\w+)?")
_PACKED = re.compile(r"u?int[1-7]|bits.*|.*_x2")  # torch has no arithmetic for these
_EXACT = 2**52  # integers below this, and their differences, are exact as float64


class Gap(NamedTuple):
    """The elements that differ, and the one that differs most."""

    number: int = 0
    largest: float = 0.0  # infinite where no distance is defined, as between NaN and a number
    position: int = 0  # in row-major order
    left: Any = None
    right: Any = None

    def plus(self, other: "Gap", offset: int = 0) -> "Gap":
        """The gap over both sets of elements. `offset` is where the other's begin."""
        is_worse = other.largest > self.largest or not self.number
        _, largest, position, left, right = other if is_worse else self
        return Gap(self.number + other.number, largest, position + offset * is_worse, left, right)


class Tolerance(NamedTuple):
    """How far apart numbers may be."""

    rtol: float = 0
    atol: float = 0

    def limit(self, right: Any) -> Any:
        """The largest distance from `right` that counts as none."""
        return self.atol + self.rtol * abs(right) if self.rtol else self.atol

    def between(self, left: Any, right: Any) -> Gap:
        """The gap between two of Python's numbers."""
        pairs = (left.real, right.real), (left.imag, right.imag)
        steps = [0 if a == b or (a != a and b != b) else abs(a - b) for a, b in pairs]
        gap = math.hypot(*steps) if steps[1] else steps[0]
        if gap != gap or gap == math.inf:
            return Gap(1, math.inf, 0, left, right)
        try:
            close = gap <= self.atol or gap <= self.limit(right)
        except OverflowError:  # an integer past the range of floats
            close = False
        return Gap() if close else Gap(1, gap, 0, left, right)


def _bits(piece: Any, wide: bool) -> Any:
    """A piece as integers, which compare fastest and make NaN equal itself."""
    name = "int64" if wide else "uint8"
    if info.library(piece) == "numpy":
        return sys.modules["numpy"].ascontiguousarray(piece).view("uint8").view(name)
    if piece.stride() != (1,) or piece.is_conj() or piece.is_neg():
        piece = piece.new_empty(piece.shape).copy_(piece)
    return piece.view(getattr(sys.modules["torch"], name))


def _identical(a: Any, b: Any) -> bool:
    library = info.library(a)
    if a.dtype != b.dtype or hasattr(a, "mask") or hasattr(b, "mask"):
        return False
    if library == "torch":
        if memory.is_wrapper(a) or memory.is_wrapper(b):  # whose bits are its own affair
            return False
        wide = not (a.nbytes | (a.storage_offset() | b.storage_offset()) * a.element_size()) % 8
        return bool(_bits(a, wide).equal(_bits(b, wide)))
    if library == "numpy" and not a.dtype.hasobject:
        a, b = _bits(a, not a.nbytes % 8), _bits(b, not b.nbytes % 8)
    return bool((a == b).all())


def _as_float32(piece: Any) -> Any:
    """A NumPy piece of small floats, widened several times faster than by `astype`."""
    name = info.dtype_name(piece)
    if piece.itemsize == 1:
        values = sys.modules["numpy"].arange(256, dtype="u1").view(piece.dtype).astype("f4")
        return values.take(piece.view("u1"))
    if name != "bfloat16" and (piece.view("u2") & 0x7C00).max() == 0x7C00:  # infinite, or NaN
        return piece.astype("f4")
    bits = piece.view("i2").astype("i4")
    bits <<= 16 if name == "bfloat16" else 13
    if name == "bfloat16":
        return bits.view("f4")
    bits &= ~0x7000_0000  # the copies of the sign, which now lie in the exponent
    wide = bits.view("f4")
    wide *= 2.0**112  # the two exponents' biases differ by this
    return wide


def _widened(piece: Any, name: str) -> Any:
    if info.library(piece) == "torch":
        return piece.to(getattr(sys.modules["torch"], name))
    if piece.itemsize <= 2 and piece.dtype.isnative:
        piece = _as_float32(piece)
    return piece if piece.dtype.char in "gG" else piece.astype(name, copy=False)


def _integer_gaps(a: Any, b: Any, tolerance: Tolerance) -> Any:
    """Exact at any size, which a float would not be: the subtraction wraps to the right value."""
    numpy = sys.modules["numpy"]
    gaps = (numpy.maximum(a, b) - numpy.minimum(a, b)).view(f"u{a.itemsize}")
    if tolerance.rtol:
        return gaps * (gaps > tolerance.limit(b.astype("float64")))
    limit = int(min(tolerance.atol, 2 ** (8 * a.itemsize) - 1))
    return gaps * (gaps > limit) if limit else gaps


def _number_gaps(a: Any, b: Any, tolerance: Tolerance) -> Any:
    name, module = info.dtype_name(a), sys.modules[info.library(a) or ""]
    if getattr(a.dtype, "kind", "") in ("i", "u"):
        return _integer_gaps(a, b, tolerance)
    is_complex, size = "complex" in name, max(a.dtype.itemsize, b.dtype.itemsize)
    # In float32, a difference is zero only between equals, but it is rounded.
    narrow = size <= (2 if "int" in name else 4)
    x, y = (
        _widened(p, "complex128" if is_complex else "float32" if narrow else "float64")
        for p in (a, b)
    )
    if "int64" in name and max(abs(x).max(), abs(y).max()) >= _EXACT:
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        exact = [float(abs(p - q) * (abs(p - q) > tolerance.limit(q))) for p, q in pairs]
        return x.new_tensor(exact)
    gaps = x - y
    gaps = abs(gaps) if is_complex else module.abs(gaps, out=gaps)
    if math.isfinite(gaps.max()):
        if any(tolerance):
            # As an array, since a bare number would be rounded to float32.
            is_fixed = info.library(a) == "numpy" and not tolerance.rtol
            gaps *= gaps > (module.array([tolerance.atol]) if is_fixed else tolerance.limit(y))
        return gaps
    steps = [(x.real, y.real), (x.imag, y.imag)] if is_complex else [(x, y)]
    steps = [module.where((p == q) | ((p != p) & (q != q)), 0, abs(p - q)) for p, q in steps]
    gaps = module.hypot(*steps) if is_complex else steps[0]
    limit = tolerance.limit(module.where(module.isfinite(y), y, 0))
    return module.where(module.isfinite(gaps), gaps * (gaps > limit), math.inf)


def _gaps(a: Any, b: Any, tolerance: Tolerance) -> Any:
    """The distance at each element of two pieces, which is zero where they count as equal."""
    library = info.library(a) or ""
    module, name = sys.modules[library], info.dtype_name(a)
    if hasattr(a, "mask") or hasattr(b, "mask"):
        gaps = _gaps(module.ma.getdata(a), module.ma.getdata(b), tolerance)
        masks = [module.ma.getmaskarray(side) for side in (a, b)]
        hidden = masks[0].view(bool).reshape(len(a), -1).all(1)  # a record has a flag per field
        return module.where(masks[0] != masks[1], math.inf, module.where(hidden, 0, gaps))
    if fields := getattr(a.dtype, "names", None):
        each = [_gaps(a[field].ravel(), b[field].ravel(), tolerance) for field in fields]
        return module.hstack([gaps.reshape(len(a), -1) for gaps in each]).max(1)
    if _NUMBER.fullmatch(name) and not (library == "torch" and _PACKED.fullmatch(name)):
        return _number_gaps(a, b, tolerance)
    if library == "torch":
        unequal = (_bits(a, False) != _bits(b, False)).reshape(len(a), -1).any(1)
    else:
        unequal = (a != b) & ((a == a) | (b == b))
    return module.where(unequal, math.inf, 0.0)


def _sample(piece: Any, index: int) -> Any:
    part = piece[index : index + 1]
    if info.library(piece) == "torch" and _PACKED.fullmatch(info.dtype_name(piece)):
        return bytes(_bits(part, False).tolist())
    return part.item() if info.library(piece) == "torch" else part.tolist()[0]


def _piece_gap(a: Any, b: Any, tolerance: Tolerance) -> Gap:
    if _identical(a, b):
        return Gap()
    if info.library(a) == "jax":  # which has no float64 unless it is told to
        a, b = to_numpy(a), to_numpy(b)
    gaps = _gaps(a, b, tolerance)
    number = int(sys.modules[info.library(gaps) or ""].count_nonzero(gaps != 0))
    if not number:
        return Gap()
    index = int(gaps.argmax())
    left, right = _sample(a, index), _sample(b, index)
    is_plain = type(left) is type(right) in (int, float) and _NUMBER.fullmatch(info.dtype_name(a))
    largest = Tolerance().between(left, right).largest if is_plain else float(gaps[index])
    return Gap(number, largest, index, left, right)


def plainly_equal(left: Any, right: Any) -> bool:
    """Whether two plain tensors have the very same bits, in one step. False says nothing."""
    for side in (left, right):
        if info.library(side) != "torch" or not memory.owned_address(side) or side.is_quantized:
            return False
    return left.shape == right.shape and _identical(left.ravel(), right.ravel())


def gap(left: Any, right: Any, tolerance: Tolerance, progress: Callable[[int], Any]) -> Gap:
    """Compare two dense arrays. `progress` is told how many elements each piece had."""
    total, offset = Gap(), 0
    numpy = sys.modules.get("numpy")
    with numpy.errstate(all="ignore") if numpy else nullcontext():
        for a, b in paired(left, right) if info.elements(left) else ():
            total = total.plus(_piece_gap(a, b, tolerance), offset)
            offset += len(a)
            progress(len(a))
    return total


def checked_tolerance(rtol: float, atol: float) -> Tolerance:
    """Two tolerances, neither of which is negative or NaN."""
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"Tolerances cannot be negative, but rtol={rtol} and atol={atol}.")
    return Tolerance(rtol, atol)
