"""Making any text fit for one line of a message or a table."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

SCALARS: frozenset[type] = frozenset([int, float, str, bool, type(None)])


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a text that is longer than `limit`."""
    if len(text) <= limit:
        return text
    half = (limit - 3) // 2
    return f"{text[:half]}...{text[-half:]}"


def printable(text: str) -> str:
    """Escape the characters that would move a terminal's cursor or reorder its line."""
    if text.isprintable():
        return text
    return "".join([char if char.isprintable() else repr(char)[1:-1] for char in text])


def printable_lines(text: str) -> str:
    """`printable` for each line."""
    return "\n".join([printable(line) for line in text.split("\n")])


def count(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[Any], limit: int, text: Callable[[Any], str] = printable) -> str:
    """The first few items, and a count of the rest."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join([text(item) for item in items[:limit]]) + more


def name_of(cls: type) -> str:
    """The name of a class."""
    return clip(printable(cls.__name__), 60)


def class_name(obj: object) -> str:
    """The name of a value's class."""
    return name_of(type(obj))


def short_dtype(array: Any) -> str:
    """A dtype as "f32", "bf16", "i64", "u8" or "c64"."""
    return _shortened(str(array.dtype))


@functools.lru_cache(256)
def _shortened(name: str) -> str:
    name = printable(name).removeprefix("torch.")
    return re.sub(r"^(bf|f|i|u|c)(?:loat|nt|int|omplex)(?=\d)", r"\1", name)


def error_needing_path(message: str, kind: type[Exception] = TypeError) -> Exception:
    """An error whose message the walk that meets it will begin with the path."""
    error = kind(printable_lines(message))
    vars(error)["_wants_path"] = True
    return error
