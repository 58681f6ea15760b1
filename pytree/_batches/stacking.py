"""From a list of samples to one batch."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import MethodType
from typing import Any

from .._arrays import info
from .._arrays.backends import NUMPY, TORCH, Backend
from .._arrays.workers import in_worker
from .._core.classify import is_array, loaded
from .._core.describe import describe
from .._core.engine.choice import ENGINE, engine
from .._core.engine.compiling import tracing
from .._core.flatten import tree_leaves
from .._core.instances import same_value
from .._core.keys import dotted
from .._core.nodes import DICTS, IsLeaf, PyTree
from .._core.references import is_function
from .._names.dotted import Patterns
from .._objects.in_place import tree_map_only_
from .._objects.level import Level, Memo, has_array, one_level
from .._objects.walk import Visit, walk
from .._text import SCALARS, class_name, error_needing_path, listed
from .columns import ENCODINGS, LISTS, Named, is_attribute_column, is_texts, keep_tie
from .libraries import library_of, plain

_NUMBERS = (bool, int, float, complex)  # each holds the ones before it
_MAX_NESTING = 5  # of lists of numbers. It also ends the reading of a list that holds itself


def tree_stack(
    trees: Iterable[PyTree], *, is_leaf: IsLeaf = None, columns: Patterns = None
) -> PyTree:
    """Stack trees of one structure into a batch, along a new first axis.

    It serves as the ``collate_fn`` of a ``DataLoader``, where a worker stacks straight into shared
    memory. Containers are opened as :func:`tree_map_only` opens them, registered or not, but a
    list with no array in it is one value. At each place:

    - Arrays are stacked by their own library: torch, NumPy or JAX.
    - Numbers become an array, and so do lists of numbers, nested up to five deep. Its library is
      that of the tree's first array. If there is none, it is torch if torch is imported, and
      otherwise NumPy. Floats keep 64 bits, except in JAX.
    - A ``None`` or a function that all the trees share is kept. In an Equinox module that can be
      called, so is a number, a flag or a string.
    - Anything else becomes a list with one item for each tree: a *column*.

    An attribute that is not a child becomes a column if it has a list, or differs among the trees.

    Args:
        trees: At least one tree. Mappings are matched by key.
        is_leaf: Where it returns true, a container is not opened, and goes into a column whole.
        columns: A dotted name or pattern, or several, as for ``include`` in :func:`tree_to_dict`.
            What it names becomes a column, whatever it is, so its size may differ among the trees.

    Returns:
        One tree, with the classes of the first.

    Raises:
        ValueError: There are no trees, or they differ in structure, in the shape of an array or in
            the length of a list of numbers.
        TypeError: ``trees`` is a mapping or an array, and not a sequence of trees.
        KeyError: A pattern matches nothing.
        OverflowError: An integer would not keep its value in the array. This is not checked in a
            trace, nor for tensors with an axis if the first and the last have the batch's dtype.

    Example:
        >>> samples = [{"x": np.zeros(2), "ids": [7, 8, 9, 0], "id": name} for name in "abc"]
        >>> pytree.tree_pprint(pytree.tree_stack(samples))
        {'x': f64[3,2], 'ids': i64[3,4], 'id': ['a', 'b', 'c']}
        >>> ragged = [{"boxes": np.zeros((n, 4)), "count": n} for n in (1, 3)]
        >>> pytree.tree_pprint(pytree.tree_stack(ragged, columns="boxes"))
        {'boxes': [f64[1,4], f64[3,4]], 'count': i64[2]}

    See Also:
        :func:`tree_unstack` is the inverse, and :func:`tree_index` takes some of the rows.
    """
    if type(trees) is not list and (isinstance(trees, (Mapping, str)) or library_of(trees)):
        raise TypeError(f"tree_stack takes a list of trees, not {describe(trees)}.")
    samples = tuple(trees)
    if not samples:
        raise ValueError("tree_stack needs at least one tree, to take the structure from.")
    stacker = _Stacker(samples[0], is_leaf, columns)
    if ENGINE == "c" and is_leaf is None and columns is None and not tracing():
        try:  # the engine lines up plain containers in one call
            return engine.map(stacker.place, samples[0], samples[1:], _is_not_plain, False, True)
        except Exception:
            pass  # the walk words the error
    batch = walk(stacker.visit, samples[0], samples, doing="stacking the values")
    stacker.named.require_all()
    return batch


def _is_not_plain(value: Any) -> bool:
    """False for a container that has no attributes, and that is surely to be opened."""
    cls = type(value)
    if cls is list:
        return not any(map(is_array, value))
    return cls is not dict and not (issubclass(cls, tuple) and cls.__dictoffset__ == 0)


class _Stacker:
    """One call of `tree_stack`. `values` are always what the trees have at one place."""

    memo: Memo | None = None  # made by a walk, as plain samples need none
    library: Backend | None = None  # that of the first array

    def __init__(self, first_tree: Any, is_leaf: IsLeaf, columns: Patterns) -> None:
        self.first_tree, self.is_leaf, self.named = first_tree, is_leaf, Named(columns)
        self.tied: dict[Any, Any] = {}

    def place(self, *values: Any) -> Any:
        """One place, stacked. The commonest need no walk."""
        if library := library_of(values[0]):
            return self._arrays([], values, library)
        is_scalar = type(values[0]) in SCALARS
        return self._leaves([], values) if is_scalar else walk(self.visit, values[0], values)

    def visit(
        self, path: list[Any], first: Any, values: Sequence[Any], in_layer: bool = False
    ) -> Visit[Any]:
        self.memo = self.memo or Memo()
        if self.named.has(path):
            return list(values)
        level = self._open(first)
        if level is None:
            return self._leaves(path, values, in_layer)
        in_layer = in_layer or (isinstance(first, loaded("equinox", "Module")) and callable(first))
        places, attributes = self._lined_up(path, level, values)
        children = []
        for key, place in zip(level.keys, places, strict=True):
            children.append((yield key, place[0], place, in_layer))
        return keep_tie(self.tied, values, level.rebuild(children, attributes or None, self.memo))

    def _open(self, value: Any) -> Level | None:
        if library_of(value) or (isinstance(value, LISTS) and not has_array(value, self.memo)):
            return None
        return one_level(value, self.is_leaf, self.memo)

    def _lined_up(self, path: list[Any], level: Level, values: Sequence[Any]) -> tuple[Any, Any]:
        """The values of each child of some containers, and the attributes of their batch."""
        cls, arity, names = level.node
        is_plain = cls in (dict, list, tuple) and set(map(type, values)) == {cls}
        if is_plain and set(map(len, values)) == {arity}:
            with suppress(KeyError):
                return [[x[key] for x in values] for key in names or range(arity)], None
        rows, owns = [], []
        for number, value in enumerate(values):
            own = one_level(value, self.is_leaf, self.memo)
            if own is None or (children := _matching(level, own)) is None:
                raise _differ("structures", path, values, number)
            rows.append([_rebound(child, value, level.obj) for child in children])
            owns.append({n: _rebound(x, value, level.obj) for n, x in own.attributes.items()})
        attributes = {name: _attribute(name, owns) for name in dict.fromkeys(chain(*owns))}
        return zip(*rows, strict=True), attributes

    def _leaves(self, path: list[Any], values: Sequence[Any], in_layer: bool = False) -> Any:
        """Values of which the first is not opened."""
        first = values[0]
        if library := library_of(first):
            return self._arrays(path, values, library)
        # In an Equinox layer a number is a setting, such as a dropout's rate, that code tests.
        is_setting = first is None or is_function(first) or (in_layer and type(first) in SCALARS)
        if is_setting and all(same_value(first, x) for x in values):
            return first
        is_closed = type(first) is list and self.is_leaf is not None and self.is_leaf(first)
        if not is_closed and (numbers := self._numbers(path, values)) is not None:
            return numbers
        is_flat = set(map(type, values)) <= {list, *SCALARS}
        if is_flat and SCALARS.issuperset(map(type, tree_leaves(values))):
            return list(values)  # text, which needs no search for arrays
        for number, value in enumerate(values):
            if library := library_of(value):
                return self._arrays(path, values, library)
            if info.library(value) == "stored":
                raise error_needing_path("A StoredArray holds no data. Call its .read() first.")
            if self._open(value):
                raise _differ("structures", path, values, number)
        return list(values)

    def _numbers(self, path: list[Any], values: Sequence[Any], library: Any = None) -> Any:
        """Numbers, or lists of them, as one array. None for anything else."""
        sizes = [{len(values)}]
        while (classes := set(map(type, values))) == {list} and len(sizes) <= _MAX_NESTING:
            sizes.append(set(map(len, values)))
            values = list(chain.from_iterable(values))
        if not values or not (classes.issubset(_NUMBERS) or all(map(_is_number, values))):
            return None
        for own in sizes:
            if len(own) > 1:
                raise _refusal(f"The lists have from {min(own):,} to {max(own):,} items.", path)
        self.library = self.library or _first_library(self.first_tree)
        library = library or self.library
        if len(classes) > 1:
            numbers = list(map(plain, values))
            widest = max(set(map(type, numbers)), key=_NUMBERS.index)
            batch = _exact(numbers, library.from_numbers(numbers, widest))
        elif type(values[0]) in _NUMBERS:
            batch = library.from_numbers(values, type(values[0]))
        else:  # one of NumPy's classes, whose dtype stays
            batch = _exact(values, library.module.asarray(NUMPY.module.asarray(values)))
        return batch.reshape(*map(min, sizes)) if len(sizes) > 1 else batch

    def _arrays(self, path: list[Any], values: Sequence[Any], library: Backend) -> Any:
        """Values among which is an array. A number may stand for one with no axis."""
        self.library = self.library or library
        is_one_kind = library is TORCH or len(set(map(type, values))) == 1  # torch checks that
        try:
            if is_one_kind and not tracing():
                batch = library.stack(values, in_worker() and len({x.dtype for x in values}) == 1)
                # To ask every tensor for its dtype would make this slower than default_collate.
                if library is TORCH and batch.ndim > 1:
                    is_alike = values[0].dtype is values[-1].dtype is batch.dtype
                else:
                    is_alike = {x.dtype for x in values} == {batch.dtype}
                return batch if is_alike else _exact(values, batch)
        except (RuntimeError, ValueError, TypeError, AttributeError):
            pass  # they cannot be shared, or what is wrong is found below
        arrays = [self._numbers(path, [x], library)[0, ...] if _is_number(x) else x for x in values]
        for number, one in enumerate(arrays):
            if library_of(one) is not library_of(arrays[0]):
                raise _differ("kinds of value", path, values, number)
            if library_of(one) and one.shape != arrays[0].shape:
                raise _differ("shapes", path, values, number)
        return _exact(values, library.stack(arrays))


def _matching(level: Level, other: Level) -> list[Any] | None:
    """Another container's children in the order of the first, or None if it is not of its kind."""
    if other.node == level.node:
        return other.children
    classes = {type(level.obj), type(other.obj)}
    is_alike = classes.issubset(DICTS) or (len(classes) == 1 and other.static == level.static)
    return level.matching(other.obj) if is_alike else None


