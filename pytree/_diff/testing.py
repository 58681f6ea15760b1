"""The rules of `assert_close`, which are those of torch.testing.assert_close."""

import cmath
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._arrays import info, memory
from .._core.engine.children import FlattenedNode
from .._core.keys import MappingKey, positions
from .._core.objects import contents, is_array
from .._core.registry import LEAVES
from .arrays import exact_arithmetic, is_float
from .chunks import cast
from .leaves import NUMBER_DTYPES, Leaves
from .opaque import HERE
from .result import Difference
from .tolerance import Tolerance, check_tolerances, module_of
from .trees import Comparison, Found, Pair, other_type

# The rtol and the atol for each dtype. Any other is compared exactly.
_DEFAULTS = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "float128": (1e-7, 1e-7),
    "complex32": (1e-3, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
    "complex256": (1e-7, 1e-7),
}
_TEXT = (str, bytes, bytearray, memoryview, range)


@dataclass(frozen=True)
class _TorchTolerance(Tolerance):
    """torch.isclose rounds each step to the arrays' dtype, which decides near the limit."""

    precision: str | None = None

    def rounded(self, piece: Any) -> Any:
        if self.precision is None:
            return piece
        return cast(cast(piece, self.precision), info.dtype_name(piece))

    def exceeded(self, gaps: Any, right: Any) -> Any:
        atol = self.rounded(module_of(gaps).full_like(gaps[:1], self.atol))
        limit = self.rounded(atol + self.rounded(self.rtol * abs(right)))
        return self.rounded(gaps) > limit

    def without_shared(self, left: Any, right: Any) -> tuple[Any, Any]:
        """A complex number is NaN as a whole, if either part is."""
        module = module_of(left)
        shared = module.isinf(left) & (left == right)
        if self.equal_nan:
            shared |= module.isnan(left) & module.isnan(right)
        return module.where(shared, 0, left), module.where(shared, 0, right)

    def distance(self, left: complex, right: complex) -> float:
        both_nan = left != left and right != right and cmath.isnan(left)
        return 0.0 if both_nan and self.equal_nan else super().distance(left, right)


def _tolerance(
    rtol: float | None, atol: float | None, equal_nan: bool, left: str, right: str
) -> Tolerance:
    """The looser of the tolerances for two dtypes. Quantized tensors count as float32."""
    dtypes = ["float32" if name.startswith("q") else name for name in (left, right)]
    defaults = [_DEFAULTS.get(name, (0.0, 0.0)) for name in dtypes]
    if rtol is None:
        rtol = max(default for default, _ in defaults)
    if atol is None:
        atol = max(default for _, default in defaults)
    floats = {name for name in dtypes if is_float(name)}
    is_narrow = floats in ({"float16"}, {"bfloat16"}, {"float32"})
    precision = floats.pop() if is_narrow else None
    return _TorchTolerance(rtol, atol, integer_atol=0, equal_nan=equal_nan, precision=precision)


def _is_sequence(obj: Any) -> bool:
    return isinstance(obj, Sequence) and not isinstance(obj, _TEXT)


