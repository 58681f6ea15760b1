"""The one search for references back: would a value tie an object's copy to the original?"""

import functools
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .._text import SCALARS
from .classify import is_array, is_container_class, is_module
from .engine.compiling import ByIdentity, tracing
from .instances import held_values

METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)


def is_callable(obj: Any) -> bool:
    """`callable`, which a trace cannot ask of a weak reference."""
    return type(obj) is weakref.ref or callable(obj)


def is_function(value: Any) -> bool:
    """Whether a value can be called and is no module, which is a leaf in its own right."""
    return is_callable(value) and not is_module(type(value))


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _references(value: Any) -> list[Any]:
    """What an object refers to directly. A function's globals are the whole program's."""
    cls = type(value)
    if issubclass(cls, (type, types.ModuleType)) or is_array(value):
        return []
    if cls is types.FunctionType:
        cells = [_cell_contents(cell) for cell in value.__closure__ or ()]
        return [*cells, value.__defaults__, value.__kwdefaults__]
    if cls in METHODS:
        return [value.__self__, value.__func__ if cls is types.MethodType else None]
    if cls is functools.partial:
        return [value.func, value.args, value.keywords]
    if cls is types.GeneratorType:
        return [value.gi_frame and dict(value.gi_frame.f_locals)]
    if issubclass(cls, weakref.ref):
        return [value() if cls is weakref.ref else weakref.ref.__call__(value)]
    if tracing() and hasattr(value, "__wrapped__"):  # whose attributes a trace cannot list
        return [value.__wrapped__]
    return held_values(value)


def reach(value: Any, found: ByIdentity, step: Callable[[Any], list[Any]] = _references) -> Any:
    """Add to `found` a value and all that it leads to, and return that."""
    pending = [value]
    while pending:
        obj = pending.pop()
        if type(obj) not in SCALARS and obj not in found:
            found[obj] = None
            pending += step(obj)
    return found


def _inside_container(value: Any) -> list[Any]:
    return held_values(value) if is_container_class(type(value)) else []


def leads_back(value: Any, obj: Any, parts: Sequence[Any], seen: ByIdentity | None = None) -> bool:
    """Whether a value leads to an object, or uses one of its `parts`, which the copy replaces.

    `seen` has all that earlier searches met. With it, what many values share is searched once.
    """
    if type(value) in SCALARS or is_array(value):
        return False
    reached = reach(value, ByIdentity() if seen is None else seen)
    targets = [obj] if tracing() else [obj, *weakref.getweakrefs(obj)]  # no search enters a proxy
    if is_function(value):
        targets += [p for p in parts if is_container_class(type(p)) and type(p) is not tuple]
    if parts and seen is None and any(map(is_array, reached.objects())):
        targets += filter(is_array, reach(parts, ByIdentity(), _inside_container).objects())
    if not any(target in reached for target in targets):
        return False
    return seen is None or leads_back(value, obj, parts)  # an earlier search may have met it
