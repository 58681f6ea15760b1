"""The one registry. Lookups take no lock and fill no cache, so torch.compile can trace them."""

import enum
import sys
import threading
import warnings
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from .._text import name_of
from .describe import describe
from .nodes import (
    BUILTINS,
    NAMEDTUPLE,
    ConstantDef,
    Context,
    FlattenFn,
    FlattenWithKeysFn,
    FromDumpableContextFn,
    NamedTupleDef,
    Node,
    NodeDef,
    Options,
    PrettyFn,
    ToDumpableContextFn,
    UnflattenFn,
    default_name,
)
from .tuples import is_namedtuple_class


class LeafDef(NamedTuple):
    """How an opaque leaf prints and is saved."""

    name: str
    pretty: PrettyFn | None
    to_tree: Callable[[Any], Any] | None
    from_tree: Callable[[Any], Any] | None


class Source(NamedTuple):
    """Another library's registry, read live. The C engine reads the first two fields."""

    module: str  # looked up in sys.modules, never imported
    table: str  # the module's attribute that answers `cls in table`
    adapt: Callable[[type], NodeDef]  # for a class in the table
    named: Callable[[str], type | None]  # a serialized name -> its class


SOURCES: list[Source] = []
# Called with (cls, nodedef) at each registration, and with (cls, None) to undo one.
LISTENERS: list[Callable[[type, NodeDef | None], None]] = []

NODES: dict[Any, NodeDef] = dict(BUILTINS)
LEAVES: dict[type, LeafDef] = {}
# The classes under each serialized name. The last is the newest, and it owns the name.
NAMES: dict[str, list[Any]] = {nodedef.name: [kind] for kind, nodedef in BUILTINS.items()}
LOCK = threading.RLock()
_UNKNOWN = NodeDef(object, lambda obj: ([], None), lambda children, context: None)


def lookup(cls: Any) -> NodeDef | None:
    """How to take an instance of `cls` apart, or None if it is a leaf."""
    nodedef = NODES.get(cls)
    if nodedef is not None:
        return nodedef
    if issubclass(cls, tuple) and is_namedtuple_class(cls):
        return NAMEDTUPLE
    return foreign(cls)


def foreign(cls: Any) -> NodeDef | None:
    """What another library's registry says of `cls`."""
    for source in SOURCES:
        if cls in getattr(sys.modules.get(source.module), source.table, ()):
            return source.adapt(cls)
    return None


def require(cls: Any) -> NodeDef:
    """`lookup` for a type that a spec names."""
    nodedef = lookup(cls)
    if nodedef is None:
        raise KeyError(f"{default_name(cls)} is in the spec but is not a registered node type.")
    return nodedef


def definition_of(node: Node) -> NodeDef:
    """The definition of a node's type. One that is no longer registered has an opaque context."""
    kind, _, _ = node
    return lookup(kind) or _UNKNOWN


def spec_keys(node: Node) -> Sequence[Any]:
    """The keys of a node's children, as far as a spec tells them."""
    return definition_of(node).keys(node)


def spec_context(node: Node) -> Context:
    """A node's context as users see it."""
    _, _, context = node
    return definition_of(node).public_context(context)


def check_options(cls: Any, name: Any, **functions: Any) -> str:
    """Refuse what cannot be registered, and return the serialized name."""
    if not isinstance(cls, type):
        raise TypeError(f"Only a class can be registered, not {describe(cls)}.")
    if cls in BUILTINS:
        raise ValueError(f"{name_of(cls)} is already registered: it is a built-in node type.")
    for option, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{option} for {name_of(cls)} must be callable.")
    if name is None:
        return default_name(cls)
    if not isinstance(name, str):
        raise TypeError(f"serialized_type_name for {name_of(cls)} must be a str.")
    if any(name == builtin.name for builtin in BUILTINS.values()):
        raise ValueError(f"The serialized name {name!r} belongs to a built-in node type.")
    return name


def register(cls: type, definition: NodeDef | LeafDef, *, replace: bool = False) -> None:
    """Record a class here and in every shared registry, or nowhere."""
    with LOCK:
        if cls in NODES and not replace:
            raise ValueError(
                f"{name_of(cls)} is already registered as a pytree node. "
                f"Call unregister_pytree_node({name_of(cls)}) first to change that."
            )
        previous = NODES.get(cls) or LEAVES.get(cls)
        try:
            _set(cls, definition)
        except BaseException:
            _set(cls, previous)
            raise


def _set(cls: type, definition: NodeDef | LeafDef | None) -> None:
    previous = NODES.get(cls) or LEAVES.get(cls)
    if previous is not None:
        NAMES[previous.name].remove(cls)
        if not NAMES[previous.name]:
            del NAMES[previous.name]
    LEAVES.pop(cls, None)
    if isinstance(definition, NodeDef):
        NODES[cls] = definition  # in one step, so other threads never see a replaced node as a leaf
    else:
        NODES.pop(cls, None)
    if isinstance(definition, LeafDef):
        LEAVES[cls] = definition
    if definition is not None:
        NAMES.setdefault(definition.name, []).append(cls)
    for listener in LISTENERS:
        listener(cls, NODES.get(cls))


