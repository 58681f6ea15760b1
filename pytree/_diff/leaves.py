"""The row for two leaves that have no parts: arrays, numbers and text."""

import math
import sys
from typing import Any

from .._arrays import info, memory, stored
from .._text import SCALARS, class_name, printable
from .chunks import CHUNK
from .layouts import dense_pair, is_sparse
from .objects import is_compound
from .result import Difference, measured, worst_elements
from .rules import Rules, Tolerance, is_float, is_number
from .stats import ErrorStats, array_stats, exact_arithmetic, identical, number_stats

NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def type_row(left: Any, right: Any) -> Difference:
    """The row for two values of different classes."""
    names = [class_name(left), class_name(right)]
    if names[0] == names[1]:
        names = [f"{type(left).__module__}.{names[0]}", f"{type(right).__module__}.{names[1]}"]
    detail = "two classes of one name" if names[0] == names[1] else printable(" vs ".join(names))
    return Difference((), "type", left, right, detail)


def _as_number(value: Any, rules: Rules) -> Any:
    """One of Python's numbers for a scalar array, where `assert_close` takes it for one."""
    if not (rules.like_torch and info.library(value) and hasattr(value, "item")):
        return value
    may_mix = info.is_numpy_scalar(value) or not rules.check_library
    return value.item() if may_mix and not info.shape(value) and info.has_values(value) else value


def number_row(left: Any, right: Any, rules: Rules) -> Difference | None:
    """How two values differ, of which at least one is a number of Python's."""
    a = _as_number(left, rules)
    b = _as_number(right, rules)
    are_numbers = type(a) in NUMBER_DTYPES and type(b) in NUMBER_DTYPES
    if not are_numbers or (rules.check_dtype and type(a) is not type(b)):
        return type_row(left, right)
    if type(a) is type(b) is bool:
        return None if a == b else Difference((), "value", left, right)
    dtypes = [NUMBER_DTYPES.get(type(side)) or info.dtype_name(side) for side in (left, right)]
    stats = number_stats(a, b, rules.tolerance(*dtypes))
    return measured("value", left, right, stats) if stats.count else None


def is_plain_tensor(value: Any) -> bool:
    """Whether a value is a Tensor or a Parameter, and not of a subclass."""
    return type(value) in memory.plain_tensors()


def plainly_equal(left: Any, right: Any, rules: Rules) -> bool:
    """Whether two values are equal scalars, or small stored arrays with the same bytes."""
    if type(left) is not type(right):
        return False
    if type(left) is not stored.StoredArray:
        return type(left) in SCALARS and left == right
    is_alike = left.shape == right.shape and left.dtype == right.dtype
    is_small = is_alike and rules.equal_nan and left.nbytes <= CHUNK
    if is_equal := is_small and stored.read_bytes(left) == stored.read_bytes(right):
        rules.progress(left)
    return is_equal


def _small_tensors_equal(left: Any, right: Any, rules: Rules) -> bool:
    """Whether one of torch's own calls finds two small tensors equal. It may miss equal ones."""
    if not (is_plain_tensor(left) and is_plain_tensor(right)) or left.dtype != right.dtype:
        return False
    info.refuse_freed(left)
    info.refuse_freed(right)
    try:
        if left.numel() > CHUNK or left.shape != right.shape or left.device != right.device:
            return False
        if not (rules.like_torch and left.is_floating_point()):
            return bool(left.equal(right))
        rtol, atol, equal_nan, _ = rules.tolerance(info.dtype_name(left))
        return bool(left.equal(right) or left.allclose(right, rtol, atol, equal_nan))
    except RuntimeError:  # torch has no such kernel for a sparse or a meta tensor, among others
        return False


def _shape_and_dtype(array: Any, other: Any) -> tuple[tuple[Any, ...], str]:
    """A file has only the numbers of a random key, so beside one a key counts as those."""
    if info.library(other) == "stored" and info.library(array) == "jax" and info.is_key(array):
        array = sys.modules["jax"].random.key_data(array)
    return info.shape(array), info.dtype_name(array)


def _equal_values_row(left: Any, right: Any, rules: Rules) -> Difference | None:
    """What else may set apart two arrays whose values are equal in this process."""
    if info.is_sharded(left) and left.to_local().shape != left.shape:
        return Difference((), "unchecked", left, right, "shards on other ranks: use .full_tensor()")
    are_tensors = info.library(left) == info.library(right) == "torch"
    if are_tensors and rules.like_torch and rules.check_library:
        for ours, theirs in ((left.device, right.device), (left.layout, right.layout)):
            if ours != theirs:
                return Difference((), "type", left, right, f"{ours} vs {theirs}")
    return None


def array_row(left: Any, right: Any, rules: Rules) -> Difference | None:
    """How two arrays differ."""
    if _small_tensors_equal(left, right, rules):
        return None
    shape, dtype = _shape_and_dtype(left, right)
    other_shape, other_dtype = _shape_and_dtype(right, left)
    if shape != other_shape:
        return Difference((), "shape", left, right)
    is_cast = dtype != other_dtype
    if info.library(left) == info.library(right):  # NumPy's byte orders share a name
        is_cast = is_cast or (rules.check_dtype and left.dtype != right.dtype)
    if not rules.check_dtype and dtype[:2] == other_dtype[:2] in ("<U", "|S"):
        is_cast = False  # text of two widths
    has_values = info.has_values(left) and info.has_values(right)
    is_comparable = is_float if rules.check_dtype else is_number  # with another dtype
    if is_cast and not (has_values and is_comparable(dtype) and is_comparable(other_dtype)):
        return Difference((), "dtype", left, right)
    if not has_values:
        return Difference((), "unchecked", left, right, "no values")
    is_key = info.is_key(left) or info.is_key(right)
    a, b = dense_pair(left, right)
    tolerance = Tolerance() if is_key else rules.tolerance(dtype, other_dtype)
    # Norms are summed only if something differs.
    stats = ErrorStats() if rules.equal_nan and identical(a, b) else array_stats(a, b, tolerance)
    size = max(info.elements(left), stats.size)  # a random key has several numbers
    if is_cast and rules.check_dtype:
        return measured("dtype", left, right, stats, _size=size)
    if not stats.count:
        return _equal_values_row(left, right, rules)
    if info.library(left) == "stored" and stored.is_opaque(left):
        detail = f"{stats.count:,} of {left.nbytes:,} bytes"
        return Difference((), "value", left, right, detail, stats.count)
    # A position in a shard, or among the values of a sparse tensor, would mislead.
    has_position = info.shape(a) == shape and not (is_sparse(left) or is_sparse(right))
    samples = worst_elements(stats, shape if has_position else ())
    return measured("value", left, right, stats, _size=size, _samples=samples)


def equal_stats(left: Any, right: Any) -> ErrorStats | None:
    """The size and the norms of two leaves that gave no row. None if they have no numbers."""
    tolerance = Tolerance(atol=math.inf)
    if type(left) in (int, float, complex):
        return number_stats(left, right, tolerance)
    if not info.library(left) or not is_number(info.dtype_name(left)) or is_compound(left):
        return None
    with exact_arithmetic():
        return array_stats(*dense_pair(left, right), tolerance)
