"""Taking rows out of a batch."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._arrays import info
from .._core.classify import is_array
from .._core.keys import GetAttrKey, KeyPath, SequenceKey, dotted, where
from .._core.nodes import DICTS, IsLeaf, PyTree
from .._names.dotted import Patterns
from .._objects.level import Memo, can_open, has_array, one_level
from .._objects.walk import Visit, walk
from .._show.advice import advice, holders
from .._text import SCALARS, class_name, error_needing_path
from .columns import ENCODINGS, LISTS, Named, head, is_attribute_column, is_texts, keep_tie
from .index import Index
from .libraries import library_of

T = TypeVar("T")
Shape = tuple[int, ...]


def tree_unstack(
    batch: PyTree, *, is_leaf: IsLeaf = None, columns: Patterns = None
) -> list[PyTree]:
    """Split a batch along its first axis into a list with one tree for each row.

    What has rows, and what belongs to every row, is as for :func:`tree_index`.

    Args:
        batch: A tree whose arrays and columns have one length.
        is_leaf: Where it returns true, a container is not opened. A list of those is a column.
        columns: Names or patterns of lists that have an item for each row, whatever the items are.

    Returns:
        The rows. Those of torch and NumPy arrays are views. A number or a list of numbers that was
        stacked comes back as an array.

    Raises:
        ValueError: Two arrays or columns differ in length, there are none, or a list can be read
            in two ways.
        TypeError: An object that cannot be opened holds arrays, or ``columns`` names no list.
        KeyError: A pattern matches nothing.

    Example:
        >>> pytree.tree_unstack({"x": np.eye(2), "id": ["a", "b"], "split": "train"})[1]
        {'x': array([0., 1.]), 'id': 'b', 'split': 'train'}

    See Also:
        :func:`tree_stack` is the inverse.
    """
    reader = _Reader(is_leaf, columns)
    reader.cut(batch, 0, lambda *_: [])  # which finds the length
    return reader.cut(batch, reader.length, _each_row)


def tree_index(batch: T, index: Any, *, is_leaf: IsLeaf = None, columns: Patterns = None) -> T:
    """Take the same rows from every array and column of a batch.

    Containers are opened as :func:`tree_map_only` opens them, registered or not, but for columns.
    A *column* has an item for each row. It is a list or a deque with no array in it, a tuple of
    strings or paths, or a list that ``columns`` names. It may stand in an attribute, or in a dict
    there, so a tokenizer's ``tokens()`` stay right. A lone string, number, function or ``None``
    belongs to every row, and so do a tuple of numbers, an empty list and an array with no axis.

    A list that holds arrays is opened, and so is ``default_collate``'s list of tuples of strings.
    A list of such tuples, of mappings or records, or of arrays with no axis, is refused if it has
    as many items as there are rows, since it might be a column too. So is ``default_collate``'s
    list of dicts of strings. Name it in ``columns`` if it is a column, and else make it a tuple.
    ``columns=[]`` says that no list with arrays or tuples of strings is a column.

    The time follows the rows that are taken, so a column is not read through. A list is taken for
    one once it has shown 64 items with no array, not counting ``None``. It is refused if an array
    then turns up in the rows that are taken.

    Args:
        batch: A tree whose arrays and columns have one length.
        index: An int, which drops the first axis; or a slice, a list or array of positions, or a
            mask of booleans. A tuple has one of these for each of several axes, as in NumPy. All
            the arrays must then agree on those axes, and there can be no column.
        is_leaf: Where it returns true, a container is not opened. A list of those is a column.
        columns: A dotted name or pattern, or several, as for ``include`` in :func:`tree_to_dict`.
            Each list that it names is a column, whatever its items are.

    Returns:
        A new tree with the classes of ``batch``.

    Raises:
        ValueError: Two arrays or columns differ in length, there are none, or a list can be read
            in two ways.
        IndexError: A position is out of range, a mask has another length, or an index of several
            axes meets a column.
        TypeError: ``index`` is of another kind, an object that cannot be opened holds arrays, or
            ``columns`` names no list.
        KeyError: A pattern matches nothing.

    Example:
        >>> batch = {"x": np.array([1.0, 2.0, 3.0]), "id": ["a", "b", "c"], "split": "train"}
        >>> pytree.tree_index(batch, batch["x"] > 1)
        {'x': array([2., 3.]), 'id': ['b', 'c'], 'split': 'train'}
        >>> pytree.tree_index({"reward": np.arange(6).reshape(3, 2)}, (slice(None), 1))
        {'reward': array([1, 3, 5])}

    See Also:
        :func:`tree_unstack` gives every row, and :func:`tree_stack` makes a batch.
    """
    wanted = Index(index)
    return cast(T, _Reader(is_leaf, columns, len(wanted.axes)).cut(batch, 1, wanted.take)[0])


def _each_row(rows: Any, library: Any, shape: Shape) -> list[Any]:
    return [rows[row] for row in range(shape[0])] if library else list(rows)


class _Reader:
    """Finds a batch's arrays and columns, and checks that they agree on the first axes."""

    def __init__(self, is_leaf: IsLeaf, columns: Patterns, axes: int = 1) -> None:
        self.is_leaf, self.named, self.axes, self.memo = is_leaf, Named(columns), axes, Memo()

    def cut(self, batch: Any, number: int, take: Callable[..., list[Any]]) -> list[Any]:
        """A number of trees. For an array or a column, `take` gives what each of them has there."""
        self.number, self.take = number, take
        self.shapes: dict[Shape, KeyPath] = {}  # each with the first place that has it
        self.ambiguous: dict[int, KeyPath] = {}  # opened lists that could be columns, by length
        self.tied: dict[Any, Any] = {}
        trees = walk(self._visit, batch, doing="indexing the value")
        self.named.require_all()
        if len(self.shapes) != 1:
            raise ValueError(_disagreement(self.shapes))
        [[self.length, *_]] = self.shapes
        if self.length in self.ambiguous and self.named.patterns != []:
            raise _two_ways(self.ambiguous[self.length], ", or pass columns=[]")
        return trees

    def _visit(self, path: list[Any], value: Any, in_attribute: bool = False) -> Visit[list[Any]]:
        is_named = self.named.has(path)
        if library := library_of(value):
            return self._rows(path, value, library, info.shape(value)[: self.axes])
        if is_attribute_column(value) if in_attribute else self._is_declared(value, is_named):
            return self._rows(path, value, None, (len(value),))
        if in_attribute and type(value) not in (*DICTS, tuple):
            return [value] * self.number
        if is_texts(value) or (isinstance(value, LISTS) and not _is_container(value, self.memo)):
            taken = self._rows(path, value, None, (len(value),))
            if has_array(taken) or _is_collated_text(value):  # the first is beyond its head
                raise _two_ways(path)
            return taken
        level = one_level(value, self.is_leaf, self.memo)
        if level is None:
            return self._shared(value, is_named)
        if isinstance(value, LISTS) and len(value) not in self.ambiguous and _could_be_rows(value):
            self.ambiguous[len(value)] = tuple(path)
        children, attributes = [], {}
        for position, child in enumerate(level.children):
            # Most children are arrays like an earlier one, and are quicker with no visit.
            shape = (library := library_of(child)) and info.shape(child)[: self.axes]
            if shape in self.shapes and not self.named.patterns:
                children.append(self._rows(path, child, library, shape))
            else:
                children.append((yield level.keys[position], child, in_attribute))
        for name, own in level.attributes.items():
            is_bookkeeping = name.startswith("__")
            rows = [own] * self.number if is_bookkeeping else (yield GetAttrKey(name), own, True)
            if name == ENCODINGS:
                rows = [row if row is None or type(row) is list else [row] for row in rows]
            attributes[name] = rows
        trees = []
        for n in range(self.number):
            own = {name: rows[n] for name, rows in attributes.items()}
            trees.append(level.rebuild([child[n] for child in children], own or None, self.memo))
        return cast(list[Any], keep_tie(self.tied, [value], trees))

    def _is_declared(self, value: Any, is_named: bool) -> bool:
        """Whether `columns` or `is_leaf` says that a value is a column."""
        if not isinstance(value, LISTS) or is_named or self.is_leaf is None:
            return is_named and (isinstance(value, LISTS) or type(value) is tuple)
        return any(self.is_leaf(x) and can_open(type(x)) for x in [value, *head(value)])

    def _rows(self, path: list[Any], value: Any, library: Any, shape: Any) -> list[Any]:
        if shape and shape not in self.shapes:
            self.shapes[shape] = tuple(path)
        # After a second shape, the walk only goes on to its end, where that is reported.
        has_rows = shape and (len(self.shapes) == 1 or len(shape) < self.axes)
        return self.take(value, library, shape) if has_rows else [value] * self.number

    def _shared(self, leaf: Any, is_named: bool) -> list[Any]:
        """Any other leaf for each tree, unless it cannot belong to every row."""
        if is_named:
            raise error_needing_path(f"columns= names a {class_name(leaf)}, which is not a list.")
        is_declared = type(leaf) in SCALARS or (self.is_leaf and self.is_leaf(leaf))
        if not is_declared and (is_array(leaf) or holders(leaf)):
            fix = "Convert it to an array or a list." if hasattr(leaf, "shape") else advice(leaf)
            raise error_needing_path(
                f"This {class_name(leaf)} holds arrays, but is a leaf, so they would not follow "
                f"their rows. {fix} If it belongs to every row, say so with is_leaf."
            )
        return [leaf] * self.number


