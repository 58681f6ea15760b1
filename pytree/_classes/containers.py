"""Registering a class by looking at what its instances hold."""

from typing import TypeVar

from .._core import registry
from .._core.instances import is_reachable
from .._core.nodes import Options, PrettyFn
from .._objects.containers import ContainerDef, unreachable

C = TypeVar("C", bound=type)


def register_container(
    cls: C, *, serialized_type_name: str | None = None, pretty_fn: PrettyFn | None = None
) -> C:
    """Make a class that you do not own a container, in one line.

    A mapping, or a subclass of a list or tuple, has its items as children, and then any attributes
    that hold arrays. A map copies the other attributes from its first tree, and they do not make
    two specs unequal. Any other object has its attributes as children, be it a dataclass, an attrs
    class, a pydantic model, a ``Namespace`` or a plain object. Beside arrays, an attribute that is
    a dtype, a device or a class is copied too, and is no child.

    Rebuilding keeps the class, and runs no constructor or validator. Cached properties are
    computed anew, and bound methods are bound to the copy. If another attribute leads back to the
    original, as a closure over ``self`` does, rebuilding raises a ``TypeError`` that names it.

    Two instances are matched by key, in any order. Subclasses stay leaves. A second call for the
    same class replaces the first.

    Args:
        cls: The class.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        ``cls``, so that this works as a decorator.

    Raises:
        TypeError: ``cls`` is not a class, or keeps its state where Python cannot reach it.
        ValueError: The class was already registered in another way.

    Example:
        >>> @pytree.register_container
        ... class Batch(collections.UserDict):
        ...     pass
        >>> batch = Batch(ids=1, mask=2)
        >>> batch.source = "wiki"
        >>> doubled = pytree.tree_map(lambda x: 2 * x, batch)
        >>> type(doubled).__name__, doubled, doubled.source
        ('Batch', {'ids': 2, 'mask': 4}, 'wiki')

    See Also:
        :func:`tree_summary` finds the classes that need this, and :func:`register_pytree_node`
        lets you choose the children.
    """
    options = registry.checked_options(cls, Options(serialized_type_name, pretty=pretty_fn))
    nodedef = registry.unless_namedtuple(ContainerDef(cls, options))
    if isinstance(nodedef, ContainerDef) and not is_reachable(cls):
        raise TypeError(unreachable(cls))
    is_second_call = type(registry.NODES.get(cls)) is type(nodedef)
    registry.register(cls, nodedef, replace=is_second_call)
    return cls
