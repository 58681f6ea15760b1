"""What differs between torch, NumPy and JAX in storing an array and making it again.

`BACKENDS` has one object for each library, under the name that `info.library` gives.
"""

import ctypes
import importlib
import sys
from typing import Any, NamedTuple

from .._text import class_name, error_needing_path
from . import info, memory
from .dtypes import numpy_dtype, numpy_dtype_name, torch_dtype, unpadded
from .libraries import loaded, require_recent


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
    device: Any = None
    subclass: type | None = None


class _Distribution(NamedTuple):
    """Where a DTensor is, in place of a device."""

    mesh: Any
    placements: tuple[Any, ...]


def is_jax_device(device: Any) -> bool:
    """Whether a `device` argument is for JAX's arrays."""
    return isinstance(device, (loaded("jax", "Device"), loaded("jax.sharding", "Sharding")))


def own_bytes(tensor: Any) -> memoryview | None:
    """A tensor's memory, if that is just its elements. The only place where an address is used."""
    address = memory.owned_address(tensor)
    if address is None:
        return None
    # Through ctypes, because .numpy() would make the tensor unable to be resized ever after.
    block: Any = (ctypes.c_char * tensor.nbytes).from_address(address)
    block.owner = tensor
    return memoryview(block).cast("B")


def _require_own_bytes(tensor: Any) -> memoryview:
    block = own_bytes(tensor)
    if block is None:
        raise error_needing_path(
            "Tensors have no memory of their own here, as under torch.func's transforms and "
            "FakeTensorMode. Do this outside them."
        )
    return block


def _subclass_error(array: Any) -> Exception:
    name = class_name(array)
    convert = "Call its .full_tensor()" if hasattr(array, "full_tensor") else "Convert it"
    return error_needing_path(
        f"{name} is a subclass of an array and would come back as a plain one. {convert}, or "
        f"call pytree.register_leaf({name}, to_tree=..., from_tree=...)."
    )


class Backend:
    """The operations of one library. These are NumPy's, which the others build on."""

    def class_name(self, traits: Traits) -> str:
        """The name of the class of such an array."""
        return "numpy.ndarray"

    def traits(self, array: Any) -> Traits:
        """The traits of an array that has values. One that cannot be stored is refused."""
        if type(array) not in (loaded("numpy", "ndarray"), loaded("numpy", "memmap")):
            raise _subclass_error(array)
        dtype, big_endian = numpy_dtype_name(array.dtype)
        return Traits("numpy", dtype, big_endian=big_endian)

    def attributes(self, array: Any) -> dict[str, Any]:
        """What a program has set on an array."""
        return {}

    def hooks(self, array: Any) -> list[str]:
        """The names under which the library keeps an array's hooks, if it has any."""
        return []

    def to_bytes(self, array: Any) -> memoryview:
        """The elements of an array that has some, little-endian and in row-major order."""
        dtype = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
        array = importlib.import_module("numpy").asarray(array, dtype, order="C")
        return memoryview(unpadded(array).reshape(-1).view("uint8"))

    def dtype(self, name: str) -> Any:
        """The dtype of that name."""
        return numpy_dtype(name)

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, memoryview]:
        """A new array on the host, and the bytes to write its elements to."""
        array = sys.modules["numpy"].ndarray(shape, dtype)
        return array, memoryview(array.reshape(-1).view("uint8") if array.nbytes else bytearray())

    def place(self, array: Any, target: Target) -> Any:
        """What `allocate` gave, once it is filled, as the library's own array on its device."""
        if target.traits.big_endian:
            return array.astype(numpy_dtype(target.traits.dtype, big_endian=True))
        return array

    def wrap(self, array: Any, target: Target, already_returned: bool) -> Any:
        """What `place` gave, as an object of the right class on the same memory."""
        return array

    def target_like(self, template: Any, saved: Traits, device: Any) -> Target:
        """What a template's array asks for. A ValueError says why it cannot be had."""
        if type(template) not in (loaded("numpy", "ndarray"), loaded("numpy", "memmap")):
            raise ValueError(f"a {class_name(template)} cannot be filled, but a plain array can")
        dtype, big_endian = numpy_dtype_name(template.dtype)
        return Target(Traits("numpy", dtype, big_endian=big_endian))


