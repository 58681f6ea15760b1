"""Reading and writing one safetensors file, with a checksum for each tensor."""

import importlib
import io
import os
import re
import stat
import time
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from .._arrays import buffers
from .._arrays.backends import Target, backend_named
from .._arrays.crc import crc32
from .._arrays.stored import MAX_OPEN_FILES, OPEN_FILES, StoredArray, keep_open
from .._core.objects import describe
from .._json.parse import load_error, parse, wrap_load_errors
from .._text import clip, printable
from . import header
from .atomic import replacing
from .header import crc_text

_CHUNK = 2**18  # small enough to be summed while it is still in the CPU's cache
_TICK = 0.02  # the resolution of a file's times, at worst, on a local disk
_TORCH = "Call torch.load(path, weights_only=True)"
_FOREIGN = {
    b"PK\x03\x04": f"it is a zip archive, as torch.save and numpy.savez write. {_TORCH}",
    b"\x80\x02": f"it is a pickle, as old versions of torch.save wrote. {_TORCH}",
    b"\x80\x04": "it is a pickle",
    b"\x80\x05": "it is a pickle",
    b"\x93NUMPY": "it is a .npy file. Call numpy.load",
    b"\x1f\x8b": "it is compressed with gzip",
    b"version https://git-lfs": "it is a Git LFS pointer. Run git lfs pull",
    b"{": "it is JSON. For a model, give its folder or its *.index.json",
}
CONVERTED = (
    "The file is damaged, or another tool converted it and kept its metadata. pytree.load(path, "
    "verify=False) reads it as it is, and safetensors' load_file reads its tensors by name"
)


def file_name(path: Any, usage: str) -> str:
    """A path argument as a string."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"The path must be a str or a PathLike, not {describe(path)}: {usage}.")
    name = os.fsdecode(path)
    # A folder that is really called "~" wins.
    return name if os.path.lexists(name.partition(os.sep)[0]) else os.path.expanduser(name)


def require(package: str) -> Any:
    """A package of the [save] extra, or an error that says how to get it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"This needs {package}, of the [save] extra. Run: "
            "pip install 'safetensors>=0.8' numpy ml_dtypes isal tqdm"
        ) from error


def require_safetensors() -> Any:
    """The library, in a version that knows every dtype that we write."""
    library = require("safetensors")
    if [int(part) for part in re.findall(r"\d+", library.__version__)] < [0, 8]:
        raise ImportError(
            f"save needs safetensors 0.8 or newer, but this is {library.__version__}. Run: "
            "pip install 'safetensors>=0.8'"
        )
    return library


def foreign_kind(head: bytes) -> str:
    """What a file is, if its first bytes say so."""
    return next((text for magic, text in _FOREIGN.items() if head.startswith(magic)), "")


def _diagnose(head: bytes, error: Exception) -> str:
    if not head:
        return "it is empty"
    kind = foreign_kind(head)
    if head[8:9] == b"{" or (head[9:10] == b'"' and not kind):
        detail = error if isinstance(error, ValueError) else "its header is malformed"
        return f"it is truncated or damaged ({detail})"
    return f"it is not a safetensors file: {kind}" if kind else "it is not a safetensors file"


class _Stamp(NamedTuple):
    """What tells one state of a file from another."""

    modified: int
    size: int
    changed: int
    inode: int


def _stamp(handle: BinaryIO) -> _Stamp:
    status = os.fstat(handle.fileno())
    return _Stamp(status.st_mtime_ns, status.st_size, status.st_ctime_ns, status.st_ino)


