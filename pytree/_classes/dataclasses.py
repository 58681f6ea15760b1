"""Registering a class by its fields."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, dataclass_transform, overload

from .._core import registry
from .._core.attributes import assemble
from .._core.children import check_static
from .._core.engine import tracing
from .._core.keys import GetAttrKey
from .._core.nodes import Fields, NodeDef
from .functions import OPTIONS, define, register_again

C = TypeVar("C", bound=type)
T = TypeVar("T")


def _static_value(obj: Any, name: str) -> Any:
    value = getattr(obj, name)
    if type(value) not in (str, int, bool) and not tracing():
        check_static(obj, name, value)
    return value


def _define(cls: type, order: Sequence[str], calls_init: bool, options: dict[str, Any]) -> NodeDef:
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    marked = {field.name for field in declared if field.metadata.get("static")}
    names = tuple([sys.intern(name) for name in order if name not in marked])
    static = tuple([sys.intern(name) for name in order if name in marked])
    usual = (names, ())

    def flatten(obj: Any) -> tuple[list[Any], Any]:
        children = []
        context: tuple[Any, ...] = usual
        for name in names:
            child = getattr(obj, name)
            if child is None and calls_init:
                context = (tuple([n for n in context[0] if n != name]), (*context[1], name))
            else:
                children.append(child)
        if static:
            context += (static, tuple([_static_value(obj, name) for name in static]))
        return children, context

    def unflatten(children: Iterable[Any], context: Any) -> Any:
        values = dict(zip(context[0], children))  # noqa: B905 (a keyword doubles the cost)
        if context is not usual:
            for name in context[1]:
                values[name] = None
            if len(context) > 2:
                for index, name in enumerate(context[2]):
                    values[name] = context[3][index]
            if not calls_init and sorted(values) != sorted(order):
                raise ValueError(f"{cls.__name__} has the fields {[*order]}, not {[*values]}.")
        return cls(**values) if calls_init else assemble(cls, values)

    keys = tuple([GetAttrKey(name) for name in names])
    node = (cls, len(names), usual)
    fields = Fields(names, static, names + static, keys, calls_init, node, tuple(order))
    return define(cls, flatten, unflatten, **options)._replace(fields=fields)


def register_dataclass(
    cls: C,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
    **options: Any,
) -> C:
    """Make an existing dataclass a container, by torch's rules.

    Instances are rebuilt by calling the class with keywords, so ``__post_init__`` runs each time.
    Fields that hold ``None`` give no leaf. Fields with ``metadata={"static": True}`` are part of
    the structure. For a class of your own, prefer :func:`dataclass`.

    Args:
        cls: A dataclass, or any class whose constructor takes ``field_names`` as keywords.
        field_names: The fields to keep, in order. By default, all that ``__init__`` takes.
        drop_field_names: Fields to leave out. They get their defaults when it is rebuilt.
        serialized_type_name: As for :func:`register_pytree_node`.
        **options: The context hooks and ``pretty_fn`` of :func:`register_pytree_node`.

    Returns:
        ``cls``, so that this works as a decorator.

    Raises:
        ValueError: The names given are not the class's fields.

    Example:
        >>> @pytree.register_dataclass
        ... @dataclasses.dataclass
        ... class Batch:
        ...     x: int
        ...     mask: int | None = None
        >>> pytree.tree_flatten(Batch(1))
        ([1], TreeSpec(Batch(x=*, mask=None)))
    """
    registry.check_options(cls, serialized_type_name)
    dropped = list(drop_field_names or ())
    if dataclasses.is_dataclass(cls):
        declared = {field.name: field.init for field in dataclasses.fields(cls)}
        expected = [name for name in declared if declared[name] and name not in dropped]
        field_names = expected if field_names is None else field_names
        unknown = [name for name in dropped if name not in declared]
        if unknown or sorted(field_names) != sorted(expected):
            raise ValueError(
                f"field_names and drop_field_names must share out the fields of {cls.__name__}, "
                f"{[n for n in declared if declared[n]]}, but are {field_names} and {dropped}."
            )
    elif field_names is None or len(set(field_names)) != len(field_names):
        raise ValueError(
            f"{cls.__name__} is not a dataclass. Put @dataclass below this decorator, or pass "
            "field_names: each keyword that its constructor takes, once."
        )
    options["serialized_type_name"] = serialized_type_name
    register_again(cls, _define(cls, field_names, True, options))
    return cls


def field(*, static: bool = False, **options: Any) -> Any:
    """Declare a dataclass field, which may be static.

    Args:
        static: Keep the value in the structure instead of among the leaves. Maps pass over it,
            and trees match only if it is equal. It must be hashable and hold no array.
        **options: Those of ``dataclasses.field``.

    Example:
        >>> @pytree.dataclass
        ... class Layer:
        ...     w: float
        ...     activation: str = pytree.field(static=True, default="relu")
        >>> pytree.tree_structure(Layer(1.0))
        TreeSpec(Layer(w=*, activation='relu'))
    """
    if static:
        options["metadata"] = {**(options.get("metadata") or {}), "static": True}
    return dataclasses.field(**options)


@overload
def dataclass(cls: type[T], /, **options: Any) -> type[T]: ...
@overload
def dataclass(cls: None = None, /, **options: Any) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field, dataclasses.field))
def dataclass(cls: Any = None, /, **options: Any) -> Any:
    """Decorate a class to make it a standard dataclass and a container.

    Each field is a child, ``None`` included, unless :func:`field` marks it static. An instance is
    rebuilt by setting its fields, so ``__post_init__`` never runs twice and ``init=False`` fields
    survive. Attributes that are not fields do not, and :func:`save` refuses them. Decorate each
    subclass too.

    Args:
        cls: The class. Leave it out to pass options.
        **options: Those of ``dataclasses.dataclass``, such as ``frozen`` and ``slots``, and the
            name, context hooks and ``pretty_fn`` of :func:`register_pytree_node`.

    Example:
        >>> @pytree.dataclass(frozen=True)
        ... class Linear:
        ...     w: float
        ...     b: float
        >>> pytree.tree_map(lambda x: 2 * x, Linear(1.0, 0.5))
        Linear(w=2.0, b=1.0)
    """
    if cls is None:
        return lambda cls: dataclass(cls, **options)
    registry.check_options(cls, None)
    ours = {name: options.pop(name) for name in OPTIONS if name in options}
    # Making a dataclass twice would lose its fields' defaults and static marks.
    if options or "__dataclass_fields__" not in vars(cls):
        cls = dataclasses.dataclass(cls, **options)
    order = [field.name for field in dataclasses.fields(cls)]
    nodedef = _define(cls, order, False, {**vars(cls).get("_pytree_options", {}), **ours})
    registry.register(cls, nodedef, replace=True)  # a PyTreeNode subclass is registered already
    return cls
