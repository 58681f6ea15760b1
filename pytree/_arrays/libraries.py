"""Whether the array libraries that are here are new enough. None is imported to find out."""

import re
import sys

# The oldest releases that are known to work. The docs quote this table.
OLDEST = {"torch": (2, 3), "jax": (0, 4, 38), "numpy": (1, 26)}


def _version_text(library: str) -> str:
    return str(getattr(sys.modules.get(library), "__version__", ""))


def version(library: str) -> tuple[int, ...]:
    """The version of an imported library. It is empty for any other."""
    return tuple([int(part) for part in re.findall(r"\d+", _version_text(library))[:3]])


def is_too_old(library: str) -> bool:
    """Whether an imported library is older than we can work with."""
    return () < version(library) < OLDEST[library]


def require_recent(library: str, purpose: str) -> None:
    """Refuse a library that `is_too_old`."""
    if is_too_old(library):
        needed = ".".join(map(str, OLDEST[library]))
        raise RuntimeError(
            f"{purpose} needs {library} {needed} or newer, but this is {_version_text(library)}."
        )
