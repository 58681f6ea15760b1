"""How far apart two numbers, or two dense arrays of one shape, are."""

import functools
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from .._arrays import info
from .chunks import paired_chunks
from .rules import Tolerance, is_float, is_number


@dataclass(slots=True)
class ErrorStats:
    """What comparing some elements found. The worst is an unequal one, if there is any."""

    size: int = 0
    count: int = 0  # of those that are further apart than the tolerance allows
    largest: float = 0.0  # infinite where no distance is defined, as between NaN and a number
    distance: float = 0.0  # the norm of the difference, with what is within the tolerance
    norm: float = 0.0  # of the finite elements on the left
    position: int = 0  # of the worst element, in row-major order
    worst: tuple[Any, Any] = (None, None)

    def add(self, other: "ErrorStats") -> None:
        """Take in the elements that follow these."""
        if (other.count > 0, other.largest) > (self.count > 0, self.largest):
            self.largest = other.largest
            self.position = self.size + other.position
            self.worst = other.worst
        self.size += other.size
        self.count += other.count
        self.distance = math.hypot(self.distance, other.distance)
        self.norm = math.hypot(self.norm, other.norm)

    @property
    def relative(self) -> float:
        """The norm of the difference over the norm of the left side."""
        if not self.distance:
            return 0.0
        return self.distance / self.norm if self.norm and self.distance < math.inf else math.inf


def magnitude(number: complex) -> float:
    """`abs` as a float. It is infinite for NaN, and past the range of floats."""
    try:
        return float(abs(number)) if number == number else math.inf
    except OverflowError:
        return math.inf


def _distance(left: complex, right: complex, tolerance: Tolerance) -> float:
    """How far apart two of Python's numbers are. That of two integers is exact."""
    if type(left) is complex or type(right) is complex:
        if tolerance.like_torch and tolerance.equal_nan and left != left and right != right:
            return 0.0
        real = _distance(left.real, right.real, tolerance)
        return math.hypot(real, _distance(left.imag, right.imag, tolerance))
    if left == right or (tolerance.equal_nan and left != left and right != right):
        return 0
    if isinstance(left, int) and isinstance(right, int):
        return abs(left - right)
    is_finite = max(magnitude(left), magnitude(right)) < math.inf
    return magnitude(left - right) if is_finite else math.inf


def number_stats(left: complex, right: complex, tolerance: Tolerance) -> ErrorStats:
    """Compare two of Python's numbers."""
    largest = _distance(left, right, tolerance)
    limit = tolerance.atol + (tolerance.rtol and tolerance.rtol * magnitude(right))
    is_unequal = largest > limit or largest == math.inf
    norm = magnitude(left) if magnitude(left) < math.inf else 0.0
    return ErrorStats(1, int(is_unequal), largest, magnitude(largest), norm, 0, (left, right))


def _module(chunk: Any) -> Any:
    """NumPy or torch, whichever a chunk belongs to."""
    return sys.modules[info.library(chunk) or ""]


@functools.cache
def _every_value(dtype: Any) -> Any:
    """A small NumPy dtype's values as float32, in the order of their bits."""
    bits = sys.modules["numpy"].arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    return bits.view(dtype).astype("float32")


def _cast(chunk: Any, dtype: str) -> Any:
    """A chunk in the dtype of that name, which may be the chunk itself."""
    if info.library(chunk) == "torch":
        return chunk.to(getattr(sys.modules["torch"], dtype))
    if info.dtype_name(chunk).startswith(("float16", "float8")):
        # NumPy converts these one at a time. A table takes less than half as long.
        chunk = _every_value(chunk.dtype).take(chunk.view(f"u{chunk.itemsize}"), mode="wrap")
    return chunk.astype(dtype, copy=False)


@functools.lru_cache(256)
def _wide_dtype(*names: str) -> str:
    """The smallest dtype with quick arithmetic that holds the numbers of these dtypes."""
    is_complex = any("complex" in name for name in names)
    if {"float96", "float128", "complex192", "complex256"} & {*names}:
        return "clongdouble" if is_complex else "longdouble"
    if is_complex:
        return "complex128"
    return "float64" if any(name.endswith(("64", "int32")) for name in names) else "float32"


def _sum_of_squares(chunk: Any) -> float:
    if info.library(chunk) == "numpy" and chunk.itemsize > 4:
        # For doubles, BLAS would wake its threads for each chunk.
        return float(sys.modules["numpy"].einsum("i,i", chunk, chunk))
    return float(chunk.dot(chunk))


def _norm(chunk: Any) -> float:
    """The norm of a chunk of floats, also where their squares overflow or vanish."""
    if "complex" in info.dtype_name(chunk):
        chunk = abs(chunk)
    squares = _sum_of_squares(chunk)
    if 1e-20 < squares < math.inf:
        return math.sqrt(squares)
    largest = abs(chunk).max()
    if not 0 < largest < math.inf:
        return 0.0 if largest == 0 else math.inf
    return float(largest) * math.sqrt(_sum_of_squares(chunk / largest))


def _gaps(x: Any, y: Any) -> Any:
    """`abs(x - y)` in one new chunk, since fresh memory costs more than the arithmetic."""
    gaps = x - y
    return abs(gaps) if "complex" in info.dtype_name(gaps) else _module(gaps).abs(gaps, out=gaps)


