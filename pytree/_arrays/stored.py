"""An array that is still in its file, and reading many such without reopening their files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .._text import short_dtype

MAX_OPEN_FILES = 128  # macOS allows a process 256
# Inside `keep_open`, the open handle of each file, oldest first.
OPEN_FILES: ContextVar[dict[Any, Any] | None] = ContextVar("OPEN_FILES", default=None)


class StoredArray:
    """An array in a file, of which only the header has been read.

    These come from :func:`load_lazy`. They print, count and compare like arrays, and
    :func:`tree_diff` reads them chunk by chunk. One keeps no file open.

    Attributes:
        shape: The size of each axis, as a tuple.
        ndim: The number of axes.
        dtype: The name of the dtype, such as ``"bfloat16"``. One that no library has goes by the
            file's own name for it, such as ``"F6_E2M3"``, and can be compared but not read.
        nbytes: The size of the data in bytes.

    Example:
        >>> pytree.save({"w": np.ones((2, 3), np.float32)}, "state.safetensors")
        >>> w = pytree.load_lazy("state.safetensors")["w"]
        >>> w.shape, w.dtype, w.nbytes
        ((2, 3), 'float32', 24)

    See Also:
        :func:`load` reads all the arrays of a file or of one subtree.
    """

    __slots__ = ("_entry", "_traits", "dtype", "nbytes", "ndim", "shape")
    shape: tuple[int, ...]
    ndim: int
    dtype: str
    nbytes: int
    _entry: Any  # the tensor's entry in its file's header
    _traits: Any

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
            >>> pytree.save({"w": np.ones(2)}, "state.safetensors")
            >>> pytree.load_lazy("state.safetensors")["w"].read()
            array([1., 1.])

        See Also:
            :func:`tree_map_only` with ``StoredArray.read`` reads a whole tree.
        """
        return self._entry.read_array(self, device)

    def __repr__(self) -> str:
        return f"StoredArray({short_dtype(self)}[{','.join(map(str, self.shape))}])"


@contextmanager
def keep_open() -> Iterator[None]:
    """Leave open the files that are read in this block, until the outermost such block ends."""
    if OPEN_FILES.get() is not None:
        yield
        return
    handles: dict[Any, Any] = {}
    try:
        OPEN_FILES.set(handles)
        yield
    finally:
        OPEN_FILES.set(None)
        for handle in handles.values():
            handle.close()


def is_opaque(array: StoredArray) -> bool:
    """Whether no library has an array's dtype. Its elements may be smaller than a byte."""
    return bool(array.dtype == array._entry.code)


def read_bytes(array: StoredArray) -> bytearray:
    """All the bytes of an array, checked against its checksum."""
    data = bytearray(array.nbytes)
    array._entry.read_into(memoryview(data))
    return data


def read_chunks(array: StoredArray, sizes: Iterable[int]) -> Iterator[bytearray]:
    """The bytes of an array, in chunks of these sizes. The checksum is checked at the last byte."""
    offset = 0
    crc = 0
    for size in sizes:
        chunk = bytearray(size)
        crc = array._entry.read_into(memoryview(chunk), offset, crc)
        offset += size
        yield chunk
