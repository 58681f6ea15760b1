"""Reading and writing one safetensors file, with a checksum for each tensor."""

import ctypes
import errno
import importlib
import io
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from .._arrays import buffers
from .._arrays.backends import BACKENDS, Target
from .._arrays.crc import crc32
from .._arrays.stored import MAX_OPEN_FILES, OPEN_FILES, StoredArray, keep_open
from .._core.describe import describe
from .._json.parse import load_error, parse, wrap_load_errors
from .._text import clip
from . import header
from .atomic import replacing
from .header import crc_text

_CHUNK = 2**18  # small enough to be summed while it is still in the CPU's cache
_KEEP_SIZE = 1  # FALLOC_FL_KEEP_SIZE
_TICK = 0.02  # the resolution of a file's times, at worst, on a local disk
# What a mount answers to a write that does not follow the last one.
_SEQUENTIAL = (errno.EINVAL, errno.ESPIPE, errno.ENOTSUP, errno.ENOSYS)
_NO_SEEK = (
    "save writes the header last and then renames the file, which a mount that takes only "
    "sequential writes, as some of S3 do, refuses. Save to a local disk, and copy the file to"
)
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
_CHANGED = "it has changed or been replaced since its header was read"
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
            f"This needs {package}, of the [save] extra. Run: pip install numpy ml_dtypes isal tqdm"
        ) from error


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


def _is_same_data(old: os.stat_result, new: os.stat_result) -> bool:
    return (old.st_mtime_ns, old.st_size) == (new.st_mtime_ns, new.st_size)


def _links_and_rights(status: os.stat_result) -> tuple[int, ...]:
    return status.st_nlink, status.st_mode, status.st_uid, status.st_gid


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
        # A file that was replaced while it was open is still whole, and one written to is not.
        if not _is_same_data(self.file.status, os.fstat(handle.fileno())):
            raise load_error(self.file.name, _CHANGED)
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
            return BACKENDS[target.traits.library].wrap(array, target, False)


class TensorFile:
    """A file whose header has been read and checked. It is open only inside `keep_open`."""

    status: os.stat_result  # as it was when it was first opened

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = os.path.abspath(name)
        self.has_checksums = False
        if not stat.S_ISREG(os.stat(name).st_mode):  # opening a pipe would wait for ever
            raise load_error(name, "it is not a regular file")
        with keep_open():
            handle = self.open()
            head = handle.read(32)
            start = 8 + int.from_bytes(head[:8], "little")
            try:
                if start > min(self.status.st_size, 8 + header.MAX_HEADER):
                    raise ValueError("its header is longer than the file or the format allows")
                handle.seek(8)
                text = handle.read(start - 8)
                self.metadata, entries = header.decode(text, self.status.st_size - start)
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise load_error(name, _diagnose(head, error)) from error
        self.tensors: dict[str, Entry] = {}
        for key, entry in entries.items():
            first, last = entry["data_offsets"]
            code, shape = entry["dtype"], entry["shape"]
            self.tensors[key] = Entry(self, key, code, shape, start + first, last - first)

    @property
    def user_metadata(self) -> dict[str, str]:
        """The metadata, less what `save` keeps there. safetensors writes it in a random order."""
        return {key: self.metadata[key] for key in sorted(self.metadata.keys() - header.OUR_KEYS)}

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
        self.has_checksums = True

    def wait_for_mtime_tick(self) -> None:
        """Wait until a change to the file would show in its times."""
        time.sleep(min(max(self.status.st_ctime + _TICK - time.time(), 0), _TICK))

    def open(self) -> Any:
        """The very file whose header was read. The `keep_open` around the call closes it."""
        handles = OPEN_FILES.get()
        assert handles is not None
        if self not in handles:
            if len(handles) == MAX_OPEN_FILES:
                handles.pop(next(iter(handles))).close()
            handles[self] = open(self.path, "rb")  # noqa: SIM115
            status = os.fstat(handles[self].fileno())
            if not self._is_unchanged(vars(self).setdefault("status", status), status):
                handles.pop(self).close()
                raise load_error(self.name, _CHANGED)
        return handles[self]

    def _is_unchanged(self, old: os.stat_result, new: os.stat_result) -> bool:
        # Only the time of the last change of any kind shows a copy that keeps the other times.
        # A new link or mode moves it too, and so it counts only where nothing else would tell.
        is_explained = self.has_checksums or _links_and_rights(old) != _links_and_rights(new)
        is_untouched = old.st_ctime_ns == new.st_ctime_ns or is_explained
        return old.st_ino == new.st_ino and _is_same_data(old, new) and is_untouched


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


def write_file(name: str, metadata: dict[str, str], tensors: dict[str, Planned]) -> None:
    """Write a file. safetensors' own writer orders the metadata by chance, and has no checksums."""
    # The strictest alignment comes first, so that each tensor has its own in a mapped file.
    order = sorted(tensors, key=lambda key: (-_alignment(tensors[key].itemsize), key))
    tensors = {key: tensors[key] for key in order}
    length = len(header.encode(metadata, tensors, {}))
    if length > header.MAX_HEADER:
        raise ValueError(header.TOO_LARGE)
    file = None
    try:
        with replacing(name) as file:
            _reserve(file, length + sum(tensor.size for tensor in tensors.values()))
            file.seek(length)
            crcs = {key: _write(file, tensor.data()) for key, tensor in tensors.items()}
            file.seek(0)
            file.write(header.encode(metadata, tensors, crcs))
    except OSError as error:
        is_refused = error.errno in _SEQUENTIAL or isinstance(error, io.UnsupportedOperation)
        if file is not None and is_refused:
            message = f"{error.strerror or error}. {_NO_SEEK}"
            raise OSError(error.errno or errno.ESPIPE, message, name) from error
        error.filename = name  # the user's file, not the temporary one
        del error.filename2
        raise


def _reserve(file: BinaryIO, size: int) -> None:
    """Have Linux set a file's blocks aside at once, which makes writing quicker."""
    # Not by os.posix_fallocate, which writes to every block where the file system cannot do this.
    fallocate = sys.platform == "linux" and getattr(ctypes.CDLL(None), "fallocate64", None)
    if fallocate:
        fallocate(file.fileno(), _KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))


def _alignment(itemsize: int) -> int:
    """The largest power of two that divides an item's size."""
    return itemsize & -itemsize


def _write(file: BinaryIO, data: memoryview) -> int:
    """Write some bytes, and return their CRC."""
    crc = 0
    # Chunks that end on a round offset in the file take the system least time.
    for start in range(-(file.tell() % _CHUNK), len(data), _CHUNK):
        # A copy, so that the checksum is of what was written, even if training goes on.
        chunk = bytes(data[max(start, 0) : start + _CHUNK])
        file.write(chunk)
        crc = crc32(chunk, crc)
    return crc
