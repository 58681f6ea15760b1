"""What differs between torch, NumPy and JAX in stacking, comparing, storing and loading arrays.

`BACKENDS` has one object for each library, under the name that `info.library` gives.
"""

import array as packed
import ctypes
import importlib
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._core.classify import loaded
from .._core.engine.compiling import tracing
from .._text import class_name, error_needing_path
from . import info, workers
from .dtypes import (
    from_bytes,
    numpy_dtype,
    numpy_dtype_if_any,
    numpy_dtype_name,
    torch_dtype,
    unpadded,
)
from .libraries import require_recent

_NO_DATA = (
    "A meta, fake, traced or not yet initialised array has no data. Use a real device, outside "
    "torch.func's and JAX's transforms and FakeTensorMode."
)
# Text of width 0 takes no room in a file, so nothing else bounds the work that it can cause.
MAX_EMPTY_ELEMENTS = 1_000_000
_WORTH_SHARING = 2**19  # bytes: a smaller NumPy array goes sooner through a worker's pipe
_TYPE_CODES = {bool: "B", int: "q", float: "d"}
_NO_ARITHMETIC = re.compile(r"u?int[1-7]|bits.*|.*_x2")  # torch's packed dtypes


class Traits(NamedTuple):
    """What must be known besides its bytes and shape to make an array again."""

    library: str
    dtype: str
    parameter: bool = False
    requires_grad: bool = False
    big_endian: bool = False
    weak_type: bool = False
    key: str = ""  # the kind of a JAX random key


class Target(NamedTuple):
    """What a loaded array is to be, and where."""

    traits: Traits
    device: Any = None  # for a DTensor, its mesh
    subclass: type | None = None
    placements: tuple[Any, ...] = ()  # of a DTensor


def is_jax_device(device: Any) -> bool:
    """Whether a `device` argument is for JAX's arrays."""
    return isinstance(device, (loaded("jax", "Device"), loaded("jax.sharding", "Sharding")))


def own_bytes(tensor: Any) -> memoryview | None:
    """A tensor's memory, if that is just its elements. The only place where an address is used."""
    address = info.owned_address(tensor)
    if address is None:
        return None
    # Through ctypes, because .numpy() would make the tensor unable to be resized ever after.
    block: Any = (ctypes.c_char * tensor.nbytes).from_address(address)
    block.owner = tensor
    return memoryview(block).cast("B")


def _require_own_bytes(tensor: Any) -> memoryview:
    block = own_bytes(tensor) if tensor.numel() else memoryview(bytearray())
    if block is None:
        raise error_needing_path(_NO_DATA)
    return block


def _is_dense(tensor: Any) -> bool:
    is_strided = tensor.layout == sys.modules["torch"].strided
    return is_strided and not (tensor.is_nested or tensor.is_quantized)


def _subclass_error(array: Any) -> Exception:
    name = class_name(array)
    convert = "Call its .full_tensor()" if hasattr(array, "full_tensor") else "Convert it"
    return error_needing_path(
        f"{name} is a subclass of an array and would come back as a plain one. {convert}, or "
        f"call pytree.register_leaf({name}, to_tree=..., from_tree=...)."
    )


