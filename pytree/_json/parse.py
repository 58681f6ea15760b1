"""Reading stored text that may be damaged."""

import importlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

from .._core.keys import where
from .._text import clip, printable

# The JSON parser recurses in C. This much fits a 128 KiB stack, and all that torch can dump.
MAX_NESTING = 700

_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_OTHER_BYTES = bytes(set(range(256)) - set(b'[{]}"'))


def nesting(text: str) -> int:
    """How deep the arrays and objects of a JSON text go."""
    unescaped = text.encode("ascii", "replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = unescaped.translate(None, _OTHER_BYTES).split(b'"')[::2]
    return max(accumulate(map(_STEPS.__getitem__, b"".join(outside_strings))), default=0)


def _loads(text: str, in_python: bool = False) -> Any:
    # With `float`, each NaN is an object of its own, so that two stay two keys.
    decoder: Any = json.JSONDecoder(parse_constant=float)
    if in_python:
        decoder.scan_once = importlib.import_module("json.scanner").py_make_scanner(decoder)
    return decoder.decode(text)


def parse(text: str) -> Any:
    """`json.loads`, for text whose nesting has not been checked."""
    if text.count("[") + text.count("{") > MAX_NESTING and nesting(text) > MAX_NESTING:
        raise ValueError(f"its JSON nests more than {MAX_NESTING} deep")
    try:
        return _loads(text)
    except RecursionError:  # Python 3.14 stops its C parser well before a small stack is full
        return _loads(text, in_python=True)


def cause(error: Exception) -> str:
    """What went wrong in reading, as the end of a sentence."""
    if isinstance(error, (json.JSONDecodeError, UnicodeError)):
        text = f"it is damaged: its JSON cannot be read ({error})"
    elif isinstance(error, ValueError):
        text = str(error)
    else:  # the fault may as well be in a class that has changed, or in its hooks
        text = f"what it holds cannot be rebuilt ({type(error).__name__}: {error})"
    return clip(printable(text), 360).rstrip(".") + "."


def load_error(name: str, reason: str) -> ValueError:
    """The error for a fault in a file."""
    return ValueError(printable(f"Cannot load {name}: {reason}."))


def _is_about_the_machine(error: Exception) -> bool:
    """Whether an error says nothing of the file. torch and JAX lack memory by a RuntimeError."""
    if isinstance(error, (ValueError, RecursionError)):
        return False
    return isinstance(error, (OSError, MemoryError, ImportError, RuntimeError))


@contextmanager
def wrap_load_errors(name: str, path: Callable[[], Sequence[Any]] | None = None) -> Iterator[None]:
    """Turn whatever a file's content causes into a ValueError that names the file and the place."""
    try:
        yield
    except Exception as error:
        if _is_about_the_machine(error) or str(error).startswith("Cannot load "):
            raise
        at = ""
        with suppress(Exception):  # the keys may be what is damaged
            at = f" at {where(path())}" if path and not str(error).startswith("At ") else ""
        reason = str(error) if vars(error).get("_wants_path") else cause(error)
        raise ValueError(f"Cannot load {printable(name)}{at}: {reason}") from error