class Entry(NamedTuple):
    """One tensor of a file."""

    file: "TensorFile"
    name: str
    code: str
    shape: list[int]
    start: int
    size: int
    crc: str | None = None

    def read_into(self, buffer: memoryview, offset: int = 0, crc: int = 0) -> int:
        """Fill a buffer with the bytes from `offset` on, and carry the CRC of those before it."""
        if OPEN_FILES.get() is None:
            with keep_open():
                return self.read_into(buffer, offset, crc)
        handle = self.file.open()
        handle.seek(self.start + offset)
        for start in range(0, len(buffer), _CHUNK):
            chunk = buffer[start : start + _CHUNK]
            if handle.readinto(chunk) != len(chunk):
                raise load_error(self.file.name, "it is truncated")
            if self.crc is not None:
                crc = crc32(chunk, crc)
        self.file.check_not_modified(handle)
        is_last = offset + len(buffer) == self.size
        if is_last and self.crc is not None and self.crc != crc_text(crc):
            raise load_error(
                self.file.name,
                f"it is damaged, or another tool changed it: the tensor {describe(self.name)} "
                "fails its checksum. pytree.load(path, verify=False) reads it all as it is",
            )
        return crc

    def read_array(self, stored: StoredArray, device: Any) -> Any:
        """The work of `StoredArray.read`."""
        buffers.check_device(device)
        target = Target(stored._traits, device)
        with wrap_load_errors(self.file.name):
            array = buffers.read_array(stored, target)
            return backend_named(target.traits.library).wrap(array, target, False)