def _is_container(items: Any, memo: Memo) -> bool:
    """Whether a list holds an array, is default_collate's tuples of strings, or is empty."""
    return has_array(head(items), memo) or all(map(is_texts, items))


def _is_collated_text(items: Any) -> bool:
    """Whether a column is also what default_collate makes of lists of dicts of strings."""

    def is_square(part: Any) -> bool:
        return type(part) is list and len(part) == len(items) and is_texts(tuple(part))

    return all(type(item) is dict and item and all(map(is_square, item.values())) for item in items)


def _could_be_rows(items: Any) -> bool:
    """Whether an opened list is one of tuples of strings, of records, or of arrays with no axis."""
    classes = {type(item) for item in items if item is not None}
    has_records = all(can_open(c) and c is not tuple and not issubclass(c, LISTS) for c in classes)
    has_numbers = all(library_of(item) and not info.shape(item) for item in items)
    return len(items) > 0 and (has_records or has_numbers or all(map(is_texts, items)))


def _two_ways(path: Any, other_fix: str = "") -> ValueError:
    return ValueError(
        f"The list at {where(path)} can be read in two ways. If each item is a row, pass columns="
        f"{dotted(path)!r}. If each item has all the rows, make the list a tuple{other_fix}."
    )


def _disagreement(shapes: dict[Shape, KeyPath]) -> str:
    """The message for a batch that does not have one length."""
    if not shapes:
        return "The batch has no array and no column, so no rows."
    first, other, *_ = shapes.values()
    ours, theirs, *_ = (" by ".join(map("{:,}".format, shape)) for shape in shapes)
    rows = "1 row" if ours == "1" else f"{ours} rows"
    # A position below the root shows a list that was opened, and may have been meant as a column.
    lists = (p[:n] for p in (other, first) for n in range(1, len(p)) if type(p[n]) is SequenceKey)
    fix = "Keep what belongs to every row out of the batch, and a list of columns in a tuple."
    if found := next(lists, None):
        fix = f"If {where(found)} has an item for each row, pass columns={dotted(found)!r}."
    return f"The lengths differ: {where(first)} has {rows}, but {where(other)} has {theirs}. {fix}"
