"""Keeping tied arrays tied through a map."""

from collections.abc import Callable, Hashable
from typing import Any

from .._text import SCALARS
from . import info, memory


def once_per_tie(func: Callable[..., Any]) -> Callable[..., Any]:
    """`func`, remembering its result for each distinct set of arguments that has an array."""
    # Each argument is kept, so that neither its id nor its memory can pass to another. Its first
    # identity is kept too, as `func` may give it other memory.
    identities: dict[int, tuple[Hashable, Any]] = {}
    results: dict[Hashable, tuple[Any, tuple[Any, ...]]] = {}

    def identity(value: Any) -> Hashable:
        if type(value) in SCALARS or info.is_numpy_scalar(value):
            return id(type(value)), value
        if id(value) not in identities:
            identities[id(value)] = memory.identity(value), value
        return identities[id(value)][0]

    def call(*arguments: Any) -> Any:
        if all(not info.library(x) or info.is_numpy_scalar(x) for x in arguments):
            return func(*arguments)
        key = tuple([identity(argument) for argument in arguments])
        if key not in results:
            results[key] = func(*arguments), arguments
        result, first = results[key]
        # Where `func` passed an argument through, each place keeps its own object.
        return next(
            (new for old, new in zip(first, arguments, strict=True) if old is result), result
        )

    return call
