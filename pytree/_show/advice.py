"""Finding what a leaf hides, and the one thing to do about it. Summary, diff and save all ask."""

import dataclasses
import inspect
import io
from collections.abc import Iterator, MappingView
from itertools import islice
from typing import Any, TypeAlias

from .._core.classify import is_array, is_code, is_value, jax_knows
from .._core.instances import attributes, held_values, is_reachable
from .._core.registry import LEAVES, SOURCES, lookup
from .._objects.level import can_open
from .._text import SCALARS, class_name, name_of

# Whether each object holds an array, by id. The object is kept, so that its id is not used again.
Known: TypeAlias = dict[int, tuple[Any, bool]]

_MAX_OBJECTS = 100_000  # in one search: a reference may lead to a whole data set
_MAX_CALLS = 12  # in one sentence


def _parts(obj: Any) -> list[Any]:
    """What an object holds now. Unlike `one_level`, this sees into any object and reads no file."""
    if is_code(obj) or is_array(obj):
        return []
    return list(obj) if isinstance(obj, MappingView) else held_values(obj)


def holds_array(value: Any, known: Known) -> bool:
    """Whether a value is an array or has one inside. One `known` keeps many questions linear."""
    stack = [value]
    reached: dict[int, tuple[Any, Any]] = {id(value): (value, None)}  # each with its parent
    for _ in range(_MAX_OBJECTS):
        if not stack:
            break
        obj = stack.pop()
        _, answer = known.get(id(obj), (obj, None))
        if answer or is_array(obj):
            while obj is not None:
                known[id(obj)] = obj, True
                _, obj = reached[id(obj)]
            return True
        for part in _parts(obj) if answer is None else ():
            if id(part) not in reached:
                reached[id(part)] = part, obj
                stack.append(part)
    known.update({number: (obj, False) for number, (obj, _) in reached.items()})
    return False


def holders(leaf: Any) -> list[Any]:
    """The objects on the way from a leaf to the arrays in it, outermost first."""
    known: Known = {}
    queue, found = [leaf], {}
    for obj in islice(queue, _MAX_OBJECTS):
        if id(obj) not in found and not is_array(obj) and holds_array(obj, known):
            found[id(obj)] = obj
            queue += _parts(obj)
    return list(found.values())


def _needs_sharing(cls: type) -> bool:
    return jax_knows(cls) and not any("jax" in source.module for source in SOURCES)


def _has_state_dict(value: Any) -> bool:
    return callable(getattr(type(value), "state_dict", None))


def _is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def hides(leaf: Any, known: Known) -> bool:
    """Whether a map would pass over something in a leaf that it was probably meant for."""
    cls = type(leaf)
    if cls in SCALARS or is_array(leaf) or cls in LEAVES or lookup(cls) is not None:
        return False
    return can_open(cls) or _has_state_dict(leaf) or _is_iterator(leaf) or holds_array(leaf, known)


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
    examples = {type(obj): obj for obj in (leaf, *inside)}
    closed = [obj for kind, obj in examples.items() if not (lookup(kind) or kind in LEAVES)]
    calls = dict.fromkeys(filter(None, map(_registering_call, closed or [leaf])))
    return f"Call {'; '.join(list(calls)[:_MAX_CALLS])}."


def should_register(leaf: Any) -> bool:
    """Whether the `advice` is to make a leaf's class a container."""
    return not is_array(leaf) and advice(leaf).startswith("Call") and "_leaf(" not in advice(leaf)
