"""The Python engine. `native.c` is its twin: same functions, same results, same errors.

torch.compile traces this code, so it uses no id(), lock or lasting cache. Children are copied
out of a container before any callback runs, so a callback that changes it cannot upset the walk.
A call asks the registry once about each class, so one that is registered or unregistered meanwhile
is still rebuilt as it was taken apart.
"""

from collections import OrderedDict, namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import length_hint
from typing import Any, TypeAlias, TypeVar

from ..keys import KeyPath, MappingKey, positions
from ..nodes import MAX_DEPTH, NAMEDTUPLE, IsLeaf, Node, NodeDef, Nodes, add_attributes
from ..registry import lookup, require
from . import errors
from .children import checked_pair, child_keys, match, split
from .compiling import tracing

S = TypeVar("S")
Known: TypeAlias = dict[Any, NodeDef | None]
# An open container, its children, and the iterator over its own siblings.
Open: TypeAlias = tuple[Any, Sequence[Any], Iterator[Any]]


def _trail(stack: list[Open], siblings: Iterator[Any], obj: Any) -> tuple[list[Any], list[int]]:
    """The objects from the root to `obj`, and the position of each in the one before."""
    trail: list[Any] = [obj]
    places: list[int] = []
    if tracing():  # which explains no error, and cannot follow length_hint
        return trail, places
    for parent, children, outer in reversed(stack):
        trail.append(parent)
        places.append(len(children) - length_hint(siblings) - 1)
        siblings = outer
    return trail[::-1], places[::-1]


