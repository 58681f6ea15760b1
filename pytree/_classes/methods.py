"""Registering a class that has JAX's methods for taking itself apart."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, Unpack, overload

from .._core import registry
from .._core.engine.children import checked_pair
from .._core.nodes import (
    FromDumpableContextFn,
    Options,
    PrettyFn,
    ToDumpableContextFn,
    default_name,
)
from .._core.registry import define
from .._text import error_needing_path, name_of
from .dataclasses import ClassOptions

C = TypeVar("C", bound=type)

_FIX = """
    def tree_flatten(self):
        return (self.a, self.b), None  # children, static data

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children)"""


def _lacks(cls: type, method: str) -> str:
    return f"{name_of(cls)} has no {method} method. A node class needs these two:\n{_FIX}"


def _has(cls: type, method: str) -> bool:
    """Whether a class has the method from somewhere other than PyTreeNode."""
    owner = next((base for base in cls.__mro__ if method in vars(base)), PyTreeNode)
    return owner is not PyTreeNode


def _register(cls: Any, options: Options, *, may_be_abstract: bool = False) -> Any:
    registry.check_options(cls, None)
    keyed = _has(cls, "tree_flatten_with_keys")
    flattens, unflattens = _has(cls, "tree_flatten"), _has(cls, "tree_unflatten")
    if (flattens or keyed) != unflattens or not (unflattens or may_be_abstract):
        raise TypeError(_lacks(cls, "tree_unflatten" if flattens or keyed else "tree_flatten"))

    def flatten(obj: Any) -> Any:
        if flattens or not keyed:
            return obj.tree_flatten()
        pairs, aux = checked_pair(cls, obj.tree_flatten_with_keys())
        return [child for _, child in pairs], aux

    def unflatten(children: Iterable[Any], aux: Any) -> Any:
        return cls.tree_unflatten(aux, tuple(children))

    with_keys = cls.tree_flatten_with_keys if keyed else None
    registry.register(cls, define(cls, flatten, unflatten, options, with_keys))
    return cls


@overload
def register_pytree_node_class(cls: C, /, **options: Unpack[ClassOptions]) -> C: ...
@overload
def register_pytree_node_class(
    cls: None = None, /, **options: Unpack[ClassOptions]
) -> Callable[[C], C]: ...
def register_pytree_node_class(
    cls: Any = None,
    /,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    pretty_fn: PrettyFn | None = None,
) -> Any:
    """Decorate a class that has ``tree_flatten`` and ``tree_unflatten`` to make it a container.

    The methods are JAX's, so a class written for JAX's decorator works unchanged. See
    :class:`PyTreeNode` for them and for the two optional ones.

    Args:
        cls: The class. Leave it out to pass options.
        serialized_type_name: The class's name in saved files, ``module.qualname`` by default.
        to_dumpable_context: Turns a context that cannot be stored into plain data.
        from_dumpable_context: The inverse of ``to_dumpable_context``.
        pretty_fn: How an instance prints, as for :func:`register_pytree_node`.

    Returns:
        ``cls``, or a decorator if it was left out.

    Raises:
        TypeError: A method is missing. The message shows what to write.
        ValueError: The class is already registered, or only one context hook is given.

    Example:
        >>> @pytree.register_pytree_node_class
        ... class Interval:
        ...     def __init__(self, low, high):
        ...         self.low, self.high = low, high
        ...     def tree_flatten(self):
        ...         return (self.low, self.high), None
        ...     @classmethod
        ...     def tree_unflatten(cls, aux, children):
        ...         return cls(*children)
        >>> pytree.tree_leaves(Interval(0, 1))
        [0, 1]

    See Also:
        :class:`PyTreeNode` does the same for every subclass.
    """
    options = Options(serialized_type_name, to_dumpable_context, from_dumpable_context, pretty_fn)
    return functools.partial(_register, options=options) if cls is None else _register(cls, options)


class PyTreeNode:
    """A base class whose every subclass is a container. It has no metaclass.

    A subclass defines the two methods below, or neither if it is only a base for others. It may
    add ``tree_flatten_with_keys(self)``, which returns ``([(key, child), ...], aux)``, and
    ``tree_pretty(self)``, which acts as ``pretty_fn``. Keywords in the class statement are the
    options of :func:`register_pytree_node_class`.

    Raises:
        TypeError: A subclass defines only one of the two methods.

    Example:
        >>> class Moments(pytree.PyTreeNode):
        ...     def __init__(self, mean):
        ...         self.mean = mean
        ...     def tree_flatten(self):
        ...         return (self.mean,), None
        ...     @classmethod
        ...     def tree_unflatten(cls, aux, children):
        ...         return cls(*children)
        >>> pytree.tree_map(abs, Moments(-2)).mean
        2

    See Also:
        :func:`dataclass` needs no methods.
    """

    __slots__ = ()

    def __init_subclass__(
        cls,
        *,
        serialized_type_name: str | None = None,
        to_dumpable_context: ToDumpableContextFn | None = None,
        from_dumpable_context: FromDumpableContextFn | None = None,
        pretty_fn: PrettyFn | None = None,
        **keywords: Any,
    ) -> None:
        """Register the subclass. Other keywords are for its other bases."""
        super().__init_subclass__(**keywords)
        # @dataclass(slots=True) makes the class again from its attributes, with neither the
        # keywords nor the qualified name, so they travel in an attribute.
        name = default_name(cls) if serialized_type_name is None else serialized_type_name
        options = Options(name, to_dumpable_context, from_dumpable_context, pretty_fn)
        options = vars(cls).get("_pytree_options", options)
        cls._pytree_options = options  # type: ignore[attr-defined]
        _register(cls, options, may_be_abstract=True)

    def tree_flatten(self) -> tuple[Iterable[Any], Any]:
        """Take an instance apart. A subclass defines this.

        Returns:
            ``(children, aux)``, where ``aux`` is the static data needed to rebuild. It is
            compared with ``==``.

        Raises:
            TypeError: The subclass does not define it.

        Example:
            >>> Moments(3).tree_flatten()
            ((3,), None)

        See Also:
            :meth:`tree_unflatten` is the inverse.
        """
        raise error_needing_path(_lacks(type(self), "tree_flatten"))

    @classmethod
    def tree_unflatten(cls, aux: Any, children: Any) -> Self:
        """Build an instance. A subclass defines this.

        Args:
            aux: The static data from :meth:`tree_flatten`.
            children: A tuple of children, which need not be of the types that it gave.

        Returns:
            A new instance.

        Raises:
            TypeError: The subclass does not define it.

        Example:
            >>> Moments.tree_unflatten(None, (3,)).mean
            3

        See Also:
            :meth:`tree_flatten` is the inverse.
        """
        raise error_needing_path(_lacks(cls, "tree_unflatten"))
