"""Taking back what a function writes into arrays."""

import functools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from . import info, memory


class Backup:
    """The values that a torch or NumPy array has now."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.is_tensor = info.library(array) == "torch"
        self.values = array.clone() if self.is_tensor else array.copy()
        self.history = array.grad_fn if self.is_tensor else None

    def restore(self) -> None:
        """Put the values back. An array that still has them is not written to."""
        array, values = self.array, self.values
        if array.shape != values.shape or array.dtype != values.dtype:
            return  # it has other memory now
        if self.is_tensor and array.grad_fn is not self.history:
            array.copy_(values)  # so that autograd, too, forgets the write
        elif not ((array == values) | ((array != array) & (values != values))).all():
            if self.is_tensor:
                array.data.copy_(values.detach())  # which autograd does not count as a write
            else:
                array[...] = values


def can_change(value: Any) -> bool:
    """Whether a value is an array with memory that a function could write to."""
    if memory.location(value) is None or not memory.has_values(value):
        return False
    return info.library(value) == "torch" or bool(value.flags.writeable)


@functools.cache
def _write_watcher() -> Any:
    class WriteWatcher(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        """Calls `before` ahead of each operation that may write, by torch's rules for names."""

        def __init__(self, before: Any) -> None:
            super().__init__()
            self.before = before

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = getattr(func, "__name__", ""), kwargs or {}
            is_in_place = name.endswith("_") and not name.endswith("__")
            shares = name.startswith(("__i", "__setitem__", "__array", "__dlpack", "numpy"))
            if is_in_place or shares or kwargs.get("inplace") or kwargs.get("out") is not None:
                self.before()
            return func(*args, **kwargs)

    return WriteWatcher


@contextmanager
def undoing_writes(arrays: Sequence[Any]) -> Iterator[None]:
    """Leave some arrays with the values that they had before the block.

    Tensors may fill an accelerator, so they are copied only once something is about to write.
    """
    tensors = [array for array in arrays if info.library(array) == "torch"]
    backups = [Backup(x) for x in arrays if info.library(x) == "numpy" and can_change(x)]

    def back_up_tensors() -> None:
        backups.extend([Backup(tensor) for tensor in tensors if can_change(tensor)])
        tensors.clear()

    try:
        with _write_watcher()(back_up_tensors) if tensors else nullcontext():
            yield
    finally:
        for backup in backups:
            backup.restore()
