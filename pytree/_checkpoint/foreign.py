"""Reading what torch.save and NumPy wrote, for the command. No class that a file names is used."""

import importlib
import os
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from .._arrays.dtypes import numpy_dtype
from .._arrays.libraries import version
from .._json.parse import wrap_load_errors
from .._text import clip
from .sources import is_index

# Before this release, a crafted file could run code in spite of weights_only=True.
OLDEST_SAFE_TORCH = (2, 10)

_ZIP = b"PK\x03\x04"
_NPY = b"\x93NUMPY"
_OLD_TORCH_SAVE = b"\x80\x02\x8a\x0a"
_NUMPY_MODULES = ("numpy.core.multiarray", "numpy._core.multiarray")
_NUMPY_ARRAYS = [f"{module}._reconstruct" for module in _NUMPY_MODULES]
_NUMPY_SCALARS = [f"{module}.scalar" for module in _NUMPY_MODULES]
# torch cannot list the classes in a file of its old format, so there these are all that is read.
_USUAL = ("argparse.Namespace", "numpy.dtype", "numpy.ndarray", *_NUMPY_ARRAYS, *_NUMPY_SCALARS)
_NO_ITEMS = re.compile(r"Can only (?P<action>SETITEM|append|extend).*Unbuilt(?P<number>\d+)'")


class Unbuilt:
    """What a pickle says about an object, in place of the object.

    A subclass stands for each class or function that the pickle names, and only takes notes.
    """

    name: ClassVar[str]
    container: ClassVar[type | None] = None  # dict or list, if the pickle adds items to it
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> Any:
        """The object. torch adds items only to a true dict or list, so it may come inside one."""
        self = super().__new__(cls)
        self.arguments = arguments
        self.state = None
        if cls.container is dict:
            return OrderedDict({"__class__": self})
        if cls.container is list:
            return [self]
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def as_numpy(self) -> Any:
        """The NumPy array or scalar that this stands for, or None if it is not a plain one."""
        if self.name in _NUMPY_ARRAYS:
            _, shape, dtype, is_fortran, data = self.state
        elif self.name in _NUMPY_SCALARS:
            dtype, data = self.arguments
            shape = ()
            is_fortran = False
        else:
            return None
        code = dtype.arguments[0]
        if not re.fullmatch(r"[biufcSU]\d+", code):
            return None
        numpy = importlib.import_module("numpy")
        name = f"<{code}" if code[0] in "SU" else numpy.dtype(code).name
        flat = numpy.frombuffer(data or b"", numpy_dtype(name, dtype.state[1] == ">"))
        array = flat.reshape(shape, order="F" if is_fortran else "C")
        return array[()] if self.name in _NUMPY_SCALARS else array


def _torch() -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise ValueError("it is from torch.save, so reading it needs torch") from None
    if version("torch") < OLDEST_SAFE_TORCH:
        needed = ".".join(map(str, OLDEST_SAFE_TORCH))
        raise ValueError(
            f"it is a pickle, and reading one safely needs torch {needed} or newer. In "
            f"{torch.__version__}, a crafted file can run code in spite of weights_only=True"
        )
    return torch


def _refusal(error: Exception) -> str:
    """The cause in torch's message, less its advice to unpickle the file after all."""
    text = str(error)
    named = re.search(r"GLOBAL (\S+)", text)
    if named:
        return f"it would run {named[1]}"
    if "Tensor subclass" in text or "__torch_dispatch__" in text:
        return "it holds a subclass of Tensor, which cannot be read without running its code"
    if "Unsupported operand" in text:
        return "it is damaged, or was saved with a pickle_protocol that torch cannot read safely"
    if "WeightsUnpickler error:" in text:
        cause = text.partition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
        return f"it cannot be read without running code that it names ({clip(cause, 120)})"
    cause = clip(text.partition("\n")[0], 160)
    return f"it is damaged, or has a class that cannot be read without running it ({cause})"


def _unpickle(name: str, classes: Iterable[str], can_map: bool) -> Any:
    """torch.load, with a stand-in for each of these classes."""
    torch = _torch()
    allowed: list[tuple[Any, str]] = [
        (type(f"Unbuilt{number}", (Unbuilt,), {"name": own}), own)
        for number, own in enumerate(classes)
    ]
    while True:
        try:
            # An open file, since torch goes by a path's suffix, unless it is to be mapped.
            with torch.serialization.safe_globals(allowed), open(name, "rb") as file:
                source = name if can_map else file
                return torch.load(source, map_location="cpu", weights_only=True, mmap=can_map)
        except pickle.UnpicklingError as error:
            # A pickle does not say that a class is a dict or a list until it adds items to one.
            refused = _NO_ITEMS.search(str(error))
            if refused is None:
                raise
            stand_in, _ = allowed[int(refused["number"])]
            if stand_in.container is not None:
                raise
            stand_in.container = dict if refused["action"].startswith("SETITEM") else list


def _read_torch(name: str) -> Any:
    torch = _torch()
    with open(name, "rb") as file:
        is_zip = file.read(len(_ZIP)) == _ZIP
    # torch maps a member's bytes as they lie in the archive, compressed or not.
    can_map = is_zip and all(item.compress_type == zipfile.ZIP_STORED for item in _members(name))
    try:
        classes = torch.serialization.get_unsafe_globals_in_checkpoint(name) if is_zip else _USUAL
        return _unpickle(name, classes, can_map and not name.endswith(".safetensors"))
    except (OSError, MemoryError):
        raise
    except Exception as error:
        if "allocate" in str(error):
            raise MemoryError(f"There is not enough memory to read {name}.") from None
        raise ValueError(_refusal(error)) from None


def _read_numpy(name: str) -> Any:
    numpy = importlib.import_module("numpy")
    try:
        loaded = numpy.load(name, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, numpy.ndarray):
            return numpy.asarray(loaded)
        with loaded:
            return {key: loaded[key] for key in loaded.files}
    except ValueError as error:
        if "object" in str(error).lower():
            raise ValueError("it has an array of Python objects, which is a pickle") from None
        raise


def _members(name: str) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(name) as archive:
            return archive.infolist()
    except zipfile.BadZipFile:
        raise ValueError("it is a zip archive that is truncated or damaged") from None


def reader_for(name: str) -> Callable[[str], Any] | None:
    """The function that gives a file's tree, or None if neither torch.save nor NumPy wrote it."""
    with open(name, "rb") as file:
        head = file.read(9)
    if head.endswith(b"{"):  # a safetensors file, whose length may begin with any bytes
        return None
    if head.startswith(_NPY):
        return _read_numpy
    if head.startswith(_OLD_TORCH_SAVE):
        return _read_torch
    if not head.startswith(_ZIP):
        return None
    with wrap_load_errors(name):
        members = [item.filename for item in _members(name)]
    inside = {member.partition("/")[2] for member in members}
    if "data.pkl" in inside and "constants.pkl" not in inside:  # the latter marks TorchScript
        return _read_torch
    return _read_numpy if members and all(m.endswith(".npy") for m in members) else None


def needs_torch(name: str) -> bool:
    """Whether a file is from torch.save, or is the index of such files."""
    if is_index(name):
        return ".safetensors" not in os.path.basename(name)
    return os.path.isfile(name) and reader_for(name) is _read_torch
