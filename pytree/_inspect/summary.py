"""A table of a tree's leaves and their sizes."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from .._arrays import facts
from .._arrays.dtypes import has_state_dict
from .._core.attributes import contents
from .._core.describe import short_dtype
from .._core.engine import engine
from .._core.keys import KeyPath, keystr, where
from .._core.nodes import IsLeaf, PyTree
from .._core.registry import LEAVES, lookup
from .._core.spec import TreeSpec
from .._core.text import clip, count
from .printer import one_line
from .table import MAX_ROWS, Table


def _size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 999.95:
            return f"{number:.0f} B" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def _totals(leaves: Sequence[Any]) -> tuple[int, int]:
    """Elements and bytes, with tied arrays counted once."""
    distinct = {facts.footprint(leaf): leaf for leaf in leaves if facts.library(leaf)}
    counts = [(facts.elements(leaf), leaf.dtype.itemsize) for leaf in distinct.values()]
    return sum([n for n, _ in counts]), sum([n * size for n, size in counts])


def _row(path: KeyPath, leaves: Sequence[Any], is_group: bool, note: str) -> list[str]:
    held = [leaf for leaf in leaves if facts.library(leaf)]
    dtypes = ", ".join(dict.fromkeys([short_dtype(leaf) for leaf in held]))
    if is_group:
        shape = count(len(leaves), "leaf", "leaves")
    elif held:
        shape = facts.shape_text(held[0])
    else:
        shape, dtypes = "", type(leaves[0]).__name__
        note = note or clip(one_line(leaves[0]), 40)
    elements, size = _totals(held)
    sizes = [f"{elements:,}", _size(size)] if held else ["", ""]
    return [keystr(path) or "(root)", shape, dtypes, *sizes, note]


def _hides(leaf: Any) -> bool:
    cls = type(leaf)
    holds = has_state_dict(leaf) or contents(leaf) is not None
    return holds and cls not in LEAVES and lookup(cls) is None


def _advice(path: KeyPath, leaf: Any) -> str:
    name = type(leaf).__name__
    if has_state_dict(leaf):
        return f"{name} at {where(path)} is a leaf, so it hides its content. Use its .state_dict()."
    if dataclasses.is_dataclass(leaf) and not isinstance(leaf, Mapping):
        fix = f"pytree.register_dataclass({name})"
    else:
        fix = f"pytree.register_pytree_node({name}, flatten_fn, unflatten_fn)"
    return f"{name} at {where(path)} is not registered, so it hides its content. Call {fix}."


class Summary:
    """What :func:`tree_summary` returns: a table with totals."""

    def __init__(self, table: Table, num_elements: int, num_bytes: int) -> None:
        self._table = table
        self.num_elements = num_elements
        self.num_bytes = num_bytes

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self._table.html()


def tree_summary(tree: PyTree, *, depth: int | None = None, is_leaf: IsLeaf = None) -> Summary:
    """Return a table of the shape, dtype, elements and bytes at each path. No data is read.

    It flags leaves that hide content, such as an unregistered dataclass or an ``nn.Module``, and
    says what to do about them.

    Args:
        tree: Any value.
        depth: Add up everything below this many levels into one row. By default each leaf has a
            row. The table shows the first 500.
        is_leaf: Where it returns true, the value is one leaf.

    Returns:
        An object that prints as text and shows as a table in a notebook. Its ``num_elements`` and
        ``num_bytes`` cover every array, and count tied ones once.

    Example:
        >>> pytree.tree_summary({"w": torch.ones(64, 128), "b": torch.ones(64)})
        path   shape     dtype  elements    bytes
        -----  --------  -----  --------  -------
        ['w']  [64,128]  f32       8,192  32.8 kB
        ['b']  [64]      f32          64    256 B
        2 leaves, 8,256 elements, 33.0 kB
    """
    if depth is not None and depth < 0:
        raise ValueError(f"depth cannot be negative, but is {depth}.")
    pairs, _ = engine.flatten(tree, is_leaf, True, TreeSpec)
    groups: list[tuple[KeyPath, list[Any], bool, list[str]]] = []
    owners: dict[Hashable, KeyPath] = {}
    advice: dict[type, str] = {}
    for path, leaf in pairs:
        is_group = depth is not None and len(path) > depth
        if not (is_group and groups and groups[-1][0] == path[:depth]):
            groups.append((path[:depth], [], is_group, []))
        groups[-1][1].append(leaf)
        if facts.library(leaf):
            owner = owners.setdefault(facts.footprint(leaf), path)
            if owner is not path and not is_group:
                groups[-1][3].append(f"tied to {where(owner)}")
        elif _hides(leaf):
            groups[-1][3].append("hides content")
            if type(leaf) not in advice:
                advice[type(leaf)] = _advice(path, leaf)
    rows = [_row(*group[:3], "".join(group[3][:1])) for group in groups[:MAX_ROWS]]
    elements, size = _totals([leaf for _, leaf in pairs])
    notes = [f"{count(len(pairs), 'leaf', 'leaves')}, {count(elements, 'element')}, {_size(size)}"]
    if len(groups) > MAX_ROWS:
        notes.insert(0, f"... {count(len(groups) - MAX_ROWS, 'more row')}; pass depth= for fewer")
    head = ["path", "shape", "dtype", "elements", "bytes", "note"]
    used = 6 if any(row[5] for row in rows) else 5
    table = Table(head[:used], [row[:used] for row in rows], [*notes, *advice.values()], (3, 4))
    return Summary(table, elements, size)
