"""Registering a class by its fields."""

import copy
import dataclasses
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any, TypedDict, TypeVar, Unpack, dataclass_transform, overload

from .._core import registry
from .._core.nodes import FromDumpableContextFn, Options, PrettyFn, ToDumpableContextFn
from .._core.registry import checked_options, register_again
from .._text import name_of
from .fields import FieldsDef, is_generated

C = TypeVar("C", bound=type)
T = TypeVar("T")


def register_dataclass(
    cls: C,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    pretty_fn: PrettyFn | None = None,
) -> C:
    """Make an existing dataclass a container, by torch's rules.

    Instances are rebuilt by calling the class with keywords, so the constructor makes whatever is
    not a field, and every field with ``init=False``. What it assigns to the other fields is
    undone, and a write into one of their arrays is a ``ValueError``.
    Fields that hold ``None`` give no leaf. Fields with ``metadata={"static": True}`` are part of
    the structure. For a class of your own, prefer :func:`dataclass`.

    Args:
        cls: A dataclass, or any class whose constructor takes ``field_names`` as keywords.
        field_names: The fields to keep, in order. By default, all that ``__init__`` takes.
        drop_field_names: Fields to leave out. They get their defaults when it is rebuilt.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        to_dumpable_context: Turns a context that cannot be stored into plain data.
        from_dumpable_context: The inverse of ``to_dumpable_context``.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        ``cls``, so that this works as a decorator.

    Raises:
        TypeError: ``cls`` is not a class.
        ValueError: The names given are not the class's fields.

    Example:
        >>> @pytree.register_dataclass
        ... @dataclasses.dataclass
        ... class Batch:
        ...     x: int
        ...     mask: int | None = None
        >>> pytree.tree_flatten(Batch(1))
        ([1], TreeSpec(Batch(x=*, mask=None)))

    See Also:
        :func:`register_container` runs no constructor, and keeps attributes that are not fields.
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
                f"field_names and drop_field_names must share out the fields of {name_of(cls)}, "
                f"{[n for n in declared if declared[n]]}, but are {field_names} and {dropped}."
            )
    elif field_names is None or len(set(field_names)) != len(field_names):
        raise ValueError(
            f"{name_of(cls)} is not a dataclass. Put @dataclass below this decorator, or pass "
            "field_names: each keyword that its constructor takes, once."
        )
    options = Options(serialized_type_name, to_dumpable_context, from_dumpable_context, pretty_fn)
    register_again(cls, FieldsDef(cls, field_names, True, checked_options(cls, options)))
    return cls


def field(
    *,
    static: bool = False,
    default: Any = dataclasses.MISSING,
    default_factory: Any = dataclasses.MISSING,
    init: bool = True,
    repr: bool = True,
    hash: bool | None = None,
    compare: bool = True,
    metadata: Mapping[Any, Any] | None = None,
    kw_only: Any = dataclasses.MISSING,
    doc: str | None = None,
) -> Any:
    """Declare a dataclass field, which may be static.

    Args:
        static: Keep the value in the structure instead of among the leaves. Maps pass over it,
            and trees match only if it is equal. It must be hashable and hold no array.
        default: The value that the field has if it is not given.
        default_factory: Called for that value instead, for each instance.
        init: Whether the constructor takes the field.
        repr: Whether ``repr`` shows it.
        hash: Whether ``hash`` uses it. By default, that follows ``compare``.
        compare: Whether ``==`` uses it.
        metadata: Anything that other tools want to know of it.
        kw_only: Whether it must be passed by keyword.
        doc: Its docstring, from Python 3.14 on.

    Returns:
        A ``dataclasses.Field``, to assign in the body of the class.

    Raises:
        ValueError: Both ``default`` and ``default_factory`` are given.

    Example:
        >>> @pytree.dataclass
        ... class Layer:
        ...     w: float
        ...     activation: str = pytree.field(static=True, default="relu")
        >>> pytree.tree_structure(Layer(1.0))
        TreeSpec(Layer(w=*, activation='relu'))

    See Also:
        :func:`dataclass` reads the mark, and :func:`register_constant` makes a whole class static.
    """
    options: dict[str, Any] = {"init": init, "repr": repr, "hash": hash, "compare": compare}
    options |= {"default": default, "default_factory": default_factory, "kw_only": kw_only}
    options["metadata"] = {**(metadata or {}), "static": True} if static else metadata
    if doc is not None:
        options["doc"] = doc
    return dataclasses.field(**options)


class ClassOptions(TypedDict, total=False):
    """The keywords of a class decorator, for type checkers."""

    serialized_type_name: str | None
    to_dumpable_context: ToDumpableContextFn | None
    from_dumpable_context: FromDumpableContextFn | None
    pretty_fn: PrettyFn | None


class _DataclassOptions(ClassOptions, total=False):
    init: bool
    repr: bool
    eq: bool
    order: bool
    unsafe_hash: bool
    frozen: bool
    match_args: bool
    kw_only: bool
    slots: bool
    weakref_slot: bool


@overload
def dataclass(cls: type[T], /, **options: Unpack[_DataclassOptions]) -> type[T]: ...
@overload
def dataclass(
    cls: None = None, /, **options: Unpack[_DataclassOptions]
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field, dataclasses.field))
def dataclass(
    cls: Any = None,
    /,
    *,
    init: bool = True,
    repr: bool = True,
    eq: bool = True,
    order: bool = False,
    unsafe_hash: bool = False,
    frozen: bool = False,
    match_args: bool = True,
    kw_only: bool = False,
    slots: bool = False,
    weakref_slot: bool = False,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    pretty_fn: PrettyFn | None = None,
) -> Any:
    """Decorate a class to make it a standard dataclass and a container.

    Each field is a child, ``None`` included, unless :func:`field` marks it static. An instance is
    rebuilt by setting its fields, so ``__post_init__`` never runs twice and ``init=False`` fields
    survive. An attribute that is not a field is a child if it holds arrays, and is otherwise
    copied from a map's first tree. Decorate each subclass too.

    Args:
        cls: The class. Leave it out to pass options.
        init: Write ``__init__``. This and the next nine are those of ``dataclasses.dataclass``.
        repr: Write ``__repr__``.
        eq: Write ``__eq__``.
        order: Write ``__lt__`` and the other comparisons.
        unsafe_hash: Write ``__hash__`` even if instances can change.
        frozen: Refuse assignment to fields.
        match_args: Let ``match`` statements take the fields by position.
        kw_only: Make every field keyword-only.
        slots: Keep the fields in slots. The result is then a new class.
        weakref_slot: Add a slot for weak references.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        to_dumpable_context: Turns a context that cannot be stored into plain data.
        from_dumpable_context: The inverse of ``to_dumpable_context``.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        The dataclass, or a decorator if ``cls`` was left out.

    Raises:
        TypeError: ``cls`` is not a class, or cannot be a dataclass.
        ValueError: Only one context hook is given.

    Example:
        >>> @pytree.dataclass(frozen=True)
        ... class Linear:
        ...     w: float
        ...     b: float
        >>> pytree.tree_map(lambda x: 2 * x, Linear(1.0, 0.5))
        Linear(w=2.0, b=1.0)

    See Also:
        :func:`register_dataclass` follows torch's rules, and :func:`register_container` is for a
        class that you do not own.
    """
    standard = {"init": init, "repr": repr, "eq": eq, "order": order, "unsafe_hash": unsafe_hash}
    standard |= {"frozen": frozen, "match_args": match_args, "kw_only": kw_only, "slots": slots}
    standard["weakref_slot"] = weakref_slot
    defaults = dataclasses.dataclass.__kwdefaults__ or {}
    changed = {name: value for name, value in standard.items() if value != defaults[name]}
    given = Options(serialized_type_name, to_dumpable_context, from_dumpable_context, pretty_fn)

    def decorate(cls: type) -> type:
        registry.check_options(cls, None)
        if "__dataclass_fields__" not in vars(cls):
            cls = dataclasses.dataclass(cls, **standard)
        elif changed:
            cls = _decorate_again(cls, changed)
        # A PyTreeNode subclass is registered already, with the options of its class statement.
        pairs = zip(given, vars(cls).get("_pytree_options", given), strict=True)
        options = Options._make([old if new is None else new for new, old in pairs])
        names = [field.name for field in dataclasses.fields(cls)]
        nodedef = FieldsDef(cls, names, False, checked_options(cls, options))
        registry.register(cls, nodedef, replace=True)
        return cls

    return decorate if cls is None else decorate(cls)


def _decorate_again(cls: Any, changed: dict[str, bool]) -> Any:
    """Give a dataclass more options. `dataclasses` alone would lose its fields' marks."""
    before = cls.__dataclass_params__
    options = {name: getattr(before, name) for name in type(before).__slots__} | changed
    slots = {n: x for n, x in vars(cls).items() if type(x) is types.MemberDescriptorType}
    options["slots"] = options.get("slots", False) and not slots
    options["weakref_slot"] = options.get("weakref_slot", False) and not slots
    for name, member in list(vars(cls).items()):
        is_implied = name == "__match_args__" or (name == "__hash__" and member is None)
        if is_implied or (name.startswith("__") and is_generated(member)):
            delattr(cls, name)
    for name in inspect.get_annotations(cls):
        if name in cls.__dataclass_fields__:
            declared = copy.copy(cls.__dataclass_fields__[name])
            if declared.kw_only is False:  # so that the class's option decides
                declared.kw_only = dataclasses.MISSING
            setattr(cls, name, declared)
    cls = dataclasses.dataclass(cls, **options)
    for name, slot in slots.items():
        setattr(cls, name, slot)
    return cls
