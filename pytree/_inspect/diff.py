"""Every difference between two trees."""

import cmath
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from .._arrays import facts
from .._arrays.compare import differing
from .._core import explain
from .._core.attributes import contents
from .._core.children import entries
from .._core.errors import place, refuse_depth
from .._core.keys import keystr
from .._core.nodes import DICTS, MAX_DEPTH, IsLeaf, Node, PyTree
from .._core.registry import LEAVES, lookup
from .._core.text import clip
from .._ops.flatten import tree_leaves
from .differences import Diff, Difference
from .printer import one_line

# Yields, in place of a recursive call, the task for each child, or None if that needs none.
Task: TypeAlias = Iterator[Any]


def _number(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else one_line(value)


class _Comparison:
    def __init__(self, rtol: float, atol: float, is_leaf: IsLeaf) -> None:
        self.rtol, self.atol, self.is_leaf = rtol, atol, is_leaf
        self.found = Diff()
        self.path: list[Any] = []
        self.open: set[tuple[int, int]] = set()

    def add(self, kind: str, left: Any, right: Any, detail: str = "") -> None:
        self.found.append(Difference(tuple(self.path), kind, left, right, detail))

    def level(self, obj: Any) -> tuple[Node, Sequence[Any], list[Any]] | None:
        nodedef = lookup(type(obj))
        if nodedef is None or nodedef.constant or (self.is_leaf is not None and self.is_leaf(obj)):
            return None
        return entries(obj, nodedef)

    def compare(self, left: Any, right: Any) -> Task | None:
        """Compare what can be compared at once, and return a task for the rest."""
        a, b = self.level(left), self.level(right)
        if a is None and b is None:
            return self.leaves(left, right)
        if a is None or b is None:
            self.add("type", left, right)
            return None
        if type(left) in DICTS and type(right) in DICTS:
            pass
        elif type(left) is not type(right):
            self.add("type", left, right, f"{type(left).__name__} vs {type(right).__name__}")
            if list(a[1]) != list(b[1]):
                return None
        elif list(a[1]) == list(b[1]):  # if the keys differ, they say more than the contexts
            self.contexts(a[0], b[0])
        return self.children(a[1], a[2], b[1], b[2])

    def contexts(self, left: Node, right: Node) -> None:
        try:
            if left[2] is not right[2] and left[2] != right[2]:
                self.add("context", left[2], right[2])
        except Exception as error:
            explain.refuse_arrays(error, [left, right], self.path)
            raise

    def children(self, *sides: Sequence[Any]) -> Task:
        """Compare the children that `sides`, which is keys and values twice over, gives."""
        if len(self.path) > 2 * MAX_DEPTH:
            refuse_depth([], self.path)
        left, right = _by_key(sides[0], sides[1]), _by_key(sides[2], sides[3])
        self.path.append(None)
        for key, child in left.items():
            self.path[-1] = key[0]
            if key not in right:
                self.add("missing", child, None)
            else:
                yield self.compare(child, right[key])
        for key, child in right.items():
            if key not in left:
                self.path[-1] = key[0]
                self.add("extra", None, child)
        self.path.pop()

    def leaves(self, left: Any, right: Any) -> Task | None:
        source = facts.library(left)
        if left is right:
            pass
        elif source is not None and source == facts.library(right):
            self.arrays(left, right)
        elif type(left) is not type(right):
            self.add("type", left, right, f"{type(left).__name__} vs {type(right).__name__}")
        elif type(left) in (int, float, complex):
            self.numbers(left, right)
        elif (to_tree := getattr(LEAVES.get(type(left)), "to_tree", None)) is not None:
            return self.inside(left, right, ([""], [to_tree(left)], [""], [to_tree(right)]))
        elif (a := contents(left)) is not None and (b := contents(right)) is not None:
            return self.inside(left, right, (*a, *b))
        elif left != right:
            self.add("value", left, right)
        return None

    def inside(self, left: Any, right: Any, sides: Sequence[Sequence[Any]]) -> Task:
        """Compare two leaves by their content, since == fails if that has arrays."""
        pair, before = (id(left), id(right)), len(self.found)
        if pair not in self.open:
            self.open.add(pair)
            yield self.children(*sides)
            self.open.remove(pair)
        if len(self.found) > before:
            first = keystr(self.found[before].path[len(self.path) :])
            del self.found[before:]
            self.add("value", left, right, first and f"first inside at {clip(first, 60)}")

    def numbers(self, left: Any, right: Any) -> None:
        if left == right or (left != left and right != right):
            return
        gap = abs(left - right)
        try:
            close = cmath.isfinite(gap) and gap <= self.atol + self.rtol * abs(right)
        except OverflowError:  # an integer past the range of floats
            close = gap <= self.atol
        if not close:
            self.add("value", left, right, f"difference {_number(gap)}")

    def arrays(self, left: Any, right: Any) -> None:
        alike, cast = facts.shape(left) == facts.shape(right), left.dtype != right.dtype
        detail = ""
        if not alike:
            self.add("shape", left, right)
        elif not cast or all("float" in facts.dtype_name(side) for side in (left, right)):
            number, gap = differing(left, right, self.rtol, self.atol)
            largest = "" if gap is None else f", largest difference {_number(gap)}"
            detail = f"{number:,} of {facts.elements(left):,}{largest}" if number else ""
        if cast or detail:
            self.add("dtype" if cast else "value", left, right, detail)


def _by_key(keys: Sequence[Any], values: Sequence[Any]) -> dict[tuple[Any, int], Any]:
    """Children by key and by which use of that key they are, as a custom node may repeat one."""
    table: dict[tuple[Any, int], Any] = {}
    uses: dict[Any, int] = {}
    for key, value in zip(keys, values, strict=True):
        uses[key] = use = uses.get(key, 0) + 1
        table[key, use] = value
    return table


def tree_diff(
    left: PyTree, right: PyTree, *, rtol: float = 0, atol: float = 0, is_leaf: IsLeaf = None
) -> Diff:
    """Return every difference between two trees. The result is empty if they are equal.

    Dicts, OrderedDicts and defaultdicts are compared by key, in any order. NaN equals NaN. The
    device of a tensor and ``requires_grad`` do not count, and meta tensors have no values. If
    two float arrays differ in dtype, that row also says how far apart their values are.

    Args:
        left: One tree.
        right: The other.
        rtol: Numbers count as equal if ``abs(left - right) <= atol + rtol * abs(right)``.
        atol: See ``rtol``.
        is_leaf: Where it returns true, the value is compared as one leaf.

    Returns:
        A list that prints as a table. Each item has ``path``, ``left``, ``right`` and ``kind``.
        The kind is ``"missing"`` (only on the left), ``"extra"`` (only on the right), ``"type"``,
        ``"shape"``, ``"dtype"``, ``"value"``, or ``"context"`` for a custom node's static data. A
        side that has nothing there is ``None``.

    Example:
        >>> print(pytree.tree_diff({"w": torch.ones(2), "lr": 1}, {"w": torch.ones(3)}))
        path    kind     left    right
        ------  -------  ------  ------
        ['w']   shape    f32[2]  f32[3]
        ['lr']  missing  1
        2 differences: 1 shape, 1 missing
    """
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"Tolerances cannot be negative, but rtol={rtol} and atol={atol}.")
    tree_leaves(left, is_leaf), tree_leaves(right, is_leaf)  # refuses cycles
    comparison = _Comparison(rtol, atol, is_leaf)
    try:
        tasks: list[Task] = [iter([comparison.compare(left, right)])]
        while tasks:
            if task := next(filter(None, tasks[-1]), None):
                tasks.append(task)
            else:
                tasks.pop()
    except Exception as error:
        place(error, comparison.path, "comparing the values")
        raise
    return comparison.found
