"""How far apart the values of two dense arrays of one shape are."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from .._arrays import info, memory
from .chunks import cast, paired
from .tolerance import Tolerance, module_of

_INTEGER = re.compile(r"bool|u?int\d+")
_FLOAT = re.compile(r"b?(float|complex)\d+(_e[a-z\d]+)?")
_PACKED = re.compile(r"u?int[1-7]|bits.*|.*_x2")  # torch has no arithmetic for these
_EXACT = 2**52  # integers below this, and their differences, are exact as float64
_LOW_BITS = 2**32 - 1


class Gap(NamedTuple):
    """The elements that differ, the one that differs most, and the norms of the whole."""

    number: int = 0
    largest: float = 0.0  # infinite where no distance is defined, as between NaN and a number
    position: int = 0  # in row-major order
    left: Any = None
    right: Any = None
    distance: float = 0.0  # the norm of the difference, with what is within the tolerance
    norm: float = 0.0  # of the finite elements on the left

    def plus(self, other: "Gap", offset: int = 0) -> "Gap":
        """The gap over both sets of elements. `offset` is where the other's begin."""
        worst = self
        if other.number and (other.largest > self.largest or not self.number):
            worst = other._replace(position=other.position + offset)
        return worst._replace(
            number=self.number + other.number,
            distance=math.hypot(self.distance, other.distance),
            norm=math.hypot(self.norm, other.norm),
        )

    @property
    def relative(self) -> float:
        """The norm of the difference over the norm of the left side."""
        if not self.distance:
            return 0.0
        if not self.norm or self.distance == math.inf:
            return math.inf
        return self.distance / self.norm


class _Measured(NamedTuple):
    """Two pieces, element by element."""

    gaps: Any  # the distance at each element, which is zero where they count as equal
    distance: float
    norm: float = 0.0


def is_float(dtype: str) -> bool:
    """Whether a dtype's name is that of real or complex floats, one in each element."""
    return bool(_FLOAT.fullmatch(dtype))


def is_number(dtype: str) -> bool:
    """Whether a dtype's name is that of floats, integers or bools."""
    return is_float(dtype) or bool(_INTEGER.fullmatch(dtype))


def _is_packed(piece: Any) -> bool:
    return info.library(piece) == "torch" and bool(_PACKED.fullmatch(info.dtype_name(piece)))


def _has_numbers(piece: Any) -> bool:
    return is_number(info.dtype_name(piece)) and not _is_packed(piece)


def _bits(piece: Any, dtype: str) -> Any:
    """A piece as integers, which compare fastest and make NaN equal itself."""
    if info.library(piece) == "numpy":
        return sys.modules["numpy"].ascontiguousarray(piece).view("uint8").view(dtype)
    if piece.stride() != (1,) or piece.is_conj() or piece.is_neg():
        piece = piece.new_empty(piece.shape).copy_(piece)
    return piece.view(getattr(sys.modules["torch"], dtype))


def _same_bits(a: Any, b: Any) -> bool:
    """Whether two pieces are the same in memory. May return False for equal pieces."""
    if a.dtype != b.dtype or hasattr(a, "mask") or hasattr(b, "mask"):
        return False
    if info.library(a) == "numpy":
        if a.dtype.hasobject:
            return False
        dtype = "uint8" if a.nbytes % 8 else "int64"
        return bool((_bits(a, dtype) == _bits(b, dtype)).all())
    if memory.is_wrapper(a) or memory.is_wrapper(b):  # its storage may not hold its values
        return False
    starts = [piece.storage_offset() * piece.element_size() for piece in (a, b)]
    dtype = "uint8" if any(size % 8 for size in (a.nbytes, *starts)) else "int64"
    return bool(_bits(a, dtype).equal(_bits(b, dtype)))


def _distances(x: Any, y: Any) -> Any:
    """`abs(x - y)` with one new piece, since fresh memory costs more than the arithmetic."""
    gaps = x - y
    if "complex" in info.dtype_name(gaps):
        return abs(gaps)
    return module_of(gaps).abs(gaps, out=gaps)


def _sum_of_squares(piece: Any) -> float:
    if info.library(piece) == "numpy" and piece.itemsize > 4:
        # BLAS would wake its threads for each piece.
        return float(sys.modules["numpy"].einsum("i,i", piece, piece))
    return float(piece.dot(piece))


