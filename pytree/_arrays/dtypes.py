"""The names of dtypes, and other small values of libraries that may not be imported, as data."""

import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

from .._core.classify import loaded
from .._text import error_needing_path

# A name from a file reaches NumPy only through these. An object dtype would read pointers.
_NUMBER = re.compile(r"bool|b?(u?int|float|complex)\d\w*")
_TEXT_OR_TIME = re.compile(r"[<|][SUMm]\d+(\[\w+\])?")
_SCALAR_TYPE = re.compile(r"(c?longdouble|u?longlong|str|bytes|object|(date|time)\w+)_?")
_TYPE_MODULES = ("numpy", "ml_dtypes", "jax.numpy")
_PATHS = ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")


@functools.lru_cache(256)
def torch_dtype(name: str) -> Any:
    """The torch dtype of that name."""
    torch = importlib.import_module("torch")
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"torch has no dtype {name!r}")
    return dtype


def numpy_dtype_name(dtype: Any) -> tuple[str, bool]:
    """A NumPy dtype's name, and whether it is big-endian."""
    name = dtype.name if _NUMBER.fullmatch(dtype.name) else dtype.str.replace(">", "<")
    if not (_NUMBER.fullmatch(name) or _TEXT_OR_TIME.fullmatch(name)):
        raise error_needing_path(
            f"NumPy's dtype {dtype} cannot be stored. Use .tolist(), or a dict of plain arrays."
        )
    return name, dtype.byteorder == ">"


@functools.lru_cache(256)
def numpy_dtype(name: str, big_endian: bool = False) -> Any:
    """The inverse of `numpy_dtype_name`."""
    numpy = importlib.import_module("numpy")
    if _TEXT_OR_TIME.fullmatch(name):
        dtype = numpy.dtype(name)
    elif not _NUMBER.fullmatch(name):
        dtype = None
    elif name in numpy.sctypeDict:
        dtype = numpy.sctypeDict[name]
    else:  # bfloat16 and the small floats
        dtype = vars(importlib.import_module("ml_dtypes")).get(name)
    if dtype is None:
        raise ValueError(f"NumPy has no dtype {name!r}")
    return numpy.dtype(dtype).newbyteorder(">") if big_endian else numpy.dtype(dtype)


def numpy_dtype_if_any(name: str) -> Any:
    """NumPy's dtype of that name, or None if it has none."""
    try:
        return numpy_dtype(name)
    except (ValueError, ImportError):
        return None


def from_bytes(data: Any, name: str, count: int) -> Any:
    """Bytes as a flat NumPy array. If it lacks the dtype, each element is opaque."""
    dtype = numpy_dtype_if_any(name)
    if dtype is None:
        dtype = f"V{len(data) // count}"
    return importlib.import_module("numpy").ndarray(count, dtype, data)


@functools.lru_cache(256)
def can_widen(saved: str, wanted: str) -> bool:
    """Whether every value of one dtype is a value of another."""
    numpy = importlib.import_module("numpy")
    try:
        narrow = numpy_dtype(saved)
        wide = numpy_dtype(wanted)
    except ValueError:
        return False
    if narrow.kind in "SUMm" or wide.kind in "SUMm":
        return bool(narrow.kind == wide.kind in "SU" and 0 < narrow.itemsize <= wide.itemsize)
    if narrow.itemsize > 2:
        # NumPy calls it safe to make floats of 64-bit integers, though that rounds them.
        is_rounded = narrow.kind in "iu" and narrow.itemsize == 8
        return bool(wide.kind in "iufc" and numpy.can_cast(narrow, wide) and not is_rounded)
    # The small floats differ in too many ways for a rule, so each value is tried.
    values = numpy.arange(256**narrow.itemsize, dtype=f"u{narrow.itemsize}").view(narrow)
    with numpy.errstate(all="ignore"):
        before = values.astype("float64")
        after = before.astype(wide).astype("complex128")
    return bool(numpy.array_equal(before, after, equal_nan=True))


def is_size(value: Any) -> bool:
    """Whether a value is a torch.Size, which as a node would be rebuilt as a plain tuple."""
    return type(value) is loaded("torch", "Size")


def is_text_array(value: Any) -> bool:
    """Whether a value is a NumPy array of StringDType, whose text lies outside its buffer."""
    return type(value) is loaded("numpy", "ndarray") and value.dtype.kind == "T"


