"""One safetensors file: its header, and its tensors' bytes with their checksums."""

import io
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from .._arrays.stored import Fill
from .._core.objects import describe
from .._json.parse import parse
from .._text import clip
from . import header
from .atomic import replacing
from .header import crc_text, summed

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


def foreign_kind(head: bytes) -> str:
    """What a file is, if its first bytes say so."""
    return next((text for magic, text in _FOREIGN.items() if head.startswith(magic)), "")


def _diagnose(head: bytes, error: Exception) -> str:
    if not head:
        return "it is empty"
    if head[8:9] == b"{" or (head[9:10] == b'"' and not foreign_kind(head)):
        return f"it is truncated or damaged ({error})"
    return "it is not a safetensors file" + (f": {kind}" if (kind := foreign_kind(head)) else "")


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _read(file: io.BufferedReader, buffer: memoryview) -> memoryview:
    if file.readinto(buffer) != len(buffer):
        raise ValueError("it is truncated")
    return buffer


class Tensor(NamedTuple):
    """One entry of a header. A pickled StoredArray holds these fields by position."""

    file: "TensorFile"
    name: str
    code: str
    shape: list[int]
    start: int
    size: int
    crc: str | None = None

    def filler(self) -> Fill:
        """Start on the tensor's bytes. They are checked once all of them have been read."""
        done = crc = 0

        def fill(buffer: memoryview) -> None:
            nonlocal done, crc
            with self.file.open() as file:
                file.seek(self.start + done)
                if self.crc:
                    crc = summed(buffer, partial(_read, file), crc)
                else:
                    _read(file, buffer)
            done += len(buffer)
            if self.crc and done == self.size and self.crc != crc_text(crc):
                raise ValueError(
                    f"it is damaged, or another tool changed it: the tensor {describe(self.name)} "
                    "fails its checksum. pytree.load(path, verify=False) reads it all as it is"
                )

        return fill


class TensorFile:
    """A file whose header has been read and checked. A damaged one may raise any Exception."""

    def __init__(self, name: str, verify: bool) -> None:
        self.name, self.path, self.verify = name, os.path.abspath(name), verify
        library = header.safetensors()
        if not stat.S_ISREG(os.stat(name).st_mode):  # opening a pipe would wait for ever
            raise ValueError("it is not a regular file")
        self.handle: io.BufferedReader | None = open(name, "rb")  # noqa: SIM115 (see `close`)
        try:
            self.stamp, head = _stamp(self.handle), self.handle.read(32)
            try:  # this checks the header's size and nesting, and each tensor's extent
                with library.safe_open(name, "numpy", backend="pread"):
                    pass
            except library.SafetensorError as error:
                raise ValueError(_diagnose(head, error)) from error
            # The library cannot give NumPy every dtype, so the bytes are read directly.
            length = min(int.from_bytes(head[:8], "little"), header.MAX_HEADER)
            self.handle.seek(8)
            entries = json.loads(self.handle.read(length))
            self.metadata: dict[str, str] = entries.pop("__metadata__", None) or {}
            self.tensors: dict[str, Tensor] = {}
            for key, entry in entries.items():
                first, last = entry["data_offsets"]
                form = entry["dtype"], entry["shape"]
                self.tensors[key] = Tensor(self, key, *form, 8 + length + first, last - first)
        except BaseException:
            self.handle.close()
            raise

    def records(self) -> Any:
        """The records of the tree that `save` wrote, or None if another tool wrote the file."""
        if not any(key in self.metadata for key in (header.VERSION_KEY, header.TREE_KEY)):
            return None
        version = self.metadata[header.VERSION_KEY]
        if version not in header.VERSIONS:
            raise ValueError(
                f"it has format version {clip(version, 20)}, which needs a newer pytree, or it "
                "is damaged"
            )
        if self.verify and (version != "1" or header.CHECKSUM_KEY in self.metadata):
            self._check()
        return parse(self.metadata[header.TREE_KEY])

    def _check(self) -> None:
        if self.metadata.get(header.CHECKSUM_KEY) != header.checksum(self.metadata):
            raise ValueError(f"its structure fails its checksum. {CONVERTED}")
        saved = parse(self.metadata[header.TENSORS_KEY])
        for name in saved | self.tensors:
            tensor = self.tensors.get(name)
            if tensor is None or saved.get(name, [])[:2] != [tensor.code, tensor.shape]:
                state = "missing" if tensor is None else "not as it was saved"
                raise ValueError(f"the tensor {describe(name)} is {state}. {CONVERTED}")
            self.tensors[name] = tensor._replace(crc=saved[name][2])

    def close(self) -> None:
        """Let go of the file. Later reads open it again, and check that it is the same."""
        if self.handle is not None:
            self.handle.close()
            self.handle = None

    def wait_for_mtime_tick(self) -> None:
        """Wait until a change to the file would show in its times."""
        time.sleep(min(max(self.stamp[0] / 1e9 + _TICK - time.time(), 0), _TICK))

    def open(self) -> AbstractContextManager[io.BufferedReader]:
        """The very file whose header was read."""
        return self._reopened() if self.handle is None else nullcontext(self.handle)

    @contextmanager
    def _reopened(self) -> Iterator[io.BufferedReader]:
        with open(self.path, "rb") as file:
            self._check_unchanged(file)
            yield file
            self._check_unchanged(file)

    def _check_unchanged(self, file: BinaryIO) -> None:
        if _stamp(file) != self.stamp:
            raise ValueError("it has changed or been replaced since its header was read")