def _norm(piece: Any) -> float:
    """The Euclidean norm of a piece of real floats, also where their squares overflow or vanish."""
    squares = _sum_of_squares(piece)
    if 1e-20 < squares < math.inf:
        return math.sqrt(squares)
    largest = abs(piece).max()
    if not 0 < largest < math.inf:
        return 0.0 if largest == 0 else math.inf
    return float(largest) * math.sqrt(_sum_of_squares(piece / largest))


def _finite_norm(piece: Any) -> float:
    """The norm of a widened piece, less its NaNs and infinities."""
    if "complex" in info.dtype_name(piece):
        piece = abs(piece)
    norm = _norm(piece)
    if norm == math.inf:
        module = module_of(piece)
        return _norm(module.where(module.isfinite(piece), piece, 0))
    return norm


def _wide_dtype(*pieces: Any) -> str:
    """The smallest dtype with quick arithmetic that holds the numbers of these pieces."""
    names = [info.dtype_name(piece) for piece in pieces]
    is_complex = any("complex" in name for name in names)
    if any(getattr(piece.dtype, "char", "") in ("g", "G") for piece in pieces):
        return "clongdouble" if is_complex else "longdouble"
    if is_complex:
        return "complex128"
    for piece, name in zip(pieces, names, strict=True):
        if piece.dtype.itemsize > (4 if is_float(name) else 2):
            return "float64"
    return "float32"


def _halves(piece: Any) -> tuple[Any, Any]:
    """The high and the low 32 bits of each integer, both of which float64 holds exactly."""
    signed = cast(piece, "int64")
    high = signed >> 32
    if info.dtype_name(piece) == "uint64":
        high &= _LOW_BITS
    return cast(high, "float64"), cast(signed & _LOW_BITS, "float64")


def _measure_integers(a: Any, b: Any, tolerance: Tolerance) -> _Measured:
    dtype = _wide_dtype(a, b)
    x = cast(a, dtype)
    norm = _norm(x)
    gaps = _distances(x, cast(b, dtype))
    if norm >= _EXACT or float(gaps.max()) >= _EXACT:
        a_high, a_low = _halves(a)
        b_high, b_low = _halves(b)
        gaps = abs((a_high - b_high) * 2.0**32 + (a_low - b_low))
    distance = _norm(gaps)
    if tolerance.integer_atol:
        gaps *= gaps > tolerance.integer_atol
    return _Measured(gaps, distance, norm)


def _measure_floats(a: Any, b: Any, tolerance: Tolerance) -> _Measured:
    module = module_of(a)
    dtype = _wide_dtype(a, b)
    x = tolerance.rounded(cast(a, dtype))
    y = tolerance.rounded(cast(b, dtype))
    gaps = _distances(x, y)
    distance = _norm(gaps)
    if distance == math.inf:
        x, y = tolerance.without_shared(x, y)
        gaps = _distances(x, y)
        gaps = module.where(module.isfinite(gaps), gaps, math.inf)
        distance = _norm(gaps)
    if tolerance.rtol or tolerance.atol:
        exceeded = tolerance.exceeded(gaps, y)
        if distance == math.inf:
            gaps = module.where(exceeded | module.isinf(gaps), gaps, 0)
        else:
            gaps *= exceeded
    return _Measured(gaps, distance, _finite_norm(x))


def _measure_masked(a: Any, b: Any, tolerance: Tolerance) -> _Measured:
    numpy = sys.modules["numpy"]
    left_mask = numpy.ma.getmaskarray(a)
    right_mask = numpy.ma.getmaskarray(b)
    hidden = left_mask.view(bool).reshape(len(a), -1).all(1)  # a record has a flag for each field
    gaps = numpy.zeros(len(a))
    distance = norm = 0.0
    if not hidden.all():
        shown = [numpy.ma.getdata(piece)[~hidden] for piece in (a, b)]
        gaps[~hidden], distance, norm = _measure(shown[0], shown[1], tolerance)
    masks_differ = left_mask != right_mask
    gaps[masks_differ] = math.inf
    return _Measured(gaps, math.inf if masks_differ.any() else distance, norm)