def own_nodes() -> list[tuple[type, NodeDef]]:
    """The node classes that users have registered here."""
    return [(cls, nodedef) for cls, nodedef in list(NODES.items()) if cls not in BUILTINS]


def is_registered(cls: type) -> bool:
    """Return whether instances of ``cls`` are containers rather than leaves.

    That covers the built-in containers, namedtuples, classes registered here, and the types that
    torch (or JAX, after :func:`share_with`) knows.

    Args:
        cls: The exact class. A registered base does not count.

    Returns:
        True if a map would open an instance.

    Raises:
        TypeError: ``cls`` is not a class.

    Example:
        >>> pytree.is_registered(dict), pytree.is_registered(set)
        (True, False)

    See Also:
        :func:`tree_is_leaf` asks it of a value, and :func:`register_container` makes it true.
    """
    if not isinstance(cls, type) and cls is not namedtuple:
        raise TypeError(f"is_registered takes a class, not {describe(cls)}.")
    return lookup(cls) is not None


def unregister_pytree_node(cls: type) -> None:
    """Undo the registration of ``cls``, so that its instances are plain leaves again.

    The class also leaves torch's registry, if this package put it there. JAX cannot forget a
    class, so one that was shared stays a node in JAX. This undoes :func:`register_leaf` too.

    Args:
        cls: A class that was registered through this package, in any way.

    Raises:
        ValueError: ``cls`` is built in, or was not registered through this package.

    Example:
        >>> @pytree.dataclass
        ... class Box:
        ...     value: int
        >>> pytree.unregister_pytree_node(Box)
        >>> pytree.tree_leaves(Box(1))
        [Box(value=1)]

    See Also:
        :func:`is_registered` tells whether a class is a container.
    """
    with LOCK:
        if cls in BUILTINS or not (cls in NODES or cls in LEAVES):
            raise ValueError(
                f"Cannot unregister {describe(cls)}: it was not registered through pytree."
            )
        _set(cls, None)


C = TypeVar("C", bound=type)


def checked_options(cls: type, options: Options) -> Options:
    """The options of a registration, checked, and with their defaults filled in."""
    name = check_options(
        cls,
        options.name,
        to_dumpable_context=options.to_dumpable,
        from_dumpable_context=options.from_dumpable,
        pretty_fn=options.pretty,
    )
    if (options.to_dumpable is None) != (options.from_dumpable is None):
        raise ValueError(
            f"Give {name_of(cls)} both to_dumpable_context and from_dumpable_context, or neither."
        )
    pretty = options.pretty or (_call_tree_pretty if hasattr(cls, "tree_pretty") else None)
    return options._replace(name=name, pretty=pretty)


def define(
    cls: type,
    flatten: FlattenFn,
    unflatten: UnflattenFn,
    options: Options,
    flatten_with_keys: FlattenWithKeysFn | None = None,
) -> NodeDef:
    """A checked definition of a class by its functions."""
    check_options(cls, None, flatten_with_keys_fn=flatten_with_keys)
    if not (callable(flatten) and callable(unflatten)):
        raise TypeError(f"flatten_fn and unflatten_fn for {name_of(cls)} must be callable.")
    return NodeDef(cls, flatten, unflatten, checked_options(cls, options), flatten_with_keys)


def _call_tree_pretty(obj: Any) -> Any:
    return obj.tree_pretty()


def unless_namedtuple(nodedef: NodeDef) -> NodeDef:
    """A namedtuple class keeps the rule of all namedtuples, and takes only a name and a hook."""
    if is_namedtuple_class(nodedef.type):
        return NamedTupleDef(Options(nodedef.name, pretty=nodedef.pretty))
    return nodedef


def register_again(cls: type, nodedef: NodeDef) -> None:
    """Register, with a warning if that replaces something: torch's rule for two of the ways."""
    if cls in NODES:
        warnings.warn(f"{name_of(cls)} is already registered; replacing that.", stacklevel=3)
    register(cls, nodedef, replace=True)


def register_pytree_node(
    cls: type[Any],
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    flatten_with_keys_fn: FlattenWithKeysFn | None = None,
    pretty_fn: PrettyFn | None = None,
) -> None:
    """Make a class a container, given functions that take it apart and rebuild it.

    Its subclasses stay leaves. If torch is imported, torch learns the class too. As in torch, a
    namedtuple is always flattened by its fields, and takes only the name and ``pretty_fn``.

    Args:
        cls: The class.
        flatten_fn: Returns ``(children, context)`` for an instance. The context is whatever else
            is needed to rebuild it, and is compared with ``==``.
        unflatten_fn: Returns an instance for ``(children, context)``.
        serialized_type_name: The class's name in dumped specs and saved files. By default it is
            ``module.qualname``. The newest class to ask for a name gets it.
        to_dumpable_context: Turns a context into plain data. You need it only for contexts that
            hold something that cannot be stored, such as a function.
        from_dumpable_context: The inverse of ``to_dumpable_context``.
        flatten_with_keys_fn: Returns ``([(key, child), ...], context)``. Without it, paths name
            children by position.
        pretty_fn: How an instance prints. It returns a string, shown as it is, or a mapping,
            shown as ``ClassName(label=value, ...)``.

    Raises:
        TypeError: ``cls`` is not a class, or a function is not callable.
        ValueError: The class is already registered, or only one context hook is given.

    Example:
        >>> class Scaled:
        ...     def __init__(self, value, unit):
        ...         self.value, self.unit = value, unit
        >>> pytree.register_pytree_node(
        ...     Scaled,
        ...     lambda scaled: ([scaled.value], scaled.unit),
        ...     lambda children, unit: Scaled(*children, unit),
        ... )
        >>> pytree.tree_flatten(Scaled(3, "ms"))
        ([3], TreeSpec(Scaled(*, context='ms')))

    See Also:
        :func:`register_container` needs no functions, and :func:`unregister_pytree_node` undoes
        this.
    """
    options = Options(serialized_type_name, to_dumpable_context, from_dumpable_context, pretty_fn)
    nodedef = define(cls, flatten_fn, unflatten_fn, options, flatten_with_keys_fn)
    register(cls, unless_namedtuple(nodedef))


