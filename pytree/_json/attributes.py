"""Which attributes must be stored beside an object's children, and which of them are only code."""

import functools
import threading
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from .._arrays import info
from .._classes.fields import FieldsDef
from .._core.copying import SelfReference
from .._core.engine.children import FlattenedNode
from .._core.keys import label
from .._core.nodes import NodeDef
from .._core.objects import attributes, is_code, reachable
from .._diff.api import tree_diff
from .._text import SCALARS
from .rebuilding import rebuild_on_trial

_COLLECTIONS = (list, tuple, deque, set, frozenset, dict, OrderedDict, defaultdict)
_REFERENCES = (SelfReference, weakref.ref, *weakref.ProxyTypes)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


class Attributes(dict[str, Any]):
    """An object's attributes by name. An `Encoder` may leave some out, and notes which."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Attributes":
        """All but typing's note of how a generic class was subscripted."""
        return cls({name: value for name, value in values.items() if name != "__orig_class__"})


def _items(value: Any, closed: Any = ()) -> list[Any]:
    """What lies in a value's built-in collections. Those whose ids are `closed` count as items."""
    items = []
    pending = [value]
    seen = set()
    while pending:
        obj = pending.pop()
        if type(obj) not in _COLLECTIONS or id(obj) in closed:
            items.append(obj)
        elif id(obj) not in seen:
            seen.add(id(obj))
            pending += obj.values() if isinstance(obj, dict) else obj
    return items


def _is_function(value: Any) -> bool:
    """Whether a value is code with no data of its own, as a module or a callable object has."""
    if is_code(value) or issubclass(type(value), _REFERENCES):
        return True
    if not callable(value):
        return False
    if type(value) is functools.partial:
        arguments = _items([value.args, value.keywords])
        return _is_function(value.func) and not any(map(info.library, arguments))
    own = attributes(value)
    return "__wrapped__" in own or all(name.startswith("__") for name in own)


def is_only_code(value: Any) -> bool:
    """Whether a value is a function, a reference to its owner, or a collection of nothing else."""
    items = [item for item in _items(value) if item is not None]
    return bool(items) and all(map(_is_function, items))


def runs_constructor(nodedef: NodeDef) -> bool:
    """Whether a class's own code rebuilds it, so that its context has no attributes."""
    return type(nodedef) is NodeDef or (isinstance(nodedef, FieldsDef) and nodedef.calls_init)


def extra_attributes(
    obj: Any, nodedef: NodeDef, level: FlattenedNode, can_store: Callable[[Any], bool]
) -> Attributes:
    """The attributes that a container would lose if only its children and context were stored."""
    _, _, context = level.node
    if not runs_constructor(nodedef):
        copies = nodedef.attributes(context)
        own = attributes(obj) if copies else {}
        # A copy has markers where the attribute leads back to its owner.
        return Attributes.of({n: v if is_only_code(v) else own[n] for n, v in copies.items()})
    if isinstance(nodedef, FieldsDef):
        found = {n: value for n, value in attributes(obj).items() if n not in nodedef.order}
    else:
        found = _not_flattened(obj, level)
    found = Attributes.of({n: SelfReference() if v is obj else v for n, v in found.items()})
    doubtful = [name for name in found if not can_store(found[name])]
    if doubtful:  # a constructor may have effects, so it is run only to avoid a refusal
        rebuilt = attributes(rebuild_on_trial(nodedef, level.children, context))
        for name in doubtful:
            if name in rebuilt and _is_as_good(rebuilt[name], found[name]):
                del found[name]
    return found


def _not_flattened(obj: Any, level: FlattenedNode) -> dict[str, Any]:
    """The attributes that a flatten function's result does not plainly hold.

    One too many costs a little room, and one too few loses data. So a number is always kept, as
    the same 0 in the result may have come from anywhere.
    """
    _, _, context = level.node
    own = attributes(obj)
    given = Counter([id(part) for part in reachable(context)])
    for key, child in zip(level.keys, level.children, strict=True):
        if label(key) in own:
            del own[label(key)]
        else:
            given[id(child)] += 1
    parts = {name: _items(value, given) for name, value in own.items()}
    wanted = Counter([id(part) for items in parts.values() for part in items])

    def is_flattened(items: list[Any]) -> bool:
        is_given = all(wanted[id(item)] <= given[id(item)] for item in items)
        return is_given and any(type(item) not in SCALARS for item in items)

    return {name: value for name, value in own.items() if not is_flattened(parts[name])}


def _code_of(function: Any) -> Any:
    function = getattr(function, "__func__", function)
    return getattr(function, "__code__", function)


def _is_as_good(rebuilt: Any, original: Any) -> bool:
    """Whether what a constructor made can stand for an attribute."""
    if type(rebuilt) is not type(original):
        return False
    if rebuilt is original or type(original) in _LOCKS:
        return True
    if _is_function(original):
        return _code_of(rebuilt) is _code_of(original)
    return not tree_diff(rebuilt, original)
