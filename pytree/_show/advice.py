"""Finding what a leaf hides, and the one thing to do about it. Summary, diff and save all ask."""

import dataclasses
import inspect
import io
from collections.abc import Iterator, MappingView
from typing import Any

from .._arrays import info
from .._arrays.libraries import jax_knows
from .._core.objects import attributes, is_container_like, is_reachable, is_value, parts
from .._core.registry import LEAVES, SOURCES, lookup
from .._text import SCALARS, class_name, name_of

_SEARCHED = 100_000  # objects for each leaf: one reference may lead to the whole program
_MAX_CALLS = 12  # in one sentence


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
    stops_at_first = known_array_free is not None
    if known_array_free is None:
        known_array_free = {}
    queue = [leaf]
    parents: dict[int, int | None] = {id(leaf): None}
    found = set()
    for obj in queue:
        if info.library(obj) and not info.is_numpy_scalar(obj):
            above = parents[id(obj)]
            while above is not None and above not in found:
                found.add(above)
                above = parents[above]
            if stops_at_first:
                break
        elif len(queue) < _SEARCHED:
            for part in parts(obj):
                is_known = id(part) in parents or id(part) in known_array_free
                if type(part) not in SCALARS and not is_known:
                    parents[id(part)] = id(obj)
                    queue.append(part)
    if not found:
        known_array_free.update({id(obj): obj for obj in queue[1:]})
    return [obj for obj in queue if id(obj) in found]


def hides(leaf: Any, known_array_free: dict[int, Any]) -> bool:
    """Whether a map would pass over something in a leaf that it was probably meant for."""
    cls = type(leaf)
    if cls in SCALARS or info.library(leaf) or cls in LEAVES or lookup(cls) is not None:
        return False
    if _has_state_dict(leaf) or _is_iterator(leaf) or is_container_like(leaf):
        return True
    return bool(holders(leaf, known_array_free))


def _is_plain_dataclass(obj: Any) -> bool:
    """Whether calling the class with its fields gives the object back, as torch's rules do."""
    if not dataclasses.is_dataclass(obj):
        return False
    if hasattr(obj, "__post_init__") or hasattr(obj, "__len__"):
        return False
    names = {field.name for field in dataclasses.fields(obj)}
    return names == set(attributes(obj)) == set(inspect.signature(type(obj)).parameters)


def _registering_call(obj: Any) -> str | None:
    """The call that makes an object's class a container, if one call can."""
    if _needs_sharing(type(obj)):
        return 'pytree.share_with("jax")'
    if not is_reachable(type(obj)) or type(obj).__module__.startswith("pandas"):
        return None
    way = "dataclass" if _is_plain_dataclass(obj) else "container"
    return f"pytree.register_{way}({class_name(obj)})"


def _other_advice(leaf: Any, inside: list[Any]) -> str | None:
    """The advice for a leaf that should not become a container, given its `holders`."""
    cls = type(leaf)
    if _needs_sharing(cls):
        return None
    if _has_state_dict(leaf):
        return "Use its .state_dict()."
    if _is_iterator(leaf) or isinstance(leaf, MappingView) or (inside and cls in (set, frozenset)):
        return "Pass dict(...) of it if it gives names and values, or else list(...)."
    has_content = bool(inside) or is_container_like(leaf)
    if callable(leaf) and not has_content:
        return "Store its name instead, or leave it out and load the rest with like=."
    if _registering_call(leaf) and (has_content or (attributes(leaf) and not is_value(leaf))):
        return None
    return f"Call pytree.register_leaf({name_of(cls)}, to_tree=..., from_tree=...)."


def should_register(leaf: Any) -> bool:
    """Whether the `advice` is to make a leaf's class a container."""
    return not info.library(leaf) and _other_advice(leaf, holders(leaf)) is None


def advice(leaf: Any) -> str:
    """A sentence that says how to make a leaf's content part of the tree."""
    inside = holders(leaf)
    other = _other_advice(leaf, inside)
    if other is not None:
        return other
    unregistered = {type(leaf): leaf}
    for obj in inside:
        if lookup(type(obj)) is None and type(obj) not in LEAVES:
            unregistered.setdefault(type(obj), obj)
    calls = dict.fromkeys(filter(None, map(_registering_call, unregistered.values())))
    return f"Call {'; '.join(list(calls)[:_MAX_CALLS])}."
