"""What tree_diff returns, and how it shows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from .._core.keys import KeyPath, keystr, where
from .._core.text import clip, count
from .printer import one_line
from .table import MAX_ROWS, Table


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """One difference: see :func:`tree_diff`."""

    path: KeyPath
    kind: str
    left: Any
    right: Any
    _detail: str = ""

    def _cells(self) -> list[str]:
        left = "" if self.kind == "extra" else clip(one_line(self.left), 40)
        right = "" if self.kind == "missing" else clip(one_line(self.right), 40)
        return [keystr(self.path) or "(root)", self.kind, left, right, self._detail]

    def __repr__(self) -> str:
        _, kind, left, right, detail = self._cells()
        sides = " vs ".join(dict.fromkeys([side for side in (left, right) if side]))
        return f"{kind} at {where(self.path)}: {sides}" + (f" ({detail})" if detail else "")


class Diff(list[Difference]):
    """What :func:`tree_diff` returns: a list of differences that prints as a table."""

    def _table(self) -> Table:
        rows = [difference._cells() for difference in self[:MAX_ROWS]]
        kinds = Counter([difference.kind for difference in self])
        total = ", ".join([f"{number:,} {kind}" for kind, number in kinds.items()])
        notes = [f"{count(len(self), 'difference')}: {total}" if self else "No differences"]
        if len(self) > MAX_ROWS:
            notes.insert(0, f"... {count(len(self) - MAX_ROWS, 'more row')}")
        used = 5 if any(row[4] for row in rows) else 4
        head = ["path", "kind", "left", "right", "detail"]
        return Table(head[:used], [row[:used] for row in rows], notes)

    def __str__(self) -> str:
        return self._table().text()

    def __repr__(self) -> str:
        # pytest shows the repr of a failed assertion on one line, and cuts it at 240 characters.
        texts = [clip(repr(difference), 190) for difference in self[:8]]
        while len("; ".join(texts)) > 190:
            texts.pop()
        more = "; ..." if len(texts) < len(self) else ""
        return f"<{count(len(self), 'difference')}{': ' if self else ''}{'; '.join(texts)}{more}>"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self._table().html()