def unpadded(array: Any) -> Any:
    """A NumPy array whose bytes depend on its values alone: x86 pads a long double with litter."""
    numpy = importlib.import_module("numpy")
    if array.dtype.char not in "gG" or numpy.finfo(array.dtype).nmant != 63:
        return array
    array = array.copy()
    array.reshape(-1).view("uint8").reshape(-1, array.real.itemsize)[:, 10:] = 0
    return array


def to_plain(value: Any) -> tuple[str, Any] | None:
    """A tag and plain values for a framework's value, or None for any other value."""
    if type(value) is loaded("pathlib", tag := type(value).__name__) and tag in _PATHS:
        return tag, value.as_posix()
    if is_size(value):
        return "torch.Size", [int(size) for size in value]
    if isinstance(value, loaded("torch", "dtype")):
        return "torch.dtype", str(value).removeprefix("torch.")
    if isinstance(value, loaded("torch", "device")):
        return "torch.device", str(value)
    if isinstance(value, loaded("numpy.dtypes", "StringDType")):
        names = [name for name in ("coerce", "na_object") if hasattr(value, name)]
        return "numpy.StringDType", {name: getattr(value, name) for name in names}
    if isinstance(value, loaded("numpy", "dtype")):
        return "numpy.dtype", list(numpy_dtype_name(value))
    if is_text_array(value):
        return "numpy.strings", [value.ravel().tolist(), value.dtype, list(value.shape)]
    if type(value) in (loaded("numpy", "str_"), loaded("numpy", "bytes_")):
        # By way of an array, these would lose the NUL characters at their end.
        return "numpy.text", "".join(value) if isinstance(value, str) else b"".join([value[:], b""])
    if isinstance(value, loaded("numpy", "generic")):
        array = unpadded(value.__array__())
        return "numpy.scalar", [numpy_dtype_name(array.dtype)[0], array.tobytes().hex()]
    name = value.__name__ if isinstance(value, type) else ""
    if _NUMBER.fullmatch(name.rstrip("_")) or _SCALAR_TYPE.fullmatch(name):
        for module in _TYPE_MODULES:
            if value is loaded(module, name) or value is loaded(module, name + "_"):
                return f"{module}.type", name
    return None


def _scalar_type(module: str, name: str) -> Any:
    table = vars(importlib.import_module(module))
    found = table.get(name, table.get(name + "_"))
    if not isinstance(found, type) or to_plain(found) is None:
        raise ValueError(f"{module} has no scalar type {name!r}")
    return found


def _numpy(name: str) -> Any:
    return getattr(importlib.import_module("numpy"), name)


def _path(name: str, text: str) -> Any:
    # A concrete path of the other system cannot be made here, so it takes this system's class.
    return getattr(importlib.import_module("pathlib"), name if "Pure" in name else "Path")(text)


def _numpy_scalar(data: Any) -> Any:
    name, digits = data
    dtype = numpy_dtype(name)
    if not digits:
        return dtype.type()
    [scalar] = _numpy("frombuffer")(bytes.fromhex(digits), dtype)
    return scalar


def _numpy_strings(data: Any) -> Any:
    items, dtype, shape = data
    if dtype.kind != "T" or type(items) is not list or type(shape) is not list:
        raise ValueError("it is damaged: an array of strings has other parts")
    array = _numpy("empty")(len(items), dtype)
    for index, item in enumerate(items):  # `numpy.array` would unroll an item that is a range
        array[index] = item
    return array.reshape(shape)


def _torch_device(name: Any) -> Any:
    try:
        return importlib.import_module("torch").device(str(name))
    except RuntimeError as error:
        raise ValueError(f"torch has no device {name!r:.100}") from error


FROM_PLAIN: dict[str, Callable[[Any], Any]] = {
    **{name: functools.partial(_path, name) for name in _PATHS},
    "torch.Size": lambda sizes: importlib.import_module("torch").Size(sizes),
    "torch.dtype": torch_dtype,
    "torch.device": _torch_device,
    "numpy.dtype": lambda data: numpy_dtype(*data),
    "numpy.StringDType": lambda options: _numpy("dtypes").StringDType(**options),
    "numpy.strings": _numpy_strings,
    "numpy.text": lambda text: _numpy("bytes_" if isinstance(text, bytes) else "str_")(text),
    "numpy.scalar": _numpy_scalar,
    **{f"{module}.type": functools.partial(_scalar_type, module) for module in _TYPE_MODULES},
}
