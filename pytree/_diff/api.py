"""Comparing two trees."""

from .._arrays import info
from .._core.nodes import IsLeaf, PyTree
from .result import Diff
from .rules import Rules, is_float
from .trees import differences


def tree_diff(
    left: PyTree,
    right: PyTree,
    *,
    rtol: float = 0,
    atol: float = 0,
    is_leaf: IsLeaf = None,
    check_library: bool = True,
) -> Diff:
    """Return every difference between two trees. The result is empty only if they are equal.

    Dicts, OrderedDicts and defaultdicts are compared by key, in any order. NaN equals NaN. A
    tensor's device, its ``requires_grad``, a flag that only one of two tensors has and a
    ``state_dict``'s ``_metadata`` do not count. Other attributes do. Arrays are compared in small
    chunks, on their own CUDA device if they share one, and sparse ones stay sparse. A sharded JAX
    array is gathered first. If two float arrays differ in dtype, that row also says how far apart
    their values are.

    Mappings, sequences, dataclasses and the like are opened whether or not they are registered,
    and so are Equinox and nnx models, whose static fields count. If such objects share a part that
    differs, each further place gets only its first row. Any other object gives one row, which
    names its first field that differs. What could differ and cannot be compared, such as the
    values of a meta tensor or the shards on other ranks, is a row of the kind ``"unchecked"``.

    Args:
        left: One tree.
        right: The other.
        rtol: Floats count as equal if ``abs(left - right) <= atol + rtol * abs(right)``.
        atol: See ``rtol``. Integers count as equal if ``abs(left - right) <= atol``. Bools and
            random keys must always be the same.
        is_leaf: Where it returns true, the value is compared as one leaf.
        check_library: If false, torch, NumPy and JAX arrays are compared with each other.

    Returns:
        A list of each :class:`Difference`, which prints as a table.

    Raises:
        ValueError: A tolerance is negative, a custom node's context holds an array, or a
            :class:`StoredArray` cannot be read.
        TypeError: A tensor's storage was freed, or two tensors are sharded differently.
        RecursionError: A tree contains itself, or is too deep.

    Example:
        >>> print(pytree.tree_diff({"w": np.ones(2), "lr": 1}, {"w": np.ones(3)}))
        path    kind     left    right
        ------  -------  ------  ------
        ['w']   shape    f64[2]  f64[3]
        ['lr']  missing  1
        2 differences: 1 shape, 1 missing

    See Also:
        :func:`assert_close` is for tests, and :func:`load_lazy` gives files to compare without
        loading them.
    """
    return differences(left, right, Rules(rtol, atol, check_library=check_library, is_leaf=is_leaf))


def assert_close(
    actual: PyTree,
    expected: PyTree,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    check_library: bool = True,
) -> None:
    """Check in a test that two trees are equal within a tolerance, and show each place that is not.

    Floats are close if ``abs(actual - expected) <= atol + rtol * abs(expected)``, with the
    defaults and the verdicts of ``torch.testing.assert_close``, for torch, NumPy and JAX alike.
    Integers must be equal, or within ``atol`` if that is given, and bools must be equal. An array
    with no values, such as a meta tensor, fails.

    Mappings match by key and sequences by position, whatever their classes. Any other two objects
    must be of one class, and are compared by their fields, registered or not.

    ============================  ========  ========
    dtype                         ``rtol``  ``atol``
    ============================  ========  ========
    float16, complex32            1e-3      1e-5
    bfloat16                      1.6e-2    1e-5
    float32, complex64            1.3e-6    1e-5
    float64, complex128, Python   1e-7      1e-7
    Any other                     0         0
    ============================  ========  ========

    Args:
        actual: The tree that the code under test gave.
        expected: The tree that it should have given.
        rtol: The tolerance for floats, relative to ``expected``. By default it goes by each
            array's dtype, also if ``atol`` is given.
        atol: The absolute tolerance. By default it goes by dtype, also if ``rtol`` is given.
        equal_nan: If true, NaN matches NaN. By default any NaN fails.
        check_dtype: If false, numbers of two dtypes are compared, with the looser tolerance.
        check_library: If false, torch, NumPy and JAX arrays are compared with each other, and
            one with no axes with a Python number. So are tensors on two devices or in two layouts.

    Raises:
        AssertionError: The trees are not close. The message is the table of a :class:`Diff`.
        ValueError: A tolerance is negative.
        TypeError: A tensor's storage was freed, or two tensors are sharded differently.
        RecursionError: A tree contains itself, or is too deep.

    Example:
        >>> actual = {"loss": 0.1 + 0.2, "hidden": (np.ones(2), np.zeros(2))}
        >>> pytree.assert_close(actual, {"loss": 0.3, "hidden": [np.ones(2), np.full(2, 1e-9)]})

    See Also:
        :func:`tree_diff` returns the differences, and is exact by default.
    """
    __tracebackhide__ = True  # pytest then ends its traceback in the caller's test
    rules = Rules(rtol, atol, equal_nan, check_dtype, check_library, like_torch=True)
    diff = differences(actual, expected, rules)
    if diff:
        table = diff._table(("actual", "expected"), see_all="pytree.tree_diff returns every row")
        raise AssertionError(f"The trees are not close{_tolerances(diff, rules)}.\n{table.text()}")


def _tolerances(diff: Diff, rules: Rules) -> str:
    """A clause that gives the tolerance for each dtype of floats that was exceeded."""
    used = {}
    for row in diff:
        if row.kind == "value" and info.library(row.left) and info.library(row.right):
            dtype = info.dtype_name(row.left)
            rtol, atol, *_ = rules.tolerance(dtype, info.dtype_name(row.right))
            used[f"rtol={rtol:g} and atol={atol:g} for {dtype}"] = is_float(dtype)
    texts = [text for text in used if used[text]]
    return f", with {'; '.join(texts)}" if texts else ""