def register_constant(
    cls: C,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    pretty_fn: PrettyFn | None = None,
) -> C:
    """Make instances of a class part of the structure, so that they give no leaves.

    The instance is its own context. Enums and dataclasses can be saved as they are; other
    classes need the two context hooks.

    Args:
        cls: A class with its own ``__eq__`` and a ``__hash__``, such as a frozen dataclass, or
            an enum.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        to_dumpable_context: Turns a context that cannot be stored into plain data.
        from_dumpable_context: The inverse of ``to_dumpable_context``.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        ``cls``, so that this works as a decorator.

    Raises:
        TypeError: The class cannot be compared by value, or cannot be hashed.
        ValueError: Only one context hook is given.

    Example:
        >>> @pytree.register_constant
        ... @dataclasses.dataclass(frozen=True)
        ... class Config:
        ...     width: int
        >>> pytree.tree_flatten([Config(8), 1])
        ([1], TreeSpec([Config(width=8), *]))

    See Also:
        :func:`field` makes one field static, and :func:`is_constant_class` tells such classes.
    """
    options = Options(serialized_type_name, to_dumpable_context, from_dumpable_context, pretty_fn)
    nodedef = ConstantDef(cls, checked_options(cls, options))
    kind: Any = cls
    by_value = kind.__eq__ is not object.__eq__ or issubclass(cls, enum.Enum)
    if not by_value or kind.__hash__ in (None, object.__hash__):
        raise TypeError(
            f"A constant needs its own __eq__ and __hash__, and {name_of(cls)} lacks "
            f"{'__hash__' if by_value else '__eq__'}. @dataclass(frozen=True) writes both."
        )
    register_again(cls, nodedef)
    return cls


def is_constant_class(cls: type[Any]) -> bool:
    """Return whether a class was registered as a constant, here or in torch.

    Args:
        cls: Any class.

    Returns:
        True if its instances are part of the structure and give no leaves.

    Example:
        >>> pytree.is_constant_class(dict)
        False

    See Also:
        :func:`register_constant` makes it true.
    """
    nodedef = lookup(cls) if isinstance(cls, type) else None
    return nodedef is not None and nodedef.constant


def register_leaf(
    cls: C,
    *,
    pretty_fn: PrettyFn | None = None,
    to_tree: Callable[[Any], Any] | None = None,
    from_tree: Callable[[Any], Any] | None = None,
    serialized_type_name: str | None = None,
) -> C:
    """Say how a leaf of some class prints, and how it is saved. It stays a leaf.

    A second call for the same class replaces the first.

    Args:
        cls: The class. Its subclasses are not covered.
        pretty_fn: As for :func:`register_pytree_node`.
        to_tree: Returns a tree of values that :func:`save` can store. :func:`tree_diff` compares
            two instances by this tree too.
        from_tree: Returns an instance for that tree. :func:`load` calls it.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.

    Returns:
        ``cls``.

    Raises:
        TypeError: ``cls`` is not a class, or a function is not callable.
        ValueError: The class is a container, or only one of the two tree hooks is given.

    Example:
        >>> from fractions import Fraction
        >>> _ = pytree.register_leaf(
        ...     Fraction,
        ...     pretty_fn=str,
        ...     to_tree=Fraction.as_integer_ratio,
        ...     from_tree=lambda pair: Fraction(*pair),
        ... )
        >>> pytree.tree_pprint({"keep": Fraction(2, 3)})
        {'keep': 2/3}

    See Also:
        :func:`register_container` lets maps reach inside instead.
    """
    name = check_options(
        cls, serialized_type_name, pretty_fn=pretty_fn, to_tree=to_tree, from_tree=from_tree
    )
    if (to_tree is None) != (from_tree is None):
        raise ValueError(f"Give {name_of(cls)} both to_tree and from_tree, or neither.")
    if lookup(cls) is not None:
        raise ValueError(f"{name_of(cls)} is a container, so it cannot be registered as a leaf.")
    register(cls, LeafDef(name, pretty_fn, to_tree, from_tree))
    return cls
