"""Finding what a leaf hides, and the one thing to do about it. Summary, diff and save all ask."""

import dataclasses
import inspect
import io
from collections.abc import Iterator, MappingView
from typing import Any

from .._arrays import info
from .._arrays.libraries import jax_knows
from .._classes.containers import is_reachable
from .._core.objects import attributes, is_container_like, is_value, parts
from .._core.registry import LEAVES, SOURCES, lookup
from .._text import SCALARS, class_name, name_of

_SEARCHED = 100_000  # objects for each leaf: one reference may lead to the whole program


def _needs_sharing(cls: type) -> bool:
    return jax_knows(cls) and not any("jax" in source.module for source in SOURCES)


def _has_state_dict(value: Any) -> bool:
    return callable(getattr(type(value), "state_dict", None))


def _is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def holders(leaf: Any, known_array_free: dict[int, Any] | None = None) -> list[Any]:
    """The objects on the way from a leaf to the arrays in it, outermost first.

    A caller with many leaves passes `known_array_free`, which collects the objects that hold
    none, and gets only the way to the first array.
    """
    is_quick, known_array_free = (
        known_array_free is not None,
        {} if known_array_free is None else known_array_free,
    )
    queue, parents = [leaf], {id(leaf): None}
    found: set[int | None] = set()
    for obj in queue:
        if info.library(obj) and not info.is_numpy_scalar(obj):
            above = parents[id(obj)]
            while above is not None and above not in found:
                found.add(above)
                above = parents[above]
            if is_quick:
                break
        elif len(queue) < _SEARCHED:
            for part in parts(obj):
                if not (
                    type(part) in SCALARS or id(part) in parents or id(part) in known_array_free
                ):
                    parents[id(part)] = id(obj)  # type: ignore[assignment]
                    queue.append(part)
    if not found:
        known_array_free.update({id(obj): obj for obj in queue[1:]})
    return [obj for obj in queue if id(obj) in found]


def hides(leaf: Any, known_array_free: dict[int, Any]) -> bool:
    """Whether a map would pass over something in a leaf that it was probably meant for."""
    cls = type(leaf)
    if cls in SCALARS or info.library(leaf) or cls in LEAVES or lookup(cls) is not None:
        return False
    obvious = _has_state_dict(leaf) or _is_iterator(leaf) or is_container_like(leaf)
    return obvious or bool(holders(leaf, known_array_free))


def _is_plain_dataclass(obj: Any) -> bool:
    """Whether calling the class with its fields gives the object back, as torch's rules do."""
    if (
        not dataclasses.is_dataclass(obj)
        or hasattr(obj, "__post_init__")
        or hasattr(obj, "__len__")
    ):
        return False
    names = {field.name for field in dataclasses.fields(obj)}
    return names == set(attributes(obj)) == set(inspect.signature(type(obj)).parameters)


def _opening_line(obj: Any) -> str | None:
    """The call that makes an object's class a container, if one call can."""
    if _needs_sharing(type(obj)):
        return 'pytree.share_with("jax")'
    if not is_reachable(type(obj)) or type(obj).__module__.startswith("pandas"):
        return None
    way = "dataclass" if _is_plain_dataclass(obj) else "container"
    return f"pytree.register_{way}({class_name(obj)})"


def advice(leaf: Any) -> str:
    """A sentence that says how to make a leaf's content part of the tree."""
    cls, inside = type(leaf), holders(leaf)
    holds = inside or _needs_sharing(cls) or is_container_like(leaf)
    if not _needs_sharing(cls):
        if _has_state_dict(leaf):
            return "Use its .state_dict()."
        if (
            _is_iterator(leaf)
            or isinstance(leaf, MappingView)
            or (inside and cls in (set, frozenset))
        ):
            return "Pass dict(...) of it if it gives names and values, or else list(...)."
        if callable(leaf) and not holds:
            return "Store its name instead, or leave it out and load the rest with like=."
    if not _opening_line(leaf) or not (holds or (attributes(leaf) and not is_value(leaf))):
        return f"Call pytree.register_leaf({name_of(cls)}, to_tree=..., from_tree=...)."
    closed = {type(obj): obj for obj in (leaf, *inside) if lookup(type(obj)) is None}
    lines = [
        _opening_line(obj) for kind, obj in closed.items() if kind is cls or kind not in LEAVES
    ]
    return f"Call {'; '.join(list(dict.fromkeys(filter(None, lines)))[:12])}."
