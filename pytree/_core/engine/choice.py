"""The one place that chooses between the C engine and the Python one."""

import importlib
import os
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from ..nodes import IsLeaf, Nodes
from . import python as _python

S = TypeVar("S")


class Engine(Protocol):
    """The functions of both engines, for type checkers. python.py says what they do."""

    leaves: Callable[[Any, IsLeaf], list[Any]]
    unflatten: Callable[[Nodes, Iterable[Any], int], Any]
    flatten_up_to: Callable[[Nodes, Any, int], list[Any]]
    equal: Callable[[Nodes, Nodes, int], bool]
    map: Callable[[Callable[..., Any], Any, tuple[Any, ...], IsLeaf, bool, bool], Any]

    def flatten(
        self, tree: Any, is_leaf: IsLeaf, paths: bool, cls: type[S], /
    ) -> tuple[list[Any], S]:
        """The one function that is generic."""


def _choose(wanted: str) -> Engine:
    if wanted not in ("", "c", "python"):
        raise ImportError(f"PYTREE_ENGINE must be 'c' or 'python', not {wanted!r}.")
    if wanted == "python":
        return python
    try:
        return importlib.import_module(".native", __package__)
    except ImportError as error:  # native.c also refuses to compile for a free-threaded Python
        if wanted == "c":
            raise ImportError(
                "PYTREE_ENGINE=c, but the C engine is not built. Install the package again on a "
                "machine with a C compiler and the Python headers. A free-threaded Python has "
                "only the Python engine."
            ) from error
        return python


python: Engine = _python
engine = _choose(os.environ.get("PYTREE_ENGINE", ""))
ENGINE: str = "python" if engine is python else "c"
