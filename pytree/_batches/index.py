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
        self.axes, self.mask_sizes = zip(*pairs, strict=True)
        # Whether a column can follow it.
        self.is_flat = not isinstance(given, tuple) and getattr(given, "ndim", 1) <= 1
        self.converted: dict[Library, tuple[Any, ...]] = {}

    def fit(self, shape: tuple[int, ...]) -> None:
        """Refuse what is out of range, which JAX would clamp and a GPU would crash on."""
        if len(shape) < len(self.axes):
            raise IndexError(f"The index has {len(self.axes)} axes, and the batch {len(shape)}.")
        for axis, masked, size in zip(self.axes, self.mask_sizes, shape, strict=True):
            if masked not in (None, size):
                raise IndexError(f"The mask has {masked:,} items, but the batch has {size:,}.")
            for row in _extremes(axis):
                if not -size <= row < size:
                    raise IndexError(f"There is no row {row}: the batch has {count(size, 'row')}.")
        if type(axis) is slice and (axis.step or 1) < 0 and len(shape) == 1:
            self.axes = (list(range(size)[axis]),)  # torch takes no negative step

    def take(self, rows: Any) -> Any:
        """The wanted rows of an array or a column."""
        axis = self.axes[0]
        if library := library_of(rows):
            if library not in self.converted:
                own = [x if type(x) in (int, slice) else library.positions(x) for x in self.axes]
                self.converted[library] = tuple(own)
            return rows[self.converted[library]]
        if type(axis) is slice:
            return columns.take(rows, range(len(rows))[axis])
        plain = axis if type(axis) in (int, list) else axis.tolist()
        return rows[plain] if type(plain) is int else columns.take(rows, plain)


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
    items = [
        x if type(x) is int or not info.library(x) else x.tolist()
        for x in (plain if is_many else [plain])
    ]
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
