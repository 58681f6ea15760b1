"""Classes to their serialized names and back, with no import and no call."""

import inspect
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

from .._core import registry
from .._core.objects import describe
from .._text import clip, error_needing_path, name_of


class UnknownTypeError(ValueError, NotImplementedError):
    """Stored data names a type that this program does not have. torch raises the second base."""


class UnnamedTypeError(TypeError, NotImplementedError):
    """A type could not be found again by its name. torch raises the second base."""


def _imported(name: str) -> Any:
    """What a dotted name is in the modules already imported. No `__getattr__` runs."""
    parts = name.replace(":", ".").split(".")[:32]
    for cut in range(len(parts) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(parts[:cut]))
        for part in parts[cut:]:
            found = inspect.getattr_static(found, part, None)
        if issubclass(type(found), type):
            return found
    return None


def find(name: Any, suits: Callable[[Any], bool]) -> Any:
    """The class of a name, among those for which `suits` is true."""
    if not isinstance(name, str):
        raise ValueError(f"a type's name must be a string, not {describe(name)}")
    dotted = name.replace(":", ".")
    owners = registry.NAMES.get(name) or registry.NAMES.get(dotted) or []
    for cls in chain(owners[::-1], (source.named(name) for source in registry.SOURCES)):
        if cls is not None and suits(cls):
            return cls
    cls = _imported(name)
    if cls is not None and suits(cls):
        return cls
    module = name.partition(":")[0] if ":" in name else name.rpartition(".")[0]
    raise UnknownTypeError(
        f"the type {clip(name, 100)!r} is not registered. Import the module that defines and "
        f"registers it{f' (probably {clip(module, 60)!r})' if module else ''} first"
    )


def findable_name(cls: Any, suits: Callable[[Any], bool], name: str | None = None) -> str:
    """A name by which `find` gives this class, or one that was defined again in its place."""
    if name is None:
        known = registry.NODES.get(cls) or registry.LEAVES.get(cls) or registry.foreign(cls)
        name = registry.default_name(cls) if known is None else known.name
    try:
        find(name, suits)
    except UnknownTypeError:
        raise error_needing_path(
            f"{name_of(cls)} could not be loaded, because nothing is found at {clip(name, 100)!r}. "
            "Define it at the top level of a module, under its own name.",
            UnnamedTypeError,
        ) from None
    return name
