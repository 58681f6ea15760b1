"""Reading one place of a tree."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from .._core.carried import ContainerDef
from .._core.engine.children import expand, flatten_one_level
from .._core.engine.compiling import tracing
from .._core.engine.errors import add_path
from .._core.keys import NOT_A_KEY, KeyPath, MappingKey, SequenceKey, from_foreign_key, label
from .._core.nodes import DequeDef, DictDef, KeepsAttributes, PyTree, SequenceDef
from .._core.objects import describe
from .._core.registry import lookup
from .places import NOTHING, Finder, Group

_LARGE = 32  # children
_INDEXED_BY_KEY = (SequenceDef, DequeDef, KeepsAttributes)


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


def _likely_children(obj: Any, rest: str, simple: bool) -> tuple[list[Any], list[Any]]:
    """The children of a mapping or a list that the rest of a name can mean by a str or an int."""
    if simple:
        texts = [rest[: end.start()] for end in islice(re.finditer(r"\.|$", rest), len(obj))]
    else:
        texts = re.findall(r"^\['?([^']*?)'?\]", rest)
    numbers = [int(text) for text in texts if re.fullmatch(r"\d{1,18}", text)]
    if not isinstance(obj, Mapping):
        numbers = [number for number in numbers if number < len(obj)]
        return [SequenceKey(number) for number in numbers], [obj[number] for number in numbers]
    keys = [key for key in (*texts, *numbers) if key in obj]
    if texts and not keys:
        stem = texts[-1] + "."
        keys = [key for key in obj if type(key) is str and key.startswith(stem)]
    return [MappingKey(key) for key in keys], [obj[key] for key in keys]


def _find_quickly(tree: PyTree, name: str) -> Any:
    """`_find` without listing any large container, so that a loop of calls stays linear."""
    simple = not name.startswith(("[", "."))

    def branches(node: tuple[Any, int]) -> tuple[Sequence[Any], Sequence[Any]] | None:
        obj, start = node  # where this object's part of the name begins
        nodedef = lookup(type(obj))
        if nodedef is None:
            return None
        is_mapping = isinstance(obj, Mapping) and isinstance(nodedef, (DictDef, ContainerDef))
        if (is_mapping or isinstance(nodedef, SequenceDef)) and len(obj) > _LARGE:
            keys, children = _likely_children(obj, name[start:], simple)
        else:
            _, keys, children = flatten_one_level(obj, nodedef)  # type: ignore[assignment]
        ends = [start + (len(label(key)) + 1 if simple else len(str(key))) for key in keys]
        return keys, list(zip(children, ends, strict=True))

    found = Finder((tree, 0), branches).search(name)
    if type(found) is Group:
        return Group({rest: obj for rest, (obj, _) in found.items()})
    return found if found is NOTHING else found[0]


def _find(tree: PyTree, name: Any) -> Any:
    found = _find_quickly(tree, name) if isinstance(name, str) and not tracing() else NOTHING
    if found is NOTHING:
        found = Finder(tree, _branches).find(name)
    return dict(found) if type(found) is Group else found


def _child(obj: Any, key: Any) -> Any:
    """A key's own `get`, unless a registered class may index by something else, or not at all."""
    nodedef = lookup(type(obj))
    is_item = isinstance(obj, Mapping) and isinstance(key, MappingKey)
    if nodedef is not None and not is_item and not isinstance(nodedef, _INDEXED_BY_KEY):
        _, keys, children = flatten_one_level(obj, nodedef)
        for other, child in zip(keys, children, strict=True):
            if other == key:
                return child
        if nodedef.flatten_with_keys is None and isinstance(key, SequenceKey):
            return children[key.idx]
    if not hasattr(key, "get"):
        raise AttributeError(NOT_A_KEY.format(describe(key)))  # torch's class
    return key.get(obj)