class Backend:
    """The operations of one library. These are NumPy's, which the others build on."""

    module_name = "numpy"
    dtype = staticmethod(numpy_dtype)

    @property
    def module(self) -> Any:
        """The module that has `stack` and `asarray`."""
        return sys.modules.get(self.module_name) or importlib.import_module(self.module_name)

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        """Arrays of one shape as one array. To `share` its memory, they must have one dtype."""
        numpy = self.module
        if not tracing() and any(type(one) is not numpy.ndarray for one in arrays):
            return (numpy.ma if any(hasattr(x, "mask") for x in arrays) else numpy).stack(arrays)
        if share and len(arrays) * arrays[0].nbytes >= _WORTH_SHARING:
            return workers.shared_array(arrays)
        return numpy.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        """Python's numbers as an array, given the widest of their classes."""
        # NumPy's own choice has 32 bits in a browser, and on Windows before NumPy 2.
        return self.module.asarray(numbers, dtype="int64" if widest is int else widest)

    def positions(self, given: Any) -> Any:
        """A list of positions, or any library's array of them, as an index for these arrays."""
        return given if info.is_tracer(given) else NUMPY.module.asarray(given).astype("int64")

    def chunks(self, array: Any, blocks: Iterable[tuple[slice, ...]]) -> Iterator[Any]:
        """Each block of an array, flat, in the library that is best at comparing it."""
        array = self.module.asarray(array)  # a matrix would keep its two axes
        for block in blocks:
            yield array[(*block, ...)].ravel()

    def traits(self, array: Any) -> Traits:
        """The traits of an array that can be stored. Any other is refused."""
        if type(array) not in (loaded("numpy", "ndarray"), loaded("numpy", "memmap")):
            raise _subclass_error(array)
        if array.itemsize == 0 and array.size > MAX_EMPTY_ELEMENTS:
            raise error_needing_path(f"So many elements of {array.dtype} cannot be stored.")
        dtype, big_endian = numpy_dtype_name(array.dtype)
        return Traits("numpy", dtype, big_endian=big_endian)

    def raw_shape(self, array: Any) -> tuple[tuple[int, ...], int]:
        """The shape of what `to_bytes` gives, and the bytes in each element."""
        return tuple(array.shape), array.dtype.itemsize

    def attributes(self, array: Any) -> dict[str, Any]:
        """What a program has set on an array."""
        return {}

    def to_bytes(self, array: Any) -> memoryview:
        """The elements, little-endian and row-major. They are copied only if they are not so."""
        dtype = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
        array = unpadded(importlib.import_module("numpy").asarray(array, dtype, order="C"))
        return memoryview(array.reshape(-1).view("uint8") if array.nbytes else bytearray())

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, memoryview]:
        """A new array on the host, and the bytes to write its elements to."""
        array = sys.modules["numpy"].ndarray(shape, dtype)
        return array, memoryview(array.reshape(-1).view("uint8") if array.nbytes else bytearray())

    def place(self, array: Any, target: Target) -> Any:
        """What `allocate` gave, once it is filled, as the library's own array on its device."""
        return array.astype(numpy_dtype(target.traits.dtype, target.traits.big_endian), copy=False)

    def wrap(self, array: Any, target: Target, already_returned: bool) -> Any:
        """What `place` gave, as an object of the right class on the same memory."""
        return array

    def target_like(self, template: Any, saved: Traits, device: Any) -> Target:
        """What a template's array asks for. A ValueError says why it cannot be had."""
        if type(template) not in (loaded("numpy", "ndarray"), loaded("numpy", "memmap")):
            raise ValueError(f"a {class_name(template)} cannot be filled, but a plain array can")
        return Target(self.traits(template))


