"""What stacking and indexing share: which values have rows, and rebuilding a tree around them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._arrays import info
from .._core.carried import opening
from .._core.engine.errors import add_path
from .._core.nodes import IsLeaf, NodeDef
from .._core.objects import is_array
from .._text import SCALARS

NUMBERS = (bool, int, float, complex)


class Step(NamedTuple):
    """One place of a tree. A list of them is in pre-order."""

    path: Sequence[Any]
    arity: int
    make: Callable[[list[Any], Any], Any]  # given the children and the argument of `build`


def build(steps: list[Step], argument: Any, doing: str) -> Any:
    """The tree that some steps make."""
    made: list[Any] = []
    for path, arity, make in reversed(steps):
        children = [made.pop() for _ in range(arity)] if arity else []
        try:
            made.append(make(children, argument))
        except Exception as error:
            add_path(error, path, doing)
            raise
    return made[0]


def library(value: Any) -> str | None:
    """Which library stacks and indexes a value. A TensorDict counts as one of torch's arrays."""
    if type(value) in SCALARS or info.is_numpy_scalar(value):
        return None
    acts_as_tensor = hasattr(type(value), "__torch_function__") and is_array(value)
    return info.library(value) or ("torch" if acts_as_tensor else None)


def is_number(value: Any) -> bool:
    """Whether a value is one of Python's numbers, or of NumPy's."""
    return type(value) in NUMBERS or (info.is_numpy_scalar(value) and value.dtype.kind in "biufc")


def container(value: Any, is_leaf: IsLeaf) -> NodeDef | None:
    """How to open a value, or None if it is a leaf of a batch."""
    if type(value) in SCALARS or library(value) or (is_leaf is not None and is_leaf(value)):
        return None
    return opening(type(value))


def keeps_its_axis(attribute: str) -> bool:
    """Whether an attribute is a list even in one row, as transformers' BatchEncoding expects."""
    return attribute == "_encodings"
