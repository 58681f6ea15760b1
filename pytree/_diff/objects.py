"""The parts by which a leaf is compared, if it is more than a plain array, a number or text."""

import json
import sys
import types
from contextlib import suppress
from typing import Any, TypeAlias

from .._arrays import info
from .._core.classify import is_value
from .._core.instances import attributes
from .._core.keys import GetAttrKey, MappingKey, positions
from .._core.registry import LEAVES

HERE = ""  # the key of a part that adds nothing to a path
Parts: TypeAlias = list[tuple[Any, Any]]  # keys and values. A custom node may repeat a key


def named(values: dict[str, Any]) -> Parts:
    """Attributes as parts."""
    return [(GetAttrKey(name), value) for name, value in values.items()]


def numbered(items: list[Any]) -> Parts:
    """The items of a sequence as parts."""
    return list(zip(positions(len(items)), items, strict=True))


def is_compound(array: Any) -> bool:
    """Whether an array is nested or masked, or has records or objects as its elements."""
    if info.library(array) != "numpy":
        return getattr(array, "is_nested", False)
    return array.dtype.kind == "O" or bool(array.dtype.names) or hasattr(array, "mask")


def array_parts(array: Any, other: Any) -> Parts | None:
    """The parts of one of two arrays, if either `is_compound`. None if their dtypes rule it out."""
    if info.library(array) != "numpy" or info.library(other) != "numpy":
        return numbered(array.unbind()) if array.dtype == other.dtype else None
    has_mask = hasattr(array, "mask") or hasattr(other, "mask")
    if has_mask and not (array.dtype.names or other.dtype.names):
        numpy = sys.modules["numpy"]
        mask, values = numpy.ma.getmaskarray(array), numpy.array(array)
        values[mask | numpy.ma.getmaskarray(other)] = numpy.zeros((), array.dtype)
        return [(GetAttrKey("mask"), mask), (HERE, values)]
    if array.dtype != other.dtype:
        return None
    return [(MappingKey(n), array[n]) for n in array.dtype.names or ()] or [(HERE, array.tolist())]


def _pandas_parts(obj: Any, other: Any) -> Parts:
    """The parts of a table, a column or an array, whose == goes element by element."""
    names = [name for name in ("index", "columns", "name", "dtype") if hasattr(type(obj), name)]
    parts = named({name: getattr(obj, name) for name in names})
    if "columns" in names:
        return parts + [(MappingKey(name), column.array) for name, column in obj.items()]
    # Integers that may be missing would otherwise become floats.
    may_be_missing = obj.dtype.kind in "iu" and any(x.isna().any() for x in (obj, other))
    return parts + named({"values": obj.to_numpy(dtype=object if may_be_missing else None)})


def known_parts(obj: Any, other: Any) -> Parts | None:
    """All that an object consists of, if that is known and says more than its == would."""
    cls = type(obj)
    to_tree = getattr(LEAVES.get(cls), "to_tree", None)
    if to_tree is not None:
        return [(HERE, to_tree(obj))]
    if cls.__module__.partition(".")[0] == "pandas" and hasattr(cls, "equals"):
        return _pandas_parts(obj, other)
    if cls is types.MethodType and obj.__func__ is other.__func__:
        return named({"__self__": obj.__self__})
    if cls is types.FunctionType and obj is not other and obj.__code__ is other.__code__:
        # Two results of one factory, such as a model's initializers.
        cells = [cell.cell_contents for cell in obj.__closure__ or ()]
        made_with = [id(obj.__globals__), obj.__defaults__, obj.__kwdefaults__, vars(obj)]
        return [*named(dict(zip(obj.__code__.co_freevars, cells, strict=True))), (HERE, made_with)]
    return None


def attribute_parts(obj: Any, has_verdict: bool) -> Parts:
    """An object's attributes, less the private workings of a value whose == has the say."""
    own = attributes(obj)
    skips_private = has_verdict and is_value(obj)
    return named({name: own[name] for name in own if not (skips_private and name[:1] == "_")})


def equal_by_eq(left: Any, right: Any) -> bool | None:
    """What a class's own == says, where NaN equals NaN. None if it has none, or none that works."""
    cls: Any = type(left)
    if cls.__eq__ is object.__eq__:
        return None
    try:
        if left is right or left == right:
            return True
        return not attribute_parts(left, True) and bool(left != left) and str(left) == str(right)
    except Exception:  # as when there is an array inside
        if not attributes(left):
            raise
        return None


def pickled_state(obj: Any) -> Any:
    """What pickle would store of an object that is written in C, or None if it cannot."""
    try:
        reduced = obj.__reduce_ex__(2)
    except Exception:
        return None
    if isinstance(reduced, str):  # the name of a constant, such as torch.float32
        return reduced
    _, arguments, state = (*reduced, None)[:3]
    if type(state) is bytes and state.startswith(b"{"):
        # Classes in Rust, such as a tokenizer's Encoding, give JSON with keys in a random order.
        with suppress(ValueError):
            state = json.loads(state)
    return arguments, state, [list(items or ()) for items in reduced[3:5]]
