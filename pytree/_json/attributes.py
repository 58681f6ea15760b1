"""Which attributes must be stored beside an object's children, and which of them are only code."""

import functools
import threading
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Container
from typing import Any

from .._core.classify import is_array, is_code
from .._core.copying import SelfReference
from .._core.engine.compiling import ByIdentity
from .._core.instances import attributes, held_values, same_value
from .._core.keys import label
from .._core.nodes import NodeDef
from .._core.references import reach
from .._objects.level import Level
from .._text import SCALARS

_COLLECTIONS = (list, tuple, deque, set, frozenset, dict, OrderedDict, defaultdict)
_REFERENCES = (SelfReference, weakref.ref, *weakref.ProxyTypes)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


class Attributes(dict[str, Any]):
    """An object's attributes by name. An `Encoder` may leave some out, and notes which."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.pop("__orig_class__", None)  # typing's note of how a generic class was subscripted


def _items(value: Any, closed: Container[int] = ()) -> list[Any]:
    """What lies in a value's built-in collections. Those whose ids are `closed` count as items."""
    items, pending, seen = [], [value], set()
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
    if type(value) is functools.partial:
        arguments = _items([value.args, value.keywords])
        return _is_function(value.func) and not any(map(is_array, arguments))
    own = attributes(value)
    return callable(value) and ("__wrapped__" in own or all(n.startswith("__") for n in own))


def is_only_code(value: Any) -> bool:
    """Whether a value is a function, a reference to its owner, or a collection of nothing else."""
    items = [item for item in _items(value) if item is not None]
    return bool(items) and all(map(_is_function, items))


def runs_constructor(nodedef: NodeDef) -> bool:
    """Whether a class's own code rebuilds it, so that its context has no attributes."""
    return type(nodedef) is NodeDef or bool(nodedef.fields and nodedef.fields.calls_init)


def extra_attributes(level: Level, can_store: Callable[[Any], bool]) -> Attributes:
    """The attributes that a container would lose if only its children and context were stored."""
    obj, nodedef = level.obj, level.nodedef
    if not runs_constructor(nodedef):
        # These are copies, with a marker wherever an attribute leads back to its owner.
        copies = level.attributes
        own = attributes(obj) if copies else {}
        return Attributes({n: v if is_only_code(v) else own[n] for n, v in copies.items()})
    if nodedef.fields:
        found = {n: value for n, value in attributes(obj).items() if n not in nodedef.fields.order}
    else:
        found = _not_flattened(level)
    found = Attributes({n: SelfReference() if v is obj else v for n, v in found.items()})
    if doubtful := [name for name in found if not can_store(found[name])]:
        from .rebuilding import unflatten  # here, as a spec seldom needs it

        # What the class makes again is not lost: nnx's variables have such an attribute.
        remade = attributes(unflatten(nodedef, level.children, level.context))
        for name in doubtful:
            if name in remade and _is_as_good(remade[name], found[name]):
                del found[name]
    return found


def _not_flattened(level: Level) -> dict[str, Any]:
    """The attributes that a flatten function's result does not plainly hold.

    One too many costs a little room, and one too few loses data. So a number is always kept, as
    the same 0 in the result may have come from anywhere.
    """
    own = attributes(level.obj)
    inside = reach(level.context, ByIdentity(), lambda x: [] if is_code(x) else held_values(x))
    given = Counter(map(id, inside))
    for key, child in zip(level.keys, level.children, strict=True):
        if label(key) in own:
            del own[label(key)]
        else:
            given[id(child)] += 1
    items = {name: _items(value, given) for name, value in own.items()}
    wanted = Counter([id(item) for found in items.values() for item in found])

    def is_flattened(found: list[Any]) -> bool:
        is_given = all(wanted[id(item)] <= given[id(item)] for item in found)
        return is_given and any(type(item) not in SCALARS for item in found)

    return {name: value for name, value in own.items() if not is_flattened(items[name])}


def _code_of(function: Any) -> Any:
    function = getattr(function, "__func__", function)
    return getattr(function, "__code__", function)


def _is_as_good(remade: Any, original: Any) -> bool:
    """Whether what a constructor made can stand for an attribute."""
    if type(remade) is not type(original):
        return False
    if _is_function(original):
        return _code_of(remade) is _code_of(original)
    if type(original) in _LOCKS or same_value(remade, original):
        return True
    own = attributes(original)
    return bool(own) and same_value(attributes(remade), own)
