"""Reading one place of a tree."""

from collections import UserList, deque
from collections.abc import Mapping
from itertools import combinations
from typing import Any

from .._core.classify import jax_knows
from .._core.describe import describe
from .._core.engine.errors import add_path
from .._core.keys import NOT_A_KEY, GetAttrKey, KeyPath, MappingKey, SequenceKey, from_foreign_key
from .._core.nodes import BUILTINS, IsLeaf, NodeDef
from .._core.registry import NODES, lookup
from .._objects.level import one_level
from .places import Branches, Finder, Place, nodes_at

_LARGE = 32  # children of a container, or parts of a name


def key_get(obj: Any, kp: KeyPath | str) -> Any:
    """Return what stands at a place in a tree.

    Any mapping, sequence or record is opened, registered or not, and so are JAX's containers.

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
    if type(kp) is not tuple:
        return _by_name(obj, kp) if isinstance(kp, str) else key_get(obj, tuple(kp))
    depth = 0
    key: Any
    for key in kp:
        depth += 1
        kind = type(key)
        try:  # each key's `get` is written out, as a call would double the time
            if kind is MappingKey:
                obj = obj[key.key]
                continue
            if kind is SequenceKey and (type(obj) is list or type(obj) in BUILTINS):
                obj = obj[key.idx]
                continue
            if kind is GetAttrKey and (type(obj) in NODES or isinstance(obj, tuple)):
                obj = getattr(obj, key.name)
                continue
            # A class's own [0] may give a sample in place of a child. JAX's keys are only labels.
            if type(obj) in BUILTINS or not (hasattr(key, "idx") or jax_knows(type(obj))):
                obj = key.get(obj)
                continue
        except Exception:
            pass  # `_child` finds another way, or raises the error again
        try:
            obj = _child(obj, from_foreign_key(key), is_last=depth == len(kp))
        except Exception as error:
            add_path(error, kp[:depth], "fetching the value")
            raise
    return obj


def branches(obj: Any, is_leaf: IsLeaf = None) -> Branches | None:
    """What a `Finder` needs of a live object."""
    level = one_level(obj, is_leaf)
    return None if level is None else (level.keys, level.children)


def _is_indexed_by_key(obj: Any) -> bool:
    """Whether `obj[...]` gives an object's children, and no flatten function says otherwise."""
    cls = type(obj)
    if not isinstance(obj, (list, tuple, deque, UserList, Mapping)):
        return False
    return cls in BUILTINS or not (type(lookup(cls)) is NodeDef or jax_knows(cls))


def _child(obj: Any, key: Any, is_last: bool) -> Any:
    """One step of a key path, where the key's own `get` fails or may fetch something else."""
    level = None if _is_indexed_by_key(obj) else one_level(obj)
    for own, child in zip(level.keys, level.children, strict=True) if level else ():
        if own == key:  # torch.compile cannot trace `index` over keys
            return child
    if level is not None and isinstance(key, SequenceKey) and SequenceKey(0) in level.keys:
        return level.children[key.idx]  # counted from the end, or an IndexError
    if not hasattr(key, "get"):
        raise AttributeError(NOT_A_KEY.format(describe(key)))  # the class that torch raises
    if is_last and isinstance(key, MappingKey) and isinstance(obj, Mapping) and key.key not in obj:
        found = Finder(obj, branches).search([key])
        return nodes_at(found, dict) if found else key.get(obj)
    return key.get(obj)


def _named_branches(obj: Any, name: str, with_groups: bool) -> Branches | None:
    """`branches`, but a large container is not listed. It is asked for the parts of a name."""
    if not _is_indexed_by_key(obj) or len(obj) <= _LARGE or name.count(".") > _LARGE:
        return branches(obj)
    parts = name.split(".")
    texts = {".".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2)}
    texts |= {text.partition("]")[0].strip("'") for text in name.split("[")}  # as keystr has them
    numbers = {int(text) for text in texts if text.isdecimal() and len(text) < 20}
    if isinstance(obj, Mapping):
        keys = [key for key in (*sorted(texts), *numbers) if key in obj]
        if with_groups:
            starts = tuple([".".join(parts[start:]) + "." for start in range(len(parts))])
            group = [key for key in obj if isinstance(key, str) and key.startswith(starts)]
            keys = list(dict.fromkeys(group + keys))
        return [MappingKey(key) for key in keys], [obj[key] for key in keys]
    positions = [number for number in numbers if number < len(obj)]
    return [SequenceKey(number) for number in positions], [obj[number] for number in positions]


def _by_name(tree: Any, name: str) -> Any:
    # A loop of calls stays linear, as keys are listed only for a group, a rare key or an error.
    found = Finder(tree, lambda obj: _named_branches(obj, name, with_groups=False)).search(name)
    if not isinstance(found, Place):
        found = Finder(tree, lambda obj: _named_branches(obj, name, with_groups=True)).search(name)
    return nodes_at(found or Finder(tree, branches).locate(name), dict)
