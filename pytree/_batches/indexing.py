"""Taking rows out of a batch."""

import importlib
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from .._arrays import info
from .._core.carried import opening
from .._core.engine.children import flatten_one_level
from .._core.engine.walk import Branches, visit_all
from .._core.keys import GetAttrKey, where
from .._core.nodes import IsLeaf, PyTree
from .._core.objects import describe
from .._show.advice import advice, holders
from .._text import SCALARS, class_name, count, error_needing_path
from .columns import Columns, attribute_parts, is_column_in_attribute
from .plan import Step, build, container, keeps_its_axis, library

T = TypeVar("T")
Take = Callable[[Any], Any]  # gives the wanted rows of an array or a column
Rows = Callable[[Take, bool], Any]  # applies one to a value, given whether it takes a single row


def tree_unstack(batch: PyTree, *, is_leaf: IsLeaf = None) -> list[PyTree]:
    """Split a batch along its first axis into a list with one tree for each row.

    What has rows, and what belongs to every row, is as for :func:`tree_index`.

    Args:
        batch: A tree whose arrays and columns have one length.
        is_leaf: Where it returns true, a container is not opened. A list is then a column.

    Returns:
        The rows. Those of torch and NumPy arrays are views. A number that was stacked comes back
        as an array with no axis.

    Raises:
        ValueError: Two arrays or columns differ in length, or there are none.
        TypeError: An object that cannot be opened holds arrays.

    Example:
        >>> pytree.tree_unstack({"x": np.eye(2), "id": ["a", "b"], "split": "train"})[1]
        {'x': array([0., 1.]), 'id': 'b', 'split': 'train'}

    See Also:
        :func:`tree_stack` is the inverse.
    """
    rows = _Batch(batch, is_leaf)
    return [rows.take(operator.itemgetter(row), is_one=True) for row in range(rows.length)]


def tree_index(batch: T, index: Any, *, is_leaf: IsLeaf = None) -> T:
    """Take the same rows from every array and column of a batch.

    Containers are opened as :func:`tree_map_only` opens them, registered or not. A *column* is a
    list or a deque of values that are not arrays, with one for each row, or a tuple of strings or
    paths. It may stand in an attribute, or in a dict there, so a tokenizer's ``tokens()`` stay
    right. A lone string, number or ``None`` belongs to every row, and so do a tuple of numbers and
    an array with no axis.

    Args:
        batch: A tree whose arrays and columns have one length.
        index: An int, which drops the first axis; or a slice, a list or array of positions, or a
            mask of booleans.
        is_leaf: Where it returns true, a container is not opened. A list is then a column.

    Returns:
        A new tree with the classes of ``batch``.

    Raises:
        ValueError: Two arrays or columns differ in length, or there are none.
        IndexError: A position is out of range, or a mask has another length.
        TypeError: ``index`` is of another kind, or an object that cannot be opened holds arrays.

    Example:
        >>> batch = {"x": np.array([1.0, 2.0, 3.0]), "id": ["a", "b", "c"], "split": "train"}
        >>> pytree.tree_index(batch, batch["x"] > 1)
        {'x': array([2., 3.]), 'id': ['b', 'c'], 'split': 'train'}

    See Also:
        :func:`tree_unstack` gives every row, and :func:`tree_stack` makes a batch.
    """
    rows = _Batch(batch, is_leaf)
    if info.is_tracer(index):  # its values are not known, so only JAX's arrays can follow it
        is_one, take = index.ndim == 0, lambda values: values[index]
    elif type(index) is slice and (index.step or 1) > 0:
        is_one, take = False, operator.itemgetter(index)
    else:
        positions = _positions(index, rows.length)
        is_one = type(positions) is int
        take = operator.itemgetter(positions) if is_one else _gather(positions)
    result: T = rows.take(take, is_one)
    return result


def _positions(index: Any, length: int) -> Any:
    """An int or a list of ints, each within the batch. JAX would clamp one that is not."""
    if type(index) is slice:
        return list(range(length)[index])
    plain = index.tolist() if info.library(index) else index
    is_many = isinstance(plain, (list, tuple, range))
    items = list(plain) if is_many else [plain]
    items = [item.tolist() if info.library(item) else item for item in items]
    classes = set(map(type, items))
    if is_many and classes == {bool}:
        if len(items) != length:
            raise IndexError(f"The mask has {len(items):,} items, but the batch has {length:,}.")
        return [row for row, is_wanted in enumerate(items) if is_wanted]
    if not classes <= {int}:
        raise TypeError(
            "An index is an int, a slice, or a list or array of one axis that has positions or "
            f"booleans, not {describe(index)}."
        )
    for row in (min(items), max(items)) if items else ():
        if not -length <= row < length:
            raise IndexError(f"There is no row {row}: the batch has {count(length, 'row')}.")
    return items if is_many else items[0]


