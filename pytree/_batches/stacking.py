"""From a list of samples to one batch."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import MethodType
from typing import Any

from .._arrays import info
from .._core.classify import is_array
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
from .._text import SCALARS, error_needing_path
from .columns import ENCODINGS, LISTS, Named, is_attribute_column, is_texts
from .libraries import NUMPY, TORCH, Library, library_of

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
    - A ``None`` or a function that all the trees share is kept.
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
        OverflowError: An integer would not keep its value in the array.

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
        # The engine lines up plain containers in one call. The walk words any error.
        try:
            return engine.map(stacker.place, samples[0], samples[1:], _is_not_plain, False, True)
        except Exception:
            pass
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

    def __init__(self, first_tree: Any, is_leaf: IsLeaf, columns: Patterns) -> None:
        self.first_tree = first_tree
        self.is_leaf = is_leaf
        self.named = Named(columns)
        self.memo: Memo | None = None  # made by a walk, as plain samples need none
        self.library: Library | None = None  # for numbers

    def place(self, *values: Any) -> Any:
        """One place, stacked. The commonest need no walk."""
        if type(values[0]) in SCALARS or library_of(values[0]):
            return self._leaves([], values)
        return walk(self.visit, values[0], values)

    def visit(self, path: list[Any], first: Any, values: Sequence[Any]) -> Visit[Any]:
        self.memo = self.memo or Memo()
        if self.named.has(path):
            return list(values)
        level = self._open(first)
        if level is None:
            return self._leaves(path, values)
        places, attributes = self._lined_up(path, level, values)
        children = []
        for key, place in zip(level.keys, places, strict=True):
            children.append((yield key, place[0], place))
        return level.rebuild(children, attributes, self.memo)

    def _open(self, value: Any) -> Level | None:
        if library_of(value) or (isinstance(value, LISTS) and not has_array(value, self.memo)):
            return None
        return one_level(value, self.is_leaf, self.memo)

    def _lined_up(
        self, path: list[Any], level: Level, values: Sequence[Any]
    ) -> tuple[Iterable[Sequence[Any]], dict[str, Any] | None]:
        """The values of each child of some containers, and the attributes of their batch."""
        cls, arity, names = level.node
        is_plain = cls in (dict, list, tuple) and set(map(type, values)) == {cls}
        if is_plain and set(map(len, values)) == {arity}:
            keys = names if cls is dict else range(arity)
            with suppress(KeyError):
                return [[value[key] for value in values] for key in keys], None
        rows, attributes = [], []
        for number, value in enumerate(values):
            own = one_level(value, self.is_leaf, self.memo)
            children = None if own is None else _matching(level, own)
            if own is None or children is None:
                raise _differ("structures", path, values, number)
            rows.append([_rebound(child, value, level.obj) for child in children])
            attributes.append({n: _rebound(x, value, level.obj) for n, x in own.attributes.items()})
        stacked = {name: _attribute(name, attributes) for name in dict.fromkeys(chain(*attributes))}
        return zip(*rows, strict=True), stacked or None

    def _leaves(self, path: list[Any], values: Sequence[Any]) -> Any:
        """Values of which the first is not opened."""
        first = values[0]
        if library := library_of(first):
            self.library = self.library or library
            return _arrays(path, values, first, library)
        if (first is None or is_function(first)) and all(same_value(first, x) for x in values):
            return first
        is_closed = type(first) is list and self.is_leaf is not None and self.is_leaf(first)
        if not is_closed and (numbers := self._numbers(path, values)) is not None:
            return numbers
        is_flat = set(map(type, values)) <= {list, *SCALARS}
        if is_flat and SCALARS.issuperset(map(type, tree_leaves(values))):
            return list(values)  # text, which needs no search for arrays
        for number, value in enumerate(values):
            if library := library_of(value):
                return _arrays(path, values, value, library)
            if info.library(value) == "stored":
                raise error_needing_path("A StoredArray holds no data. Call its .read() first.")
            if self._open(value):
                raise _differ("structures", path, values, number)
        return list(values)

    def _numbers(self, path: list[Any], values: Sequence[Any]) -> Any:
        """Numbers, or lists of them, as one array. None for anything else."""
        rows = len(values)
        sizes: list[set[int]] = []
        while (classes := set(map(type, values))) == {list} and len(sizes) < _MAX_NESTING:
            sizes.append(set(map(len, values)))
            values = list(chain.from_iterable(values))
        if not values or not (classes.issubset(_NUMBERS) or all(map(_is_number, values))):
            return None
        for own in sizes:
            if len(own) > 1:
                raise _refusal(f"The lists have from {min(own):,} to {max(own):,} items.", path)
        self.library = library = self.library or _first_library(self.first_tree)
        if len(classes) == 1 and type(values[0]) in _NUMBERS:
            batch = library.from_numbers(values, type(values[0]))
        elif len(classes) == 1:  # one of NumPy's, whose dtype stays
            batch = _exact(values, library.module.asarray(NUMPY.module.asarray(values)))
        else:
            plain = list(map(_plain, values))
            widest = max(set(map(type, plain)), key=_NUMBERS.index)
            batch = _exact(plain, library.from_numbers(plain, widest))
        return batch.reshape(rows, *map(min, sizes)) if sizes else batch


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


def _first_library(tree: Any) -> Library:
    """The library of a tree's first array, or else the one to use."""
    arrays: list[Any] = []
    tree_map_only_(is_array, arrays.append, tree, keep_ties=False)
    default = TORCH if "torch" in sys.modules else NUMPY
    return next(filter(None, map(library_of, arrays)), default)


def _is_number(value: Any) -> bool:
    return type(value) in _NUMBERS or (info.is_numpy_scalar(value) and value.dtype.kind in "biufc")


def _plain(value: Any) -> Any:
    """One of NumPy's numbers as Python's, and anything else as it is."""
    return value.item() if type(value) not in _NUMBERS and _is_number(value) else value


def _exact(values: Sequence[Any], batch: Any) -> Any:
    """A batch of numbers, unless a float or one of JAX's 32-bit dtypes has changed an integer."""
    is_known = not tracing() and info.has_values(batch)
    for value, kept in zip(map(_plain, values), batch.tolist() if is_known else (), strict=False):
        if type(value) is int and value != kept:
            message = f"The integer {value} does not fit {info.dtype_name(batch)}."
            raise error_needing_path(message, OverflowError)
    return batch


def _arrays(path: list[Any], values: Sequence[Any], like: Any, library: Library) -> Any:
    """Values among which `like` is the first array. A number may stand for one with no axis."""
    if library is TORCH or len(set(map(type, values))) == 1:  # torch takes only its own
        try:
            return library.stack(values)
        except (RuntimeError, ValueError, TypeError, AttributeError):
            pass  # what is wrong is found below
    arrays = [library.scalar(_plain(x), like) if _is_number(x) else x for x in values]
    for number, one in enumerate(arrays):
        if (library_of(one) is library) != (library_of(arrays[0]) is library):
            raise _differ("kinds of value", path, values, number)
        if library_of(one) and one.shape != arrays[0].shape:
            raise _differ("shapes", path, values, number)
    return library.stack(arrays) if like.shape else _exact(values, library.stack(arrays))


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
    first, other = (f"trees[{n}] has {describe(values[n])}" for n in (0, number))
    return _refusal(f"The {what} differ: {first}, but {other}.", path)


def _refusal(cause: str, path: list[Any]) -> Exception:
    fix = f" Pad them, or keep them in a list with columns={dotted(path)!r}." if path else ""
    return error_needing_path(cause + fix, ValueError)