class _CloseComparison(Comparison):
    """A comparison of outputs, in which the classes of mappings and sequences do not count."""

    def flatten_one_level(self, obj: Any) -> FlattenedNode | None:
        if type(obj) in LEAVES:
            return None
        if isinstance(obj, Mapping):
            items = list(obj.items())
            keys: list[Any] = [MappingKey(key) for key, _ in items]
            return FlattenedNode((dict, len(items), None), keys, [value for _, value in items])
        if _is_sequence(obj):
            return FlattenedNode((list, len(obj), None), positions(len(obj)), list(obj))
        registered = super().flatten_one_level(obj)
        fields = contents(obj) if registered is None else None
        if fields is None:
            return registered
        return FlattenedNode((object, len(fields[0]), None), *fields)

    def compare_containers(self, pair: Pair, a: FlattenedNode, b: FlattenedNode) -> Found:
        kind, _, _ = a.node
        other_kind, _, _ = b.node
        is_record = kind is object
        if kind is not other_kind or (is_record and type(pair.left) is not type(pair.right)):
            return [(HERE, other_type(pair.left, pair.right))]
        if kind not in (dict, list, object):
            return super().compare_containers(pair, a, b)
        if type(pair.left) is type(pair.right) and hasattr(pair.left, "_fields"):
            named = super().flatten_one_level(pair.left)  # a namedtuple's fields make better paths
            if named is not None and len(named.keys) == len(b.keys):
                return self.children(pair, named, b._replace(keys=named.keys))
        return self.children(pair, a, b)

    def _is_number(self, value: Any) -> bool:
        """Whether a value can be compared with one of Python's numbers."""
        if type(value) in NUMBER_DTYPES:
            return True
        if not hasattr(value, "item") or not info.library(value) or info.shape(value) != ():
            return False
        if self.check_library and not info.is_numpy_scalar(value):
            return False
        return memory.has_values(value) and type(value.item()) in NUMBER_DTYPES

    def compare_leaves(self, pair: Pair) -> Found:
        left, right, _ = pair
        has_plain_number = type(left) in NUMBER_DTYPES or type(right) in NUMBER_DTYPES
        if not (has_plain_number and self._is_number(left) and self._is_number(right)):
            return super().compare_leaves(pair)
        kinds = {type(side.item() if info.library(side) else side) for side in (left, right)}
        if self.leaves.check_dtype and len(kinds) > 1:
            return [(HERE, other_type(left, right))]
        return [(HERE, self.leaves.numbers(left, right))]

    def compare_arrays(self, pair: Pair) -> Found:
        left, right, _ = pair
        found = super().compare_arrays(pair)
        are_tensors = info.library(left) == info.library(right) == "torch"
        if are_tensors and self.check_library and not any(row for _, row in found):
            for ours, theirs in ((left.device, right.device), (left.layout, right.layout)):
                if ours != theirs:
                    return [(HERE, Difference((), "type", left, right, f"{ours} vs {theirs}"))]
        return found

    def tensor_attributes(self, pair: Pair) -> Found:
        return []


class _ChangeComparison(_CloseComparison):
    """A comparison with a later state, in which what is still the same object has not changed."""

    def _pair(self, left: Any, right: Any, by_state: bool) -> Pair | None:
        return None if left is right else Pair(left, right, by_state)


def first_change(before: Any, after: Any) -> Difference | None:
    """An array that has changed by more than rounding or a conversion, if one can be found."""
    tolerances = functools.partial(_tolerance, None, None, True)
    comparison = _ChangeComparison(Leaves(tolerances, check_dtype=False), None, check_library=False)
    with exact_arithmetic():
        rows = comparison._differences(Pair(before, after, by_state=True))
        changes = (row for row in rows if row.kind != "unchecked" and is_array(row.left))
        return next(changes, None)


def failure_message(
    actual: Any,
    expected: Any,
    rtol: float | None,
    atol: float | None,
    equal_nan: bool,
    check_dtype: bool,
    check_library: bool,
) -> str:
    """What `assert_close` says, which is empty if the trees are close."""
    check_tolerances(rtol, atol)
    tolerances = functools.cache(functools.partial(_tolerance, rtol, atol, equal_nan))
    leaves = Leaves(tolerances, check_dtype, trusts_bits=False)
    diff = _CloseComparison(leaves, None, check_library).run(actual, expected, by_state=True)
    if not diff:
        return ""
    table = diff._table(("actual", "expected"), see_all="pytree.tree_diff returns every row")
    used: dict[str, None] = {}
    for row in diff:
        if row.kind == "value" and info.library(row.left) and info.library(row.right):
            dtype = info.dtype_name(row.left)
            tolerance = tolerances(dtype, info.dtype_name(row.right))
            if is_float(dtype):
                used[f"rtol={tolerance.rtol:g} and atol={tolerance.atol:g} for {dtype}"] = None
    limits = f", with {'; '.join(used)}" if used else ""
    return f"The trees are not close{limits}.\n{table.text()}"
