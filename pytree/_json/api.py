"""Specs as text. The code is imported on first use, to keep `import pytree` quick."""

from .._core.spec import TreeSpec


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """Return a spec as JSON text, which :func:`treespec_loads` reads.

    Wherever torch can dump and load the same spec, the text is exactly torch's.

    Args:
        treespec: One of this package's specs, or one of torch's.
        protocol: The format's version. There is only 1.

    Returns:
        One line of JSON.

    Raises:
        TypeError: A key, context or class could not be loaded again. The message has the path.
        ValueError: The spec is too deep for JSON, or the protocol is unknown.

    Warns:
        UserWarning: Some attributes that are not children could not be stored.

    Example:
        >>> pytree.treespec_dumps(pytree.tree_structure([]))
        '[1, {"type": "builtins.list", "context": "null", "children_spec": []}]'

    See Also:
        :func:`treespec_loads` is the inverse, and :func:`save` stores the leaves too.
    """
    from .specs import dumps

    return dumps(treespec, protocol)


def treespec_loads(serialized: str | bytes) -> TreeSpec:
    """Return the spec that :func:`treespec_dumps`, or torch's, wrote as text.

    It never imports or calls what the text names. Classes must be registered already; namedtuples
    and enums may also come from modules that are already imported.

    Args:
        serialized: The text, or its UTF-8 bytes.

    Returns:
        A spec equal to the one that was dumped.

    Raises:
        ValueError: The text is damaged, or names a type that is not registered.
        TypeError: The argument is not text.

    Example:
        >>> text = pytree.treespec_dumps(pytree.tree_structure({(0, 1): 1, None: [2]}))
        >>> pytree.treespec_loads(text)
        TreeSpec({(0, 1): *, None: [*]})

    See Also:
        :func:`treespec_dumps` is the inverse.
    """
    from .specs import loads

    return loads(serialized)
