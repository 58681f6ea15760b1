"""The definition of a node whose children are its fields."""

import dataclasses
import inspect
import sys
import types
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .._arrays import writes
from .._core.engine.children import check_static
from .._core.engine.compiling import tracing
from .._core.flatten import tree_flatten
from .._core.instances import assemble, attributes, set_attributes, slot_names
from .._core.keys import GetAttrKey
from .._core.nodes import (
    BUILTINS,
    Context,
    KeepsAttributes,
    Node,
    Options,
    WithAttributes,
    are_keys,
    fixed_fields,
    is_sequence,
)
from .._objects.containers import by_key, carried, with_arrays
from .._text import SCALARS, name_of


class Fields(NamedTuple):
    """What the C engine needs to read and set the fields itself. It reads these by position."""

    names: tuple[str, ...]
    static: tuple[str, ...]
    order: tuple[str, ...]  # names and static, as they were declared
    calls_init: bool  # torch's rules: a None gives no leaf, and the constructor makes the rest
    node: Node  # that of an instance with no None field, less its static part
    in_dict: tuple[str, ...] | None  # the fields in an instance's __dict__, if it may hold more


def is_generated(function: Any) -> bool:
    """Whether `dataclasses` wrote a method."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and code.co_filename == "<string>"


def _has_setter(cls: type, name: str) -> bool:
    member = inspect.getattr_static(cls, name, None)
    return hasattr(type(member), "__set__") and type(member) is not types.MemberDescriptorType


def constructor_only_sets(cls: Any, order: Sequence[str]) -> bool:
    """Whether calling a class does nothing but set these fields."""
    return (
        dataclasses.is_dataclass(cls)
        and is_generated(cls.__init__)  # type: ignore[misc]
        and not hasattr(cls, "__post_init__")
        and set(order) == {field.name for field in dataclasses.fields(cls)}
        and set(order) == set(inspect.signature(cls.__init__).parameters) - {"self"}  # type: ignore[misc]
        and type(cls).__call__ is type.__call__
        and (cls.__setattr__ is object.__setattr__ or is_generated(cls.__setattr__))
    )


class FieldsDef(KeepsAttributes):
    """A dataclass, or any class whose fields were named.

    Its context is `(children's names, names of None fields)`, followed by `(names, values)` of the
    static fields if it has any. By torch's rules the constructor makes whatever is not a field.
    Otherwise that is kept: as a child if it holds arrays, and else in the context.
    """

    def __init__(self, cls: type, order: Sequence[str], calls_init: bool, options: Options) -> None:
        declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        marked = {field.name for field in declared if field.metadata.get("static")}
        self.order = tuple([sys.intern(name) for name in order])
        self.dynamic = tuple([name for name in self.order if name not in marked])
        self.static = tuple([name for name in self.order if name in marked])
        self.has_static_last = bool(self.static) and self.order == self.dynamic + self.static
        self.calls_init = calls_init
        self.usual = (self.dynamic, ())
        self.usual_keys = [GetAttrKey(name) for name in self.dynamic]
        self.with_setters = [name for name in order if _has_setter(cls, name)]
        slots = set(slot_names(cls))
        # In a plain class, the fields are all that an instance has outside its __dict__.
        self.is_plain = (
            inspect.getattr_static(cls, "__new__") is vars(object)["__new__"]
            and not self.with_setters
            and (constructor_only_sets(cls, order) if calls_init else slots <= set(order))
        )
        self.in_dict = {name for name in order if name not in slots}
        node = (cls, len(self.dynamic), self.usual)
        in_dict = tuple([name for name in self.order if name in self.in_dict])
        checked = in_dict if cls.__dictoffset__ and not calls_init else None
        self.fields = Fields(self.dynamic, self.static, self.order, calls_init, node, checked)
        super().__init__(cls, self._flatten, self._unflatten, options)
        if not self.is_plain:
            self.for_c = (cls, self._flatten, self._unflatten, None, None, self.keys)

    def _flatten(self, obj: Any) -> tuple[list[Any], Context]:
        children = []
        context: tuple[Any, ...] = self.usual
        for name in self.dynamic:
            child = getattr(obj, name)
            if child is None and self.calls_init:
                present, absent = context
                context = (tuple([n for n in present if n != name]), (*absent, name))
            else:
                children.append(child)
        if self.static:
            context += (self.static, self._static_values(obj))
        if self.calls_init or (self.is_plain and self._has_only_fields(obj)):
            return children, context
        hidden = [getattr(obj, name) for name in self.with_setters]  # each under another name
        others = {
            name: value
            for name, value in attributes(obj).items()
            if name not in self.order
            if type(value) in SCALARS or not any(value is field for field in hidden)
        }
        arrays = with_arrays(others)
        rest = {name: value for name, value in others.items() if name not in arrays}
        rest = carried(obj, children, arrays, rest, None)
        context = ((*self.dynamic, *arrays), *context[1:])
        return [*children, *arrays.values()], self.with_attributes(context, rest)

    def _has_only_fields(self, obj: Any) -> bool:
        return not self.type.__dictoffset__ or self.in_dict.issuperset(obj.__dict__)

    def _static_values(self, obj: Any) -> tuple[Any, ...]:
        values = []
        for name in self.static:
            value = getattr(obj, name)
            if type(value) not in (str, int, bool) and not tracing():
                check_static(obj, name, value)
            values.append(value)
        return tuple(values)

    def _unflatten(self, children: Iterable[Any], context: Context) -> Any:
        present = context[0]
        values = {}
        for index, child in enumerate(children):  # for a few fields, much quicker than dict(zip())
            values[present[index]] = child
        if self.is_plain and present is self.dynamic and type(context) is tuple:
            if context is self.usual:
                return assemble(self.type, values)
            if self.has_static_last and context[2] is self.static:
                for index, value in enumerate(context[3]):
                    values[self.static[index]] = value
                return assemble(self.type, values)
        values.update(fixed_fields(context))
        fields = {name: values.pop(name) for name in self.order if name in values}
        if self.calls_init and (values or len(fields) < len(self.order) or not self.is_plain):
            return _construct(self.type, fields | values)
        has_room = not values or self.type.__dictoffset__ or {*values} <= {*slot_names(self.type)}
        if len(fields) < len(self.order) or not has_room:  # stored by another version of the class
            names = [*fields, *values]
            raise ValueError(f"{name_of(self.type)} has the fields {[*self.order]}, not {names}.")
        obj = assemble(self.type, {n: fields[n] for n in fields if n not in self.with_setters})
        if type(context) is WithAttributes:
            context.restore(obj)
        if values:
            set_attributes(obj, values)
        for name in self.with_setters:  # last, as their former values are among the attributes
            object.__setattr__(obj, name, fields[name])
        return obj

    def keys(self, node: Node) -> Sequence[Any]:
        """The names of the children."""
        _, _, (present, *_) = node
        if present is self.dynamic:
            return self.usual_keys
        return [GetAttrKey(name) for name in present]

    def reordered(self, node: Node, other: Node, children: list[Any]) -> list[Any] | None:
        """Attributes that hold arrays are matched by name."""
        (_, _, ours), (_, _, theirs) = node, other
        if self.calls_init or ours[1:] != theirs[1:]:
            return None
        keys = self.keys(node), self.keys(other)
        return by_key(*keys, children, self.attributes(ours), self.attributes(theirs))

    def static_items(self, context: Context) -> dict[str, Any]:
        """The fields that are None, and the static ones."""
        return fixed_fields(context)

    def entries(self, node: Node, keys: Sequence[Any], children: list[Any]) -> tuple[Any, ...]:
        """All the fields as they were declared, then the attributes that hold arrays."""
        _, _, context = node
        values = dict(zip(context[0], children, strict=True)) | fixed_fields(context)
        names = [*self.order, *[name for name in values if name not in self.order]]
        keys = [GetAttrKey(name) for name in names]
        return (self.type, len(names), None), keys, [values[name] for name in names]

    def public_context(self, context: Context) -> Context:
        """Lists, as in torch."""
        return [list(part) for part in context]

    def checked_context(self, public: Context, arity: int) -> Context:
        """Tuples. The names are held to the class's only when an instance is built."""
        if is_sequence(public) and len(public) in (2, 4) and all(map(is_sequence, public)):
            present, absent, static, values = [*public, (), ()][:4]
            names = [*present, *absent, *static]
            sizes_fit = len(present) == arity and len(static) == len(values)
            if sizes_fit and all(type(n) is str for n in names) and are_keys(names, len(names)):
                return tuple([tuple(part) for part in public])
        wanted = f"[field names, names of None fields] for the fields {self.order}"
        raise self.unfit(arity, wanted)


def _construct(cls: type, fields: dict[str, Any]) -> Any:
    """Call a class to make what is not a field. The fields then get these very values."""
    # Its own lists and dicts, so that it may change them.
    leaves, spec = tree_flatten(fields, lambda value: type(value) not in BUILTINS)
    if tracing():  # which removes the copies that nothing writes to
        obj = cls(**spec.unflatten([x.clone() if hasattr(x, "_version") else x for x in leaves]))
    else:
        obj = writes.construct(cls, leaves, lambda: cls(**spec.unflatten(leaves)))
    own = attributes(obj)
    return set_attributes(obj, {name: fields[name] for name in fields if name in own})