def _gather(positions: list[int]) -> Take:
    indices: dict[str, Any] = {}

    def take(values: Any) -> Any:
        source = library(values)
        if source is None:
            return type(values)([values[row] for row in positions])
        if source not in indices:
            module = importlib.import_module("torch" if source == "torch" else "numpy")
            indices[source] = module.asarray(positions, dtype=module.int64)
        return values[indices[source]]

    return take


class _Batch:
    """A batch whose length has been checked, and the steps that rebuild it around some rows."""

    def __init__(self, batch: PyTree, is_leaf: IsLeaf) -> None:
        self.is_leaf = is_leaf
        self.steps: list[Step] = []
        self.lengths: dict[int, tuple[Any, ...]] = {}  # each with the first path that has it
        self.columns = Columns(is_leaf)
        visit_all(batch, self._visit)
        if not self.lengths:
            raise ValueError(f"The batch has no array and no column, so no rows: {describe(batch)}")
        (self.length, first), *others = self.lengths.items()
        if others:
            length, path = others[0]
            raise ValueError(
                f"The lengths differ: {where(first)} has {count(self.length, 'row')}, but "
                f"{where(path)} has {length:,}. A list of values that are not arrays is a column. "
                "Keep what belongs to every row out of the batch. For a column whose items are "
                "containers, such as lists of words, close those with is_leaf."
            )

    def take(self, take: Take, is_one: bool) -> PyTree:
        """The batch with `take` applied to each array and column."""
        return build(self.steps, (take, is_one), "indexing the value")

    def _visit(self, value: Any, path: list[Any]) -> Branches | None:
        key = path[-1] if path else None
        nodedef = container(value, self.is_leaf)
        if (library(value) and info.shape(value)) or self.columns.is_column(value, nodedef):
            length = value.shape[0] if library(value) else len(value)
            self._add_length(length, path)
            rows = _rows_of(value)
            self.steps.append((key, 0, lambda _, how: rows(*how)))
            return None
        if nodedef is None:
            self._refuse_hidden_arrays(value)
            self.steps.append((key, 0, lambda _, how: value))
            return None
        (_, arity, context), keys, children = flatten_one_level(value, nodedef)
        attributes = nodedef.attributes(context)
        found = {name: self._attribute(name, own, path) for name, own in attributes.items()}
        with_rows = {name: rows for name, rows in found.items() if rows is not None}

        def make(children: Any, how: Any) -> Any:
            if not with_rows:
                return nodedef.unflatten(children, context)
            taken = attributes | {name: rows(*how) for name, rows in with_rows.items()}
            return nodedef.unflatten(children, nodedef.with_attributes(context, taken))

        self.steps.append((key, arity, make))
        return keys, children

    def _attribute(self, name: str, value: Any, path: list[Any]) -> Rows | None:
        """What gives an attribute with only the wanted rows, or None if it has no column."""
        parts, spec = attribute_parts(value)
        columns = {}
        for number, (below, part) in enumerate(parts):
            if is_column_in_attribute(part):
                self._add_length(len(part), path, GetAttrKey(name), *below)
                columns[number] = _rows_of(part)

        def rows(take: Take, is_one: bool) -> Any:
            leaves = [part for _, part in parts]
            for number, rows_of_part in columns.items():
                leaves[number] = rows_of_part(take, is_one)
            taken = spec.unflatten(leaves)
            is_bare = is_one and keeps_its_axis(name) and type(taken) is not list
            return [taken] if is_bare else taken

        return rows if columns else None

    def _add_length(self, length: int, path: list[Any], *below: Any) -> None:
        if length not in self.lengths:
            self.lengths[length] = (*path, *below)

    def _refuse_hidden_arrays(self, leaf: Any) -> None:
        if type(leaf) in SCALARS or info.library(leaf) or (self.is_leaf and self.is_leaf(leaf)):
            return
        if holders(leaf):
            raise error_needing_path(
                f"This {class_name(leaf)} holds arrays, but is a leaf, so they would not follow "
                f"their rows. {advice(leaf)} If it belongs to every row, say so with is_leaf."
            )


def _rows_of(column: Any) -> Rows:
    """What gives the wanted rows of an array or a column, in its own class."""
    if type(column) in (list, tuple) or library(column):
        return lambda take, is_one: take(column)
    nodedef: Any = opening(column)
    items, context = nodedef.flatten(column)
    return lambda take, is_one: take(items) if is_one else nodedef.unflatten(take(items), context)
