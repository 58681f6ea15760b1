"""Changing leaves in place, so that no element is written twice."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from .._arrays import memory, writes
from .._arrays.sharing import overlap, sharing
from .._core.classify import is_array, loaded
from .._core.engine.choice import engine, python
from .._core.engine.compiling import tracing, untraced
from .._core.instances import same_value
from .._core.keys import where
from .._core.nodes import IsLeaf, PyTree
from .map import L, OnAny, Selective, Selector, as_test, check_one_tree, with_test
from .selecting import Selection, Test
from .ties import Columns, Pairs
from .traced_ties import traced_by_storage

T = TypeVar("T")


def tree_map_(
    func: Callable[..., Any],
    tree: T,
    *rests: PyTree,
    is_leaf: IsLeaf = None,
    keep_ties: bool = True,
) -> T:
    """Change the leaves in place: call ``func`` on each, and return ``tree`` itself.

    Each element is written once, and no array is copied. Of arrays that have the same elements, as
    tied weights or a matrix and its transpose do, only the first is written. A function that
    writes no values, such as ``requires_grad_``, is still called on each distinct tensor. To
    hand a tensor's memory to NumPy, as ``.numpy()`` does, counts as a write.

    Args:
        func: Called with each leaf of ``tree``, then what each of ``rests`` has in that place.
        tree: The tree whose leaves ``func`` changes.
        *rests: More trees that begin with that structure. Dicts are matched by key.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: If false, visit every place, even if its array was visited before.

    Returns:
        ``tree``. What ``func`` returns is dropped.

    Raises:
        ValueError: One of ``rests`` does not match, or has different things at two places that
            ``tree`` ties. ``func`` has not been called yet. Or ``func`` is about to write to one
            of two arrays that have only some elements in common.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> w = np.ones(2)
        >>> pytree.tree_map_(lambda x: np.multiply(x, 0.5, out=x), {"embed": w, "head": w})
        {'embed': array([0.5, 0.5]), 'head': array([0.5, 0.5])}

    See Also:
        :func:`tree_map` builds a new tree.
    """
    if keep_ties or type(func) is Selective:
        func, test = with_test(func)
        _map_in_place(func, tree, rests, is_leaf, test, keep_ties)
    else:
        (python if tracing() else engine).map(func, tree, rests, is_leaf, False, False)
    return tree


def tree_map_only_(
    type_or_types_or_pred: type[L] | Selector,
    /,
    func: Callable[[L], Any] | OnAny,
    tree: T,
    is_leaf: IsLeaf = None,
    *,
    keep_ties: bool = True,
) -> T:
    """Change the selected leaves in place: call ``func`` on each, and return ``tree`` itself.

    It finds arrays as :func:`tree_map_only` does, and changes each element once, as
    :func:`tree_map_` does.

    Args:
        type_or_types_or_pred: A type, a tuple or union of types, or a predicate on a leaf.
        func: Called with each selected leaf.
        tree: The tree to map over.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.
        keep_ties: If false, visit every place, even if its array was visited before.

    Returns:
        ``tree``. What ``func`` returns is dropped.

    Raises:
        TypeError: The first argument is neither a type nor a predicate, or ``is_leaf`` is not
            callable.
        ValueError: ``func`` is about to write to one of two arrays that partly overlap.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_map_only_(np.ndarray, lambda x: x.fill(0), [np.ones(1), "name"])
        [array([0.]), 'name']

    See Also:
        :func:`tree_map_only` builds a new tree.
    """
    check_one_tree(is_leaf)
    _map_in_place(func, tree, (), is_leaf, as_test(type_or_types_or_pred), keep_ties)
    return tree


def _agree(first: Any, second: Any, for_first: Any, for_second: Any) -> bool:
    """Whether another tree has the same for each element of two tied arrays."""
    if is_array(for_first) and is_array(for_second):
        return memory.pairs_key(first, for_first) == memory.pairs_key(second, for_second)
    return same_value(for_first, for_second)


@traced_by_storage(sharing)
def _plan(columns: Columns) -> tuple[Pairs, tuple[tuple[int, ...], ...], tuple[int, ...]]:
    """The first column's ties and overlaps, and any two tied rows with a column that differs."""
    targets, *others = columns
    ties, overlaps = sharing(targets)
    for row, first in ties.items():
        for number, column in enumerate(others, 1):
            if not _agree(targets[first], targets[row], column[first], column[row]):
                return (), (), (first, row, number)
    return tuple(ties.items()), tuple(map(tuple, overlaps)), ()


