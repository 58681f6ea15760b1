"""What torch.compile is to trace, and what it is to leave alone."""

import functools
import sys
import weakref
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


def run_while_tracing(function: Callable[P, R]) -> Callable[P, R]:
    """Have torch.compile call a function of classes or strings, and keep its result as a constant.

    This is the mark that torch.compiler.assume_constant_result sets.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def tracing() -> bool:
    """Whether torch.compile is tracing the caller, which must then use the Python engine."""
    return False


@run_while_tracing
def _require_recent_torch() -> None:
    version = sys.modules["torch"].__version__
    if version < "2.5":  # which compares by number. An older trace never leaves the engine's loop
        raise RuntimeError(
            f"pytree needs torch 2.5 or newer inside torch.compile, but this is {version}. Call "
            "it outside the compiled function."
        )


def _tracing() -> bool:
    _require_recent_torch()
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


class ByIdentity:
    """A dict whose keys are compared with `is`, and kept alive.

    A trace searches a list instead, because `id()` would tie the graph to these very objects.
    """

    def __init__(self) -> None:
        self._pairs: dict[int, tuple[Any, Any]] = {}
        self._key: Callable[[Any], int] = self._position if tracing() else id

    def _position(self, obj: Any) -> int:
        for key, (known, _) in self._pairs.items():
            if known is obj:
                return key
        return len(self._pairs)

    def __contains__(self, obj: Any) -> bool:
        return self._key(obj) in self._pairs

    def __getitem__(self, obj: Any) -> Any:
        _, value = self._pairs[self._key(obj)]
        return value

    def __setitem__(self, obj: Any, value: Any) -> None:
        self._pairs[self._key(obj)] = obj, value


def per_class(function: Callable[[type], R]) -> Callable[[type], R]:
    """Remember a fact about each class. It must be plain data, which a trace takes as constant."""
    known: weakref.WeakKeyDictionary[type, R] = weakref.WeakKeyDictionary()

    @run_while_tracing
    def remembered(cls: type) -> R:
        try:
            return known[cls]
        except KeyError:
            return known.setdefault(cls, function(cls))

    return remembered
