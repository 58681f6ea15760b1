"""The one registry. Lookups take no lock and fill no cache, so torch.compile can trace them."""

import sys
import threading
from collections import namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple

from .describe import describe
from .nodes import BUILTINS, NAMEDTUPLE, Context, Node, NodeDef, PrettyFn, node_keys, public_context
from .text import name_of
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


def spec_keys(node: Node) -> list[Any]:
    """The keys of a node's children, as far as a spec tells them."""
    kind, _, _ = node
    return node_keys(node, lookup(kind))


def spec_context(node: Node) -> Context:
    """A node's context as users see it."""
    kind, _, context = node
    return public_context(kind, context, lookup(kind))


def default_name(cls: type) -> str:
    """The serialized name of a class that was given none."""
    return f"{cls.__module__}.{cls.__qualname__}"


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
