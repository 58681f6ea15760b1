"""One table, as aligned text and as HTML."""

import html
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from .._text import clip, printable

MAX_ROWS = 500
_MAX_CELL = 160


def _cell(text: str) -> str:
    return printable(clip(text, _MAX_CELL))


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum([unicodedata.east_asian_width(char) in "WF" for char in text])
    return len(text) + wide - sum([unicodedata.combining(char) > 0 for char in text])


class Table(NamedTuple):
    """Rows of text. Columns whose index is in `numeric` are set flush right."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    numeric: Sequence[int] = ()

    def text(self) -> str:
        """The table for a terminal."""
        rows = [[_cell(text) for text in row] for row in (self.head, *self.rows)]
        widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = []
        for row in rows:
            cells = []
            for index, text in enumerate(row):
                padding = " " * (widths[index] - _columns(text))
                cells.append(padding + text if index in self.numeric else text + padding)
            lines.append("  ".join(cells).rstrip())
        return "\n".join([*(lines if self.rows else ()), *map(printable, self.notes)])

    def html(self) -> str:
        """The table for a notebook. It sets no colours, so it suits light and dark themes."""

        def row(tag: str, texts: Sequence[str]) -> str:
            cells = [
                f'<{tag} style="text-align:{"right" if index in self.numeric else "left"}">'
                f"{html.escape(_cell(text))}</{tag}>"
                for index, text in enumerate(texts)
            ]
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join([row("td", texts) for texts in self.rows])
        table = f"<table><thead>{row('th', self.head)}</thead><tbody>\n{body}\n</tbody></table>"
        notes = "".join([f"<p>{html.escape(printable(note))}</p>" for note in self.notes])
        # The last two classes stop MathJax from typesetting a key that has dollar signs.
        classes = "pytree-table tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}">{table if self.rows else ""}{notes}</div>'
