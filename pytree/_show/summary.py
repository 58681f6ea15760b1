"""A table of a tree's leaves and their sizes."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._arrays import info, memory
from .._core.engine.children import expand
from .._core.engine.walk import Branches, visit_all
from .._core.keys import MappingKey, dotted, keystr, shortened, where
from .._core.nodes import IsLeaf, PyTree
from .._text import SCALARS, class_name, clip, count, short_dtype
from .advice import advice, hides
from .printer import one_line
from .table import MAX_ROWS, Table, table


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
        >>> summary = pytree.tree_summary({"w": torch.ones(2, 3), "b": torch.ones(2)})
        >>> summary.num_bytes, [(row["name"], row["shape"]) for row in summary.rows]
        (32, [('w', (2, 3)), ('b', (2,))])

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
        self.path, self.is_group, self.first = tuple(shortened(path)), is_group, first
        self.leaves = self.elements = self.bytes = 0
        self.arrays: dict[Hashable, Any] = {}  # tied ones once
        self.tied_to: str | None = None
        self.note = ""

    def record(self) -> dict[str, Any]:
        alone = not self.is_group
        dtypes = dict.fromkeys(map(info.dtype_name, self.arrays.values()))
        return {
            "path": keystr(self.path),
            "name": dotted(self.path),
            "shape": info.shape(self.first) if alone and dtypes else None,
            "dtype": class_name(self.first) if alone and not dtypes else ", ".join(dtypes),
            "leaves": self.leaves,
            "elements": self.elements,
            "bytes": self.bytes,
            "tied_to": self.tied_to,
            "note": self.note,
        }

    def cells(self) -> list[str]:
        first, note = self.first, self.note
        dtypes = ", ".join(dict.fromkeys(map(short_dtype, self.arrays.values())))
        if self.is_group:
            shape = count(self.leaves, "leaf", "leaves")
        elif self.arrays:
            shape = info.shape_text(first)
        else:
            shape, dtypes, note = "", class_name(first), note or clip(one_line(first), 40)
        sizes = [f"{self.elements:,}", _size(self.bytes)] if self.arrays else ["", ""]
        return [keystr(self.path) or "(root)", shape, dtypes, *sizes, note]


class _Survey:
    def __init__(self, depth: int | None, is_leaf: IsLeaf) -> None:
        self.depth, self.is_leaf = depth, is_leaf
        self.rows: dict[Hashable, _Row] = {}
        self.all = _Row((), True, None)
        self.owners: dict[Hashable, _Row] = {}
        self.advice: dict[type, str] = {}
        self.known_array_free: dict[int, Any] = {}
        # For each value on the way down: its number, its depth with dotted keys counted by their
        # parts, and the row that it falls in, as (identity, path), if it is past the depth asked.
        self.above: list[tuple[int, int, Any]] = []
        self.visited = 0

    def visit(self, obj: Any, path: list[Any]) -> Branches | None:
        self.visited += 1
        del self.above[len(path) :]
        parent, depth, group = self.above[-1] if path else (0, 0, None)
        if path and group is None and self.depth is not None:
            key = path[-1].key if isinstance(path[-1], MappingKey) else None
            parts = key.split(".") if isinstance(key, str) else [""]
            if depth == self.depth:
                group = parent, path[:-1]
            elif depth + len(parts) > self.depth:
                first: Any = MappingKey(".".join(parts[: self.depth - depth]))
                group = (parent, first), [*path[:-1], first]
            depth += len(parts)
        self.above.append((self.visited, depth, group))
        if level := expand(obj, self.is_leaf):
            return level.keys, level.children
        identity, own_path = group or (self.visited, path)
        if identity not in self.rows:
            self.rows[identity] = _Row(own_path, group is not None, obj)
        self.add(self.rows[identity], obj, path)
        return None

    def add(self, row: _Row, leaf: Any, path: list[Any]) -> None:
        row.leaves += 1
        self.all.leaves += 1
        if type(leaf) in SCALARS:
            return
        if info.is_shaped(leaf):
            # One shape or one scalar may stand in many places, and that ties nothing.
            has_memory = info.library(leaf) and not info.is_numpy_scalar(leaf)
            footprint = memory.footprint(leaf) if has_memory else ("own", self.visited)
            elements, size = info.elements(leaf), info.size_in_bytes(leaf)
            for total in (row, self.all):
                if footprint not in total.arrays:
                    total.arrays[footprint] = leaf
                    total.elements, total.bytes = total.elements + elements, total.bytes + size
            owner = self.owners.setdefault(footprint, row)
            if owner is not row and not row.is_group:
                row.tied_to, row.note = keystr(owner.path), f"tied to {where(owner.path)}"
            elif info.is_uninitialised(leaf):
                row.note = "not yet initialised"
        if hides(leaf, self.known_array_free):
            row.note = "hides content"
            if type(leaf) not in self.advice:
                self.advice[type(leaf)] = (
                    f"{class_name(leaf)} at {where(path)} is a leaf, so it hides its content. "
                    + advice(leaf)
                )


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
        >>> pytree.tree_summary({"w": torch.ones(64, 128), "b": torch.ones(64)})
        path   shape     dtype  elements    bytes
        -----  --------  -----  --------  -------
        ['w']  [64,128]  f32       8,192  32.8 kB
        ['b']  [64]      f32          64    256 B
        2 leaves, 8,256 elements, 33.0 kB

    See Also:
        :func:`load_lazy` gives a file's tree to summarise without reading it.
    """
    if depth is not None and depth < 0:
        raise ValueError(f"depth cannot be negative, but is {depth}.")
    survey = _Survey(depth, is_leaf)
    visit_all(tree, survey.visit)
    summary, rows = Summary(), list(survey.rows.values())
    summary.num_elements, summary.num_bytes = survey.all.elements, survey.all.bytes
    summary.rows = [row.record() for row in rows]
    leaves = count(survey.all.leaves, "leaf", "leaves")
    notes = [f"{leaves}, {count(summary.num_elements, 'element')}, {_size(summary.num_bytes)}"]
    if len(rows) > MAX_ROWS:
        notes.insert(0, f"... {count(len(rows) - MAX_ROWS, 'more row')}; a depth gives fewer")
    head = ["path", "shape", "dtype", "elements", "bytes", "note"]
    cells = [row.cells() for row in rows[:MAX_ROWS]]
    summary._table = table(head, cells, [*notes, *survey.advice.values()], (3, 4))
    return summary
