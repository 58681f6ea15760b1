"""What tree_diff returns, and how it shows."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from .._core.describe import describe, own_text
from .._core.keys import KeyPath, keystr, where
from .._show.printer import one_line
from .._show.table import MAX_ROWS, Table
from .._text import class_name, clip, count
from .stats import ErrorStats, magnitude

Kind: TypeAlias = Literal[
    "missing", "extra", "type", "shape", "dtype", "value", "context", "unchecked"
]

_WIDTH = 40
_REPR_WIDTH = 190  # pytest shows the repr in a failed assertion on one line, and cuts it at 240
_ROWS_FOR_EACH_KIND = 20  # in a table that is cut short
_COLUMNS = ("path", "kind", "left", "right", "unequal", "largest", "relative", "detail")
_NUMERIC_COLUMNS = ("unequal", "largest", "relative")


def first_unequal(left: Any, right: Any) -> int:
    """The position at which two strings, or two bytes objects, part."""
    return len(os.path.commonprefix([left, right]))  # noqa: RUF071


def _excerpt(text: str, start: int) -> str:
    before = "..." if start else ""
    after = "..." if len(text) > start + 30 else ""
    return before + text[start : start + 30] + after


def _number(value: float) -> str:
    return f"{value:.3g}" if isinstance(value, float) else clip(describe(value), 30)


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """One difference between two trees: an item of a :class:`Diff`.

    Attributes:
        path: The key path of the place.
        kind: ``"missing"`` (only on the left), ``"extra"`` (only on the right), ``"type"``,
            ``"shape"``, ``"dtype"``, ``"value"``, ``"context"`` for a custom node's static data,
            or ``"unchecked"`` for what could not be compared, such as a meta tensor's values.
        left: What the left tree has there, or ``None`` if it has nothing.
        right: What the right tree has there, or ``None``.
        count: How many elements differ, if two arrays were compared, and otherwise 1.
        largest: The largest absolute difference. It is infinite where there is no distance, as
            between NaN and a number, two strings, or two shapes, so that those sort as the worst.
            If some elements exceed the tolerance, it is the largest of theirs.
        relative: The Euclidean norm of the difference over that of the left side, which ranks
            arrays by how much they changed. It is infinite where ``largest`` is, and where the
            left side is all zeros. NaNs and infinities that both sides have are left out.

    Example:
        >>> left = [np.array([3.0, 4.0]), 1]
        >>> diff = pytree.tree_diff(left, [np.array([3.0, 4.5]), 1.0])
        >>> [(row.kind, row.count, row.largest, row.relative) for row in diff]
        [('value', 1, 0.5, 0.1), ('type', 1, inf, inf)]

    See Also:
        :func:`key_get` takes the path.
    """

    path: KeyPath
    kind: Kind
    left: Any
    right: Any
    _detail: str = ""
    count: int = 1
    largest: float = math.inf
    relative: float = math.inf
    # How many elements were compared, if they were those of arrays.
    _size: int = field(default=0, kw_only=True)
    # What was measured, for adding up several rows.
    _stats: ErrorStats | None = field(default=None, kw_only=True)
    # What to show of each side, in place of the whole values.
    _samples: tuple[str, str] | None = field(default=None, kw_only=True)
    # The line that is shown in place of this row and of others like it.
    _summary: str = field(default="", kw_only=True)

    def _sides(self) -> tuple[str, str]:
        if self._samples:
            left, right = self._samples
        else:
            left = "" if self.kind == "extra" else clip(one_line(self.left), _WIDTH)
            right = "" if self.kind == "missing" else clip(one_line(self.right), _WIDTH)
        if left != right or not left or self.kind == "unchecked" or self._size:
            return left, right
        left_text = own_text(self.left)
        right_text = own_text(self.right)
        if left_text == right_text:
            is_nan = isinstance(self.left, (float, complex))
            return left, right if is_nan else f"another {class_name(self.right)}"
        start = max(first_unequal(left_text, right_text) - 12, 0)
        return _excerpt(left_text, start), _excerpt(right_text, start)

    def _cells(self) -> list[str]:
        unequal = f"{self.count:,}/{self._size:,}" if self._size else ""
        numbers = ["", ""]
        if self._size or self.largest != math.inf:
            numbers = [_number(self.largest), _number(self.relative)]
        path = keystr(self.path) or "(root)"
        return [path, self.kind, *self._sides(), unequal, *numbers, self._detail]

    def _description(self) -> str:
        """The detail and the figures, for where there are no columns."""
        figures = ""
        if self._size and self.count:
            figures = f"{self.count:,} of {self._size:,}"
        if 0 < self.largest < math.inf:
            figures += ", largest " if figures else ""
            figures += f"difference {_number(self.largest)}"
        return ": ".join([text for text in (self._detail, figures) if text])

    def __repr__(self) -> str:
        sides = " vs ".join([side for side in self._sides() if side])
        description = self._description()
        text = f"{self.kind} at {where(self.path)}: {sides}"
        return f"{text} ({description})" if description else text


def measured(kind: Kind, left: Any, right: Any, stats: ErrorStats, **shown: Any) -> Difference:
    """The row for two numbers or arrays whose values were compared."""
    figures = stats.count, stats.largest, stats.relative
    return Difference((), kind, left, right, "", *figures, _stats=stats, **shown)


def worst_elements(stats: ErrorStats, shape: Sequence[int]) -> tuple[str, str]:
    """Each side's element where two arrays differ most, and the position in that shape."""
    left, right = stats.worst
    texts = describe(left), describe(right)
    if isinstance(left, (float, complex)) and isinstance(right, (float, complex)):
        # In as few digits as show how far apart they are, so not as 17.5 and 17.4.
        gap = magnitude(left - right)
        for digits in range(3, 18):
            texts = f"{left:.{digits}g}", f"{right:.{digits}g}"
            shown = magnitude(complex(texts[0]) - complex(texts[1]))
            if gap == math.inf or abs(shown - gap) <= gap / 4:
                break
    index = [
        stats.position // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)
    ]
    place = f" at [{','.join(map(str, index))}]" if index else ""
    return clip(texts[0], _WIDTH) + place, clip(texts[1], _WIDTH)