class _Torch(Backend):
    def class_name(self, traits: Traits) -> str:
        return "torch.nn.Parameter" if traits.parameter else "torch.Tensor"

    def traits(self, array: Any) -> Traits:
        require_recent("torch", "Saving a tensor")
        torch = sys.modules["torch"]
        for is_unfit, kind, fix in (
            (array.is_nested, "nested", "unbind"),
            (array.is_quantized, "quantized", "dequantize"),
            (array.layout != torch.strided, "sparse or MKL-DNN", "to_dense"),
        ):
            if is_unfit:
                raise error_needing_path(f"A {kind} tensor cannot be stored. Use .{fix}().")
        if type(array) not in (torch.Tensor, torch.nn.Parameter):
            raise _subclass_error(array)
        memory.refuse_freed(array)
        is_parameter = type(array) is torch.nn.Parameter
        return Traits("torch", info.dtype_name(array), is_parameter, array.requires_grad)

    def attributes(self, array: Any) -> dict[str, Any]:
        # Those of a fake, lazy or distributed tensor are its class's own bookkeeping.
        if memory.is_wrapper(array) or info.is_uninitialised(array):
            return {}
        return dict(vars(array))

    def hooks(self, array: Any) -> list[str]:
        names = ("_backward_hooks", "_post_accumulate_grad_hooks")
        return [name for name in names if getattr(array, name, None)]

    def to_bytes(self, array: Any) -> memoryview:
        block = own_bytes(array.detach())
        if block is not None:
            return block
        tensor = array.detach().cpu().resolve_conj().resolve_neg().contiguous()
        plain = sys.modules["torch"].Tensor
        if type(tensor) is not plain:
            tensor = tensor.as_subclass(plain)
        return own_bytes(tensor) or _require_own_bytes(tensor.clone())

    def dtype(self, name: str) -> Any:
        if name.startswith("q"):  # its scale would be missing
            raise ValueError(f"a tensor of the quantized dtype {name} cannot be loaded")
        return torch_dtype(name)

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, memoryview]:
        tensor = sys.modules["torch"].empty(shape, dtype=dtype, device="cpu")
        return tensor, _require_own_bytes(tensor) if tensor.numel() else memoryview(bytearray())

    def place(self, array: Any, target: Target) -> Any:
        device = target.device
        if isinstance(device, _Distribution):
            # Each process has read the whole tensor, so it takes its part with no communication.
            distribute = sys.modules["torch.distributed.tensor"].distribute_tensor
            return distribute(array, device.mesh, device.placements, src_data_rank=None)
        return array if device is None or is_jax_device(device) else array.to(device)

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
        if template.layout != torch.strided or template.is_nested or template.is_quantized:
            raise ValueError("a sparse, nested or quantized tensor cannot be filled")
        is_parameter = isinstance(template, torch.nn.Parameter)
        traits = Traits("torch", info.dtype_name(template), is_parameter, template.requires_grad)
        if isinstance(template, loaded("torch.distributed.tensor", "DTensor")):
            if any(placement.is_partial() for placement in template.placements):
                raise ValueError("a DTensor of partial sums cannot be filled")
            return Target(traits, _Distribution(template.device_mesh, tuple(template.placements)))
        has_values = memory.has_values(template)
        if device is None or is_jax_device(device):
            device = template.device if has_values else None
        is_fake = isinstance(template, loaded("torch._subclasses.fake_tensor", "FakeTensor"))
        is_plain = type(template) in (torch.Tensor, torch.nn.Parameter)
        if is_plain or is_fake or info.is_uninitialised(template):
            return Target(traits, device)
        if memory.is_wrapper(template):
            raise ValueError(f"a {class_name(template)} cannot be filled, but a plain tensor can")
        return Target(traits, device, type(template))


class _Jax(Backend):
    def class_name(self, traits: Traits) -> str:
        return "jax.Array"

    def traits(self, array: Any) -> Traits:
        if info.is_key(array):
            return Traits("jax", "uint32", key=str(sys.modules["jax"].random.key_impl(array)))
        dtype, _ = numpy_dtype_name(array.dtype)
        return Traits("jax", dtype, weak_type=getattr(array, "weak_type", False))

    def to_bytes(self, array: Any) -> memoryview:
        if info.is_key(array):
            array = sys.modules["jax"].random.key_data(array)
        return super().to_bytes(array)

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
        if not is_jax_device(device):
            device = self._sharding(template)
        if info.is_key(template):
            key = saved.key or template.dtype._impl.name  # `key_impl` takes no ShapeDtypeStruct
            return Target(Traits("jax", "uint32", key=str(key)), device)
        dtype, _ = numpy_dtype_name(template.dtype)
        is_weak = saved.weak_type and dtype == saved.dtype
        return Target(Traits("jax", dtype, weak_type=is_weak), device)

    def _sharding(self, template: Any) -> Any:
        """A template's sharding, on real devices. What `jax.eval_shape` gives may name none."""
        sharding = template.sharding if getattr(template, "committed", True) else None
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
        return module.NamedSharding(current, getattr(sharding, "spec"))  # noqa: B009


BACKENDS: dict[str, Backend] = {"numpy": Backend(), "torch": _Torch(), "jax": _Jax()}


def backend_named(library: Any) -> Backend:
    """The backend of a name that comes from a file."""
    if library not in BACKENDS:
        raise ValueError(f"{library!r:.100} is not an array library")
    return BACKENDS[library]


def backend_of(array: Any) -> Backend | None:
    """The backend of an array, or of what stands for one as JAX's ShapeDtypeStruct does."""
    if isinstance(array, loaded("jax", "ShapeDtypeStruct")):
        return BACKENDS["jax"]
    return BACKENDS.get(info.library(array) or "")
