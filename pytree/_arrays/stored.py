"""An array that is still in its file."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from .._text import short_dtype

# Fills a buffer with an array's next bytes.
Fill: TypeAlias = Callable[[Any], None]


class Source(Protocol):
    """What knows how to get a stored array. Storage provides it."""

    def filler(self) -> Fill:
        """Start on the array's bytes. They are checked once all of them have been read."""

    def read(self, device: Any) -> Any:
        """The whole array."""


class StoredArray:
    """An array in a file, of which only the header has been read.

    These come from :func:`load_lazy`. They print, count and compare like arrays, and
    :func:`tree_diff` reads them piece by piece. One keeps no file open.

    Attributes:
        shape: The size of each axis, as a tuple.
        dtype: The name of the dtype, such as ``"bfloat16"``.
        nbytes: The size of the data in bytes.

    Example:
        >>> pytree.save({"w": torch.ones(2, 3)}, "state.safetensors")
        >>> w = pytree.load_lazy("state.safetensors")["w"]
        >>> w.shape, w.dtype, w.nbytes
        ((2, 3), 'float32', 24)

    See Also:
        :func:`load` reads all the arrays of a file or of one subtree.
    """

    __slots__ = ("_source", "dtype", "nbytes", "shape")
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    _source: Source

    def read(self, device: Any = None) -> Any:
        """Read the array from its file. Each call reads it anew.

        Args:
            device: Where to put it, as for :func:`load`.

        Returns:
            What :func:`load` gives in this place, be it a torch, NumPy or JAX array.

        Raises:
            ValueError: The data fails its checksum, or the file has changed or been replaced
                since :func:`load_lazy`.
            FileNotFoundError: The file is gone.

        Example:
            >>> pytree.save({"w": torch.ones(2)}, "state.safetensors")
            >>> pytree.load_lazy("state.safetensors")["w"].read()
            tensor([1., 1.])

        See Also:
            :func:`tree_map_only` with ``StoredArray.read`` reads a whole tree.
        """
        return self._source.read(device)

    def __repr__(self) -> str:
        return f"StoredArray({short_dtype(self)}[{','.join(map(str, self.shape))}])"


def stored_array(shape: tuple[int, ...], dtype: str, nbytes: int, source: Source) -> StoredArray:
    """Make one. The class has no constructor, as that would be public."""
    array = StoredArray()
    array.shape, array.dtype, array.nbytes, array._source = shape, dtype, nbytes, source
    return array
