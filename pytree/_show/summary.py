"""A table of a tree's leaves and their sizes."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .._arrays import info, memory
from .._core.engine.children import expand
from .._core.engine.walk import Branches, visit_all
from .._core.keys import MappingKey, dotted, keystr, shortened, where
from .._core.nodes import IsLeaf, PyTree
from .._text import SCALARS, class_name, clip, count, short_dtype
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

    def __init__(self, path: Sequence[Any], is_group: bool, first: Any) -> None:
        self.path = tuple(shortened(path))
        self.is_group = is_group
        self.first = first
        self.leaves = 0
        self.elements = 0
        self.bytes = 0
        self.arrays: dict[Hashable, Any] = {}  # by footprint, so tied ones are here once
        self.tied_to: str | None = None
        self.note = ""

    def add_array(self, array: Any, footprint: Hashable) -> None:
        if footprint not in self.arrays:
            self.arrays[footprint] = array
            self.elements += info.elements(array)
            self.bytes += info.size_in_bytes(array)

    def record(self) -> dict[str, Any]:
        dtypes = ", ".join(dict.fromkeys(map(info.dtype_name, self.arrays.values())))
        shape = None
        if not self.is_group and self.arrays:
            shape = info.shape(self.first)
        elif not self.is_group:
            dtypes = class_name(self.first)
        return {
            "path": keystr(self.path),
            "name": dotted(self.path),
            "shape": shape,
            "dtype": dtypes,
            "leaves": self.leaves,
            "elements": self.elements,
            "bytes": self.bytes,
            "tied_to": self.tied_to,
            "note": self.note,
        }

    def cells(self) -> list[str]:
        path = keystr(self.path) or "(root)"
        if not (self.is_group or self.arrays):
            note = self.note or clip(one_line(self.first), 40)
            return [path, "", class_name(self.first), "", "", note]
        if self.is_group:
            shape = count(self.leaves, "leaf", "leaves")
        else:
            shape = info.shape_text(self.first)
        dtypes = ", ".join(dict.fromkeys(map(short_dtype, self.arrays.values())))
        sizes = [f"{self.elements:,}", _size(self.bytes)] if self.arrays else ["", ""]
        return [path, shape, dtypes, *sizes, self.note]


class _Group(NamedTuple):
    """The row for all that lies below the depth that was asked for."""

    identity: Hashable
    path: list[Any]


class _Ancestor(NamedTuple):
    """A value on the way down to the one in hand."""

    number: int
    depth: int  # with each part of a dotted key as a level
    group: _Group | None


class _Summarizer:
    """Collects the rows of a summary, as a walk visits each value."""

    def __init__(self, depth: int | None, is_leaf: IsLeaf) -> None:
        self.depth = depth
        self.is_leaf = is_leaf
        self.rows: dict[Hashable, _Row] = {}
        self.total = _Row((), True, None)
        self.owners: dict[Hashable, _Row] = {}  # the first row to have each footprint
        self.advice: dict[type, str] = {}
        self.known_array_free: dict[int, Any] = {}
        self.ancestors: list[_Ancestor] = []
        self.visited = 0

    def _depth_and_group(self, path: list[Any]) -> tuple[int, _Group | None]:
        if not path or self.depth is None:
            return 0, None
        parent, depth, group = self.ancestors[-1]
        if group is not None:
            return depth, group
        key = path[-1].key if isinstance(path[-1], MappingKey) else None
        parts = key.split(".") if isinstance(key, str) else [""]
        if depth == self.depth:
            group = _Group(parent, path[:-1])
        elif depth + len(parts) > self.depth:
            head: Any = MappingKey(".".join(parts[: self.depth - depth]))
            group = _Group((parent, head), [*path[:-1], head])
        return depth + len(parts), group

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        self.visited += 1
        del self.ancestors[len(path) :]
        depth, group = self._depth_and_group(path)
        container = expand(obj, self.is_leaf)
        if container is not None:
            self.ancestors.append(_Ancestor(self.visited, depth, group))
            return container.keys, container.children
        identity, own_path = group or (self.visited, path)
        if identity not in self.rows:
            self.rows[identity] = _Row(own_path, group is not None, obj)
        self._add_leaf(self.rows[identity], obj, path)
        return None

    def _add_leaf(self, row: _Row, leaf: Any, path: list[Any]) -> None:
        row.leaves += 1
        self.total.leaves += 1
        if type(leaf) in SCALARS:
            return
        if info.is_shaped(leaf):
            self._add_array(row, leaf)
        if hides(leaf, self.known_array_free):
            row.note = "hides content"
            if type(leaf) not in self.advice:
                self.advice[type(leaf)] = (
                    f"{class_name(leaf)} at {where(path)} is a leaf, so it hides its content. "
                    + advice(leaf)
                )

    def _add_array(self, row: _Row, array: Any) -> None:
        # One shape or one scalar may stand in many places, and that ties nothing.
        has_memory = info.library(array) and not info.is_numpy_scalar(array)
        footprint = memory.footprint(array) if has_memory else ("own", self.visited)
        row.add_array(array, footprint)
        self.total.add_array(array, footprint)
        owner = self.owners.setdefault(footprint, row)
        if owner is not row and not row.is_group:
            row.tied_to = keystr(owner.path)
            row.note = f"tied to {where(owner.path)}"
        elif info.is_uninitialised(array):
            row.note = "not yet initialised"


def tree_summary(tree: PyTree, *, depth: int | None = None, is_leaf: IsLeaf = None) -> Summary:
    """Return a table of the shape, dtype, elements and bytes at each path. No data is read.

    Anything with a shape and a dtype is counted. A leaf that a map would pass over although it
    holds arrays, such as a cache, a module or a generator, is flagged, with the line that opens it.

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
    visit_all(tree, summarizer.visit)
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
    summary._table = Table(head, cells, [*notes, *summarizer.advice.values()], numeric=(3, 4))
    return summary
