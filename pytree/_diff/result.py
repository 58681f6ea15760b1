"""What tree_diff returns, and how it shows."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from .._core.keys import KeyPath, keystr, where
from .._core.objects import own_text
from .._show.printer import one_line
from .._show.table import MAX_ROWS, Table, table
from .._text import class_name, clip, count

Kind: TypeAlias = Literal["missing", "extra", "type", "shape", "dtype", "value", "context"]

_WIDTH = 40


def first_unequal(left: Any, right: Any) -> int:
    """The position at which two strings, or two bytes objects, part."""
    return len(os.path.commonprefix([left, right]))  # noqa: RUF071


def _excerpts(left: str, right: str) -> tuple[str, str]:
    start = max(first_unequal(left, right) - 12, 0)
    a, b = (
        "..." * (start > 0) + text[start : start + 30] + "..." * (len(text) > start + 30)
        for text in (left, right)
    )
    return a, b


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """One difference between two trees: an item of a :class:`Diff`.

    Attributes:
        path: The key path of the place.
        kind: ``"missing"`` (only on the left), ``"extra"`` (only on the right), ``"type"``,
            ``"shape"``, ``"dtype"``, ``"value"``, or ``"context"`` for a custom node's static data.
        left: What the left tree has there, or ``None`` if it has nothing.
        right: What the right tree has there, or ``None``.
        count: How many elements differ, if two arrays were compared, and otherwise 1.
        largest: The largest absolute difference. It is infinite where there is no distance, as
            between NaN and a number, two strings, or two shapes, so that those sort as the worst.

    Example:
        >>> diff = pytree.tree_diff([torch.zeros(3), 1], [torch.tensor([0, 2, 0.5]), 1.0])
        >>> [(d.kind, d.count, d.largest) for d in sorted(diff, key=lambda d: d.largest)]
        [('value', 2, 2.0), ('type', 1, inf)]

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
    # What to show of each side, in place of the whole values.
    _samples: tuple[str, str] | None = field(default=None, kw_only=True)
    _renamed: str = field(default="", kw_only=True)  # the line that stands for this row and others

    def _sides(self) -> tuple[str, str]:
        left, right = self._samples or (
            "" if self.kind == "extra" else clip(one_line(self.left), _WIDTH),
            "" if self.kind == "missing" else clip(one_line(self.right), _WIDTH),
        )
        if left != right:
            return left, right
        texts = own_text(self.left), own_text(self.right)
        if texts[0] == texts[1]:
            return left, f"another {class_name(self.right)}"
        return _excerpts(*texts)

    def __repr__(self) -> str:
        sides = " vs ".join([side for side in self._sides() if side])
        detail = f" ({self._detail})" if self._detail else ""
        return f"{self.kind} at {where(self.path)}: {sides}{detail}"


class Diff(list[Difference]):
    """What :func:`tree_diff` returns: a list of each :class:`Difference`, which prints as a table.

    It is empty, and so false, if the trees are equal. Names that differ only by a prefix are
    all in the list, as missing and extra, but print as one line. The text also says what could
    not be compared, such as the values of meta tensors.

    Example:
        >>> diff = pytree.tree_diff({"a": 1, "b": 2}, {"a": 1, "b": 5})
        >>> bool(diff), diff[0]
        (True, value at ['b']: 2 vs 5 (difference 3))

    See Also:
        :func:`tree_summary` describes one tree.
    """

    _skipped: Sequence[str] = ()

    def _parts(self) -> tuple[list[Difference], list[str]]:
        """The rows to show, and the lines that stand for the others."""
        renamed = dict.fromkeys([row._renamed for row in self if row._renamed])
        return [row for row in self if not row._renamed], list(renamed)

    def _table(self) -> Table:
        shown, notes = self._parts()
        rows = [
            [keystr(row.path) or "(root)", row.kind, *row._sides(), row._detail]
            for row in shown[:MAX_ROWS]
        ]
        if len(shown) > MAX_ROWS:
            notes.insert(0, f"... {count(len(shown) - MAX_ROWS, 'more row')}")
        kinds = Counter([row.kind for row in shown])
        total = ", ".join([f"{number:,} {kind}" for kind, number in kinds.items()])
        other = "other " * (len(shown) < len(self))
        notes.append(
            f"{count(len(shown), other + 'difference')}: {total}"
            if shown
            else f"No {other}differences"
        )
        return table(["path", "kind", "left", "right", "detail"], rows, [*notes, *self._skipped])

    def __str__(self) -> str:
        return self._table().text()

    def __repr__(self) -> str:
        # pytest shows the repr of a failed assertion on one line, and cuts it at 240 characters.
        shown, notes = self._parts()
        texts = [clip(text, 190) for text in (*notes, *map(repr, shown[:8]), *self._skipped)]
        while len("; ".join(texts)) > 190:
            texts.pop()
        more = "; ..." if len(texts) < len(notes) + len(shown) else ""
        return f"<{count(len(self), 'difference')}{': ' if texts else ''}{'; '.join(texts)}{more}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self._table().html()
