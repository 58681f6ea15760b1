"""An index: what it may be, whether it fits a batch, and the rows that it takes."""

from typing import Any

from .._arrays import info
from .._core.describe import describe
from .._core.engine.compiling import tracing
from .._text import count
from . import columns
from .libraries import NUMPY, TORCH, Library, library_of


class Index:
    """What `tree_index` was given, as an int, a slice or positions for each axis."""

    def __init__(self, given: Any) -> None:
        parts = given if isinstance(given, tuple) and given else [given]
        pairs = [pair for part in parts for pair in _axes(part)]
        self.axes, self.mask_sizes = [axis for axis, _ in pairs], [size for _, size in pairs]
        if len(pairs) > 2 and any(type(x) is list or getattr(x, "ndim", 0) for x in self.axes):
            # Beside positions, NumPy reads an int as one of them, but torch applies it first.
            self.axes = [[axis] if type(axis) is int else axis for axis in self.axes]
        # Whether a column can follow it.
        self.is_flat = not isinstance(given, tuple) and getattr(given, "ndim", 1) <= 1
        self.converted: dict[Any, tuple[Any, ...]] = {}  # for each library and shape

    def take(self, rows: Any, shape: tuple[int, ...]) -> list[Any]:
        """The wanted rows of an array or a column whose shape begins so, alone in a list."""
        library = library_of(rows)
        axes = self.converted.get((library, shape))
        if axes is None:
            self._require_range(shape)
            axes = tuple([_convert(axis, library, shape) for axis in self.axes])
            self.converted[library, shape] = axes
        if library is None:
            return [rows[axes[0]] if type(axes[0]) is int else columns.take(rows, axes[0])]
        return [rows[axes]]

    def _require_range(self, shape: tuple[int, ...]) -> None:
        """Refuse what is out of range, which JAX would clamp and a GPU would crash on."""
        if len(shape) < len(self.axes):
            raise IndexError(f"The index has {len(self.axes)} axes, and the batch {len(shape)}.")
        for number, size in enumerate(shape):
            if (masked := self.mask_sizes[number]) not in (None, size):
                raise IndexError(f"The mask has {masked:,} items, but the batch has {size:,}.")
            for row in _extremes(self.axes[number]) if masked is None else ():
                if not -size <= row < size:
                    raise IndexError(f"There is no row {row}: the batch has {count(size, 'row')}.")


def _convert(axis: Any, library: Library | None, shape: tuple[int, ...]) -> Any:
    """The index of one axis in the form that a library takes, or else that a column does."""
    if type(axis) is slice:
        is_backwards = library is TORCH and (axis.step or 1) < 0  # which torch cannot do
        is_listed = library is None or (is_backwards and len(shape) == 1)
        return list(range(shape[0])[axis]) if is_listed else axis
    if library is None or type(axis) is int:
        return axis if type(axis) in (int, list) else axis.tolist()
    return library.positions(axis)


def _axes(part: Any) -> list[tuple[Any, int | None]]:
    """One part of an index, for each axis that it takes. A mask gives positions, and its size."""
    if type(part) in (int, slice) or info.is_tracer(part):
        return [(part, None)]
    if library_of(part) and part.ndim > 0:
        library, array = (TORCH, part.cpu()) if library_of(part) is TORCH else (NUMPY, part)
        if info.dtype_name(array) == "bool":
            return list(zip(library.module.where(array), array.shape, strict=True))
        if "int" in info.dtype_name(array):
            return [(library.positions(array), None)]
    plain = part.tolist() if info.library(part) else part
    is_many = isinstance(plain, (list, range))
    items = list(plain) if is_many else [plain]
    items = [x.tolist() if type(x) is not int and info.library(x) else x for x in items]
    classes = set(map(type, items))
    if is_many and classes == {bool}:
        return [([row for row, is_wanted in enumerate(items) if is_wanted], len(items))]
    if not classes <= {int}:
        raise TypeError(
            "An index is an int, a slice, a list or array of positions or booleans, or a tuple "
            f"with one of those for each axis, not {describe(part)}."
        )
    return [(items if is_many else items[0], None)]


def _extremes(axis: Any) -> tuple[int, ...]:
    """The least and the greatest position, where they are known."""
    if type(axis) is int:
        return (axis,)
    if type(axis) is list:
        return (min(axis), max(axis)) if axis else ()
    is_known = type(axis) is not slice and not tracing() and not info.is_tracer(axis)
    return (int(axis.min()), int(axis.max())) if is_known and 0 not in axis.shape else ()
