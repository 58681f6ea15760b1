"""Reports a cell's outputs as the site's IPython would show them."""

import html
import io
import traceback

from ipython_pretty import pretty

# For one cell. More would slow the page down, and a loop that prints would never let go of it.
MAX_CHARACTERS = 50_000
MAX_FRAMES = 5
MAX_ROWS = 10
CUT = "\n[The rest of the output is left out.]"
NOT_HERE = "This page has pytree, NumPy and the standard library. For more, download the notebook."


class Outputs(io.TextIOBase):
    """One cell's standard output, and the values and errors that it shows."""

    encoding = "utf-8"

    def __init__(self, send, can_draw):
        self.send = send
        self.can_draw = can_draw
        self.room = MAX_CHARACTERS

    def write(self, text):
        self._text("stream", text)
        return len(text)

    def display(self, *values):
        for value in values:
            # Only the package's own tables are markup: they escape what they show.
            rich = type(value).__module__.partition(".")[0] == "pytree" and self.room >= 0
            if rich and hasattr(value, "_repr_html_"):
                self._rich("table", value._repr_html_())
            elif rich and hasattr(value, "_repr_markdown_") and self.can_draw:
                fenced = value._repr_markdown_().strip()
                self._rich("diagram", fenced.removeprefix("```mermaid\n").removesuffix("\n```"))
            else:
                self._text("text_plain", pretty(value))

    def table(self, headings, rows):
        """Show the first rows of some text, in the markup of the package's tables."""
        head = _row("th", headings)
        body = "".join(_row("td", row) for row in rows[:MAX_ROWS])
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        more = f"<p>and {len(rows) - MAX_ROWS} more</p>" if rows[MAX_ROWS:] else ""
        self._rich("table", f'<div class="pytree-table">{table}{more}</div>')

    def error(self, error, cell_names):
        """Show an error, and the lines of the reader's cells that led to it."""
        if ModuleNotFoundError in (type(error), type(error.__cause__)):
            error.__notes__ = [NOT_HERE]  # in place of Pyodide's advice, which needs its CDN
        self.send("traceback", _clip("".join(traceback.format_exception_only(error)).rstrip()))
        lines = [
            f"{frame.filename}, line {frame.lineno}: {frame.line}"
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename in cell_names
        ]
        distinct = list(dict.fromkeys(lines))  # a recursion repeats them
        if distinct:  # a syntax error has its line in its message
            self.send("lines", _clip("\n".join(distinct[-MAX_FRAMES:])))

    def _text(self, kind, text):
        if text and self.room >= 0:
            self.send(kind, _clip(text, self.room))
            self.room -= len(text)

    def _rich(self, kind, source):
        self.send(kind, source)
        self.room -= max(len(source), MAX_CHARACTERS // 20)  # drawing costs more than text


def _row(tag, texts):
    clipped = [text if len(text) <= 40 else f"{text[:37]}..." for text in texts]
    cells = [f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>' for text in clipped]
    return f"<tr>{''.join(cells)}</tr>"


def _clip(text, room=MAX_CHARACTERS):
    return text if len(text) <= room else text[:room] + CUT
