"""Pickles name the module of each class and function, so those names must keep resolving."""

import sys
from types import FunctionType, ModuleType
from typing import Any

from ._inspect.diagram import Diagram
from ._inspect.table import Table

# Version 1.0 wrote these into pickles of results, such as a diff, and of functions.
_FORMER_MODULES = (
    "_display",
    *(f"_display.{name}" for name in ("diagram", "differences", "pretty", "summary", "table")),
    "_frameworks",
    "_frameworks.sharing",
    "_ops.diff",
    "_storage.public",
)


def keep_loading(package: dict[str, Any]) -> None:
    """Make public names pickle as `pytree.name`, and answer for their former places."""
    former = ModuleType("pytree._former")
    vars(former).update({cls.__name__: cls for cls in (Diagram, Table)})
    for name in package["__all__"]:
        value = vars(former)[name] = package[name]
        if isinstance(value, (FunctionType, type)) and value.__module__.startswith("pytree."):
            value.__module__ = "pytree"
    for name in ("tree_all", "tree_all_only", "tree_any", "tree_any_only", "tree_reduce"):
        vars(sys.modules["pytree._ops.map"])[name] = package[name]
    sys.modules.update({f"pytree.{name}": former for name in _FORMER_MODULES})
