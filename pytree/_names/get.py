"""Reading one place of a tree."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._core.engine.children import expand, flatten_one_level, split
from .._core.engine.errors import add_path
from .._core.keys import NOT_A_KEY, KeyPath, MappingKey, SequenceKey, from_foreign_key, label
from .._core.nodes import BUILTINS, PyTree
from .._core.objects import describe
from .._core.registry import lookup
from .places import Finder, Group


def key_get(obj: Any, kp: KeyPath | str) -> Any:
    """Return what stands at a place in a tree.

    Args:
        obj: The tree.
        kp: A key path, a dotted name, or the text that :func:`keystr` and the errors print.

    Returns:
        The leaf or subtree. For the first parts of the keys of a flat ``state_dict``, it is a new
        dict of those entries, under the rest of their keys.

    Raises:
        KeyError: The tree has nothing under a name. The message offers near matches. A key path
            raises what the container raises, with the path so far as a note.
        ValueError: A name fits two places.

    Example:
        >>> tree = {"a": [7, 8], "model": {"fc.weight": 1, "fc.bias": 2}}
        >>> pytree.key_get(tree, (pytree.MappingKey("a"), pytree.SequenceKey(1)))
        8
        >>> pytree.key_get(tree, "a.1"), pytree.key_get(tree, "['a'][1]")
        (8, 8)
        >>> pytree.key_get(tree, "model.fc")
        {'weight': 1, 'bias': 2}

    See Also:
        :func:`tree_update` replaces what stands there, and :func:`load` takes the same as ``at``.
    """
    if isinstance(kp, str):
        return _find(obj, kp)
    root, kp = obj, tuple(kp)
    path = []
    for key in kp:
        path.append(key)
        try:
            obj = _child(obj, from_foreign_key(key))
        except Exception as error:
            stem = f"{label(key)}." if isinstance(obj, Mapping) and len(path) == len(kp) else ""
            if stem and any(isinstance(own, str) and own.startswith(stem) for own in obj):
                return _find(root, kp)
            add_path(error, path, "fetching the value")
            raise
    return obj


def _branches(obj: Any) -> tuple[Sequence[Any], Sequence[Any]] | None:
    level = expand(obj)
    return level and (level.keys, level.children)


def _find(tree: PyTree, name: Any) -> Any:
    found = Finder(tree, _branches).find(name)
    return dict(found) if type(found) is Group else found


def _child(obj: Any, key: Any) -> Any:
    nodedef = lookup(type(obj))
    if nodedef is None or nodedef.type in BUILTINS or nodedef.fields is not None:
        return _get(obj, key)
    # A registered class may index by something else (a batch by sample, say), or not at all.
    if nodedef.flatten_with_keys is None:
        return split(obj, nodedef)[1][key.idx] if isinstance(key, SequenceKey) else _get(obj, key)
    if isinstance(obj, Mapping) and isinstance(key, MappingKey):
        return _get(obj, key)
    _, keys, children = flatten_one_level(obj, nodedef)
    for other, child in zip(keys, children, strict=True):
        if other == key:
            return child
    return _get(obj, key)


def _get(obj: Any, key: Any) -> Any:
    if not hasattr(key, "get"):
        raise AttributeError(NOT_A_KEY.format(describe(key)))  # torch's class
    return key.get(obj)
