"""What stacking and indexing share: which values are arrays, and rebuilding a tree around them."""

from collections.abc import Callable
from typing import Any

from .._arrays import info
from .._core.carried import opening
from .._core.engine.errors import add_path
from .._core.nodes import IsLeaf, NodeDef, preorder, steps_to
from .._core.objects import is_array
from .._text import SCALARS

NUMBERS = (bool, int, float, complex)
_PLAIN = {*SCALARS, dict, list, tuple}


# One place of a tree: its key, its arity, and what makes it from its children and the argument of
# `build`. A list of them is in pre-order.
Step = tuple[Any, int, Callable[[Any, Any], Any]]


def build(steps: list[Step], argument: Any, doing: str) -> Any:
    """The tree that some steps make."""
    made: list[Any] = []
    remaining = steps.copy()
    try:
        while remaining:
            _, arity, make = remaining.pop()
            children = [made.pop() for _ in range(arity)] if arity else ()
            made.append(make(children, argument))
    except Exception as error:
        add_path(error, _path(steps, len(remaining)), doing)
        raise
    return made[0]


def _path(steps: list[Step], number: int) -> list[Any]:
    places = list(preorder([arity for _, arity, _ in steps]))
    return [key for key, _, _ in [steps[place.number] for place in steps_to(places, number)]]


def library(value: Any) -> str | None:
    """Which library stacks and indexes a value. A TensorDict counts as one of torch's arrays."""
    if type(value) in _PLAIN:
        return None
    source = info.library(value)
    if source is None:
        return "torch" if hasattr(type(value), "__torch_function__") and is_array(value) else None
    return None if source == "numpy" and info.is_numpy_scalar(value) else source


def is_number(value: Any) -> bool:
    """Whether a value is one of Python's numbers, or of NumPy's."""
    return type(value) in NUMBERS or (info.is_numpy_scalar(value) and value.dtype.kind in "biufc")


def container(value: Any, is_leaf: IsLeaf) -> NodeDef | None:
    """How to open a value, or None if it is a leaf of a batch."""
    if type(value) in SCALARS or (is_leaf is not None and is_leaf(value)) or library(value):
        return None
    return opening(value)


def keeps_its_axis(attribute: str) -> bool:
    """Whether an attribute is a list even in one row, as transformers' BatchEncoding expects."""
    return attribute == "_encodings"
