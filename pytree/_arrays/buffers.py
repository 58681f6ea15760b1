"""Arrays to raw little-endian bytes and back, each as the kind it was."""

import ctypes
import importlib
import importlib.util
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._text import class_name, error_needing_path
from . import info, memory
from .dtypes import numpy_dtype, numpy_dtype_name, torch_dtype, unpadded
from .libraries import loaded, require_recent
from .stored import Fill

_NOT_REAL = (
    "Tensors have no memory of their own here, as under torch.func's transforms and "
    "FakeTensorMode. Do this outside them."
)


class Traits(NamedTuple):
    """What must be known besides its bytes and shape to make an array again."""

    library: str
    dtype: str
    parameter: bool = False
    requires_grad: bool = False
    big_endian: bool = False
    weak_type: bool = False
    key: str = ""  # the kind of a JAX random key


def traits(array: Any) -> Traits:
    """The traits of an array that can be stored. Any other is refused."""
    library = info.library(array) or ""
    if library == "stored":
        raise error_needing_path(
            "A StoredArray holds no data. Read it first: "
            "pytree.tree_map_only(pytree.StoredArray, pytree.StoredArray.read, tree)."
        )
    module = sys.modules[library]
    if not memory.has_values(array):
        raise error_needing_path(
            "A meta, fake, traced or not yet initialised array has no data. Give it values on a "
            "real device, outside any transform."
        )
    if library == "torch":
        _check_tensor(array, module)
        parameter = type(array) is module.nn.Parameter
        return Traits(library, info.dtype_name(array), parameter, array.requires_grad)
    if library == "jax" and info.is_key(array):
        return Traits(library, "uint32", key=str(module.random.key_impl(array)))
    if library == "numpy" and type(array) not in (module.ndarray, module.memmap):
        raise _subclass(array)
    name, big_endian = numpy_dtype_name(array.dtype)
    return Traits(
        library, name, big_endian=big_endian, weak_type=getattr(array, "weak_type", False)
    )


def _subclass(array: Any) -> Exception:
    name = class_name(array)
    convert = "Call its .full_tensor()" if hasattr(array, "full_tensor") else "Convert it"
    return error_needing_path(
        f"{name} is a subclass of an array and would come back as a plain one. {convert}, or "
        f"call pytree.register_leaf({name}, to_tree=..., from_tree=...)."
    )


def _check_tensor(tensor: Any, torch: Any) -> None:
    require_recent("torch", "Saving a tensor")
    for unfit, what, fix in (
        (tensor.is_nested, "nested", "unbind"),
        (tensor.is_quantized, "quantized", "dequantize"),
        (tensor.layout != torch.strided, "sparse or MKL-DNN", "to_dense"),
    ):
        if unfit:
            raise error_needing_path(f"A {what} tensor cannot be stored. Use .{fix}().")
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise _subclass(tensor)
    memory.refuse_freed(tensor)


def raw_shape(array: Any) -> tuple[tuple[int, ...], int]:
    """The shape of what `to_bytes` gives, and the bytes in each element."""
    if info.is_key(array):
        jax = sys.modules["jax"]
        array = jax.eval_shape(jax.random.key_data, array)
    return tuple(array.shape), array.dtype.itemsize


def own_bytes(tensor: Any) -> memoryview | None:
    """A tensor's memory, if that is just its elements. The only place where an address is used."""
    address = memory.owned_address(tensor)
    if address is None:
        return None
    # Through ctypes, because .numpy() would make the tensor unable to be resized ever after.
    block: Any = (ctypes.c_char * tensor.nbytes).from_address(address)
    block.owner = tensor
    return memoryview(block).cast("B")


def _block(tensor: Any) -> memoryview:
    if (block := own_bytes(tensor)) is None:
        raise error_needing_path(_NOT_REAL)
    return block


