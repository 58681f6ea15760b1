"""The arguments of a map, for the maps that must see them all before the first call.

A selector also looks for arrays inside the leaves that `one_level` opens.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._core.describe import describe
from .._core.engine import errors
from .._core.engine.choice import engine, python
from .._core.engine.compiling import ByIdentity, tracing, untraced
from .._core.nodes import IsLeaf, PyTree
from .._core.spec import TreeSpec
from .._text import SCALARS, class_name, error_needing_path
from .level import Level, Memo, can_open, has_array, one_level
from .walk import Visit, walk

Test = Callable[[Any], Any]


class _Place:
    """A selected value inside a leaf, or a container that has one."""

    def __init__(self, row: Sequence[Any], level: Level | None = None) -> None:
        self.row = row  # the value, and what each other tree has there
        self.level = level
        self.inside: list[tuple[int, _Place]] = []
        self.parent: _Place | None = None
        self.position = 0  # among the parent's children, or among the tree's leaves
        self.result: Any = None


class Selection:
    """What a function is to be called with: one column for each tree, and one row for each call."""

    def __init__(
        self,
        tree: PyTree,
        rests: Sequence[PyTree],
        is_leaf: IsLeaf,
        test: Test | None = None,
        rebuilds: bool = True,
        every_place: bool = False,
    ) -> None:
        walker = python if tracing() else engine
        self.tree = tree
        self.is_leaf = is_leaf
        self.spec: Any = None  # then only an error needs it, and walks the tree again
        if rebuilds or rests:
            self.leaves, self.spec = walker.flatten(tree, is_leaf, False, TreeSpec)
        else:
            self.leaves = walker.leaves(tree, is_leaf)
        self.columns = [self.leaves]
        for argument, rest in enumerate(rests):
            self.columns.append(walker.flatten_up_to(self.spec._nodes, rest, argument))
        self.origins: list[Any] | None = None  # for each row: the number of its leaf, or a _Place
        self.search: _Search | None = None
        if test is not None:
            self._select(test, every_place)

    def _select(self, test: Test, every_place: bool) -> None:
        origins: list[Any] = []
        closed = set(SCALARS)  # the classes of leaves that hide nothing
        for number, leaf in enumerate(self.leaves):
            try:
                if test(leaf):
                    origins.append(number)
                    continue
            except Exception as error:
                self._add_path(error, number, "processing the leaf")
                raise
            if type(leaf) in closed:
                continue
            if not can_open(type(leaf)):
                closed.add(type(leaf))
                continue
            self.search = self.search or _Search(test, self.is_leaf, every_place)
            row = [column[number] for column in self.columns]
            origins += self.search.run(number, row, partial(self._path_of, number))
        self.origins = origins
        self.columns = [
            [column[at] if type(at) is int else at.row[index] for at in origins]
            for index, column in enumerate(self.columns)
        ]

    def _path_of(self, origin: Any) -> list[Any]:
        keys = []
        while type(origin) is _Place and origin.parent and origin.parent.level:
            keys.append(origin.parent.level.keys[origin.position])
            origin = origin.parent
        number = origin if type(origin) is int else origin.position
        try:
            spec = self.spec or engine.flatten(self.tree, self.is_leaf, False, TreeSpec)[1]
            return errors.path_to_leaf(spec._nodes, number, self.tree) + keys[::-1]
        except Exception:  # the function has changed the tree
            return keys[::-1]

    @untraced()
    def _add_path(self, error: Exception, origin: Any, doing: str) -> None:
        errors.add_path(error, self._path_of(origin), doing)

    def path(self, row: int) -> list[Any]:
        """Where a row is from."""
        return self._path_of(row if self.origins is None else self.origins[row])

    def failed(self, error: Exception, row: int) -> None:
        """Give an error the path of a row."""
        origin = row if self.origins is None else self.origins[row]
        self._add_path(error, origin, "processing the leaf")

    def rebuild(self, results: list[Any]) -> PyTree:
        """The tree with a result in the place of each row."""
        if self.origins is None:
            return self.spec.unflatten(results)
        for origin, result in zip(self.origins, results):  # noqa: B905 (a keyword is slow)
            if type(origin) is int:
                self.leaves[origin] = result
            else:
                origin.result = result
        if self.search is not None:
            for place in self.search.containers:
                try:
                    self.search.rebuild(place)
                except Exception as error:
                    self._add_path(error, place, "rebuilding the node")
                    raise
                if place.parent is None:
                    self.leaves[place.position] = place.result
        return self.spec.unflatten(self.leaves)


class _Search:
    """Finds what is selected inside leaves. Only arrays, and what holds them, can be."""

    def __init__(self, test: Test, is_leaf: IsLeaf, every_place: bool) -> None:
        self.test = test
        self.is_leaf = is_leaf
        self.every_place = every_place  # whether a container is opened again at each of its places
        self.found: list[_Place] = []
        self.containers: list[_Place] = []  # each after all that is inside it
        self.cyclic = ByIdentity()
        self.memo = Memo()

    def run(self, number: int, row: list[Any], above: Callable[[], list[Any]]) -> list[_Place]:
        """What is selected inside one leaf."""
        self.found = []
        if not has_array(row[0], self.memo, or_lazy=True):
            return []
        once, doing = not self.every_place, "processing the leaf"
        root = walk(self._visit, *row, once=once, on_cycle=self._cycle, doing=doing, above=above)
        if root is not None:
            root.position = number
        return self.found

    def _cycle(self, path: list[Any], value: Any, *others: Any) -> None:
        self.cyclic[value] = None

    def _visit(self, path: list[Any], value: Any, *others: Any) -> "Visit[_Place | None]":
        level = one_level(value, self.is_leaf)
        if level is None:
            return None
        place = _Place((value, *others), level)
        columns = [level.children, *[_matching(level, other) for other in others]]
        for position, child in enumerate(level.children):
            if type(child) in SCALARS or not has_array(child, self.memo, or_lazy=True):
                continue
            row = [column[position] for column in columns]
            inner = None
            if self.test(child) and has_array(child):
                inner = _Place(row)
                self.found.append(inner)
            elif can_open(type(child)):
                inner = yield (position, *row)
            if inner is not None:
                place.inside.append((position, inner))
                if inner.parent is None:
                    inner.parent, inner.position = place, position
        if not place.inside:
            self.memo.has_array[value] = False  # none that counts
            return None
        self.containers.append(place)
        return place

    def rebuild(self, place: _Place) -> None:
        """Give a container its result, once all that is inside it has one."""
        assert place.level is not None
        if place.level.obj in self.cyclic:
            raise error_needing_path(
                f"Something in this {class_name(place.level.obj)} leads back to it, so a copy "
                "would refer to the original. Change it in place, or close it with is_leaf."
            )
        children = list(place.level.children)
        for position, inner in place.inside:
            children[position] = inner.result
        place.result = place.level.rebuild(children, memo=self.memo)


def _matching(level: Level, other: Any) -> list[Any]:
    children = level.matching(other)
    if children is None:
        message = f"The structures differ: {describe(level.obj)} does not match {describe(other)}."
        raise error_needing_path(message, ValueError)
    return children
