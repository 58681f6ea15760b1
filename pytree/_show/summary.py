"""A table of a tree's leaves and their sizes."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._arrays import info, memory
from .._core.classify import is_array, jax_knows
from .._core.keys import MappingKey, dotted, keystr, shortened, where
from .._core.nodes import IsLeaf, PyTree
from .._core.registry import lookup
from .._objects.level import Memo, has_array, one_level
from .._objects.walk import Visit, walk
from .._text import class_name, clip, count, short_dtype
from .advice import advice, hides
from .printer import one_line
from .table import MAX_ROWS, Table


class Summary:
    """What :func:`tree_summary` returns. It prints as text, and shows as a table in a notebook.

    Attributes:
        num_elements: The elements in all the arrays, with tied ones counted once.
        num_bytes: Their size in bytes.
        rows: A list with a dict for every row, ready for ``pandas.DataFrame``. The keys are
            ``path``, ``name`` (dotted), ``shape`` (a tuple, or ``None`` unless the row is one
            array), ``dtype``, ``leaves``, ``elements``, ``bytes``, ``tied_to`` (a path or
            ``None``) and ``note``.

    Example:
        >>> summary = pytree.tree_summary({"w": np.ones((2, 3)), "b": np.ones(2)})
        >>> summary.num_bytes, [(row["name"], row["shape"]) for row in summary.rows]
        (64, [('w', (2, 3)), ('b', (2,))])

    See Also:
        :func:`tree_pprint` shows the nesting instead.
    """

    num_elements: int
    num_bytes: int
    rows: list[dict[str, Any]]
    _table: Table

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self._table.html()


def _size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.95:
            return f"{number:.0f} B" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


class _Row:
    """One leaf, or all the leaves under one path."""

    def __init__(self, path: Sequence[Any], is_group: bool) -> None:
        self.path = tuple(shortened(path))
        self.is_group = is_group
        self.leaf: Any = None
        self.leaves = self.elements = self.bytes = 0
        self.arrays: dict[Hashable, Any] = {}  # by their memory, so tied ones are here once
        self.tied_to: str | None = None
        self.note = ""

    def add(self, leaf: Any, elements: Hashable) -> None:
        self.leaf = leaf
        self.leaves += 1
        if elements not in self.arrays and (is_array(leaf) or info.is_numpy_scalar(leaf)):
            self.arrays[elements] = leaf
            self.elements += info.elements(leaf)
            self.bytes += info.size_in_bytes(leaf)

    def record(self) -> dict[str, Any]:
        dtypes = ", ".join(dict.fromkeys(map(info.dtype_name, self.arrays.values())))
        return {
            "path": keystr(self.path),
            "name": dotted(self.path),
            "shape": info.shape(self.leaf) if self.arrays and not self.is_group else None,
            "dtype": dtypes if self.arrays or self.is_group else class_name(self.leaf),
            "leaves": self.leaves,
            "elements": self.elements,
            "bytes": self.bytes,
            "tied_to": self.tied_to,
            "note": self.note,
        }

    def cells(self) -> list[str]:
        path = keystr(self.path) or "(root)"
        if not (self.is_group or self.arrays):
            note = self.note or clip(one_line(self.leaf), 40)
            return [path, "", class_name(self.leaf), "", "", note]
        leaves = count(self.leaves, "leaf", "leaves")
        shape = leaves if self.is_group else info.shape_text(self.leaf)
        dtypes = ", ".join(dict.fromkeys(map(short_dtype, self.arrays.values())))
        sizes = [f"{self.elements:,}", _size(self.bytes)] if self.arrays else ["", ""]
        return [path, shape, dtypes, *sizes, self.note]


def _group_path(path: list[Any], depth: int) -> tuple[Any, ...] | None:
    """The first levels of a path, if it has more. Each part of a dotted key is a level."""
    for position, key in enumerate(path):
        is_text = isinstance(key, MappingKey) and isinstance(key.key, str)
        parts = key.key.split(".") if is_text else [""]
        if len(parts) > depth:
            head: list[Any] = [MappingKey(".".join(parts[:depth]))] if depth else []
            return (*path[:position], *head)
        depth -= len(parts)
    return None


class _Summarizer:
    """Collects the rows of a summary."""

    def __init__(self, depth: int | None, is_leaf: IsLeaf) -> None:
        self.depth = depth
        self.is_leaf = is_leaf
        self.rows: dict[Hashable, _Row] = {}  # a group under its path, a leaf under its number
        self.total = _Row((), is_group=True)
        self.owners: dict[Hashable, _Row] = {}  # the first row to have each array's elements
        self.notes: dict[type, str] = {}
        self.memo = Memo()
        self.array_free: dict[int, Any] = {}

    def visit(self, path: list[Any], obj: Any, is_mapped: bool) -> Visit[None]:
        """Add the leaves of a value, which `is_mapped` if tree_map reaches it."""
        is_registered = lookup(type(obj)) is not None
        is_node = is_mapped and is_registered
        is_leaf = self.is_leaf is not None and self.is_leaf(obj)
        # Beyond tree_map's reach, a config or a list of token ids says more as one row.
        opens = is_node or (not is_registered and jax_knows(type(obj))) or has_array(obj, self.memo)
        level = one_level(obj, memo=self.memo) if opens and not is_leaf else None
        if level is None:
            self._add_leaf(obj, path)
            return
        if is_mapped and not is_node:
            self._advise(obj, path, "is one leaf to tree_map")
        for key, child in zip(level.keys, level.children, strict=True):
            yield key, child, is_node

    def _advise(self, obj: Any, path: list[Any], problem: str) -> None:
        if type(obj) not in self.notes:
            self.notes[type(obj)] = f"{class_name(obj)} at {where(path)} {problem}. {advice(obj)}"

    def _add_leaf(self, leaf: Any, path: list[Any]) -> None:
        group = None if self.depth is None else _group_path(path, self.depth)
        if group is None:
            row = self.rows[len(self.rows)] = _Row(path, is_group=False)
        else:
            row = self.rows.setdefault(group, _Row(group, is_group=True))
        has_memory = is_array(leaf) and info.library(leaf)
        # One shape or one scalar may stand in many places, and that ties nothing.
        elements = memory.elements_key(leaf) if has_memory else object()
        row.add(leaf, elements)
        self.total.add(leaf, elements)
        owner = self.owners.setdefault(elements, row)
        if owner is not row and not row.is_group:
            row.tied_to = keystr(owner.path)
            row.note = f"tied to {where(owner.path)}"
        elif has_memory and info.is_uninitialised(leaf):
            row.note = "not yet initialised"
        elif hides(leaf, self.array_free):
            row.note = "hides content"
            self._advise(leaf, path, "is a leaf, so it hides its content")


def tree_summary(tree: PyTree, *, depth: int | None = None, is_leaf: IsLeaf = None) -> Summary:
    """Return a table of the shape, dtype, elements and bytes at each path. No data is read.

    Every array is counted, and what stands for one, also in a mapping, sequence or record that is
    not registered, or one of JAX's containers. Whatever ``tree_map`` would pass over although it
    holds arrays is named under the table, with the line that opens it. That includes a cache, a
    module and a generator, whose arrays are not counted.

    Args:
        tree: Any value.
        depth: Add up everything below this many levels into one row. Each part of a dotted key
            is a level. By default each leaf has a row.
        is_leaf: Where it returns true, the value counts as one leaf and is not opened.

    Returns:
        The rows and their totals, in which tied arrays count once.

    Raises:
        ValueError: ``depth`` is negative.
        RecursionError: The tree contains itself, or is too deep.

    Example:
        >>> pytree.tree_summary({"w": np.ones((64, 128)), "b": np.ones(64)})
        path   shape     dtype  elements    bytes
        -----  --------  -----  --------  -------
        ['w']  [64,128]  f64       8,192  65.5 kB
        ['b']  [64]      f64          64    512 B
        2 leaves, 8,256 elements, 66.0 kB

    See Also:
        :func:`load_lazy` gives a file's tree to summarise without reading it.
    """
    if depth is not None and depth < 0:
        raise ValueError(f"depth cannot be negative, but is {depth}.")
    summarizer = _Summarizer(depth, is_leaf)
    walk(summarizer.visit, tree, True)
    rows = list(summarizer.rows.values())
    total = summarizer.total
    leaves = count(total.leaves, "leaf", "leaves")
    notes = [f"{leaves}, {count(total.elements, 'element')}, {_size(total.bytes)}"]
    if len(rows) > MAX_ROWS:
        notes.insert(0, f"... {count(len(rows) - MAX_ROWS, 'more row')}; a depth gives fewer")
    cells = [row.cells() for row in rows[:MAX_ROWS]]
    head = ["path", "shape", "dtype", "elements", "bytes", "note"]
    if not any(row[-1] for row in cells):
        head.pop()
        cells = [row[:-1] for row in cells]
    summary = Summary()
    summary.num_elements = total.elements
    summary.num_bytes = total.bytes
    summary.rows = [row.record() for row in rows]
    summary._table = Table(head, cells, [*notes, *summarizer.notes.values()], numeric=(3, 4))
    return summary
