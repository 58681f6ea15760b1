"""What counts as equal: the options of one comparison, and the tolerance for each dtype."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._core.nodes import IsLeaf

# The rtol and the atol of torch.testing.assert_close. Any other dtype has none.
_DEFAULTS = {
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(["float16", "complex32"], (1e-3, 1e-5)),
    **dict.fromkeys(["float32", "complex64"], (1.3e-6, 1e-5)),
    **dict.fromkeys(["float64", "float128", "complex128", "complex256"], (1e-7, 1e-7)),
}


@functools.lru_cache(256)
def is_float(dtype: str) -> bool:
    """Whether a dtype's name is that of real or complex floats, one in each element."""
    return bool(re.fullmatch(r"b?(float|complex)\d+(_e[a-z\d]+)?", dtype))


@functools.lru_cache(256)
def is_number(dtype: str) -> bool:
    """Whether a dtype's name is that of floats, integers or bools."""
    return is_float(dtype) or bool(re.fullmatch(r"bool|u?int\d+", dtype))


class Tolerance(NamedTuple):
    """How far apart two numbers may be. NaN matches NaN if `equal_nan`."""

    rtol: float = 0
    atol: float = 0
    equal_nan: bool = True
    like_torch: bool = False  # round as torch.isclose does, and take a complex NaN as a whole


@dataclass(frozen=True)
class Rules:
    """The arguments of `tree_diff` or of `assert_close`.

    Attributes:
        like_torch: Whether these are the rules of `assert_close`, by which a tolerance of None goes
            by dtype, and the classes of mappings and sequences do not count.
        progress: It is given each array on the left that has been compared.
    """

    rtol: float | None = 0
    atol: float | None = 0
    equal_nan: bool = True
    check_dtype: bool = True
    check_library: bool = True
    is_leaf: IsLeaf = None
    like_torch: bool = False
    progress: Callable[[Any], Any] = id

    def __post_init__(self) -> None:
        if not all(value is None or value >= 0 for value in (self.rtol, self.atol)):
            given = f"rtol={self.rtol} and atol={self.atol}"
            raise ValueError(f"Tolerances cannot be negative, but {given}.")

    def tolerance(self, *dtypes: str) -> Tolerance:
        """The loosest tolerance of these dtypes. Quantized tensors count as float32."""
        names = ["float32" if name.startswith("q") else name for name in dtypes]
        default_rtol, default_atol = max([_DEFAULTS.get(name, (0, 0)) for name in names])
        rtol = default_rtol if self.rtol is None else self.rtol
        atol = default_atol if self.atol is None else self.atol
        if not any(map(is_float, names)):
            rtol = 0
            atol = 0 if "bool" in names else atol
        return Tolerance(rtol, atol, self.equal_nan, self.like_torch)
