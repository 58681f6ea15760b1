"""When two numbers count as equal."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._arrays import info


def module_of(piece: Any) -> Any:
    """NumPy or torch, whichever a piece belongs to."""
    return sys.modules[info.library(piece) or ""]


@dataclass(frozen=True)
class Tolerance:
    """How far apart numbers may be. Integers have a limit of their own, and no relative one."""

    rtol: float = 0
    atol: float = 0
    integer_atol: float = 0
    equal_nan: bool = True

    def limit(self, right: Any) -> Any:
        """The largest distance from a float that counts as none."""
        return self.atol + self.rtol * abs(right) if self.rtol else self.atol

    def exceeded(self, gaps: Any, right: Any) -> Any:
        """Which of the distances from a piece of floats are too large."""
        if self.atol and not self.rtol and info.library(gaps) == "numpy":
            # A bare number would be rounded to float32.
            return gaps > module_of(gaps).array([self.atol])
        return gaps > self.limit(right)

    def rounded(self, piece: Any) -> Any:
        """A widened piece, at the precision in which it is compared."""
        return piece

    def without_shared(self, left: Any, right: Any) -> tuple[Any, Any]:
        """Two pieces of floats, with zeros for the NaNs and infinities that match."""
        module = module_of(left)
        if "complex" in info.dtype_name(left):
            real = self.without_shared(left.real, right.real)
            imaginary = self.without_shared(left.imag, right.imag)
            return real[0] + 1j * imaginary[0], real[1] + 1j * imaginary[1]
        shared = module.isinf(left) & (left == right)
        if self.equal_nan:
            shared |= module.isnan(left) & module.isnan(right)
        return module.where(shared, 0, left), module.where(shared, 0, right)

    def distance(self, left: complex, right: complex) -> float:
        """How far apart two of Python's numbers are. It is infinite beside a lone NaN."""
        steps = []
        for a, b in ((left.real, right.real), (left.imag, right.imag)):
            both_nan = a != a and b != b
            is_same = a == b or (both_nan and self.equal_nan)
            steps.append(0 if is_same else abs(a - b))
        real, imaginary = steps
        gap = math.hypot(real, imaginary) if imaginary else real
        return gap if gap == gap else math.inf


# The tolerance for arrays of two dtypes, which are given by name.
Tolerances: TypeAlias = Callable[[str, str], Tolerance]


def check_tolerances(rtol: float | None, atol: float | None) -> None:
    """Refuse a tolerance that is negative or NaN."""
    if not all(value is None or value >= 0 for value in (rtol, atol)):
        raise ValueError(f"Tolerances cannot be negative, but rtol={rtol} and atol={atol}.")


def fixed_tolerances(rtol: float, atol: float) -> Tolerances:
    """The same tolerance for every dtype but bool."""
    check_tolerances(rtol, atol)
    exact = Tolerance()
    given = Tolerance(rtol, atol, integer_atol=atol)
    return lambda left, right: exact if "bool" in (left, right) else given
