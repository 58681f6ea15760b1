"""Which calls of a map have tied arguments. There is one column of arguments for each tree."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._arrays import memory
from .._arrays.sharing import sharing
from .._core.classify import is_array, loaded
from .._text import SCALARS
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


def reused(results: list[Any], first: int, columns: Columns) -> Any:
    """The next result. Where an argument was passed through, each place keeps its own object."""
    for column in columns:
        if column[first] is results[first]:
            return column[len(results)]
    return results[first]
