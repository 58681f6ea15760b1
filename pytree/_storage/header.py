"""What the writer and the reader of saved files agree on. docs/reference/formats.md has it all."""

import importlib
import os
from typing import Any

from .._core.describe import describe

VERSION = "1"
VERSION_KEY = "pytree.version"
TREE_KEY = "pytree.tree"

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
NATIVE = frozenset(DTYPES.values())


def stored_as(dtype: str, itemsize: int) -> tuple[str, tuple[int, ...]]:
    """The dtype under which an element is stored, and the axis that this adds."""
    if dtype in NATIVE:
        return dtype, ()
    return ("float64", (2,)) if dtype == "complex128" else ("uint8", (itemsize,))


def safetensors() -> Any:
    """The safetensors module, or an error that says how to get it."""
    try:
        importlib.import_module("numpy")
        return importlib.import_module("safetensors")
    except ImportError as error:
        raise ImportError(
            "save and load need the [save] extra. Run: pip install 'safetensors>=0.8' numpy"
        ) from error


def file_name(path: Any, usage: str) -> str:
    """A path argument as a string."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"The path must be a str or a PathLike, not {describe(path)}: {usage}.")
    return os.fsdecode(path)
