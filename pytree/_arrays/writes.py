"""Noticing that users' code is about to write into some arrays, with no copy of them."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from .._core.classify import loaded
from .._core.instances import held_values
from .._text import error_needing_path, name_of
from .memory import storage_key

_OPERATORS = ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_ASSIGNMENTS = {"__setitem__", *[f"__i{name}__" for name in (*_OPERATORS, "lshift", "rshift")]}
_KEEP_VALUES = ("requires_grad_", "detach_", "share_memory_", "squeeze_", "unsqueeze_")
_EXPORTS = ("numpy", "__array__", "__dlpack__", "untyped_storage")


def _written(func: Any, args: Any, kwargs: dict[str, Any], exports: bool) -> list[Any]:
    """The arguments that one of torch's operations writes into, by its rules for names."""
    name = getattr(func, "__name__", "").partition(".")[0]
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in _KEEP_VALUES
    is_collective = (getattr(func, "__module__", None) or "").startswith("torch.distributed")
    if is_in_place or name in _ASSIGNMENTS or kwargs.get("inplace") or is_collective:
        targets = [*args, *kwargs.values()][:1]
    else:
        targets = args[:1] if exports and name in _EXPORTS else [kwargs.get("out")]
    return [
        x for target in targets for x in (target if type(target) in (list, tuple) else [target])
    ]


@functools.cache
def _watcher() -> Any:
    class Watcher(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        def __init__(self, tensors: Sequence[Any], on_write: Any, exports: bool) -> None:
            self.tensors, self.on_write, self.exports = tensors, on_write, exports

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            for target in _written(func, args, kwargs or {}, self.exports):
                if target is not None and storage_key(target) in map(storage_key, self.tensors):
                    self.on_write()
            return func(*args, **kwargs or {})

    return Watcher


def watching(arrays: Sequence[Any], on_write: Callable[[], None], exports: bool = True) -> Any:
    """A block in which `on_write` is called before each write into the tensors among `arrays`.

    A tensor's version would miss a write through `.data`. With `exports`, handing its memory to
    another library counts as a write.
    """
    tensor = loaded("torch", "Tensor")
    tensors = [array for array in arrays if isinstance(array, tensor)]
    return _watcher()(tensors, on_write, exports) if tensors else nullcontext()


@contextmanager
def read_only(arrays: Sequence[Any], refuse: Callable[[], None], exports: bool) -> Iterator[None]:
    """A block in which `refuse` is called in place of any write into these arrays. It raises."""
    locked = [x for x in arrays if isinstance(x, loaded("numpy", "ndarray")) and x.flags.writeable]
    try:
        for array in locked:
            array.flags.writeable = False
        with watching(arrays, refuse, exports):
            yield
    except ValueError as error:
        if locked and "read-only" in str(error):
            refuse()
        raise
    finally:
        for array in sorted(locked, key=lambda array: array.base is not None):  # owners first
            array.flags.writeable = True


def construct(cls: type, arrays: Sequence[Any], build: Callable[[], Any]) -> Any:
    """What a class's own code builds around some arrays, into which it must not write."""

    def refuse() -> None:
        raise error_needing_path(
            f"The constructor of {name_of(cls)} writes into an array that it is given, which would "
            "change it each time that the object is rebuilt. Write x = x / 255 in place of "
            f"x /= 255, or call pytree.register_container({name_of(cls)}), which runs no "
            "constructor.",
            ValueError,
        ) from None

    ndarray = loaded("numpy", "ndarray")
    writable = [x for x in arrays if isinstance(x, ndarray) and x.flags.writeable]
    with (read_only if writable else watching)(arrays, refuse, exports=False):
        built = build()
    for view in held_values(built) if writable else ():  # one that it made was born read-only
        base = view.base if isinstance(view, ndarray) and all(view.strides) else None
        if base is not None and any(base is x or base is x.base for x in writable):
            view.flags.writeable = True
    return built
