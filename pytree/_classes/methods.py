"""Registering a class that has JAX's methods for taking itself apart."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, overload

from .._core import registry
from .._core.children import checked_pair
from .._core.errors import located
from .functions import OPTIONS, define

C = TypeVar("C", bound=type)

_FIX = """
    def tree_flatten(self):
        return (self.a, self.b), None  # children, static data

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(*children)"""


def _lacks(cls: type, method: str) -> str:
    return f"{cls.__name__} has no {method} method. A node class needs these two:\n{_FIX}"


def _has(cls: type, method: str) -> bool:
    """Whether a class has the method from somewhere other than PyTreeNode."""
    owner = next((base for base in cls.__mro__ if method in vars(base)), PyTreeNode)
    return owner is not PyTreeNode


def _register(cls: Any, options: dict[str, Any], *, may_be_abstract: bool = False) -> None:
    registry.check_options(cls, None)
    keyed = _has(cls, "tree_flatten_with_keys")
    flattens, unflattens = _has(cls, "tree_flatten"), _has(cls, "tree_unflatten")
    if not ((flattens or keyed) and unflattens) and (
        flattens or keyed or unflattens or not may_be_abstract
    ):
        raise TypeError(_lacks(cls, "tree_unflatten" if flattens or keyed else "tree_flatten"))

    def flatten(obj: Any) -> Any:
        if flattens or not keyed:
            return obj.tree_flatten()
        pairs, aux = checked_pair(cls, obj.tree_flatten_with_keys())
        return [child for _, child in pairs], aux

    def unflatten(children: Iterable[Any], aux: Any) -> Any:
        return cls.tree_unflatten(aux, tuple(children))

    with_keys = cls.tree_flatten_with_keys if keyed else None
    registry.register(cls, define(cls, flatten, unflatten, with_keys, **options))


@overload
def register_pytree_node_class(cls: C, /, **options: Any) -> C: ...
@overload
def register_pytree_node_class(cls: None = None, /, **options: Any) -> Callable[[C], C]: ...
def register_pytree_node_class(cls: Any = None, /, **options: Any) -> Any:
    """Decorate a class that has ``tree_flatten`` and ``tree_unflatten`` to make it a container.

    The methods are JAX's, so a class written for JAX's decorator works unchanged. See
    :class:`PyTreeNode` for them and for the two optional ones.

    Args:
        cls: The class. Leave it out to pass options.
        **options: The name, context hooks and ``pretty_fn`` of :func:`register_pytree_node`.

    Raises:
        TypeError: A method is missing. The message shows what to write.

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
    """
    if cls is None:
        return lambda cls: register_pytree_node_class(cls, **options)
    _register(cls, options)
    return cls


class PyTreeNode:
    """A base class whose every subclass is a container. It has no metaclass.

    A subclass defines the two methods below, or neither if it is only a base for others. It may
    add ``tree_flatten_with_keys(self)``, which returns ``([(key, child), ...], aux)``, and
    ``tree_pretty(self)``, which acts as ``pretty_fn``. Keywords in the class statement are the
    options of :func:`register_pytree_node_class`.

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
    """

    __slots__ = ()

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Register the subclass."""
        options = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        super().__init_subclass__(**keywords)
        # @dataclass(slots=True) makes the class again from its attributes, with neither the
        # keywords nor the qualified name, so they travel in an attribute.
        options.setdefault("serialized_type_name", registry.default_name(cls))
        options = vars(cls).get("_pytree_options", options)
        cls._pytree_options = options  # type: ignore[attr-defined]
        _register(cls, options, may_be_abstract=True)

    def tree_flatten(self) -> tuple[Iterable[Any], Any]:
        """Return ``(children, aux)``, where ``aux`` is the static data needed to rebuild."""
        raise located(_lacks(type(self), "tree_flatten"))

    @classmethod
    def tree_unflatten(cls, aux: Any, children: Any) -> Self:
        """Return an instance for the static data and a tuple of children."""
        raise located(_lacks(cls, "tree_unflatten"))
