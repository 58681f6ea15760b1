"""Every difference between two trees."""

from .._core.flatten import tree_leaves
from .._core.nodes import IsLeaf, PyTree
from .result import Diff


def tree_diff(
    left: PyTree,
    right: PyTree,
    *,
    rtol: float = 0,
    atol: float = 0,
    is_leaf: IsLeaf = None,
    check_library: bool = True,
) -> Diff:
    """Return every difference between two trees. The result is empty if they are equal.

    Dicts, OrderedDicts and defaultdicts are compared by key, in any order. NaN equals NaN. A
    tensor's device, ``requires_grad`` and attributes do not count. Arrays are compared in small
    pieces, on their own device if they share one, and sparse ones stay sparse. If two float
    arrays differ in dtype, that row also says how far apart their values are.

    An object that is a leaf gives one row, which names its first field that differs. What cannot
    be compared, such as the values of meta tensors, is stated under the table.

    Args:
        left: One tree.
        right: The other.
        rtol: Numbers count as equal if ``abs(left - right) <= atol + rtol * abs(right)``. Bools
            and random keys must always be the same.
        atol: See ``rtol``.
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
        >>> print(pytree.tree_diff({"w": torch.ones(2), "lr": 1}, {"w": torch.ones(3)}))
        path    kind     left    right
        ------  -------  ------  ------
        ['w']   shape    f32[2]  f32[3]
        ['lr']  missing  1
        2 differences: 1 shape, 1 missing

    See Also:
        :func:`load_lazy` gives files to compare without loading them.
    """
    from .arrays import checked_tolerance  # here, to keep `import pytree` quick
    from .trees import Comparison

    tolerance = checked_tolerance(rtol, atol)
    tree_leaves(left, is_leaf), tree_leaves(right, is_leaf)  # refuses cycles
    return Comparison(tolerance, is_leaf, check_library).run(left, right)
