"""The frameworks' small values, such as dtypes and devices, as plain data."""

import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from .._core.errors import located
from .facts import is_numpy_scalar

# A name from a file reaches NumPy only through these. An object dtype would read pointers.
_NUMBER = re.compile(r"bool|b?(u?int|float|complex)\d\w*")
_TEXT_OR_TIME = re.compile(r"[<|][SUMm]\d+(\[\w+\])?")


def torch_dtype(name: str) -> Any:
    """The torch dtype of that name."""
    torch = importlib.import_module("torch")
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"torch has no dtype {name!r}")
    return dtype


def numpy_dtype_name(dtype: Any) -> tuple[str, bool]:
    """A NumPy dtype's name, and whether it is big-endian."""
    name = dtype.name if _NUMBER.fullmatch(dtype.name) else dtype.newbyteorder("<").str
    if not (_NUMBER.fullmatch(name) or _TEXT_OR_TIME.fullmatch(name)):
        raise located(
            f"NumPy's dtype {dtype} cannot be stored. Use .tolist(), or a dict of plain arrays."
        )
    return name, dtype.byteorder == ">"


def numpy_dtype(name: str, big_endian: bool = False) -> Any:
    """The inverse of `numpy_dtype_name`."""
    numpy = importlib.import_module("numpy")
    if _TEXT_OR_TIME.fullmatch(name):
        dtype = numpy.dtype(name)
    elif not _NUMBER.fullmatch(name):
        raise ValueError(f"NumPy has no dtype {name!r}")
    elif name in numpy.sctypeDict:
        dtype = numpy.dtype(numpy.sctypeDict[name])
    else:  # bfloat16 and the small floats
        dtype = numpy.dtype(vars(importlib.import_module("ml_dtypes"))[name])
    return dtype.newbyteorder(">") if big_endian else dtype


def is_size(value: Any) -> bool:
    """Whether a value is a torch.Size, which as a node would be rebuilt as a plain tuple."""
    return type(value) is getattr(sys.modules.get("torch"), "Size", None)


def has_state_dict(value: Any) -> bool:
    """Whether a value keeps its tensors as torch's modules, optimizers and schedulers do."""
    return callable(getattr(type(value), "state_dict", None))


def to_plain(value: Any) -> tuple[str, Any] | None:
    """A tag and JSON data for a framework's value, or None for any other value."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if is_size(value):
        return "torch.Size", [int(size) for size in value]
    if isinstance(value, getattr(torch, "dtype", ())):
        return "torch.dtype", str(value).removeprefix("torch.")
    if isinstance(value, getattr(torch, "device", ())):
        return "torch.device", str(value)
    if isinstance(value, getattr(numpy, "dtype", ())):
        return "numpy.dtype", list(numpy_dtype_name(value))
    if is_numpy_scalar(value):
        array = value.__array__()
        return "numpy.scalar", [numpy_dtype_name(array.dtype)[0], array.tobytes().hex()]
    return None


def _numpy_scalar(data: Any) -> Any:
    name, digits = data
    [scalar] = importlib.import_module("numpy").frombuffer(bytes.fromhex(digits), numpy_dtype(name))
    return scalar


FROM_PLAIN: dict[str, Callable[[Any], Any]] = {
    "torch.Size": lambda sizes: importlib.import_module("torch").Size(sizes),
    "torch.dtype": torch_dtype,
    "torch.device": lambda name: importlib.import_module("torch").device(str(name)),
    "numpy.dtype": lambda data: numpy_dtype(*data),
    "numpy.scalar": _numpy_scalar,
}
