"""What a map does about tied arrays. Each function takes one column of arguments for each tree."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .._arrays import info, memory
from .._arrays.sharing import is_array, sharing
from .._text import SCALARS
from .engine.addresses import traced_by_storage
from .objects import same_value

Columns = Sequence[Sequence[Any]]


class InPlace(NamedTuple):
    """How an update in place reaches each element once."""

    repeats: tuple[int, ...]  # the rows to skip
    overlapping: tuple[int, ...]  # the rows that must start from the values that they have now
    conflict: tuple[int, int, int] | None  # two tied rows, and a column that differs between them


_EVERY_ROW = InPlace((), (), None)


def _argument(value: Any) -> Any:
    """Equal for two values if no function could tell them apart, but for their identity."""
    if type(value) in SCALARS or type(value) is complex or info.is_numpy_scalar(value):
        return type(value), value if type(value) in (int, str) else repr(value)
    # Autograd tells each tensor that it follows from all others.
    if not is_array(value) or getattr(value, "requires_grad", False):
        return id(value)
    return type(value), memory.identity(value)


@traced_by_storage(sharing)
def equal_rows(columns: Columns) -> tuple[tuple[int, int], ...]:
    """Each row whose arguments have an array and are those of an earlier row, with that row."""
    rows: set[int] = set()
    for column in columns:
        repeats = sharing(column).repeats
        rows.update(repeats, repeats.values())
    firsts: dict[Hashable, int] = {}
    found = []
    for row in sorted(rows):
        first = firsts.setdefault(tuple([_argument(column[row]) for column in columns]), row)
        if first != row:
            found.append((row, first))
    return tuple(found)


def _agree(first: Any, second: Any, for_first: Any, for_second: Any) -> bool:
    """Whether another tree has the same for each element of two tied arrays."""
    if is_array(for_first) and is_array(for_second):
        return memory.pairing(first, for_first) == memory.pairing(second, for_second)
    return same_value(for_first, for_second)


def _overlap_conflict(targets: Sequence[Any], column: Sequence[Any], rows: list[int]) -> list[int]:
    """Two rows whose arrays share an element for which another tree has different things."""
    spans: list[Any] = [(memory.extent(targets[row]), row) for row in rows]
    open_spans: list[Any] = []
    for (space, start, end), row in sorted(spans, key=lambda span: span[0][1]):
        open_spans = [span for span in open_spans if span[0][2] > start]
        for (other_space, _, _), other in open_spans:
            if space != other_space or _alike(targets, column, row, other):
                continue
            if memory.share_elements(targets[row], targets[other]):
                return [row, other]
        open_spans.append(((space, start, end), row))
    return []


def _alike(targets: Sequence[Any], column: Sequence[Any], row: int, other: int) -> bool:
    """`_agree` for two arrays that only overlap."""
    if not (is_array(column[row]) and is_array(column[other])):
        return same_value(column[row], column[other])
    if info.elements(column[row]) == 1 and column[row] is column[other]:
        return True
    return memory.shift(targets[row], column[row]) == memory.shift(targets[other], column[other])


@traced_by_storage(sharing)
def in_place(columns: Columns) -> InPlace:
    """The plan for changing the first column."""
    targets = columns[0]
    repeats, overlapping = sharing(targets)
    if not repeats and not overlapping:
        return _EVERY_ROW
    for row, first in repeats.items():
        for number, column in enumerate(columns[1:], 1):
            if not _agree(targets[first], targets[row], column[first], column[row]):
                return InPlace((), (), (first, row, number))
    for number, column in enumerate(columns[1:], 1):
        if rows := _overlap_conflict(targets, column, overlapping):
            return InPlace((), (), (min(rows), max(rows), number))
    return InPlace(tuple(repeats), tuple(overlapping), None)
