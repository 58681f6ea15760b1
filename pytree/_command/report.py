"""Running a command quietly, and the lines that both commands print."""

import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from .._text import class_name, count, printable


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


def heading(files: list[str], label: str = "") -> str:
    """The lines that name the files that were read: one, or an index and its shards."""
    first, *shards = [printable(path) for path in files]
    if not shards:
        return label + first
    names = [os.path.basename(shard) for shard in shards]
    if len(names) > 2:
        names[1:-1] = ["..."]
    return f"{label}{first}\n{' ' * len(label)}{count(len(shards), 'shard')}: {' '.join(names)}"


def error_line(error: Exception) -> str:
    """An error's cause, on one line."""
    reason = str(error.args[0] if isinstance(error, KeyError) else error)  # which adds quotes
    if isinstance(error, OSError) and error.filename:
        reason = f"{error.filename}: {error.strerror}"
    return printable(f"pytree: {' '.join(reason.split()) or class_name(error)}")