def _rebound(value: Any, owner: Any, first: Any) -> Any:
    """A container's own method as that of the first, so that all share it and the batch gets it."""
    is_own = type(value) is MethodType and value.__self__ is owner
    return MethodType(value.__func__, first) if is_own else value


def _first_library(tree: Any) -> Backend:
    """The library of a tree's first array, or else the one to use."""
    arrays: list[Any] = []
    tree_map_only_(is_array, arrays.append, tree, keep_ties=False)
    return next(filter(None, map(library_of, arrays)), TORCH if "torch" in sys.modules else NUMPY)


def _is_number(value: Any) -> bool:
    return type(value) in _NUMBERS or (info.is_numpy_scalar(value) and value.dtype.kind in "biufc")


def _exact(values: Sequence[Any], batch: Any) -> Any:
    """A batch, unless a float or one of JAX's 32-bit dtypes has changed an integer in it."""
    if tracing() or not info.has_values(batch):
        return batch
    for value, kept in zip(values, batch.tolist() if batch.ndim == 1 else batch, strict=True):
        is_integer = "int" in info.dtype_name(value) if info.library(value) else type(value) is int
        if is_integer and plain(value) != plain(kept):
            message = f"{describe(value)} does not fit {info.dtype_name(batch)} exactly."
            raise error_needing_path(f"{message} Give all the trees one dtype.", OverflowError)
    return batch


