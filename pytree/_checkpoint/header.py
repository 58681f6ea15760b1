"""What the writer and the reader of saved files agree on. docs/reference/formats.md has it all."""

import importlib
import os
import queue
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._core.objects import describe

VERSION = "1.1"
VERSIONS = ("1", VERSION)
VERSION_KEY = "pytree.version"
TREE_KEY = "pytree.tree"
TENSORS_KEY = "pytree.tensors"
CHECKSUM_KEY = "pytree.crc32"
HAS_TORCH = '"library":"torch"'  # in the text of the records
MAX_HEADER = 100_000_000

# The dtypes that safetensors has. Any other is stored with one more axis: see `stored_as`.
DTYPES = {
    "BOOL": "bool",
    **{
        f"{kind[0].upper()}{bits}": f"{kind}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
CODES = {name: code for code, name in DTYPES.items()}
PACKED = "float4_e2m1fn_x2"  # torch counts pairs of these, and safetensors each one, as F4


def stored_as(dtype: str, shape: Sequence[int], itemsize: int) -> tuple[str, list[int]]:
    """The code and the shape that an array has in a header."""
    if dtype in CODES:
        return CODES[dtype], [*shape]
    if dtype == PACKED and shape:
        return "F4", [*shape[:-1], 2 * shape[-1]]
    return ("F64", [*shape, 2]) if dtype == "complex128" else ("U8", [*shape, itemsize])


def stored_form(code: str, shape: Sequence[int], dtype: str | None) -> tuple[str, tuple[int, ...]]:
    """The inverse of `stored_as`: a dtype and a shape. `dtype` is what a record claims, if any."""
    if code == "F4":
        return PACKED, (*shape[:-1], shape[-1] // 2)
    if dtype is not None and dtype not in CODES and code == stored_as(dtype, (), 1)[0]:
        return dtype, tuple(shape[:-1])
    if code not in DTYPES:
        raise ValueError(f"it has a tensor of the unsupported dtype {code}")
    return DTYPES[code], tuple(shape)


def checksum(metadata: dict[str, str]) -> str:
    """The CRC-32 of our metadata, and of "format" where we wrote it."""
    keys = [VERSION_KEY, TREE_KEY, TENSORS_KEY]
    keys += ["format"] if HAS_TORCH in metadata.get(TREE_KEY, "") else []
    return crc_text(zlib.crc32("\n".join([metadata.get(key, "") for key in keys]).encode()))


def safetensors() -> Any:
    """The safetensors module, or an error that says how to get it."""
    try:
        importlib.import_module("numpy")
        return importlib.import_module("safetensors")
    except ImportError as error:
        raise ImportError(
            "save and load need the [save] extra. Run: "
            "pip install 'safetensors>=0.8' numpy ml_dtypes tqdm"
        ) from error


def file_name(path: Any, usage: str) -> str:
    """A path argument as a string."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"The path must be a str or a PathLike, not {describe(path)}: {usage}.")
    name = os.fsdecode(path)
    # A folder that is really called "~" wins.
    return name if os.path.lexists(name.partition(os.sep)[0]) else os.path.expanduser(name)


_CHUNK = 2**19  # small enough to be summed while it is still in the CPU's cache


def crc_text(crc: int) -> str:
    """A CRC-32 as it is stored. All have one length, so a header's is known before its data."""
    return f"{crc:08x}"


def summed(data: memoryview, transfer: Callable[[memoryview], Any], crc: int = 0) -> int:
    """Call `transfer` on each chunk of `data`, and carry a CRC over the bytes that it returns."""
    if len(data) <= 4 * _CHUNK:
        return zlib.crc32(transfer(data), crc)
    chunks = (transfer(data[start : start + _CHUNK]) for start in range(0, len(data), _CHUNK))

    def add(chunks: Iterable[Any]) -> None:
        nonlocal crc
        for chunk in chunks:
            crc = zlib.crc32(chunk, crc)  # which lets go of the GIL

    waiting: queue.Queue[Any] = queue.Queue(8)
    worker = threading.Thread(target=add, args=[iter(waiting.get, ...)], daemon=True)
    try:
        worker.start()
    except RuntimeError:  # Python starts no thread as it exits, and some programs save then
        add(chunks)
        return crc
    try:
        for chunk in chunks:
            waiting.put(chunk)
    finally:
        waiting.put(...)
        worker.join()
    return crc