def _map_in_place(
    func: Any, tree: PyTree, rests: Any, is_leaf: IsLeaf, test: Test | None, keep_ties: bool
) -> None:
    """Call a function at each selected place, or once for each element if ties are kept."""
    selection = Selection(tree, rests, is_leaf, test, rebuilds=False, every_place=not keep_ties)
    columns = selection.columns
    ties, overlaps, conflict = _plan(columns) if keep_ties else ((), (), ())
    if conflict:
        _refuse_conflict(selection, *conflict)
    special: Any = {row for row, _ in ties}  # a trace cannot watch for writes, so it skips these
    if overlaps or (ties and not tracing()):
        special = _shared_rows(selection, ties, overlaps)
    targets, row = columns[0], 0
    try:
        if len(columns) == 1 and not special:
            for row, leaf in enumerate(targets):  # noqa: B007 (an error needs the row)
                func(leaf)
            return
        for row, arguments in enumerate(zip(*columns)):  # noqa: B905 (a keyword is slow)
            if row not in special:
                func(*arguments)
            elif not tracing():
                special[row].call(func, row, arguments)
    except Exception as error:
        selection.failed(error, row)
        raise


class _Tie:
    """Arrays with the same elements. Each gets a call, until one of the calls has written them."""

    def __init__(self, selection: Selection, overlapping: Sequence[int] = ()) -> None:
        self.selection = selection
        self.overlapping = overlapping  # the rows that may have some of these elements
        self.visited: set[int] = set()
        self.has_twins = False  # whether they are more than one object
        self.is_written = False

    def call(self, func: Callable[..., Any], row: int, arguments: Sequence[Any]) -> None:
        array = arguments[0]
        if self.is_written or id(array) in self.visited:
            return
        self.visited.add(id(array))
        if self.overlapping:
            with writes.read_only([array], lambda: self._refuse(row), exports=True):
                func(*arguments)
        elif self.has_twins and isinstance(array, loaded("torch", "Tensor")):
            version, shape = _version(array), array.shape
            with writes.watching([array], self._note_write):
                func(*arguments)
            self.is_written |= _version(array) > version and array.shape == shape
        else:
            func(*arguments)
            self._note_write()  # only torch would tell

    def _note_write(self) -> None:
        self.is_written = True

    @untraced(ValueError)
    def _refuse(self, row: int) -> NoReturn:
        arrays = self.selection.columns[0]
        own = memory.elements_key(arrays[row])
        others = [other for other in self.overlapping if memory.elements_key(arrays[other]) != own]
        other = next((o for o in others if overlap([arrays[row], arrays[o]])), others[0])
        first, second = [where(self.selection.path(one)) for one in sorted([row, other])]
        raise ValueError(
            f"{first} and {second} have only some elements in common, so a write to each would "
            "change those twice. Neither has been changed. Clone one of them, leave one out, or "
            "pass keep_ties=False to write to both, or if the function only reads .numpy()."
        ) from None


def _version(tensor: Any) -> int:
    """How many writes autograd has counted. That covers compiled code, which no mode sees."""
    return 0 if tensor.is_inference() else int(tensor._version)


@untraced(ValueError)
def _shared_rows(selection: Selection, ties: Pairs, overlaps: Any) -> dict[int, _Tie]:
    found = {row: _Tie(selection, group) for group in overlaps for row in group}
    for row, first in ties:
        found[row] = found.setdefault(first, _Tie(selection))
        found[row].has_twins |= selection.columns[0][row] is not selection.columns[0][first]
    return found


@untraced(ValueError)
def _refuse_conflict(selection: Selection, first: int, second: int, column: int) -> None:
    raise ValueError(
        f"{where(selection.path(first))} and {where(selection.path(second))} are tied in tree 1, "
        f"but tree {column + 1} (rests[{column - 1}]) has different things there, so they cannot "
        "be updated once. Build that tree with keep_ties=True, or pass keep_ties=False here to "
        "visit both places. Nothing has been changed."
    )
