"""The attributes of an object that neither its children nor its context hold."""

from collections import Counter, OrderedDict, namedtuple
from typing import Any

from .._arrays import info
from .._core.engine.children import FlattenedNode
from .._core.keys import label
from .._core.nodes import BUILTINS, NodeDef
from .._core.objects import attributes, is_code, is_value, reachable
from .._text import SCALARS


class Leftovers(dict[str, Any]):
    """Attributes that are stored if they can be, and otherwise reported."""


def _has_identity(value: Any) -> bool:
    return bool(info.library(value)) or not (is_value(value) or value is None)


def leftovers(obj: Any, nodedef: NodeDef, level: FlattenedNode) -> Leftovers:
    """What a container would lose by being taken apart and rebuilt."""
    if nodedef.type in BUILTINS:
        return Leftovers(attributes(obj) if nodedef.type in (OrderedDict, namedtuple) else {})
    if nodedef.constant or nodedef.has_extra_attributes:  # their contexts have everything
        return Leftovers()
    named = set(nodedef.fields.order if nodedef.fields else map(label, level.keys))
    own = {name: value for name, value in attributes(obj).items() if name not in named}
    if not own or nodedef.fields:
        return Leftovers(own)
    # A flatten function does not say which attributes it read, so they are told by identity.
    _, _, context = level.node
    unnamed = [
        c for k, c in zip(level.keys, level.children, strict=True) if not hasattr(obj, label(k))
    ]
    held = Counter([id(part) for part in (*unnamed, *reachable(context))])
    wanted = Counter([id(part) for value in own.values() for part in reachable(value, 1)])
    known = set(held) | set(map(id, level.children))

    def is_held(value: Any) -> bool:
        if type(value) in SCALARS:  # two attributes may well be the same 0, and one is left over
            return wanted[id(value)] <= held[id(value)]
        inside = [part for part in reachable(value) if part is value or not is_code(part)]
        shared = [part for part in inside if id(part) in known]
        is_copy = type(value) in (list, tuple, dict) and len(shared) == len(inside) - 1 > 0
        return is_copy or any(part is value or _has_identity(part) for part in shared)

    return Leftovers({name: value for name, value in own.items() if not is_held(value)})
