"""Taking rows out of a batch."""

from collections.abc import Callable
from operator import itemgetter
from types import NoneType
from typing import Any, TypeVar, cast

from .._arrays import info
from .._core.classify import is_array
from .._core.describe import describe
from .._core.keys import GetAttrKey, KeyPath, SequenceKey, dotted, where
from .._core.nodes import DICTS, IsLeaf, PyTree
from .._names.dotted import Patterns
from .._objects.level import Memo, can_open, has_array, one_level
from .._objects.walk import Visit, walk
from .._show.advice import advice, holders
from .._text import SCALARS, class_name, error_needing_path
from .columns import ENCODINGS, LISTS, Named, ends, is_attribute_column, is_texts
from .index import Index
from .libraries import library_of

T = TypeVar("T")
_ROWS, _SHARED = "an array or a column", "a value that belongs to every row"


def tree_unstack(batch: PyTree, *, is_leaf: IsLeaf = None, columns: Patterns = None) -> list[Any]:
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
    read = _Batch(batch, is_leaf, columns, axes=1, is_flat=True)
    return [read.cut(itemgetter(row)) for row in range(read.shape[0])]


def tree_index(batch: T, index: Any, *, is_leaf: IsLeaf = None, columns: Patterns = None) -> T:
    """Take the same rows from every array and column of a batch.

    Containers are opened as :func:`tree_map_only` opens them, registered or not, but for columns.
    A *column* has an item for each row. It is a list or a deque with no array in it, a tuple of
    strings or paths, or a list that ``columns`` names. It may stand in an attribute, or in a dict
    there, so a tokenizer's ``tokens()`` stay right. A lone string, number, function or ``None``
    belongs to every row, and so do a tuple of numbers, an empty list and an array with no axis.

    A list that holds arrays is opened, and so is ``default_collate``'s list of tuples of strings.
    A list of such tuples, or of mappings or records, is refused if it has as many items as there
    are rows, since it might be a column too. Name it in ``columns`` if it is one. If it is not,
    make it a tuple, or pass ``columns=[]``.

    The time follows the rows that are taken. To that end, a list that is as long as the batch is
    searched for arrays only in its first and last 32 items.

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
    read = _Batch(batch, is_leaf, columns, len(wanted.axes), wanted.is_flat)
    wanted.fit(read.shape)
    return cast(T, read.cut(wanted.take))


class _Batch:
    """A batch whose arrays and columns have been found, and agree on their first axes.

    The `plan` of a place is `_ROWS`, `_SHARED`, or a level with each part's key, value and plan.
    """

    def __init__(
        self, root: Any, is_leaf: IsLeaf, columns: Patterns, axes: int, is_flat: bool
    ) -> None:
        self.root, self.is_leaf, self.axes, self.is_flat = root, is_leaf, axes, is_flat
        self.named = Named(columns)
        self.memo = Memo()
        self.shapes: dict[tuple[int, ...], KeyPath] = {}  # each with the first place that has it
        self.ambiguous: dict[int, KeyPath] = {}  # opened lists that could be columns, by length
        self.plan = walk(self._read, root, doing="indexing the value")
        self.named.require_all()
        if len(self.shapes) != 1:
            raise ValueError(_disagreement(self.shapes))
        (self.shape,) = self.shapes
        if self.shape[0] in self.ambiguous and self.named.patterns != []:
            path = self.ambiguous[self.shape[0]]
            raise ValueError(
                f"The list at {where(path)} has as many items as the batch has rows, so it can be "
                f"read in two ways. If each item is a row, pass columns={dotted(path)!r}. If each "
                "item has all the rows, make the list a tuple, or pass columns=[]."
            )

    def cut(self, take: Callable[[Any], Any]) -> Any:
        """A tree that has what `take` gives in place of each array and column."""

        def visit(path: list[Any], value: Any, plan: Any) -> "Visit[Any]":
            level, parts = plan
            made = []
            for key, part, own in parts:
                if own is _ROWS or own is _SHARED:
                    made.append(take(part) if own is _ROWS else part)
                else:
                    made.append((yield key, part, own))
            arity = len(level.children)
            attributes = dict(zip(level.attributes, made[arity:], strict=True))
            if not isinstance(attributes.get(ENCODINGS), (list, NoneType)):
                attributes[ENCODINGS] = [attributes[ENCODINGS]]
            return level.rebuild(made[:arity], attributes or None, self.memo)

        if self.plan is _ROWS:
            return take(self.root)
        return walk(visit, self.root, self.plan, doing="indexing the value")

    def _read(self, path: list[Any], value: Any, in_attribute: bool = False) -> Visit[Any]:
        is_named = self.named.has(path)
        if library_of(value):
            return self._add(info.shape(value)[: self.axes], path)
        if is_attribute_column(value) if in_attribute else self._is_column(value, is_named):
            if not self.is_flat:
                raise error_needing_path(
                    "This column has one axis, but the index is for several, as any tuple is. Give "
                    "positions as a list, or leave the column out.",
                    IndexError,
                )
            return self._add((len(value),), path)
        if in_attribute and type(value) not in (*DICTS, tuple):
            return _SHARED
        level = one_level(value, self.is_leaf)
        if level is None:
            return self._shared(value, is_named)
        if isinstance(value, LISTS) and len(value) not in self.ambiguous and _could_be_rows(value):
            self.ambiguous[len(value)] = tuple(path)
        parts = []
        for key, child in zip(level.keys, level.children, strict=True):
            # Most are arrays like the one before, which need no visit.
            is_usual = library_of(child) and info.shape(child)[: self.axes] in self.shapes
            own = (
                _ROWS if is_usual and not self.named.patterns else (yield key, child, in_attribute)
            )
            parts.append((key, child, own))
        for name, own in level.attributes.items():
            key, is_bookkeeping = GetAttrKey(name), name.startswith("__")
            parts.append((key, own, _SHARED if is_bookkeeping else (yield key, own, True)))
        return level, parts

    def _is_column(self, value: Any, is_named: bool) -> bool:
        if not isinstance(value, LISTS):
            return type(value) is tuple and (is_named or is_texts(value))
        # Only what may be a column can be so long that reading it all would cost too much.
        items = ends(value) if not self.shapes or (len(value),) in self.shapes else value
        is_leaf = self.is_leaf
        if is_named or (is_leaf and any(is_leaf(x) and can_open(type(x)) for x in [value, *items])):
            return True
        is_opened = all(map(is_texts, items)) or any(map(is_array, items))
        return not is_opened and not has_array(items, self.memo)

    def _add(self, shape: tuple[int, ...], path: list[Any]) -> str:
        """The plan of an array or a column."""
        if shape and shape not in self.shapes:
            self.shapes[shape] = tuple(path)
        return _ROWS if shape else _SHARED

    def _shared(self, leaf: Any, is_named: bool) -> str:
        """The plan of any other leaf, unless it cannot belong to every row."""
        if is_named:
            raise error_needing_path(f"columns= names {describe(leaf)}, which is not a list.")
        is_declared = type(leaf) in SCALARS or (self.is_leaf and self.is_leaf(leaf))
        if not is_declared and (is_array(leaf) or holders(leaf)):
            raise error_needing_path(
                f"This {class_name(leaf)} holds arrays, but is a leaf, so they would not follow "
                f"their rows. {advice(leaf)} If it belongs to every row, say so with is_leaf."
            )
        return _SHARED


def _could_be_rows(items: Any) -> bool:
    """Whether an opened list is one of tuples of strings, or one of mappings or records."""
    classes = {type(item) for item in items if item is not None}
    has_records = all(can_open(c) and c is not tuple and not issubclass(c, LISTS) for c in classes)
    return len(items) > 0 and (has_records or all(map(is_texts, items)))


def _disagreement(shapes: dict[tuple[int, ...], KeyPath]) -> str:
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
