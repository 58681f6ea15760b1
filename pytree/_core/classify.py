"""What kind of thing a value is. No library is imported to find out."""

import enum
import sys
import types
from collections import UserString
from collections.abc import Mapping, Sequence
from typing import Any

from .engine.compiling import per_class, run_while_tracing

_TEXTS = (str, bytes, bytearray, memoryview, range, UserString)  # sequences that hold no objects
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)
_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__")


def loaded(module: str, name: str) -> Any:
    """A class of a library, for isinstance. Nothing is an instance if that is not imported."""
    return getattr(sys.modules.get(module), name, ())


@run_while_tracing
def jax_knows(cls: type) -> bool:
    """Whether JAX is imported and treats a class as a container. None stays our leaf."""
    module = sys.modules.get("jax.tree_util")
    if module is None or cls is types.NoneType:
        return False
    if hasattr(module, "is_tree_node"):
        return bool(module.is_tree_node(cls))
    return cls in loaded("jax._src.tree_util", "_registry")  # before 0.10.2


@per_class
def is_module(cls: type) -> bool:
    """Whether a class is one of torch's modules."""
    return issubclass(cls, loaded("torch.nn", "Module"))


@per_class
def is_record_class(cls: type) -> bool:
    """Whether a class is a dataclass, an attrs class, a pydantic model or a namespace."""
    namespaces = types.SimpleNamespace, loaded("argparse", "Namespace")
    return issubclass(cls, namespaces) or any(hasattr(cls, mark) for mark in _RECORD_MARKS)


@per_class
def is_container_class(cls: type) -> bool:
    """Whether a class is a mapping, a sequence or a record, and not a module or the like."""
    if issubclass(cls, (*_TEXTS, loaded("array", "array"), enum.Enum)) or is_module(cls):
        return False
    return is_record_class(cls) or issubclass(cls, (Mapping, Sequence))


@per_class
def is_array_class(cls: type) -> bool:
    """`is_array` for a class."""
    if not (hasattr(cls, "shape") and hasattr(cls, "dtype")):
        return False
    is_container = is_container_class(cls) or jax_knows(cls)  # as a TensorDict and nnx.Param are
    return not is_container and not issubclass(cls, loaded("numpy", "generic"))


def is_array(value: Any) -> bool:
    """Whether a value is any library's array, or stands for one. NumPy's scalars are numbers."""
    return is_array_class(type(value))


def is_value(obj: Any) -> bool:
    """Whether an object is hashed by value, as a date is, so that two equal ones are as one."""
    cls: Any = type(obj)
    return cls.__hash__ not in (None, object.__hash__)


def is_code(obj: Any) -> bool:
    """Whether a value is a function, a class or a module, whose insides are not a tree's."""
    return issubclass(type(obj), _CODE)