def _nonfinite_gaps(x: Any, y: Any, tolerance: Tolerance) -> Any:
    """`_gaps`, but zero where NaNs or infinities match, and infinite where they do not."""
    xp = _module(x)
    if "complex" in info.dtype_name(x) and not tolerance.like_torch:
        real = _nonfinite_gaps(x.real, y.real, tolerance)
        return xp.hypot(real, _nonfinite_gaps(x.imag, y.imag, tolerance))
    gaps = _gaps(x, y)
    gaps[xp.isnan(gaps)] = math.inf
    gaps[x == y] = 0
    if tolerance.equal_nan:
        gaps[xp.isnan(x) & xp.isnan(y)] = 0
    return gaps


def _rounded(chunk: Any, precision: str | None) -> Any:
    return _cast(_cast(chunk, precision), info.dtype_name(chunk)) if precision else chunk


def _too_far(gaps: Any, y: Any, tolerance: Tolerance, precision: str | None) -> Any:
    """Which finite gaps exceed the tolerance."""
    if not tolerance.rtol and not tolerance.atol:
        return gaps != 0
    # As an array, since a bare number would be rounded to float32.
    atol = _module(gaps).full_like(_cast(gaps[:1], "float64"), tolerance.atol)
    limit = _rounded(atol, precision)
    if tolerance.rtol:
        limit = _rounded(limit + _rounded(tolerance.rtol * abs(y), precision), precision)
    return _rounded(gaps, precision) > limit


def _chunk_stats(a: Any, b: Any, tolerance: Tolerance) -> ErrorStats:
    names = info.dtype_name(a), info.dtype_name(b)
    if not all(map(is_number, names)):
        unequal = (a != b) & ((a == a) | (b == b)) if tolerance.equal_nan else a != b
        count = int(unequal.sum())
        index = int(unequal.argmax())
        gap = math.inf if count else 0.0
        return ErrorStats(len(a), count, gap, gap, 0.0, index, (a.item(index), b.item(index)))
    xp = _module(a)
    # torch.isclose rounds each step to the arrays' dtype, which decides near the limit.
    floats = set(filter(is_float, names))
    is_rounded = tolerance.like_torch and floats in ({"float16"}, {"bfloat16"}, {"float32"})
    precision = min(floats) if is_rounded else None
    wide = _wide_dtype(*names)
    x = _cast(_cast(a, precision or wide), wide)
    y = _cast(_cast(b, precision or wide), wide)
    gaps = _gaps(x, y)
    norm = _norm(x)
    if not floats and norm >= 2**52:
        # float64 has rounded these integers. Their difference is exact, unless it wraps around.
        exact = abs(_cast(a, "int64") - _cast(b, "int64"))
        gaps = xp.where(gaps < 2**62, _cast(exact, wide), gaps)
    distance = _norm(gaps)
    if distance == math.inf:
        gaps = _nonfinite_gaps(x, y, tolerance)
        distance = _norm(gaps)
        norm = _norm(xp.where(xp.isfinite(x), x, 0))
    if not distance:
        return ErrorStats(len(a), norm=norm)
    unequal = _too_far(gaps, y, tolerance, precision)
    if distance == math.inf:
        unequal |= xp.isinf(gaps)
    count = int(xp.count_nonzero(unequal))
    index = int(gaps.argmax())
    if count and not unequal[index]:
        index = int(xp.where(unequal, gaps, 0).argmax())
    worst = a[index].item(), b[index].item()
    # Python's arithmetic is not rounded to float32, but it has no long double.
    largest = float(gaps[index]) if "long" in wide else _distance(*worst, tolerance)
    return ErrorStats(len(a), count, largest, distance, norm, index, worst)


@functools.cache
def _keep_freed_chunks() -> None:
    """Free one large block, which is never touched.

    Until then, glibc returns each chunk's memory to the system, and taking it back costs more
    than the arithmetic.
    """
    bytes(2**23)


def array_stats(left: Any, right: Any, tolerance: Tolerance) -> ErrorStats:
    """Compare two dense arrays of one shape."""
    _keep_freed_chunks()
    total = ErrorStats()
    for a, b in paired_chunks(left, right):
        total.add(_chunk_stats(a, b, tolerance))
    return total


def _same_bits(a: Any, b: Any) -> bool:
    if a.dtype != b.dtype:
        return False
    if info.library(a) == "torch":
        return bool((a == b).all())
    if a.dtype.hasobject:
        return False
    unit = "uint8" if a.nbytes % 8 else "int64"
    return bool((a.view("uint8").view(unit) == b.view("uint8").view(unit)).all())


def identical(left: Any, right: Any) -> bool:
    """Whether two dense arrays are the same, with no arithmetic. It may miss equal ones."""
    return all(_same_bits(a, b) for a, b in paired_chunks(left, right))


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Silence NumPy's warnings, and keep this thread from taking subnormal numbers for zero."""
    with ExitStack() as stack:
        if sys.modules.get("numpy"):
            stack.enter_context(sys.modules["numpy"].errstate(all="ignore"))
        if sys.modules.get("torch") and sys.float_info.min / 2 == 0:
            sys.modules["torch"].set_flush_denormal(False)
            stack.callback(sys.modules["torch"].set_flush_denormal, True)
        yield
