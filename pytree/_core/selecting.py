"""The arguments of a map, for the maps that must see them all before the first call.

A selector also looks for arrays inside the leaves that are mappings, sequences or records.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .._text import SCALARS, class_name, error_needing_path
from .carried import by_key, can_open, has_array_inside, opening, way_to_array
from .engine import errors
from .engine.children import FlattenedNode, flatten_one_level
from .engine.choice import engine, python
from .engine.compiling import ByIdentity, tracing, untraced
from .nodes import IsLeaf, NodeDef, PyTree
from .objects import describe, held_values, is_array
from .spec import TreeSpec

Test = Callable[[Any], Any]


class _Inner:
    """A value inside a leaf, or that leaf itself, with what each other tree has there."""

    def __init__(self, row: list[Any], parent: "_Inner | None", position: int) -> None:
        self.row = row
        self.parent = parent
        self.position = position  # among the parent's children, or among the tree's leaves
        self.opened: tuple[NodeDef, FlattenedNode] | None = None
        self.same_as: _Inner | None = None  # the place where this container was met first
        self.is_searched = False
        self.is_done = False
        self.is_replaced = False
        self.result = row[0]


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
        self.every_place = every_place  # whether a container is opened again at each of its places
        self.spec: Any = None  # then only an error needs it, and walks the tree again
        if rebuilds or rests:
            self.leaves, self.spec = walker.flatten(tree, is_leaf, False, TreeSpec)
        else:
            self.leaves = walker.leaves(tree, is_leaf)
        self.columns = [self.leaves]
        for argument, rest in enumerate(rests):
            self.columns.append(walker.flatten_up_to(self.spec._nodes, rest, argument))
        self.origins: list[Any] | None = None  # for each row: the number of its leaf, or an _Inner
        self.finished: list[_Inner] = []  # each after all that is inside it
        if test is not None:
            self._select(test)

    def _select(self, test: Test) -> None:
        origins: list[Any] = []
        plain = set(SCALARS)  # the classes of leaves that hide nothing
        for number, leaf in enumerate(self.leaves):
            try:
                if test(leaf):
                    origins.append(number)
                    continue
                if type(leaf) not in plain and not can_open(type(leaf)):
                    plain.add(type(leaf))
                if type(leaf) in plain or not way_to_array(leaf, reads_lazy=True):
                    continue
            except Exception as error:
                self._add_path(error, number, "processing the leaf")
                raise
            row = [column[number] for column in self.columns]
            origins += self._search(_Inner(row, None, number), test)
        self.origins = origins
        self.columns = [
            [column[at] if type(at) is int else at.row[index] for at in origins]
            for index, column in enumerate(self.columns)
        ]

    def _search(self, root: _Inner, test: Test) -> list[_Inner]:
        """What is selected inside a leaf. Only arrays, and what holds them, can be."""
        found, pending, met = [], [root], ByIdentity()
        while pending:
            inner = pending.pop()
            value = inner.row[0]
            if inner.opened is not None:
                inner.is_searched = True
                self.finished.append(inner)
                continue
            try:
                if inner is not root and test(value) and has_array_inside(value):
                    found.append(inner)
                    self.finished.append(inner)
                elif value in met and self._stands_for(met[value], inner):
                    inner.same_as = met[value]
                    self.finished.append(inner)
                elif can_open(type(value)) and not (self.is_leaf and self.is_leaf(value)):
                    met[value] = inner
                    pending += [inner, *_open(inner)[::-1]]
            except Exception as error:
                self._add_path(error, inner, "processing the leaf")
                raise
        return found

    def _stands_for(self, earlier: _Inner, inner: _Inner) -> bool:
        """Whether a container that was met before need not be opened again. A cycle never is."""
        if self.every_place and earlier.is_searched:
            return False
        return all(a is b for a, b in zip(earlier.row, inner.row, strict=True))

    def _path_of(self, origin: Any) -> list[Any]:
        keys = []
        while type(origin) is _Inner and origin.parent and origin.parent.opened:
            _, flattened = origin.parent.opened
            keys.append(flattened.keys[origin.position])
            origin = origin.parent
        number = origin if type(origin) is int else origin.position
        spec = self.spec or engine.flatten(self.tree, self.is_leaf, False, TreeSpec)[1]
        return errors.path_to_leaf(spec._nodes, number, self.tree) + keys[::-1]

    @untraced()
    def _add_path(self, error: Exception, origin: Any, doing: str) -> None:
        with suppress(Exception):  # the function may have changed the tree
            errors.add_path(error, self._path_of(origin), doing)

    def path(self, row: int) -> list[Any]:
        """Where a row is from."""
        return self._path_of(row if self.origins is None else self.origins[row])

    def failed(self, error: Exception, row: int) -> None:
        """Give an error the path of a row."""
        self._add_path(
            error, row if self.origins is None else self.origins[row], "processing the leaf"
        )

    def rebuild(self, results: list[Any]) -> PyTree:
        """The tree with a result in the place of each row."""
        if self.origins is None:
            return self.spec.unflatten(results)
        leaves = self.leaves
        for origin, result in zip(self.origins, results):  # noqa: B905 (a keyword is slow)
            if type(origin) is int:
                leaves[origin] = result
            else:
                origin.result, origin.is_replaced = result, True
        cycles = []
        for inner in self.finished:
            if inner.same_as is not None and not inner.same_as.is_done:
                cycles.append(inner)
            self._finish(inner)
            if inner.parent is None:
                leaves[inner.position] = inner.result
        for inner in cycles:
            if inner.same_as is not None and inner.same_as.is_replaced:
                error = error_needing_path(
                    f"This leads back to the {class_name(inner.result)} that holds it, so a copy "
                    "would refer to the original. Change it in place, or close it with is_leaf."
                )
                self._add_path(error, inner, "rebuilding the node")
                raise error
        return self.spec.unflatten(leaves)

    def _finish(self, inner: _Inner) -> None:
        """Rebuild a container in which something was selected, and hand a value to its parent."""
        if inner.same_as is not None and inner.same_as.is_done:
            inner.result, inner.is_replaced = inner.same_as.result, inner.same_as.is_replaced
        elif inner.opened is not None and inner.is_replaced:
            nodedef, ((_, _, context), _, children) = inner.opened
            try:
                inner.result = nodedef.unflatten(children, context)
            except Exception as error:
                self._add_path(error, inner, "rebuilding the node")
                raise
        inner.is_done = True
        if inner.is_replaced and inner.parent is not None and inner.parent.opened is not None:
            _, flattened = inner.parent.opened
            flattened.children[inner.position] = inner.result
            inner.parent.is_replaced = True


def instances(kinds: Any, tree: PyTree, is_leaf: IsLeaf) -> list[Any]:
    """The column of a `Selection` by type. Most trees hide nothing, and this is quicker."""
    found = []
    for leaf in (python if tracing() else engine).leaves(tree, is_leaf):
        if isinstance(leaf, kinds):
            found.append(leaf)
        elif type(leaf) not in SCALARS and can_open(type(leaf)):
            return select_instances(kinds, tree, is_leaf).columns[0]
    return found


def select_instances(kinds: Any, tree: PyTree, is_leaf: IsLeaf) -> Selection:
    """A `Selection` by type."""
    return Selection(tree, (), is_leaf, lambda value: isinstance(value, kinds), rebuilds=False)


def _open(inner: _Inner) -> list[_Inner]:
    """Take a container apart, with its like in each other tree. Gives what may hold arrays."""
    value, *others = inner.row
    nodedef: Any = opening(value)
    flattened = flatten_one_level(value, nodedef)
    inner.opened = nodedef, flattened
    columns = [flattened.children, *[matched(value, flattened, other) for other in others]]
    return [
        _Inner([column[position] for column in columns], inner, position)
        for position, child in enumerate(flattened.children)
        if type(child) not in SCALARS and _may_be_or_hold_array(child)
    ]


def _may_be_or_hold_array(value: Any) -> bool:
    if type(value) in (dict, list, tuple):  # a vocabulary is not worth opening
        return len(held_values(value)) > 0
    return is_array(value) or can_open(type(value))


def matched(value: Any, flattened: FlattenedNode, other: Any) -> list[Any]:
    """The children of another container, of any class, under the keys of one that is open."""
    nodedef = opening(other)
    if nodedef is not None:
        (_, _, context), keys, children = flatten_one_level(other, nodedef)
        if list(keys) == list(flattened.keys):
            return children
        found = by_key(flattened.keys, keys, children, {}, nodedef.attributes(context))
        if found is not None:
            return found
    raise error_needing_path(
        f"The structures differ: {describe(value)} does not match {describe(other)}.", ValueError
    )
