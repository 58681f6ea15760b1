"""Finding what a leaf hides, and the one thing to do about it. The summary and errors ask."""

import io
from collections.abc import Iterator, MappingView
from typing import Any

from .._classes.fields import constructor_only_sets
from .._core.classify import is_array, is_code, is_value, jax_knows, loaded
from .._core.instances import attributes, held_values, is_reachable
from .._core.registry import LEAVES, SOURCES, lookup
from .._objects.level import can_open
from .._text import SCALARS, class_name, name_of

_MAX_OBJECTS = 100_000  # in one search: a reference may lead to a whole data set
_MAX_CALLS = 12  # in one sentence


def _is_data_frame(obj: Any) -> bool:
    """Whether a value is a pandas table, whose arrays no search of attributes finds."""
    return isinstance(obj, loaded("pandas", "DataFrame"))


def _ways_to_arrays(leaf: Any, array_free: dict[int, Any]) -> Iterator[list[Any]]:
    """For each array inside a leaf, the objects above it that no earlier way went through.

    Unlike `one_level`, this sees into any object's attributes. A caller that stops at the first
    way may pass the same `array_free` again, so that what many leaves share is searched once.
    """
    queue = [leaf]
    parents: dict[int, Any] = {id(leaf): None}
    for obj in queue:
        if is_array(obj) or _is_data_frame(obj):
            way = [obj]
            while (above := parents[id(way[-1])]) is not None:
                parents[id(way[-1])] = None
                way.append(above)
            yield way[:0:-1] if is_array(obj) else way[::-1]
        elif len(queue) < _MAX_OBJECTS and not is_code(obj):
            parts: Any = obj if isinstance(obj, MappingView) else held_values(obj)
            for part in parts:
                if id(part) not in parents and id(part) not in array_free:
                    parents[id(part)] = obj
                    queue.append(part)
    array_free.update({id(obj): obj for obj in queue})


def holders(leaf: Any) -> list[Any]:
    """The objects on the way from a leaf to the arrays in it, outermost first."""
    return [obj for way in _ways_to_arrays(leaf, {}) for obj in way]


def _needs_sharing(cls: type) -> bool:
    return jax_knows(cls) and not any("jax" in source.module for source in SOURCES)


def _has_state_dict(value: Any) -> bool:
    return callable(getattr(type(value), "state_dict", None))


def _is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def hides(leaf: Any, array_free: dict[int, Any]) -> bool:
    """Whether a map would pass over something in a leaf that it was probably meant for."""
    cls = type(leaf)
    if cls in SCALARS or is_array(leaf) or cls in LEAVES or lookup(cls) is not None:
        return False
    if can_open(cls) or _has_state_dict(leaf) or _is_iterator(leaf):
        return True
    return any(_ways_to_arrays(leaf, array_free))


def _registering_call(obj: Any) -> str | None:
    """The call that makes an object's class a container, if one call can."""
    if _needs_sharing(type(obj)):
        return 'pytree.share_with("jax")'
    if not is_reachable(type(obj)) or type(obj).__module__.startswith("pandas"):
        return None
    # torch's rules lose whatever calling the class with its fields does not give back.
    is_plain = constructor_only_sets(type(obj), [*attributes(obj)]) and not hasattr(obj, "__len__")
    way = "dataclass" if is_plain else "container"
    return f"pytree.register_{way}({class_name(obj)})"


def advice(leaf: Any) -> str:
    """A sentence that says how to make a leaf's content part of the tree."""
    cls, inside = type(leaf), holders(leaf)
    has_content = bool(inside) or can_open(cls)
    if _has_state_dict(leaf) and not _needs_sharing(cls):
        return "Use its .state_dict()."
    if _is_iterator(leaf) or isinstance(leaf, MappingView) or (inside and cls in (set, frozenset)):
        return "Pass dict(...) of it if it gives names and values, or else list(...)."
    if callable(leaf) and not has_content:
        return "Store its name instead, or leave it out and load the rest with like=."
    has_state = has_content or (attributes(leaf) and not is_value(leaf))
    if not (has_state and _registering_call(leaf)):
        return f"Call pytree.register_leaf({name_of(cls)}, to_tree=..., from_tree=...)."
    closed = {type(x): x for x in inside if lookup(type(x)) is None and type(x) not in LEAVES}
    calls = dict.fromkeys(filter(None, map(_registering_call, ({cls: leaf} | closed).values())))
    return f"Call {'; '.join(list(calls)[:_MAX_CALLS])}."
