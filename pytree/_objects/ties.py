"""What a map does about tied arrays. It has one column of arguments for each tree."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from .._arrays import memory, writes
from .._arrays.sharing import overlap, sharing
from .._core.classify import is_array, loaded
from .._core.engine.compiling import tracing, untraced
from .._core.instances import same_value
from .._core.keys import where
from .._text import SCALARS
from .selecting import Selection
from .traced_ties import traced_by_storage

Columns = Sequence[Sequence[Any]]
Pairs = tuple[tuple[int, int], ...]


def _argument(value: Any) -> Any:
    """Equal for two values if no function could tell them apart, but for their identity."""
    if type(value) in SCALARS or isinstance(value, (complex, loaded("numpy", "generic"))):
        return type(value), value if type(value) in (int, str) else repr(value)
    # Autograd tells each tensor that it follows from all others.
    if not is_array(value) or getattr(value, "requires_grad", False):
        return id(value)
    return type(value), memory.identity(value)


@traced_by_storage(sharing)
def equal_rows(columns: Columns) -> Pairs:
    """Each row whose arguments have an array and are those of an earlier row, with that row."""
    rows: set[int] = set()
    for column in columns:
        ties = sharing(column).ties
        rows.update(ties, ties.values())
    firsts: dict[Hashable, int] = {}
    found = []
    for row in sorted(rows):
        first = firsts.setdefault(tuple([_argument(column[row]) for column in columns]), row)
        if first != row:
            found.append((row, first))
    return tuple(found)


def _agree(first: Any, second: Any, for_first: Any, for_second: Any) -> bool:
    """Whether another tree has the same for each element of two tied arrays."""
    if memory.is_same_view(first, second) and memory.is_same_view(for_first, for_second):
        return True
    if is_array(for_first) and is_array(for_second):
        return memory.pairs_key(first, for_first) == memory.pairs_key(second, for_second)
    return same_value(for_first, for_second)


@traced_by_storage(sharing)
def _plan(columns: Columns) -> tuple[Pairs, tuple[tuple[int, ...], ...], tuple[int, ...]]:
    """The first column's ties and overlaps, and any two tied rows with a column that differs."""
    targets, *others = columns
    ties, overlaps = sharing(targets)
    for row, first in ties.items():
        for number, column in enumerate(others, 1):
            if not _agree(targets[first], targets[row], column[first], column[row]):
                return (), (), (first, row, number)
    return tuple(ties.items()), tuple(map(tuple, overlaps)), ()


def update(func: Callable[..., Any], selection: Selection, keep_ties: bool) -> None:
    """Call a function on each row, so that no element of the first column is written twice."""
    columns = selection.columns
    ties, overlaps, conflict = _plan(columns) if keep_ties else ((), (), ())
    if conflict:
        _refuse_conflict(selection, *conflict)
    special: Any = {row for row, _ in ties}  # a trace cannot watch for writes, so it skips these
    if overlaps or (ties and not tracing()):
        special = _shared_rows(selection, ties, overlaps)
    targets, row = columns[0], 0
    try:
        if len(columns) == 1 and not special:
            for row, leaf in enumerate(targets):  # noqa: B007 (an error needs the row)
                func(leaf)
            return
        for row, arguments in enumerate(zip(*columns)):  # noqa: B905 (a keyword is slow)
            if row not in special:
                func(*arguments)
            elif not tracing():
                special[row].call(func, row, arguments)
    except Exception as error:
        selection.failed(error, row)
        raise


class _Tie:
    """Arrays with the same elements. Each gets a call, until one of the calls has written them."""

    def __init__(self, selection: Selection, overlapping: Sequence[int] = ()) -> None:
        self.selection = selection
        self.overlapping = overlapping  # the rows that may have some of these elements
        self.visited: set[int] = set()
        self.has_twins = False  # whether they are more than one object
        self.is_written = False

    def call(self, func: Callable[..., Any], row: int, arguments: Sequence[Any]) -> None:
        array = arguments[0]
        if self.is_written or id(array) in self.visited:
            return
        self.visited.add(id(array))
        if self.overlapping:
            with writes.read_only([array], lambda: self._refuse(row), exports=True):
                func(*arguments)
        elif self.has_twins and isinstance(array, loaded("torch", "Tensor")):
            version, shape = _version(array), array.shape
            with writes.watching([array], self._note_write):
                func(*arguments)
            self.is_written |= _version(array) > version and array.shape == shape
        else:
            func(*arguments)
            self._note_write()  # only torch would tell

    def _note_write(self) -> None:
        self.is_written = True

    def _refuse(self, row: int) -> NoReturn:
        arrays = self.selection.columns[0]
        own = memory.elements_key(arrays[row])
        others = [other for other in self.overlapping if memory.elements_key(arrays[other]) != own]
        other = next((o for o in others if overlap([arrays[row], arrays[o]])), others[0])
        first, second = [where(self.selection.path(one)) for one in sorted([row, other])]
        raise ValueError(
            f"{first} and {second} have only some elements in common, so a write to each would "
            "change those twice. Neither has been changed. Clone one of them, leave one out, or "
            "pass keep_ties=False to write to both."
        ) from None


def _version(tensor: Any) -> int:
    """How many writes autograd has counted. That covers compiled code, which no mode sees."""
    return 0 if tensor.is_inference() else int(tensor._version)


@untraced(ValueError)
def _shared_rows(selection: Selection, ties: Pairs, overlaps: Any) -> dict[int, _Tie]:
    found = {row: _Tie(selection, group) for group in overlaps for row in group}
    for row, first in ties:
        found[row] = found.setdefault(first, _Tie(selection))
        found[row].has_twins |= selection.columns[0][row] is not selection.columns[0][first]
    return found


@untraced(ValueError)
def _refuse_conflict(selection: Selection, first: int, second: int, column: int) -> None:
    raise ValueError(
        f"{where(selection.path(first))} and {where(selection.path(second))} are tied in tree 1, "
        f"but tree {column + 1} (rests[{column - 1}]) has different things there, so they cannot "
        "be updated once. Build that tree with keep_ties=True, or pass keep_ties=False here to "
        "visit both places. Nothing has been changed."
    )