class TensorFile:
    """A file whose header has been read and checked. It is open only inside `keep_open`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = os.path.abspath(name)
        self.stamp: _Stamp | None = None
        if not stat.S_ISREG(os.stat(name).st_mode):  # opening a pipe would wait for ever
            raise load_error(name, "it is not a regular file")
        with keep_open():
            handle = self.open()
            self.stamp = _stamp(handle)
            head = handle.read(32)
            start = 8 + int.from_bytes(head[:8], "little")
            try:
                if start > min(self.stamp.size, 8 + header.MAX_HEADER):
                    raise ValueError("its header is longer than the file or the format allows")
                handle.seek(8)
                metadata, entries = header.decode(handle.read(start - 8), self.stamp.size - start)
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise load_error(name, _diagnose(head, error)) from error
        self.metadata = metadata
        self.tensors: dict[str, Entry] = {}
        for key, entry in entries.items():
            first, last = entry["data_offsets"]
            size = last - first
            self.tensors[key] = Entry(
                self, key, entry["dtype"], entry["shape"], start + first, size
            )

    @property
    def user_metadata(self) -> dict[str, str]:
        """The metadata, less what `save` keeps there."""
        return {key: text for key, text in self.metadata.items() if key not in header.OUR_KEYS}

    def records(self, verify: bool) -> Any:
        """The records of the tree that `save` wrote, or None if another tool wrote the file.

        With `verify`, they are checked, and so is each tensor when it is read.
        """
        if header.VERSION_KEY not in self.metadata and header.TREE_KEY not in self.metadata:
            return None
        if header.VERSION_KEY not in self.metadata or header.TREE_KEY not in self.metadata:
            raise ValueError("it is damaged: its version or its structure is missing")
        version = self.metadata[header.VERSION_KEY]
        if version not in header.VERSIONS:
            raise ValueError(
                f"it has format version {clip(version, 20)}, which needs a newer pytree, or it "
                "is damaged"
            )
        if verify and (version != "1" or header.CHECKSUM_KEY in self.metadata):
            self._use_checksums()
        return parse(self.metadata[header.TREE_KEY])

    def _use_checksums(self) -> None:
        if self.metadata.get(header.CHECKSUM_KEY) != header.checksum(self.metadata):
            raise ValueError(f"its structure fails its checksum. {CONVERTED}")
        saved = parse(self.metadata[header.TENSORS_KEY])
        for name in saved | self.tensors:
            entry = self.tensors.get(name)
            if entry is None:
                raise ValueError(f"the tensor {describe(name)} is missing. {CONVERTED}")
            code, shape, crc = saved.get(name, [None] * 3)
            if code != entry.code or shape != entry.shape:
                raise ValueError(f"the tensor {describe(name)} is not as it was saved. {CONVERTED}")
            self.tensors[name] = Entry(self, name, code, shape, entry.start, entry.size, crc)

    def wait_for_mtime_tick(self) -> None:
        """Wait until a change to the file would show in its times."""
        assert self.stamp is not None
        time.sleep(min(max(self.stamp.changed / 1e9 + _TICK - time.time(), 0), _TICK))

    def open(self) -> io.BufferedReader:
        """The very file whose header was read. The `keep_open` around the call closes it."""
        handles = OPEN_FILES.get()
        assert handles is not None
        if self not in handles:
            if len(handles) == MAX_OPEN_FILES:
                handles.pop(next(iter(handles))).close()
            handles[self] = open(self.path, "rb")  # noqa: SIM115
            if self.stamp not in (None, _stamp(handles[self])):
                handles.pop(self).close()
                raise self._changed()
        handle: io.BufferedReader = handles[self]
        return handle

    def check_not_modified(self, handle: BinaryIO) -> None:
        """Refuse a file that was written to. One that was replaced while open is still whole."""
        status = os.fstat(handle.fileno())
        assert self.stamp is not None
        if status.st_mtime_ns != self.stamp.modified or status.st_size != self.stamp.size:
            raise self._changed()

    def _changed(self) -> ValueError:
        return load_error(self.name, "it has changed or been replaced since its header was read")


class Planned(NamedTuple):
    """A tensor that is to be written."""

    code: str
    shape: list[int]
    itemsize: int
    size: int
    data: Callable[[], memoryview]  # called when its turn comes, so only one copy is ever held

    def read_into(self, buffer: memoryview) -> None:
        """Fill a buffer with all the bytes, as an `Entry` would once they were written."""
        if self.size:
            buffer[:] = self.data()


def header_too_large(name: str) -> ValueError:
    """The error for a tree that needs more than `MAX_HEADER`."""
    return ValueError(
        f"Cannot save {printable(name)}: the structure, the names and the plain values need more "
        f"than the {header.MAX_HEADER // 10**6} MB that a safetensors header holds. Store long "
        "lists of numbers as arrays, and long text as bytes."
    )


def write_file(name: str, metadata: dict[str, str], tensors: dict[str, Planned]) -> None:
    """Write a file. safetensors' own writer orders the metadata by chance, and has no checksums."""
    library = require_safetensors()
    # The strictest alignment comes first, so that each tensor has its own in a mapped file.
    order = sorted(tensors, key=lambda key: (-_alignment(tensors[key].itemsize), key))
    tensors = {key: tensors[key] for key in order}
    length = len(header.encode(metadata, tensors, {}))
    if length > header.MAX_HEADER:
        raise header_too_large(name)
    try:
        with replacing(name) as file:
            file.seek(length)
            crcs = {key: _write(file, tensor.data()) for key, tensor in tensors.items()}
            file.seek(0)
            file.write(header.encode(metadata, tensors, crcs))
            file.flush()
            with library.safe_open(file.name, "numpy", backend="pread"):
                pass  # a file that other tools cannot open must not replace one that they can
    except library.SafetensorError as error:
        message = f"Cannot save {name}: safetensors would not open it ({error})."
        raise ValueError(printable(message)) from error
    except OSError as error:  # name the user's file, not the temporary one
        error.filename = name
        del error.filename2
        raise


def _alignment(itemsize: int) -> int:
    """The largest power of two that divides an item's size."""
    return itemsize & -itemsize


def _write(file: BinaryIO, data: memoryview) -> int:
    """Write some bytes, and return their CRC."""
    crc = 0
    for start in range(0, len(data), _CHUNK):
        # A copy, so that the checksum is of what was written, even if training goes on.
        chunk = bytes(data[start : start + _CHUNK])
        file.write(chunk)
        crc = crc32(chunk, crc)
    return crc
