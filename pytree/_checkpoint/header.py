"""The header of a safetensors file, and what ours add. docs/reference/formats.md has it all."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from .._arrays.crc import crc32
from .._core.describe import describe
from .._json.parse import parse

VERSION = "1.2"
VERSIONS = ("1", "1.1", VERSION)
VERSION_KEY = "pytree.version"
TREE_KEY = "pytree.tree"
TENSORS_KEY = "pytree.tensors"
CHECKSUM_KEY = "pytree.crc32"
OUR_KEYS = (VERSION_KEY, TREE_KEY, TENSORS_KEY, CHECKSUM_KEY)
HAS_TORCH = '"library":"torch"'  # in the text of the records
MAX_HEADER = 100_000_000
TOO_LARGE = (
    f"The structure, the names and the plain values need more than the {MAX_HEADER // 10**6} MB "
    "that a safetensors header holds. Store long lists of numbers as arrays, and long text as "
    "bytes."
)
_MAX_AXES = 1000

# The dtypes that safetensors has. Any other is stored with one more axis: see `stored_as`.
DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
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
_PACKED = "float4_e2m1fn_x2"  # torch counts pairs of these, and safetensors each one, as F4
_BITS = {
    code: 8 if code == "BOOL" else int(re.findall(r"\d+", code)[0])
    for code in (*DTYPES, "F4", "F6_E2M3", "F6_E3M2")
}


def crc_text(crc: int) -> str:
    """A CRC-32 as it is stored. All have one length, so a header's is known before its data."""
    return f"{crc:08x}"


def checksum(metadata: dict[str, str]) -> str:
    """The CRC-32 of our metadata, and of "format" where we wrote it."""
    keys = [VERSION_KEY, TREE_KEY, TENSORS_KEY]
    if HAS_TORCH in metadata.get(TREE_KEY, ""):
        keys.append("format")
    return crc_text(crc32("\n".join([metadata.get(key, "") for key in keys]).encode(), 0))


def stored_as(dtype: str, shape: Sequence[int], itemsize: int) -> tuple[str, list[int]]:
    """The code and the shape that an array has in a header."""
    if dtype in CODES:
        return CODES[dtype], [*shape]
    if dtype == _PACKED and shape:
        return "F4", [*shape[:-1], 2 * shape[-1]]
    if dtype == "complex128":
        return "F64", [*shape, 2]
    return "U8", [*shape, itemsize]


def stored_form(code: str, shape: Sequence[int], dtype: str | None) -> tuple[str, tuple[int, ...]]:
    """The inverse of `stored_as`: a dtype and a shape. `dtype` is what a record claims, if any.

    A dtype that no library has keeps its code as its name.
    """
    if code == "F4" and shape and shape[-1] % 2 == 0:
        return _PACKED, (*shape[:-1], shape[-1] // 2)
    if dtype is not None and dtype not in CODES and code == stored_as(dtype, (), 1)[0]:
        return dtype, tuple(shape[:-1])
    return DTYPES.get(code, code), tuple(shape)


def decode(text: bytes, data_size: int) -> tuple[dict[str, str], dict[str, Any]]:
    """A header's metadata and entries, checked against the size of the data that follows it.

    The safetensors library could check this, but it refuses a file for one dtype that it lacks.
    """
    entries = parse(text.decode())
    metadata = entries.pop("__metadata__", None) or {}
    if not all(type(value) is str for value in metadata.values()):
        raise ValueError("its metadata is not all text")
    for name, entry in entries.items():
        if not _is_consistent(entry["dtype"], entry["shape"], *entry["data_offsets"]):
            raise ValueError(f"the dtype, shape and size of {describe(name)} do not agree")
    position = 0
    for start, end in sorted([entry["data_offsets"] for entry in entries.values()]):
        if start != position:
            raise ValueError("its tensors overlap or leave a gap")
        position = end
    if position != data_size:
        raise ValueError(f"its tensors need {position:,} bytes, and it has {data_size:,}")
    return metadata, entries


def _is_consistent(code: Any, shape: Any, start: Any, end: Any) -> bool:
    if type(code) is not str or type(shape) is not list or len(shape) > _MAX_AXES:
        return False
    for number in (*shape, start, end):
        if type(number) is not int or not 0 <= number < 2**63:
            return False
    elements = math.prod(shape)
    if elements == 0:  # its other axes must still fit a library's strides
        return start == end and math.prod(filter(None, shape)) < 2**59
    if code in _BITS:
        return bool(elements * _BITS[code] == 8 * (end - start))
    return bool(code.isupper() and elements <= 8 * (end - start))


def encode(metadata: dict[str, str], tensors: dict[str, Any], crcs: dict[str, int]) -> bytes:
    """All that stands before the data of a file with these tensors, in this order."""
    entries = {}
    saved = {}
    start = 0
    for name, tensor in tensors.items():
        offsets = [start, start + tensor.size]
        entries[name] = {"dtype": tensor.code, "shape": tensor.shape, "data_offsets": offsets}
        saved[name] = [tensor.code, tensor.shape, crc_text(crcs.get(name, 0))]
        start += tensor.size
    metadata = metadata | {TENSORS_KEY: json.dumps(saved, separators=(",", ":"))}
    metadata[CHECKSUM_KEY] = checksum(metadata)
    whole = {"__metadata__": metadata, **entries}
    text = json.dumps(whole, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
