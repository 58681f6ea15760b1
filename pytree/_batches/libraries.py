"""What torch, NumPy and JAX each do in their own way to stack and index a batch."""

import array
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from .._arrays import info
from .._core.engine.compiling import tracing
from .._text import SCALARS, error_needing_path

_PLAIN = {*SCALARS, dict, list, tuple}
_TYPE_CODES = {bool: "B", int: "q", float: "d"}
_SHAREABLE = "?bBhHilqefd"  # NumPy's codes for the dtypes that torch has too
_WORTH_SHARING = 2**19  # bytes: a smaller NumPy array goes sooner through a worker's pipe


class Library:
    """An array library, by the name of its module. JAX needs no more than this."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def module(self) -> Any:
        """The module that has `stack` and `asarray`."""
        return sys.modules.get(self.name) or importlib.import_module(self.name)

    def stack(self, arrays: Sequence[Any]) -> Any:
        """Arrays of one shape as one array."""
        return self.module.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        """Python's numbers as an array, given the widest of their classes."""
        return self.module.asarray(numbers, dtype=widest)

    def scalar(self, number: Any, like: Any) -> Any:
        """A Python number as an array that can be stacked with `like`."""
        return self.module.asarray(number, dtype=type(number))

    def positions(self, given: Any) -> Any:
        """A list of positions, or any library's array of them, as an index for these arrays."""
        return given if info.is_tracer(given) else NUMPY.module.asarray(given).astype("int64")


class _NumPy(Library):
    def stack(self, arrays: Sequence[Any]) -> Any:
        if tracing():  # which cannot read a dtype
            return super().stack(arrays)
        numpy, dtype = self.module, arrays[0].dtype
        if any(type(one) is not numpy.ndarray or one.dtype != dtype for one in arrays):
            batch = (numpy.ma if any(hasattr(x, "mask") for x in arrays) else numpy).stack(arrays)
            if batch.dtype.kind == "f" and all(one.dtype.kind in "biu" for one in arrays):
                raise error_needing_path("No dtype holds both uint64 and signed integers.")
            return batch
        is_large = len(arrays) * arrays[0].nbytes >= _WORTH_SHARING
        if not (is_large and dtype.char in _SHAREABLE and _in_worker()):
            return numpy.stack(arrays)
        batch = _shared_tensor(arrays, getattr(TORCH.module, dtype.name)).numpy()
        batch.base.is_pytree_batch = True
        sys.modules["multiprocessing.reduction"].ForkingPickler.register(numpy.ndarray, _reduce)
        return numpy.stack(arrays, out=batch)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        # NumPy's own choice has 32 bits in a browser, and on Windows before NumPy 2.
        return self.module.asarray(numbers, dtype="int64" if widest is int else widest)


class _Torch(Library):
    def stack(self, arrays: Sequence[Any]) -> Any:
        torch, first = self.module, arrays[0]
        if _in_worker() and type(first) is torch.Tensor and first.is_cpu:
            is_dense = first.layout == torch.strided and not (first.is_nested or first.is_quantized)
            if is_dense and all(x.dtype == first.dtype and not x.requires_grad for x in arrays):
                return torch.stack(arrays, out=_shared_tensor(arrays, first.dtype))
        return torch.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        torch = self.module
        if widest is complex or tracing():
            return torch.tensor(numbers, dtype=torch.complex128 if widest is complex else widest)
        # torch.tensor takes three times as long over a list.
        return torch.asarray(array.array(_TYPE_CODES[widest], numbers), dtype=widest)

    def scalar(self, number: Any, like: Any) -> Any:
        dtype = self.module.promote_types(like.dtype, self.module.tensor(number).dtype)
        return self.module.tensor(number, dtype=dtype, device=like.device)

    def positions(self, given: Any) -> Any:
        if type(given) is list:
            return given  # a tensor made of it would be on the default device, not the batch's
        is_tensor = isinstance(given, self.module.Tensor)
        return given.long() if is_tensor else self.module.from_numpy(NUMPY.positions(given))


TORCH, NUMPY = _Torch("torch"), _NumPy("numpy")
_BY_NAME: dict[str, Library] = {"torch": TORCH, "numpy": NUMPY, "jax": Library("jax.numpy")}


def library_of(value: Any) -> Library | None:
    """Which library stacks and indexes a value. A TensorDict counts as one of torch's arrays."""
    if type(value) in _PLAIN:
        return None
    name = info.library(value)
    if name is None:
        is_like_tensor = hasattr(type(value), "__torch_function__") and hasattr(value, "shape")
        return TORCH if is_like_tensor else None
    return None if name == "numpy" and info.is_numpy_scalar(value) else _BY_NAME.get(name)


def _in_worker() -> bool:
    """Whether this is a DataLoader's worker, which sends shared memory with no second copy."""
    data = None if tracing() else sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _shared_tensor(arrays: Sequence[Any], dtype: Any) -> Any:
    torch, first = TORCH.module, arrays[0]
    storage = torch.UntypedStorage._new_shared(len(arrays) * first.nbytes)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, (len(arrays), *first.shape))


def _reduce(array: Any) -> Any:
    """Send a worker's NumPy batch as the tensor under it, and any other array as usual."""
    if hasattr(array.base, "is_pytree_batch") and array.shape == array.base.shape:
        return NUMPY.module.asarray, (array.base,)
    return array.__reduce__()