class _Torch(Backend):
    module_name = "torch"
    dtype = staticmethod(torch_dtype)

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        torch, first = self.module, arrays[0]
        if share and type(first) is torch.Tensor and first.is_cpu and not first.is_quantized:
            return torch.stack(arrays, out=workers.shared_tensor(arrays, first.dtype))
        return torch.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        torch = self.module
        if widest is complex or tracing():
            return torch.tensor(numbers, dtype=torch.complex128 if widest is complex else widest)
        # torch.tensor takes three times as long over a list.
        return torch.asarray(packed.array(_TYPE_CODES[widest], numbers), dtype=widest)

    def positions(self, given: Any) -> Any:
        if type(given) is list:
            return given  # a tensor made of it would be on the default device, not the batch's
        is_tensor = isinstance(given, self.module.Tensor)
        return given.long() if is_tensor else self.module.from_numpy(NUMPY.positions(given))

    def chunks(self, array: Any, blocks: Iterable[tuple[slice, ...]]) -> Iterator[Any]:
        if (view := self._numpy_view(array)) is not array:
            yield from NUMPY.chunks(view, blocks)
            return
        name = info.dtype_name(array)
        for block in blocks:
            # Other accelerators than CUDA's, such as Apple's, may lack float64.
            chunk = (array[block] if array.is_cuda else array[block].cpu()).ravel()
            if _NO_ARITHMETIC.fullmatch(name):
                yield from_bytes(self.to_bytes(chunk), name, len(chunk))
            else:
                yield self._numpy_view(chunk)

    def _numpy_view(self, tensor: Any) -> Any:
        """A contiguous CPU tensor as a NumPy array on the same memory. Any other stays as it is.

        torch wakes all its threads for each step on each chunk, which on a busy machine is slow.
        """
        name = info.dtype_name(tensor)
        data = own_bytes(tensor) if sys.modules.get("numpy") and numpy_dtype_if_any(name) else None
        if data is None:
            return tensor
        return from_bytes(data, name, tensor.numel()).reshape(tensor.shape)

    def traits(self, array: Any) -> Traits:
        require_recent("torch", "Saving a tensor")
        torch = sys.modules["torch"]
        if not info.has_values(array):
            raise error_needing_path(_NO_DATA)
        if type(array) not in (torch.Tensor, torch.nn.Parameter):
            raise _subclass_error(array)
        if not _is_dense(array):
            fixes = ".to_dense(), .unbind() or .dequantize()"
            raise error_needing_path(f"A sparse, nested or quantized tensor needs {fixes} first.")
        info.refuse_freed(array)
        dtype = str(array.dtype).removeprefix("torch.")
        return Traits("torch", dtype, type(array) is torch.nn.Parameter, array.requires_grad)

    def attributes(self, array: Any) -> dict[str, Any]:
        # Those of a fake, lazy or distributed tensor are its class's own bookkeeping.
        if info.is_wrapper(array) or info.is_uninitialised(array):
            return {}
        return dict(vars(array))

    def to_bytes(self, array: Any) -> memoryview:
        if block := own_bytes(array.detach()):
            return block
        tensor = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        plain = sys.modules["torch"].Tensor
        tensor = tensor if type(tensor) is plain else tensor.as_subclass(plain)
        return own_bytes(tensor) or _require_own_bytes(tensor.clone())

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, memoryview]:
        if str(dtype).startswith("torch.q"):  # its scale would be missing
            raise ValueError(f"a tensor of the quantized dtype {dtype} cannot be loaded")
        tensor = sys.modules["torch"].empty(shape, dtype=dtype, device="cpu")
        return tensor, _require_own_bytes(tensor)

    def place(self, array: Any, target: Target) -> Any:
        if target.placements:
            # Each process has read the whole tensor, so it takes its part with no communication.
            # Before torch 2.10 that part is a view, which would keep the whole alive.
            distribute = sys.modules["torch.distributed.tensor"].distribute_tensor
            return distribute(array, target.device, target.placements, src_data_rank=None).clone()
        is_elsewhere = target.device is not None and not is_jax_device(target.device)
        return array.to(target.device) if is_elsewhere else array

    def wrap(self, array: Any, target: Target, already_returned: bool) -> Any:
        torch = sys.modules["torch"]
        requires_grad = bool(target.traits.requires_grad)
        if requires_grad and not (array.is_floating_point() or array.is_complex()):
            raise ValueError(f"a tensor of {target.traits.dtype} cannot require a gradient")
        if target.subclass is not None:
            return torch.Tensor._make_subclass(target.subclass, array.detach(), requires_grad)
        if target.traits.parameter:
            return torch.nn.Parameter(array.detach(), requires_grad)
        if already_returned or requires_grad:
            return array.detach().requires_grad_(requires_grad)
        return array

    def target_like(self, template: Any, saved: Traits, device: Any) -> Target:
        torch = sys.modules["torch"]
        if not _is_dense(template):
            raise ValueError("a sparse, nested or quantized tensor cannot be filled")
        is_parameter = isinstance(template, torch.nn.Parameter)
        traits = Traits("torch", info.dtype_name(template), is_parameter, template.requires_grad)
        device = None if is_jax_device(device) else device
        if class_name(template) == "DTensor":  # its module has moved between releases
            self._check_distributed(template, device)
            return Target(traits, template.device_mesh, None, tuple(template.placements))
        if device is None and info.has_values(template):
            device = template.device
        is_fake = isinstance(template, loaded("torch._subclasses.fake_tensor", "FakeTensor"))
        is_plain = type(template) in (torch.Tensor, torch.nn.Parameter)
        if is_plain or is_fake or info.is_uninitialised(template):
            return Target(traits, device)
        if info.is_wrapper(template):
            raise ValueError(f"a {class_name(template)} cannot be filled, but a plain tensor can")
        return Target(traits, device, type(template))

    def _check_distributed(self, template: Any, device: Any) -> None:
        torch = sys.modules["torch"]
        distribute = loaded("torch.distributed.tensor", "distribute_tensor")
        if not distribute or "src_data_rank" not in inspect.signature(distribute).parameters:
            raise ValueError(f"a DTensor needs torch 2.7 or newer, but this is {torch.__version__}")
        if any(placement.is_partial() for placement in template.placements):
            raise ValueError("a DTensor of partial sums cannot be filled")
        own = torch.device(template.device_mesh.device_type), template.device
        if device is not None and torch.device(device) not in own:
            raise ValueError(f"a DTensor goes where its mesh is, so leave out device={device!r}")


