"""An index: what it may be, whether it fits a batch, and the rows that it takes."""

from typing import Any

from .._arrays import info
from .._arrays.backends import NUMPY, TORCH, Backend
from .._core.describe import describe
from .._core.engine.compiling import tracing
from .._text import class_name, count, error_needing_path
from . import columns
from .libraries import library_of, plain


class Index:
    """What `tree_index` was given, as an int, a slice or positions for each axis."""

    def __init__(self, given: Any) -> None:
        parts = given if isinstance(given, tuple) and given else [given]
        self.axes = [axis for part in parts for axis in _unmasked(part)]
        self.is_flat = not isinstance(given, tuple) and getattr(given, "ndim", 1) <= 1
        self.converted: dict[Backend | None, tuple[Any, ...]] = {}

    def take(self, rows: Any, library: Backend | None, shape: tuple[int, ...]) -> list[Any]:
        """The wanted rows of an array or a column, alone in a list. `shape` is the batch's."""
        if len(shape) < len(self.axes) or not (library or self.is_flat):
            what = "array has fewer" if library else "column has only one"
            message = (
                f"A tuple as an index means several axes, but this {what}. To pick several rows, "
                "give a list."
            )
            raise error_needing_path(message, IndexError)
        if library not in self.converted:
            self.converted[library] = self._convert(library, shape)
        axes = self.converted[library]
        if library is None:
            return [rows[axes[0]] if type(axes[0]) is int else columns.take(rows, axes[0])]
        return [rows[axes]]

    def _convert(self, library: Backend | None, shape: tuple[int, ...]) -> tuple[Any, ...]:
        axes = []
        for (part, masked), size in zip(self.axes, shape, strict=True):
            if masked not in (None, size):
                raise IndexError(f"The mask has {masked:,} items, but the batch has {size:,}.")
            axes.append(_axis(part, size, library, is_alone=len(shape) == 1))
        if len(axes) > 2 and not all(type(axis) in (int, slice) for axis in axes):
            # Beside positions, NumPy reads an int as one of them, but torch applies it first.
            return tuple([[axis] if type(axis) is int else axis for axis in axes])
        return tuple(axes)


def _unmasked(part: Any) -> list[tuple[Any, int | None]]:
    """One part of an index, for each axis that it takes. A mask gives positions, and its size."""
    if isinstance(part, list) and part and all(type(plain(x)) is bool for x in part):
        return [([row for row, is_wanted in enumerate(part) if is_wanted], len(part))]
    if (library := library_of(part)) and part.ndim > 0 and info.dtype_name(part) == "bool":
        where = (TORCH if library is TORCH else NUMPY).module.where  # under jit, JAX's would trace
        return list(zip(where(part), part.shape, strict=True))
    return [(part, None)]


def _axis(part: Any, size: int, library: Backend | None, is_alone: bool) -> Any:
    """The index of one axis in the form that a library takes, or else that a column does."""
    if type(part) is slice:
        is_backwards = library is TORCH and (part.step or 1) < 0  # which torch cannot do
        return list(range(size)[part]) if not library or (is_backwards and is_alone) else part
    if info.is_tracer(part):
        return part
    if isinstance(part, (list, range)):
        rows = [_row(item, size) for item in part]
        return library.positions(rows) if library else rows
    if not (library_of(part) and part.ndim > 0 and "int" in info.dtype_name(part)):
        return _row(part, size)
    positions = TORCH.positions(part.cpu()) if library_of(part) is TORCH else NUMPY.positions(part)
    if 0 not in part.shape and not tracing():
        _row(positions.min(), size)
        _row(positions.max(), size)
    return library.positions(positions) if library else positions.tolist()


def _row(given: Any, size: int) -> int:
    """One position. What is out of range is refused, as JAX would clamp it and a GPU crash."""
    row = given if type(given) is int else plain(given)
    if type(row) is not int:
        raise TypeError(
            "An index is an int, a slice, a list or array of positions or booleans, or a tuple "
            f"with one of those for each axis, but not the {class_name(given)} {describe(given)}."
        )
    if not -size <= row < size:
        raise IndexError(f"There is no row {row}: that axis of the batch has {count(size, 'row')}.")
    return row
