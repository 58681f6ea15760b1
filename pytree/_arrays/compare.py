"""Comparing the values of two arrays of one library and shape, and one dtype or two float ones."""

import sys
from typing import Any

from .facts import dtype_name, library


def _tensor(tensor: Any) -> Any:
    tensor = tensor.detach()
    if tensor.is_nested:
        return sys.modules["torch"].cat([_tensor(part) for part in tensor.unbind()])
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    tensor = tensor.cpu().reshape(-1)
    if tensor.element_size() == 1 and tensor.is_floating_point():
        return tensor.float()  # float8 has few operations of its own
    return tensor.cfloat() if dtype_name(tensor) == "complex32" else tensor


def _ndarray(array: Any) -> Any:
    if dtype_name(array).startswith("key<"):
        array = sys.modules["jax"].random.key_data(array)
    return sys.modules["numpy"].asanyarray(array).ravel()


def differing(left: Any, right: Any, rtol: float, atol: float) -> tuple[int, Any]:
    """How many elements differ, and the largest difference if they are numbers."""
    is_torch = library(left) == "torch"
    if is_torch and (left.is_meta or right.is_meta):
        return 0, None
    a, b = (_tensor(x) if is_torch else _ndarray(x) for x in (left, right))
    unequal = (a != b) & ((a == a) | (b == b))  # NaN equals NaN
    if not is_torch:
        masks = [sys.modules["numpy"].ma.getmaskarray(x) for x in (a, b)]
        unequal = sys.modules["numpy"].ma.filled(unequal, False) | (masks[0] != masks[1])
        if a.dtype.kind in "OSUTMm" or a.dtype.names or masks[0].any() or masks[1].any():
            return int(unequal.sum()), None
    if not unequal.any():
        return 0, None
    if "int64" in dtype_name(a):  # as Python's integers, since float64 would round large ones
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        gaps = [abs(x - y) for x, y in pairs if abs(x - y) > atol + rtol * abs(y)]
        return len(gaps), max(gaps, default=None)
    wide = "complex128" if "complex" in dtype_name(a) else "float64"
    if is_torch:
        a, b = (x.to(getattr(sys.modules["torch"], wide))[unequal] for x in (a, b))
        return _beyond(a, b, rtol, atol)
    numpy = sys.modules["numpy"]
    with numpy.errstate(all="ignore"):
        a, b = (x[unequal].astype(wide if x.itemsize < 16 else x.dtype) for x in (a, b))
        return _beyond(a, b, rtol, atol)


def _beyond(a: Any, b: Any, rtol: float, atol: float) -> tuple[int, float | None]:
    gaps = abs(a - b)
    gaps = gaps[~(gaps <= atol + rtol * abs(b)) | (gaps == float("inf"))]
    return len(gaps), float(gaps.max()) if len(gaps) else None