def by_change(row: Difference) -> tuple[float, float]:
    """The key that sorts the row that changed most to the front."""
    return -row.relative, -row.largest


def _by_urgency(row: Difference) -> tuple[bool, bool, float, float]:
    is_plain_change = row.kind == "value" and row.largest != math.inf
    return is_plain_change, row.kind == "unchecked", *by_change(row)


def _most_urgent(rows: list[Difference]) -> list[Difference]:
    """The rows that fit a table: structure and non-finite values first, then the largest.

    Each kind gets some rows, so that a thousand missing keys do not hide a NaN.
    """
    seen = Counter[str]()
    first: list[Difference] = []
    rest: list[Difference] = []
    for row in sorted(rows, key=_by_urgency):
        seen[row.kind] += 1
        group = first if seen[row.kind] <= _ROWS_FOR_EACH_KIND else rest
        group.append(row)
    return sorted((first + rest)[:MAX_ROWS], key=_by_urgency)


class Diff(list[Difference]):
    """What :func:`tree_diff` returns: a list of each :class:`Difference`, which prints as a table.

    It is empty, and so false, only if the trees are equal. Names that differ only by a prefix are
    all in the list, as missing and extra, but print as one line. A table that is too long shows
    changes of structure and non-finite values first, and then the largest changes.

    Example:
        >>> diff = pytree.tree_diff({"a": 1, "b": 2}, {"a": 1, "b": 5})
        >>> bool(diff), diff[0]
        (True, value at ['b']: 2 vs 5 (difference 3))

    See Also:
        :func:`tree_summary` describes one tree.
    """

    def _rows_and_summaries(self) -> tuple[list[Difference], list[str]]:
        summaries = dict.fromkeys([row._summary for row in self if row._summary])
        return [row for row in self if not row._summary], list(summaries)

    def _table(
        self,
        sides: tuple[str, str] = ("left", "right"),
        see_all: str = "loop over the diff to see all",
        is_sorted: bool = False,
    ) -> Table:
        rows, notes = self._rows_and_summaries()
        noun = "other difference" if notes else "difference"
        kinds = Counter([row.kind for row in rows])
        totals = ", ".join([f"{number:,} {kind}" for kind, number in kinds.items()])
        notes.append(f"{count(len(rows), noun)}: {totals}" if rows else f"No {noun}s")
        if len(rows) > MAX_ROWS:
            notes.append(f"... {count(len(rows) - MAX_ROWS, 'more row')}; {see_all}")
            rows = _most_urgent(rows)
        if is_sorted:
            rows.sort(key=by_change)
        cells = [row._cells() for row in rows]
        used = [index for index in range(len(_COLUMNS)) if any(row[index] for row in cells)]
        names = dict(zip(("left", "right"), sides, strict=True))
        head = [names.get(_COLUMNS[index], _COLUMNS[index]) for index in used]
        numeric = [index for index, name in enumerate(head) if name in _NUMERIC_COLUMNS]
        return Table(head, [[row[index] for index in used] for row in cells], notes, numeric)

    def __str__(self) -> str:
        return self._table().text()

    def __repr__(self) -> str:
        rows, summaries = self._rows_and_summaries()
        texts = [clip(text, _REPR_WIDTH) for text in (*summaries[:8], *map(repr, rows[:8]))]
        while len("; ".join(texts)) > _REPR_WIDTH:
            texts.pop()
        if len(texts) < len(summaries) + len(rows):
            texts.append("...")
        total = count(len(self), "difference")
        return f"<{total}: {'; '.join(texts)}>" if texts else f"<{total}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self._table().html()
