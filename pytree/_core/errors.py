"""Giving an error the path at which it happened."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .compiling import untraced
from .keys import where
from .text import printable_lines


def located(message: str, kind: type[Exception] = TypeError) -> Exception:
    """An error whose message the walk that meets it will begin with the path."""
    error = kind(printable_lines(message))
    vars(error)["_wants_path"] = True
    return error


@untraced()
def place(error: BaseException, path: Sequence[Any], doing: str) -> None:
    """Put the path in the message of our own error, or in a note on anyone else's."""
    with suppress(Exception):  # a key that will not print must not replace the real error
        if vars(error).pop("_wants_path", False):
            error.args = (f"At {where(path)}: {error.args[0]}",)
        else:
            error.add_note(f"while {doing} at {where(path)}")