def _measure_records(a: Any, b: Any, tolerance: Tolerance) -> _Measured:
    fields = [_measure(a[name].ravel(), b[name].ravel(), tolerance) for name in a.dtype.names]
    columns = [field.gaps.reshape(len(a), -1) for field in fields]
    return _Measured(
        sys.modules["numpy"].hstack(columns).max(1),
        math.hypot(*[field.distance for field in fields]),
        math.hypot(*[field.norm for field in fields]),
    )


def _measure(a: Any, b: Any, tolerance: Tolerance) -> _Measured:
    if hasattr(a, "mask") or hasattr(b, "mask"):
        return _measure_masked(a, b, tolerance)
    if getattr(a.dtype, "names", None):
        return _measure_records(a, b, tolerance)
    if _has_numbers(a) and _has_numbers(b):
        if is_float(info.dtype_name(a)) or is_float(info.dtype_name(b)):
            return _measure_floats(a, b, tolerance)
        return _measure_integers(a, b, tolerance)
    if info.library(a) == "torch":
        unequal = (_bits(a, "uint8") != _bits(b, "uint8")).reshape(len(a), -1).any(1)
    else:
        unequal = a != b
        if tolerance.equal_nan:
            unequal &= (a == a) | (b == b)
    gaps = module_of(a).where(unequal, math.inf, 0.0)
    return _Measured(gaps, float(gaps.max()))


def _element(piece: Any, index: int) -> Any:
    part = piece[index : index + 1]
    if _is_packed(piece):
        return bytes(_bits(part, "uint8").tolist())
    return part.item() if info.library(piece) == "torch" else part.tolist()[0]


def _piece_gap(a: Any, b: Any, tolerance: Tolerance) -> Gap:
    if tolerance.equal_nan and _same_bits(a, b):
        return Gap(norm=_finite_norm(cast(a, _wide_dtype(a))) if _has_numbers(a) else 0.0)
    gaps, distance, norm = _measure(a, b, tolerance)
    number = int(module_of(gaps).count_nonzero(gaps != 0))
    if not number:
        return Gap(distance=distance, norm=norm)
    index = int(gaps.argmax())
    left = _element(a, index)
    right = _element(b, index)
    largest = float(gaps[index])
    if _has_numbers(a) and type(left) is type(right) in (int, float):
        largest = tolerance.distance(left, right)  # which is not rounded to float32
    return Gap(number, largest, index, left, right, distance, norm)


def same_bits(left: Any, right: Any) -> bool:
    """Whether two dense arrays of one shape are the same in memory. It may stop early."""
    return all(_same_bits(a, b) for a, b in paired(left, right))


def same_plain_tensors(left: Any, right: Any) -> bool:
    """`same_bits` in one step, for contiguous CPU tensors. May return False for equal tensors."""
    for side in (left, right):
        if info.library(side) != "torch" or not memory.owned_address(side) or side.is_quantized:
            return False
    return left.shape == right.shape and _same_bits(left.ravel(), right.ravel())


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Silence NumPy's warnings, and keep this thread from taking subnormal numbers for zero."""
    with ExitStack() as stack:
        if "numpy" in sys.modules:
            stack.enter_context(sys.modules["numpy"].errstate(all="ignore"))
        if "torch" in sys.modules and sys.float_info.min / 2 == 0:
            sys.modules["torch"].set_flush_denormal(False)
            stack.callback(sys.modules["torch"].set_flush_denormal, True)
        yield


def gap(left: Any, right: Any, tolerance: Tolerance, progress: Callable[[int], Any]) -> Gap:
    """Compare two dense arrays in one pass. `progress` is told how many elements each piece had."""
    total = Gap()
    offset = 0
    for a, b in paired(left, right):
        total = total.plus(_piece_gap(a, b, tolerance), offset)
        offset += len(a)
        progress(len(a))
    return total


def number_gap(left: complex, right: complex, tolerance: Tolerance) -> Gap:
    """Compare two of Python's numbers."""
    largest = tolerance.distance(left, right)
    if isinstance(left, int) and isinstance(right, int):
        limit = tolerance.integer_atol
    else:
        limit = tolerance.limit(right)
    # An integer may be past the range of floats.
    distance = float(largest) if largest <= sys.float_info.max else math.inf
    norm = float(abs(left)) if abs(left) <= sys.float_info.max else 0.0
    if largest == 0 or (largest <= limit and largest != math.inf):
        return Gap(distance=distance, norm=norm)
    return Gap(1, largest, 0, left, right, distance, norm)