def _walk(tree: Any, is_leaf: IsLeaf, nodes: Any, keys: Any, known: Known) -> list[Any]:
    """The leaves. The nodes, and each container's keys, are added to those that are lists."""
    found: list[Any] = []
    made: dict[Any, Any] = {}
    stack: list[Open] = []
    siblings: Iterator[Any] = iter((tree,))
    leaf_type = None
    children: Any
    context: Any
    while True:
        for obj in siblings:
            cls = type(obj)
            try:
                if (is_leaf is not None and is_leaf(obj)) or cls is leaf_type:
                    children = None
                elif cls is dict:
                    # Another thread could change it between the reading of values and of keys.
                    copy = obj if nodes is None else obj.copy()
                    children = [*copy.values()]
                    kind, context = cls, None if nodes is None else tuple(copy)
                elif cls is OrderedDict:  # whose methods an attribute can hide
                    kind, context = cls, tuple(obj)
                    children = [obj[key] for key in context]
                    if nodes is not None and obj.__dict__:
                        context = add_attributes(obj, context)
                elif cls is list or cls is tuple:
                    kind, children, context = cls, tuple(obj), None
                else:
                    if cls not in known:
                        known[cls] = lookup(cls)
                    nodedef = known[cls]
                    if nodedef is None:
                        leaf_type, children = cls, None
                    elif nodedef is NAMEDTUPLE and not cls.__dictoffset__:
                        kind, children, context = nodedef.type, [*obj], cls
                    elif type(nodedef) is not NodeDef:  # ours, whose result needs no check
                        kind = nodedef.type
                        children, context = nodedef.flatten(obj)
                    else:
                        kind = nodedef.type
                        children, context = checked_pair(cls, nodedef.flatten(obj))
                if children is None:
                    found.append(obj)
                    if nodes is not None:
                        nodes.append(None)
                    continue
                if nodes is not None:
                    nodes.append((kind, len(children), context))
                    if keys is not None:
                        keys.append(_keys(obj, nodes[-1], known.get(cls), made))
            except Exception as error:
                errors.failed_flatten(error, *_trail(stack, siblings, obj))
                raise
            # A cycle repeats with some period, so the ancestor halfway up soon comes round again.
            depth = len(stack)
            if depth > 3 and (obj is stack[depth // 2][0] or depth == MAX_DEPTH):
                errors.too_deep(*_trail(stack, siblings, obj))
            if is_leaf is None and leaf_type is not None:  # most containers hold only leaves
                for child in children:
                    if type(child) is not leaf_type:
                        break
                else:
                    found += children
                    if nodes is not None:
                        nodes += [None] * len(children)
                    continue
            stack.append((obj, children, siblings))
            siblings = iter(children)
            break
        else:
            if not stack:
                return found
            _, _, siblings = stack.pop()


def _keys(obj: Any, node: Node, nodedef: NodeDef | None, made: dict[Any, Any]) -> Sequence[Any]:
    """`child_keys`, reusing the keys made so far in this walk."""
    _, arity, context = node
    if nodedef is NAMEDTUPLE:
        if (type(obj), arity) not in made:
            made[type(obj), arity] = NAMEDTUPLE.keys(node)
        return made[type(obj), arity]  # type: ignore[no-any-return]
    if nodedef is not None:
        return child_keys(obj, node, nodedef)
    if context is None:
        return positions(arity)
    keys: list[Any] = []
    for key in context:
        if type(key) is not str:  # 1 and True are equal, yet different keys
            keys.append(MappingKey(key))
        else:
            if key not in made:
                made[key] = MappingKey(key)
            keys.append(made[key])
    return keys


def _paths(nodes: Nodes, keys: list[Sequence[Any]]) -> list[KeyPath]:
    if nodes[0] is None:
        return [()]
    paths: list[KeyPath] = []
    path: list[Any] = []
    tables, remaining = iter(keys), iter(nodes)
    next(remaining)
    stack = [iter(next(tables))]
    while stack:
        prefix = None
        for key in stack[-1]:
            if next(remaining) is None:
                if prefix is None:
                    prefix = tuple(path)
                paths.append(prefix + (key,))  # noqa: RUF005 (the quickest way)
            else:
                path.append(key)
                stack.append(iter(next(tables)))
                break
        else:
            stack.pop()
            if path:
                path.pop()
    return paths


def leaves(tree: Any, is_leaf: IsLeaf, /) -> list[Any]:
    """The leaves of a tree."""
    return _walk(tree, is_leaf, None, None, {})


def iterate(tree: Any, is_leaf: IsLeaf, /) -> Iterator[Any]:
    """The leaves, with each container opened only when it is reached. It has no twin in C."""
    stack: list[Open] = []
    siblings: Iterator[Any] = iter((tree,))
    leaf_type = None
    children: Any
    while True:
        for obj in siblings:
            cls = type(obj)
            try:
                if (is_leaf is not None and is_leaf(obj)) or cls is leaf_type:
                    children = None
                elif cls is dict or cls is OrderedDict:
                    children = [*cls.values(obj)]
                elif cls is list or cls is tuple:
                    children = [*obj]
                elif nodedef := lookup(cls):
                    _, children = split(obj, nodedef)
                else:
                    leaf_type, children = cls, None
            except Exception as error:
                errors.failed_flatten(error, *_trail(stack, siblings, obj))
                raise
            if children is None:
                yield obj
                continue
            depth = len(stack)
            if depth > 3 and (obj is stack[depth // 2][0] or depth == MAX_DEPTH):
                errors.too_deep(*_trail(stack, siblings, obj))
            stack.append((obj, children, siblings))
            siblings = iter(children)
            break
        else:
            if not stack:
                return
            _, _, siblings = stack.pop()


def flatten(tree: Any, is_leaf: IsLeaf, with_paths: bool, cls: type[S], /) -> tuple[list[Any], S]:
    """The leaves of a tree, or (path, leaf) pairs, and its spec. `cls` is TreeSpec."""
    keys: list[Sequence[Any]] = []
    nodes: list[Node | None] = []
    found = _walk(tree, is_leaf, nodes, keys if with_paths else None, {})
    if with_paths:
        found = list(zip(_paths(nodes, keys), found, strict=True))
    spec: Any = object.__new__(cls)
    spec._nodes, spec._num_leaves = tuple(nodes), len(found)
    return found, spec


def unflatten(nodes: Nodes, leaves: Iterable[Any], count: int, /) -> Any:
    """The tree that has these nodes and leaves, of which there must be `count`."""
    values = list(leaves)
    if len(values) != count:
        errors.miscounted(nodes, len(values))
    return _build(nodes, values, {})


def _build(nodes: Nodes, values: list[Any], known: Known) -> Any:
    stack: list[tuple[int, list[Any], int]] = []
    start, missing = -1, 1  # the open container's index, and how many children it still lacks
    siblings: list[Any] = []
    index = used = 0
    while True:
        if missing:
            node = nodes[index]
            index += 1
            if node is None:
                siblings.append(values[used])
                used += 1
                missing -= 1
                continue
            kind, arity, context = node
            at, end = index - 1, index + arity
            # Most containers hold only leaves, and need not be opened.
            if nodes[end - 1] is not None or (arity > 1 and any(nodes[index:end])):
                stack.append((start, siblings, missing))
                start, siblings, missing = at, [], arity
                continue
            children = values[used : used + arity]
            index = end
            used += arity
        elif stack:
            at, children = start, siblings
            kind, arity, context = nodes[at]  # type: ignore[misc]
            start, siblings, missing = stack.pop()
        else:
            return siblings[0]
        try:
            if kind is dict:
                if arity == 1:
                    built: Any = {context[0]: children[0]}
                elif arity == 2:
                    built = {context[0]: children[0], context[1]: children[1]}
                else:
                    built = dict(zip(context, children))  # noqa: B905 (a keyword is slow)
            elif kind is list:
                built = children
            elif kind is tuple:
                built = tuple(children)
            elif kind is namedtuple and type(context) is type:
                built = tuple.__new__(context, children)
            else:
                nodedef = known.get(kind)
                if nodedef is None:
                    nodedef = known[kind] = require(kind)
                built = nodedef.unflatten(children, context)
        except Exception as error:
            errors.failed_unflatten(error, nodes, at)
            raise
        siblings.append(built)
        missing -= 1


def flatten_up_to(nodes: Nodes, tree: Any, argument: int, /) -> list[Any]:
    """The subtrees of `tree` at the leaves of `nodes`. `argument` is for `errors.mismatched`."""
    return _up_to(nodes, tree, argument, {})


def _up_to(nodes: Nodes, tree: Any, argument: int, known: Known) -> list[Any]:
    found: list[Any] = []
    pending = [tree]
    children: Any
    index = 0
    while pending:
        obj, node = pending.pop(), nodes[index]
        index += 1
        if node is None:
            found.append(obj)
            continue
        kind, arity, context = node
        cls = type(obj)
        try:
            if cls is kind and (cls is dict or cls is OrderedDict) and len(obj) == arity:
                children = []
                for key in context:
                    if key in obj:
                        children.append(obj[key])
            elif (cls is kind and (cls is list or cls is tuple)) or (
                cls is context and kind is namedtuple and known.get(cls) is NAMEDTUPLE
            ):
                children = [*obj]
            elif cls is kind or kind is namedtuple:
                if cls not in known:
                    known[cls] = lookup(cls)
                children = match(node, obj, known[cls])
            else:
                children = match(node, obj, None)
        except Exception as error:
            errors.failed_match(error, nodes, index - 1, tree, obj)
            raise
        if children is None or len(children) != arity:
            errors.mismatched(nodes, index - 1, tree, obj, argument)
        end = index + arity
        if nodes[end - 1] is not None or (arity > 1 and any(nodes[index:end])):
            pending += children[::-1]
        else:
            found += children
            index = end
    return found


def map(
    func: Callable[..., Any],
    tree: Any,
    rests: tuple[Any, ...],
    is_leaf: IsLeaf,
    with_paths: bool,
    rebuild: bool,
    /,
) -> Any:
    """Call `func` on each leaf, once every tree has matched. Returns `tree` unless `rebuild`."""
    keys: list[Sequence[Any]] = []
    nodes: list[Node | None] = []
    known: Known = {}
    found = _walk(tree, is_leaf, nodes, keys if with_paths else None, known)
    columns = [_paths(nodes, keys), found] if with_paths else [found]
    for argument, rest in enumerate(rests):
        columns.append(_up_to(nodes, rest, argument, known))
    results: list[Any] = []
    # Plain loops: map() and generators would swallow or disguise a StopIteration from func.
    try:
        if rebuild and len(columns) == 1:
            for leaf in found:
                results.append(func(leaf))
        elif rebuild and len(columns) == 2:
            for first, second in zip(*columns):  # noqa: B905
                results.append(func(first, second))
        else:
            for row in zip(*columns):  # noqa: B905
                result = func(*row)
                results.append(result if rebuild else None)
    except Exception as error:
        errors.failed_leaf(error, nodes, len(results), tree)
        raise
    return _build(nodes, results, known) if rebuild else tree


def equal(left: Nodes, right: Nodes, leaves: int, /) -> bool:
    """Whether two specs, which have this many leaves each, have equal nodes."""
    if len(left) == leaves + 1 == len(right):  # one container of leaves is told by its root
        return left[0] == right[0]
    return left == right
