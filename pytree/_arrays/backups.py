"""Taking back what a function writes into arrays."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from . import info, memory


class Backup:
    """The values that a torch or NumPy array has now."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.is_tensor = info.library(array) == "torch"
        self.values = array.clone() if self.is_tensor else array.copy()
        self.history = self._history()

    def _history(self) -> Any:
        # Outside autograd, torch refuses to tell it for a view whose base has changed.
        is_recorded = self.is_tensor and sys.modules["torch"].is_grad_enabled()
        return self.array.grad_fn if is_recorded else None

    def is_current(self) -> bool:
        """Whether the array still has these values, or else has other memory now."""
        array, values = self.array, self.values
        if array.shape != values.shape or array.dtype != values.dtype:
            return True
        is_same = (array == values) | ((array != array) & (values != values))
        return self._history() is self.history and bool(is_same.all())

    def restore(self) -> None:
        """Put the values back. An array that still has them is not written to."""
        if not self.is_current():
            self._write_back()

    def _write_back(self) -> None:
        if not self.is_tensor:
            self.array[...] = self.values
        elif self._history() is self.history:
            self.array.data.copy_(self.values.detach())  # which autograd does not count as a write
        else:
            self.array.copy_(self.values)  # so that autograd, too, forgets the write

    def call_on_values(self, call: Callable[[], Any]) -> None:
        """Call a function while the array has these values. If it writes none, the latest stay."""
        if self.is_current():
            call()
            return
        latest = Backup(self.array)
        self._write_back()
        restored = Backup(self.array)
        call()
        if restored.is_current():
            latest.restore()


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
