"""Running a command quietly, and printing what it has to say."""

import gc
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .._text import class_name, printable


class Report(NamedTuple):
    """A command's result. The document has every row, so it is made only for --json."""

    text: str
    document: Callable[[], dict[str, Any]]
    has_differences: bool = False

    def print(self, as_json: bool) -> None:
        """Write to standard output, escaping what its encoding lacks."""
        text = json.dumps(self.document(), indent=2) if as_json else self.text
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Do without torch's warnings, which would bury an error's one line, and the cycle collector.

    Headers make several objects for each tensor, and searching those again and again for cycles
    would take a third of the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        if was_enabled:
            gc.enable()


def error_line(error: Exception) -> str:
    """An error's cause, on one line."""
    reason = str(error)
    if isinstance(error, OSError) and error.filename:
        reason = f"{error.filename}: {error.strerror}"
    return printable(f"pytree: {' '.join(reason.split()) or class_name(error)}")
