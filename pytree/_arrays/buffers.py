"""Arrays to raw little-endian bytes and back, each as the kind it was."""

import ctypes
import importlib
import importlib.util
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._core.errors import located
from . import facts
from .dtypes import numpy_dtype, numpy_dtype_name, torch_dtype


class Buffer(NamedTuple):
    """An array's elements in one row-major block."""

    owner: Any  # keeps the block alive
    address: int
    shape: tuple[int, ...]
    itemsize: int


def traits(array: Any, library: str) -> dict[str, Any]:
    """What must be known besides its bytes and shape to make an array again."""
    found: dict[str, Any] = {"library": library}
    module = sys.modules[library]
    if library == "torch":
        _check_tensor(array, module)
        found["dtype"] = facts.dtype_name(array)
        found["parameter"] = type(array) is module.nn.Parameter
        found["requires_grad"] = array.requires_grad
    elif library == "jax" and module.dtypes.issubdtype(array.dtype, module.dtypes.prng_key):
        found["dtype"], found["key"] = "uint32", str(module.random.key_impl(array))
    elif library == "numpy" and type(array) not in (module.ndarray, module.memmap):
        raise located(_subclass(array))
    else:
        found["dtype"], found["big_endian"] = numpy_dtype_name(array.dtype)
    return {name: value for name, value in found.items() if value}


def _subclass(array: Any) -> str:
    name = type(array).__name__
    return (
        f"{name} is a subclass of an array and would come back as a plain one. Convert it, or "
        f"call pytree.register_leaf({name}, to_tree=..., from_tree=...)."
    )


def _check_tensor(tensor: Any, torch: Any) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise located(_subclass(tensor))
    for unfit, what, fix in (
        (tensor.is_meta, "meta tensor has no data", "Give it values on a real device"),
        (tensor.is_nested, "nested tensor cannot be stored", "Use .unbind()"),
        (tensor.is_quantized, "quantized tensor cannot be stored", "Use .dequantize()"),
        (tensor.layout != torch.strided, "sparse tensor cannot be stored", "Use .to_dense()"),
    ):
        if unfit:
            raise located(f"A {what}. {fix}.")


def identity(array: Any, library: str) -> Hashable:
    """Equal for arrays that are the very same view of the same memory."""
    memory = facts.memory(array)
    if memory is None or not facts.elements(array):
        return id(array)
    signs = (array.is_conj(), array.is_neg()) if library == "torch" else None
    return memory, tuple(array.shape), array.dtype, signs


def to_buffer(array: Any, found: dict[str, Any]) -> Buffer:
    """An array's bytes. Only one that is not already such a block is copied."""
    if found["library"] == "torch":
        tensor = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        return Buffer(tensor, tensor.data_ptr(), tuple(tensor.shape), tensor.element_size())
    if "key" in found:
        array = sys.modules["jax"].random.key_data(array)
    numpy = importlib.import_module("numpy")
    array = numpy.asarray(array, numpy_dtype(found["dtype"]), order="C")
    return Buffer(array, array.ctypes.data, array.shape, array.itemsize)


def from_bytes(
    found: dict[str, Any], shape: Sequence[int], size: int, fill: Callable[[Any], None], device: Any
) -> Any:
    """An array in memory of its own, which `fill` is given to write `size` bytes into."""
    library, name = found["library"], found["dtype"]
    if library not in ("torch", "numpy", "jax"):
        raise ValueError(f"{library!r} is not an array library")
    dtype = torch_dtype(name) if library == "torch" else numpy_dtype(name)
    if math.prod(shape) * dtype.itemsize != size or name.startswith("q"):
        raise ValueError(f"{size:,} bytes are not an array of {name} with shape {list(shape)}")
    if library == "torch":
        array = sys.modules["torch"].empty(shape, dtype=dtype, device="cpu")
        address = array.data_ptr()
    else:
        array = sys.modules["numpy"].empty(shape, dtype)
        address = array.ctypes.data
    if size:  # through ctypes, because .numpy() would make a tensor unable to be resized
        fill((ctypes.c_char * size).from_address(address))
    if library == "torch":
        return array if device is None else array.to(device)
    if library == "numpy":
        return array.astype(numpy_dtype(name, True)) if found.get("big_endian") else array
    jax = importlib.import_module("jax")
    result = jax.numpy.asarray(array)
    if result.dtype != dtype:
        raise ValueError(f'JAX would narrow {name}. Call jax.config.update("jax_enable_x64", True)')
    return jax.random.wrap_key_data(result, impl=str(found["key"])) if "key" in found else result


def dress(array: Any, found: dict[str, Any]) -> Any:
    """A loaded array as a Parameter or with requires_grad, if it was so. Its memory is shared."""
    if found["library"] != "torch":
        return array
    if found.get("parameter"):
        return sys.modules["torch"].nn.Parameter(array, bool(found.get("requires_grad")))
    return array.detach().requires_grad_() if found.get("requires_grad") else array


def plain_library(written_by: str | None) -> str:
    """What to load another tool's file as, given the "format" in its metadata."""
    return "numpy" if written_by == "np" or not importlib.util.find_spec("torch") else "torch"


def check_device(device: Any) -> None:
    """Let torch refuse a device now, so that the file is not blamed for it."""
    if device is not None and importlib.util.find_spec("torch"):
        importlib.import_module("torch").empty(0, device=device)


def as_array(data: bytes) -> Any:
    """A NumPy view of some bytes."""
    return importlib.import_module("numpy").frombuffer(data, "uint8")