class Planned(NamedTuple):
    """A tensor that is to be written."""

    code: str
    shape: list[int]
    itemsize: int
    size: int
    data: Callable[[], memoryview]  # called when its turn comes, so only one copy is ever held


def _header(metadata: dict[str, str], tensors: dict[str, Planned], crcs: dict[str, int]) -> bytes:
    entries, saved, end = {}, {}, 0
    for name, tensor in tensors.items():
        offsets = [end, end := end + tensor.size]
        entries[name] = {"dtype": tensor.code, "shape": tensor.shape, "data_offsets": offsets}
        saved[name] = [tensor.code, tensor.shape, crc_text(crcs.get(name, 0))]
    metadata = metadata | {header.TENSORS_KEY: json.dumps(saved, separators=(",", ":"))}
    metadata[header.CHECKSUM_KEY] = header.checksum(metadata)
    whole = {"__metadata__": metadata, **entries}
    text = json.dumps(whole, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def write_file(name: str, metadata: dict[str, str], tensors: dict[str, Planned]) -> None:
    """Write a file. safetensors' own writer orders the metadata by chance, and has no checksums."""
    library = header.safetensors()
    # Wide elements come first, so that each tensor is aligned for a reader that maps the file.
    tensors = dict(sorted(tensors.items(), key=lambda item: (-item[1].itemsize, item[0])))
    crcs: dict[str, int] = {}
    length = len(_header(metadata, tensors, crcs))
    if length > header.MAX_HEADER:
        raise ValueError(
            f"Cannot save {name}: the structure, the names and the plain values need more than the "
            f"{header.MAX_HEADER // 10**6} MB that a safetensors header holds. Store long lists of "
            "numbers as arrays, and long text as bytes."
        )
    try:
        with replacing(name) as file:
            file.seek(length)
            for key, tensor in tensors.items():
                crcs[key] = summed(tensor.data(), lambda chunk: _write(file, chunk))
            file.seek(0)
            file.write(_header(metadata, tensors, crcs))
            file.flush()
            with library.safe_open(file.name, "numpy", backend="pread"):
                pass  # a file that cannot be opened must not replace one that can
    except library.SafetensorError as error:
        raise ValueError(f"Cannot save {name}: safetensors would not open it ({error}).") from error
    except OSError as error:  # name the user's file, not the temporary one
        error.filename = name
        del error.filename2
        raise


def _write(file: BinaryIO, chunk: memoryview) -> bytes:
    copy = bytes(chunk)  # so that the checksum is of what was written, even if training goes on
    file.write(copy)
    return copy
