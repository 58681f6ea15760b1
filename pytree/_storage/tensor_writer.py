"""Writing a safetensors file whose bytes depend on its content alone, with checksums."""

import json
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from . import header
from .atomic import replacing
from .checksums import crc_text, summed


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
