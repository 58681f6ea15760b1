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


def reach(
    value: Any, seen: ByIdentity, step: Callable[[Any], list[Any]] = _references
) -> list[Any]:
    """A value and all that it leads to, less what was `seen` before. They are then seen."""
    pending, found = [value], []
    while pending:
        obj = pending.pop()
        if type(obj) not in SCALARS and obj not in seen:
            seen[obj] = None
            found.append(obj)
            pending += step(obj)
    return found


def is_among(obj: Any, seen: ByIdentity) -> bool:
    """Whether a search has met an object, or a weak proxy of it, which no search can enter."""
    return obj in seen or (not tracing() and any(ref in seen for ref in weakref.getweakrefs(obj)))


def _inside_container(value: Any) -> list[Any]:
    return held_values(value) if is_container_class(type(value)) else []


def leads_back(value: Any, obj: Any, parts: Sequence[Any]) -> bool:
    """Whether a value leads to an object, or uses one of its `parts`, which the copy replaces."""
    if is_array(value):
        return False
    seen, used = ByIdentity(), []
    if any(map(is_array, reach(value, seen))):
        used += [part for part in reach(parts, ByIdentity(), _inside_container) if is_array(part)]
    if is_function(value):
        used += [p for p in parts if is_container_class(type(p)) and type(p) is not tuple]
    return is_among(obj, seen) or any(part in seen for part in used)
