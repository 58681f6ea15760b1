"""Which array libraries are here, and whether they are new enough. None is imported to find out."""

import functools
import re
import sys
from typing import Any

# The oldest releases that are known to work. The docs quote this table.
OLDEST = {"torch": (2, 3), "jax": (0, 4, 38), "numpy": (1, 26)}


def loaded(module: str, name: str) -> Any:
    """A class of a library, for isinstance. Nothing is an instance if that is not imported."""
    return getattr(sys.modules.get(module), name, ())


def _version(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", ""))


@functools.cache
def _numbers(version: str) -> tuple[int, ...]:
    return tuple([int(part) for part in re.findall(r"\d+", version)[:3]])


def is_too_old(library: str) -> bool:
    """Whether an imported library is older than we can work with."""
    return () < _numbers(_version(library)) < OLDEST[library]


def require_recent(library: str, purpose: str) -> None:
    """Refuse a library that `is_too_old`."""
    if is_too_old(library):
        needed = ".".join(map(str, OLDEST[library]))
        raise RuntimeError(
            f"{purpose} needs {library} {needed} or newer, but this is {_version(library)}."
        )


def jax_knows(cls: type) -> bool:
    """Whether JAX is imported and treats a class as a container."""
    if hasattr(sys.modules.get("jax.tree_util"), "is_tree_node"):
        return bool(sys.modules["jax.tree_util"].is_tree_node(cls))
    # Before 0.10.2 there was no public way to ask.
    return cls in getattr(sys.modules.get("jax._src.tree_util"), "_registry", ())
