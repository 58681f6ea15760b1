"""Runs a reader's cell in Pyodide, and reports its outputs as the site's IPython would."""

import builtins
import io
import sys
import traceback

from ipython_pretty import pretty
from pyodide.code import eval_code

# For one cell. More would slow the page down, and a loop that prints would never let go of it.
MAX_CHARACTERS = 50_000
CUT = "\n[The rest of the output is left out.]"
NOT_HERE = "This page has pytree, NumPy and the standard library. For more, download the notebook."


class Outputs(io.TextIOBase):
    """One cell's standard output, and the values that it shows."""

    encoding = "utf-8"

    def __init__(self, send):
        self.send, self.room = send, MAX_CHARACTERS

    def text(self, kind, text):
        if text and self.room >= 0:
            self.send(kind, text if len(text) <= self.room else text[: self.room] + CUT)
            self.room -= len(text)

    def write(self, text):
        self.text("stream", text)
        return len(text)

    def display(self, *values):
        for value in values:
            # Only the package's own tables are markup: they escape what they show.
            ours = type(value).__module__.partition(".")[0] == "pytree"
            if ours and hasattr(value, "_repr_html_") and self.room >= 0:
                self.rich("table", value._repr_html_())
            elif ours and hasattr(value, "_repr_markdown_") and self.room >= 0:
                self.rich("diagram", str(value))
            else:
                self.text("text_plain", pretty(value))

    def rich(self, kind, source):
        self.send(kind, source)
        self.room -= max(len(source), MAX_CHARACTERS // 20)  # drawing costs more than text


def _describe(error):
    if ModuleNotFoundError in (type(error), type(error.__cause__)):
        error.__notes__ = [NOT_HERE]  # in place of Pyodide's advice, which needs its CDN
    text = "".join(traceback.format_exception_only(error)).rstrip()
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + CUT


def run(source, send):
    """Run a cell, call `send(kind, text)` for each output, and return whether it succeeded."""
    outputs = sys.stdout = sys.stderr = Outputs(send)
    sys.stdin = io.StringIO()
    builtins.display = outputs.display
    try:
        value = eval_code(source, vars(sys.modules["__main__"]), filename="<cell>")
        if value is not None:
            outputs.display(value)
    except BaseException as error:
        send("traceback", _describe(error))
        return False
    return True