def _attribute(name: str, attributes: list[dict[str, Any]]) -> Any:
    """What a batch has for an attribute that is not a child."""
    values: list[Any] = [own.get(name) for own in attributes]
    if name.startswith("__"):  # a library's bookkeeping, such as which of pydantic's fields are set
        return set().union(*values) if type(values[0]) is set else values[0]
    if name == ENCODINGS and all(type(value) is list and len(value) == 1 for value in values):
        return [value for [value] in values]
    parts = tree_leaves(values[0], lambda x: type(x) not in (*DICTS, tuple) or is_texts(x))
    is_shared = all(same_value(values[0], value) for value in values)
    # A list that was kept would be read as a column.
    return values[0] if is_shared and not any(map(is_attribute_column, parts)) else values


def _differ(what: str, path: list[Any], values: Sequence[Any], number: int) -> Exception:
    sides = values[0], values[number]
    texts = [describe(side) for side in sides]
    if texts[0] == texts[1]:  # as for arrays of two libraries
        texts = [f"the {class_name(side)} {describe(side)}" for side in sides]
    cause = f"The {what} differ: trees[0] has {texts[0]}, but trees[{number}] has {texts[1]}."
    are_mappings = all(isinstance(side, Mapping) for side in sides)
    # By `keys`, as a TensorDict itself iterates over its rows.
    if are_mappings and (keys := {*sides[0].keys()} ^ {*sides[1].keys()}):
        cause += f" Only one has {listed(sorted(map(describe, keys)), 3)}."
    return _refusal(cause, path, "Pad them" if what == "shapes" else "Make them alike")


def _refusal(cause: str, path: list[Any], remedy: str = "Pad them") -> Exception:
    fix = f" {remedy}, or keep them in a list with columns={dotted(path)!r}." if path else ""
    return error_needing_path(cause + fix, ValueError)
