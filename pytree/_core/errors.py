"""Giving an error the path at which it happened."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from .compiling import untraced
from .keys import where
from .nodes import MAX_DEPTH
from .text import class_name, printable_lines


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


@untraced(RecursionError)
def refuse_depth(trail: Sequence[Any], path: Sequence[Any]) -> NoReturn:
    """Refuse a chain of containers that has a repeat in it or is past the limit."""
    seen: dict[int, int] = {}
    for depth, obj in enumerate(trail):
        first = seen.setdefault(id(obj), depth)
        if first != depth:
            raise RecursionError(
                f"The tree has a cycle: the {class_name(obj)} at {where(path[:depth])} "
                f"is the one at {where(path[:first])}."
            )
    raise RecursionError(f"The tree is deeper than the limit of {MAX_DEPTH:,} at {where(path)}.")
