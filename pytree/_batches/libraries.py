"""What torch, NumPy and JAX each do in their own way to stack and index a batch."""

import array
import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from .._arrays import info
from .._core.engine.compiling import tracing
from .._text import SCALARS

_PLAIN = {*SCALARS, dict, list, tuple}
_TYPE_CODES = {bool: "B", int: "q", float: "d"}
_WORTH_SHARING = 2**19  # bytes: a smaller NumPy array goes sooner through a worker's pipe


class Library:
    """An array library. JAX needs no more than this."""

    name = "jax.numpy"

    @property
    def module(self) -> Any:
        """The module that has `stack` and `asarray`."""
        return sys.modules.get(self.name) or importlib.import_module(self.name)

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        """Arrays of one shape as one array. To `share` its memory, they must have one dtype."""
        return self.module.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        """Python's numbers as an array, given the widest of their classes."""
        # NumPy's own choice has 32 bits in a browser, and on Windows before NumPy 2.
        is_long = widest is int and self is NUMPY
        return self.module.asarray(numbers, dtype="int64" if is_long else widest)

    def positions(self, given: Any) -> Any:
        """A list of positions, or any library's array of them, as an index for these arrays."""
        return given if info.is_tracer(given) else NUMPY.module.asarray(given).astype("int64")


class _NumPy(Library):
    name = "numpy"

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        numpy, first = self.module, arrays[0]
        if not tracing() and any(type(one) is not numpy.ndarray for one in arrays):
            return (numpy.ma if any(hasattr(x, "mask") for x in arrays) else numpy).stack(arrays)
        if not share or len(arrays) * first.nbytes < _WORTH_SHARING:
            return numpy.stack(arrays)
        tensor = _shared_tensor(arrays, TORCH.module.from_numpy(numpy.empty(0, first.dtype)).dtype)
        batch = numpy.stack(arrays, out=tensor.numpy()).view(_shared_array_class())
        batch.tensor = tensor
        return batch


class _Torch(Library):
    name = "torch"

    def stack(self, arrays: Sequence[Any], share: bool = False) -> Any:
        torch, first = self.module, arrays[0]
        if share and type(first) is torch.Tensor and first.is_cpu and not first.is_quantized:
            return torch.stack(arrays, out=_shared_tensor(arrays, first.dtype))
        return torch.stack(arrays)

    def from_numbers(self, numbers: Sequence[Any], widest: type) -> Any:
        torch = self.module
        if widest is complex or tracing():
            return torch.tensor(numbers, dtype=torch.complex128 if widest is complex else widest)
        # torch.tensor takes three times as long over a list.
        return torch.asarray(array.array(_TYPE_CODES[widest], numbers), dtype=widest)

    def positions(self, given: Any) -> Any:
        if type(given) is list:
            return given  # a tensor made of it would be on the default device, not the batch's
        is_tensor = isinstance(given, self.module.Tensor)
        return given.long() if is_tensor else self.module.from_numpy(NUMPY.positions(given))


TORCH, NUMPY = _Torch(), _NumPy()
_BY_NAME: dict[str, Library] = {"torch": TORCH, "numpy": NUMPY, "jax": Library()}


def library_of(value: Any) -> Library | None:
    """Which library stacks and indexes a value. A TensorDict counts as one of torch's arrays."""
    if type(value) in _PLAIN:
        return None
    name = info.library(value)
    if name is None:
        is_like_tensor = hasattr(type(value), "__torch_function__") and hasattr(value, "shape")
        return TORCH if is_like_tensor else None
    return None if name == "numpy" and info.is_numpy_scalar(value) else _BY_NAME.get(name)


def plain(value: Any) -> Any:
    """An array or one of NumPy's scalars as Python's lists and numbers. Anything else as it is."""
    return value.tolist() if info.library(value) else value


def in_worker() -> bool:
    """Whether this is a DataLoader's worker, which sends shared memory with no second copy."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def _shared_tensor(arrays: Sequence[Any], dtype: Any) -> Any:
    torch, first = TORCH.module, arrays[0]
    storage = torch.UntypedStorage._new_shared(len(arrays) * first.nbytes)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, (len(arrays), *first.shape))


@functools.cache
def _shared_array_class() -> type:
    numpy = NUMPY.module

    class SharedArray(numpy.ndarray):  # type: ignore[misc,name-defined]
        """A worker's batch, which is sent as the tensor under it and arrives as a plain array."""

        def __reduce_ex__(self, protocol: Any) -> Any:
            return numpy.asarray, (getattr(self, "tensor", numpy.asarray(self)),)  # a view has none

        def __array_wrap__(self, result: Any, *_: Any) -> Any:
            return result if result.ndim else result[()]  # what is computed from it is plain

    return SharedArray