class _Jax(Backend):
    module_name = "jax.numpy"

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        return self.module.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        return self.module.asarray(numbers, dtype=widest)

    def chunks(self, array: Any, blocks: Iterable[tuple[slice, ...]]) -> Iterator[Any]:
        # On the host, since JAX may lack float64 and takes subnormal numbers for zero. It keeps the
        # host's copy of an array for as long as the array lives, hence `copy`.
        whole = array.addressable_data(0) if array.is_fully_replicated else array.copy()
        if not array.is_fully_replicated or whole.device.platform == "cpu":
            whole = NUMPY.module.asarray(whole)
        for block in blocks:
            yield NUMPY.module.asarray(whole[block]).ravel()

    def traits(self, array: Any) -> Traits:
        if info.is_tracer(array):
            raise error_needing_path(_NO_DATA)
        if info.is_key(array):
            return Traits("jax", "uint32", key=str(sys.modules["jax"].random.key_impl(array)))
        dtype, _ = numpy_dtype_name(array.dtype)
        return Traits("jax", dtype, weak_type=getattr(array, "weak_type", False))

    def raw_shape(self, array: Any) -> tuple[tuple[int, ...], int]:
        jax = sys.modules["jax"]
        is_key = info.is_key(array)
        return super().raw_shape(jax.eval_shape(jax.random.key_data, array) if is_key else array)

    def to_bytes(self, array: Any) -> memoryview:
        jax = sys.modules["jax"]
        return super().to_bytes(jax.random.key_data(array) if info.is_key(array) else array)

    def place(self, array: Any, target: Target) -> Any:
        jax = importlib.import_module("jax")
        traits = target.traits
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise ValueError(
                f'JAX would narrow {traits.dtype}. Call jax.config.update("jax_enable_x64", True)'
            )
        if traits.key:
            array = jax.random.wrap_key_data(jax.numpy.asarray(array), impl=str(traits.key))
        array = jax.device_put(array, target.device if is_jax_device(target.device) else None)
        if traits.weak_type:  # no function makes a weak array out of data
            options = {"new_dtype": array.dtype, "weak_type": True, "sharding": None}
            return jax.lax.convert_element_type_p.bind(array, **options)
        return array

    def target_like(self, template: Any, saved: Traits, device: Any) -> Target:
        device = device if is_jax_device(device) else self._sharding(template)
        if info.is_key(template):
            key = saved.key or template.dtype._impl.name  # `key_impl` takes no ShapeDtypeStruct
            return Target(Traits("jax", "uint32", key=str(key)), device)
        dtype, _ = numpy_dtype_name(template.dtype)
        is_weak = saved.weak_type and dtype == saved.dtype
        return Target(Traits("jax", dtype, weak_type=is_weak), device)

    def _sharding(self, template: Any) -> Any:
        """A template's sharding, on real devices. What `jax.eval_shape` gives may name none."""
        sharding: Any = template.sharding if getattr(template, "committed", True) else None
        mesh: Any = getattr(sharding, "mesh", None)
        if not isinstance(mesh, loaded("jax.sharding", "AbstractMesh")):
            return sharding
        if mesh.empty:
            return None
        module = sys.modules["jax.sharding"]
        current = module.get_mesh() if hasattr(module, "get_mesh") else None
        if current is None or dict(current.shape) != dict(mesh.shape):
            raise ValueError(
                "the template's sharding has an abstract mesh, which names no devices. Load "
                "inside `with jax.set_mesh(mesh):`, or pass a sharding as device="
            )
        return module.NamedSharding(current, sharding.spec)


NUMPY, TORCH = Backend(), _Torch()
BACKENDS: dict[Any, Backend] = {"numpy": NUMPY, "torch": TORCH, "jax": _Jax()}


def backend_of(array: Any) -> Backend | None:
    """The backend of an array, or of what stands for one as JAX's ShapeDtypeStruct does."""
    is_shape = isinstance(array, loaded("jax", "ShapeDtypeStruct"))
    return BACKENDS.get("jax" if is_shape else info.library(array))
