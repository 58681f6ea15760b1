"""What torch.compile is to trace, and what it is to leave alone."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def traced_as(function: Any, stand_in: Any) -> None:
    """Have torch.compile trace `stand_in` wherever `function` is called.

    The attribute is private to torch, but needs no import of it and costs a third of what
    torch.compiler.is_dynamo_compiling does.
    """
    function._torchdynamo_inline = stand_in


def tracing() -> bool:
    """Whether torch.compile is tracing the caller, which must then use the Python engine."""
    return False


def _tracing() -> bool:
    return True


traced_as(tracing, _tracing)


def untraced(raises: type[Exception] | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Keep torch.compile out of a function that explains an error, where it would fail itself.

    A trace skips the function, or `raises` in its place. If nothing catches the error, torch runs
    the code again without a graph, and then the function gives its explanation.
    """

    def stand_in(*args: Any, **kwargs: Any) -> None:
        if raises is not None:
            raise raises("The tree does not have the structure that is needed.")

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            # Even in that second run, torch tries to compile each function that is entered.
            disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
            result: R = (function if disable is None else disable(function))(*args, **kwargs)
            return result

        traced_as(call, stand_in)
        return call

    return decorate
