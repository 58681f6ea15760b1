"""Telling namedtuples and struct sequences from other tuples."""

from typing import Any, NoReturn, TypeVar

T_co = TypeVar("T_co", covariant=True)

_BASETYPE_FLAG = 1 << 10


class structseq(tuple[T_co, ...]):
    """Stands for any struct sequence type, such as the result of ``torch.sort``, in a spec.

    ``TreeSpec(structseq, cls, children)`` means the same as ``TreeSpec(cls, None, children)``.
    It has no instances and no subclasses.

    Raises:
        NotImplementedError: It is called.

    Example:
        >>> leaf = pytree.treespec_leaf()
        >>> spec = pytree.TreeSpec(pytree.structseq, torch.return_types.sort, [leaf, leaf])
        >>> spec == pytree.tree_structure(torch.sort(torch.ones(2)))
        True

    See Also:
        :func:`is_structseq_class` tells such types.
    """

    __slots__ = ()

    def __new__(cls, sequence: Any, dict: Any = ...) -> "structseq[T_co]":
        raise NotImplementedError("structseq only marks a type; call that type instead.")

    def __init_subclass__(cls) -> NoReturn:
        raise TypeError("structseq only marks a type and cannot be subclassed.")


def is_namedtuple_class(cls: type) -> bool:
    """Return whether ``cls`` is a namedtuple class or a subclass of one.

    Args:
        cls: Any value.

    Returns:
        False for an instance, and for all else that is not such a class.

    Example:
        >>> pytree.is_namedtuple_class(collections.namedtuple("Point", "x y"))
        True

    See Also:
        :func:`is_namedtuple_instance` asks it of an instance, and :func:`is_namedtuple` of either.
    """
    if not (isinstance(cls, type) and issubclass(cls, tuple)):
        return False
    fields = getattr(cls, "_fields", None)
    if not isinstance(fields, tuple):
        return False
    for name in fields:
        if type(name) is not str:
            return False
    return callable(getattr(cls, "_make", None)) and callable(getattr(cls, "_asdict", None))


def is_namedtuple_instance(obj: object) -> bool:
    """Return whether ``obj`` is an instance of a namedtuple class.

    Args:
        obj: Any value.

    Returns:
        False for the class itself, and for a plain tuple.

    Example:
        >>> Point = collections.namedtuple("Point", "x y")
        >>> pytree.is_namedtuple_instance(Point(1, 2)), pytree.is_namedtuple_instance(Point)
        (True, False)

    See Also:
        :func:`is_namedtuple_class` asks it of a class, and :func:`is_namedtuple` of either.
    """
    return is_namedtuple_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    """Return whether ``obj`` is a namedtuple class or an instance of one.

    Args:
        obj: Any value or class.

    Returns:
        What :func:`is_namedtuple_class` says of a class, or of any other value's class.

    Example:
        >>> Point = collections.namedtuple("Point", "x y")
        >>> [pytree.is_namedtuple(x) for x in (Point, Point(1, 2), (1, 2))]
        [True, True, False]

    See Also:
        :func:`is_structseq` tells the other kind of named tuple.
    """
    return is_namedtuple_class(obj) if isinstance(obj, type) else is_namedtuple_instance(obj)


def is_structseq_class(cls: type) -> bool:
    """Return whether ``cls`` is a struct sequence: a named tuple type written in C.

    Such a type is a leaf until it is registered, as those in ``torch.return_types`` are.

    Args:
        cls: Any value.

    Returns:
        False for an instance, and for all else that is not such a class.

    Example:
        >>> import time
        >>> pytree.is_structseq_class(time.struct_time), pytree.is_structseq_class(tuple)
        (True, False)

    See Also:
        :func:`is_structseq_instance` asks it of an instance, and :func:`is_structseq` of either.
    """
    if not isinstance(cls, type) or cls.__bases__ != (tuple,) or cls.__flags__ & _BASETYPE_FLAG:
        return False
    counts = ("n_fields", "n_sequence_fields", "n_unnamed_fields")
    return all(isinstance(getattr(cls, count, None), int) for count in counts)


def is_structseq_instance(obj: object) -> bool:
    """Return whether ``obj`` is an instance of a struct sequence type.

    Args:
        obj: Any value.

    Returns:
        False for the class itself, and for a plain tuple.

    Example:
        >>> import time
        >>> pytree.is_structseq_instance(time.gmtime(0))
        True

    See Also:
        :func:`is_structseq_class` asks it of a class, and :func:`is_structseq` of either.
    """
    return is_structseq_class(type(obj))


def is_structseq(obj: object) -> bool:
    """Return whether ``obj`` is a struct sequence type or an instance of one.

    Args:
        obj: Any value or class.

    Returns:
        What :func:`is_structseq_class` says of a class, or of any other value's class.

    Example:
        >>> import time
        >>> [pytree.is_structseq(x) for x in (time.struct_time, time.gmtime(0), (1, 2))]
        [True, True, False]

    See Also:
        :func:`is_namedtuple` tells the other kind of named tuple.
    """
    return is_structseq_class(obj) if isinstance(obj, type) else is_structseq_instance(obj)