def to_bytes(array: Any) -> memoryview:
    """An array's elements in row-major order. Only one that is not already so is copied."""
    if not info.elements(array):
        return memoryview(b"")
    if info.library(array) == "torch":
        if block := own_bytes(array.detach()):
            return block
        tensor = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        plain = sys.modules["torch"].Tensor
        tensor = tensor if type(tensor) is plain else tensor.as_subclass(plain)
        return own_bytes(tensor) or _block(tensor.clone())
    if info.is_key(array):
        array = sys.modules["jax"].random.key_data(array)
    dtype = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
    array = unpadded(importlib.import_module("numpy").asarray(array, dtype, order="C"))
    return memoryview(array.reshape(-1).view("uint8"))


def from_bytes(kind: Traits, shape: Sequence[int], size: int, fill: Fill, device: Any) -> Any:
    """A bare array in memory of its own, which `fill` is given to write `size` bytes into."""
    if kind.library not in ("torch", "numpy", "jax"):
        raise ValueError(f"{kind.library!r:.100} is not an array library")
    dtype = torch_dtype(kind.dtype) if kind.library == "torch" else numpy_dtype(kind.dtype)
    if math.prod(shape) * dtype.itemsize != size or kind.dtype.startswith("q"):
        raise ValueError(f"{size:,} bytes are not an array of {kind.dtype} with shape {[*shape]}")
    if kind.library == "torch":
        tensor = sys.modules["torch"].empty(shape, dtype=dtype, device="cpu")
        if size:
            fill(_block(tensor))
        return tensor if device is None or is_jax_device(device) else tensor.to(device)
    array = sys.modules["numpy"].ndarray(shape, dtype)
    if size:
        fill(memoryview(array.reshape(-1).view("uint8")))
    if kind.library == "numpy":
        return array.astype(numpy_dtype(kind.dtype, True)) if kind.big_endian else array
    return _to_jax(array, kind, device if is_jax_device(device) else None)


def _to_jax(array: Any, kind: Traits, device: Any) -> Any:
    jax = importlib.import_module("jax")
    if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        raise ValueError(
            f'JAX would narrow {kind.dtype}. Call jax.config.update("jax_enable_x64", True)'
        )
    if kind.key:
        array = jax.random.wrap_key_data(jax.numpy.asarray(array), impl=str(kind.key))
    array = jax.device_put(array, device)
    if kind.weak_type:  # no function makes a weak array out of data
        options = {"new_dtype": array.dtype, "weak_type": True, "sharding": None}
        return jax.lax.convert_element_type_p.bind(array, **options)
    return array


def as_saved(array: Any, kind: Traits, already_returned: bool) -> Any:
    """A bare array as the kind of object that it was. Its memory is shared.

    If the bare tensor itself is `already_returned`, the result is always another object.
    """
    if kind.library != "torch":
        return array
    if kind.parameter:
        return sys.modules["torch"].nn.Parameter(array.detach(), bool(kind.requires_grad))
    if already_returned or kind.requires_grad:
        return array.detach().requires_grad_(bool(kind.requires_grad))
    return array


def is_jax_device(device: Any) -> bool:
    """Whether a `device` argument is for JAX's arrays."""
    return isinstance(device, (loaded("jax", "Device"), loaded("jax.sharding", "Sharding")))


def plain_library(written_by: str | None, device: Any) -> str:
    """What to load another tool's file as, given the "format" in its metadata."""
    if is_jax_device(device):
        return "jax"
    return "numpy" if written_by == "np" or not importlib.util.find_spec("torch") else "torch"


def check_device(device: Any) -> None:
    """Refuse a device now, so that the file is not blamed for it."""
    if device is None or is_jax_device(device) or not importlib.util.find_spec("torch"):
        return
    try:
        importlib.import_module("torch").device(device)
    except (TypeError, RuntimeError) as error:
        raise type(error)(
            'device takes a torch device or its name, such as "cuda:0", or a JAX device or '
            f"sharding, but not {device!r:.100}."
        ) from error
    sys.modules["torch"].empty(0, device=device)
