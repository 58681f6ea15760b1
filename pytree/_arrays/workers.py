"""Batches in shared memory, which a DataLoader's worker sends with no second copy."""

import functools
import sys
from collections.abc import Sequence
from typing import Any


def in_worker() -> bool:
    """Whether this is a DataLoader's worker."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def shared_tensor(arrays: Sequence[Any], dtype: Any) -> Any:
    """An empty tensor in shared memory, into which these arrays can be stacked."""
    torch, first = sys.modules["torch"], arrays[0]
    storage = torch.UntypedStorage._new_shared(len(arrays) * first.nbytes)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, (len(arrays), *first.shape))


def shared_array(arrays: Sequence[Any]) -> Any:
    """NumPy arrays of one dtype, stacked in shared memory."""
    numpy, torch = sys.modules["numpy"], sys.modules["torch"]
    tensor = shared_tensor(arrays, torch.from_numpy(numpy.empty(0, arrays[0].dtype)).dtype)
    batch = numpy.stack(arrays, out=tensor.numpy()).view(_shared_array_class())
    batch.tensor = tensor
    return batch


@functools.cache
def _shared_array_class() -> type:
    numpy = sys.modules["numpy"]

    class SharedArray(numpy.ndarray):  # type: ignore[misc,name-defined]
        """A worker's batch, which is sent as the tensor under it and arrives as a plain array."""

        def __reduce_ex__(self, protocol: Any) -> Any:
            return numpy.asarray, (getattr(self, "tensor", numpy.asarray(self)),)  # a view has none

        def __array_wrap__(self, result: Any, *_: Any) -> Any:
            return result if result.ndim else result[()]  # what is computed from it is plain

    return SharedArray
