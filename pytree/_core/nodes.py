"""What a node is, and the built-in ones.

A structure is one flat tuple in pre-order. A leaf is None and a container is
`(type, arity, context)`, so comparing, hashing, pickling and freeing never recurse.
"""

from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._text import printable
from .carried import Carried
from .keys import GetAttrKey, KeyEntry, MappingKey, positions

PyTree: TypeAlias = Any
Context: TypeAlias = Any
DumpableContext: TypeAlias = Any
FlattenFn: TypeAlias = Callable[[Any], tuple[Iterable[Any], Context]]
UnflattenFn: TypeAlias = Callable[[Any, Context], Any]
FlattenWithKeysFn: TypeAlias = Callable[[Any], tuple[Iterable[tuple[KeyEntry, Any]], Context]]
ToDumpableContextFn: TypeAlias = Callable[[Context], DumpableContext]
FromDumpableContextFn: TypeAlias = Callable[[DumpableContext], Context]
PrettyFn: TypeAlias = Callable[[Any], str | Mapping[Any, Any]]
IsLeaf: TypeAlias = Callable[[Any], bool] | None

Node: TypeAlias = tuple[Any, int, Any]
Nodes: TypeAlias = Sequence[Node | None]

MAX_DEPTH = 10_000
DICTS = (dict, OrderedDict, defaultdict)


class Fields(NamedTuple):
    """A node that is a set of attributes. The C engine reads and sets them itself, by position.

    Its context is `(names, none_names)`, followed by `(static, values)` if it has static fields.
    """

    names: tuple[str, ...]
    static: tuple[str, ...]
    arguments: tuple[str, ...]  # names + static
    keys: tuple[GetAttrKey, ...]
    calls_init: bool  # torch's rule: leave out None fields, rebuild through the constructor
    node: Node  # the node of an instance with no None field, less its static part
    order: tuple[str, ...]  # the arguments as they were declared


class NodeDef(NamedTuple):
    """All that is known about a container type. The C engine reads the first five by position."""

    type: Any  # what a spec records: the class, or the `namedtuple` function
    flatten: FlattenFn
    unflatten: UnflattenFn
    fields: Fields | None = None
    flatten_with_keys: FlattenWithKeysFn | None = None
    name: str = ""
    to_dumpable: ToDumpableContextFn | None = None
    from_dumpable: FromDumpableContextFn | None = None
    pretty: PrettyFn | None = None
    constant: bool = False
    has_extra_attributes: bool = False  # its context is a `Carried`


@dataclass
class NoKey:
    """Each key of a dict's spec that was given an enum for its keys, as torch allows.

    Such a spec compares and dumps. As in torch it builds no dict, for this cannot be hashed.
    """

    context: Any


def _flatten_sequence(obj: Any) -> tuple[list[Any], None]:
    return list(obj), None


def _flatten_dict(obj: Any) -> tuple[list[Any], Any]:
    if type(obj) is OrderedDict:  # whose methods an attribute can hide
        keys = tuple(obj)
        return [obj[key] for key in keys], keys
    copy = obj.copy()  # so that no other thread can come between the keys and the values
    keys = tuple(copy)
    return list(copy.values()), (obj.default_factory, keys) if type(obj) is defaultdict else keys


BUILTINS: dict[Any, NodeDef] = {
    kind: NodeDef(kind, flatten, unflatten, name=f"{kind.__module__}.{kind.__name__}")
    for kind, flatten, unflatten in list[tuple[Any, FlattenFn, UnflattenFn]](
        [
            (list, _flatten_sequence, lambda values, _: list(values)),
            (tuple, _flatten_sequence, lambda values, _: tuple(values)),
            (dict, _flatten_dict, lambda values, keys: dict(zip(keys, values, strict=True))),
            (OrderedDict, _flatten_dict, lambda v, keys: OrderedDict(zip(keys, v, strict=True))),
            (defaultdict, _flatten_dict, lambda v, c: defaultdict(c[0], zip(c[1], v, strict=True))),
            (deque, lambda obj: (list(obj), obj.maxlen), lambda v, n: deque(v, maxlen=n)),
            (namedtuple, lambda obj: (list(obj), type(obj)), lambda values, cls: cls(*values)),
        ]
    )
}
NAMEDTUPLE = BUILTINS[namedtuple]


def dict_keys(node: Node) -> tuple[Any, ...]:
    """The keys of a node that is one of the three dicts."""
    kind, _, context = node
    _, keys = context if kind is defaultdict else (None, context)
    return keys  # type: ignore[no-any-return]


def node_class(node: Node) -> Any:
    """The class that a node rebuilds."""
    kind, _, context = node
    return context if kind is namedtuple else kind


def type_name(node: Node) -> str:
    """The name of the class that a node rebuilds."""
    cls = node_class(node)
    return printable(str(getattr(cls, "__name__", cls)))


def fixed_fields(context: Context) -> dict[str, Any]:
    """The fields that the context of a dataclass holds: those that are None, and static ones."""
    _, absent, *static = context
    return dict.fromkeys(absent) | dict(zip(*static, strict=True))


def node_keys(node: Node, nodedef: NodeDef | None) -> list[Any]:
    """The keys of a node's children, as far as the node alone tells them."""
    kind, arity, context = node
    if kind in DICTS:
        return [MappingKey(key) for key in dict_keys(node)]
    if kind is namedtuple and len(context._fields) == arity:
        return [GetAttrKey(name) for name in context._fields]
    if nodedef is not None and nodedef.fields is not None:
        names, *_ = context
        return [GetAttrKey(name) for name in names]
    return context.keys(arity) if type(context) is Carried else positions(arity)


def public_context(kind: Any, context: Any, nodedef: NodeDef | None) -> Context:
    """A context in torch's form, with fresh lists where a node holds tuples."""
    if kind is defaultdict:
        factory, keys = context
        return [factory, list(keys)]
    if kind in DICTS:
        return context[0].context if context and type(context[0]) is NoKey else list(context)
    if nodedef is not None and nodedef.fields is not None:
        return [list(part) for part in context]
    return context


class Step(NamedTuple):
    """Where one entry of the list stands in the tree."""

    number: int
    parent: int  # -1 for the root
    position: int  # among its siblings
    depth: int
    closed: list[int]  # the entries whose subtrees end with this one, innermost first


def preorder(sizes: Iterable[int]) -> Iterator[Step]:
    """A step for each entry, given how many children each has."""
    parent, size, position = -1, 0, 0
    above: list[tuple[int, int, int]] = []
    for number, own in enumerate(sizes):
        step = tuple.__new__(Step, (number, parent, position, len(above), []))  # twice as quick
        above.append((parent, size, position + 1))
        parent, size, position = number, own, 0
        while position == size:
            step.closed.append(parent)
            parent, size, position = above.pop()
        yield step


def arities(nodes: Nodes) -> list[int]:
    """How many children each node has."""
    return [arity for _, arity, _ in [node or (None, 0, None) for node in nodes]]


def subtree_end(nodes: Nodes, start: int) -> int:
    """The index just past the subtree that begins at `start`."""
    pending = 1
    while pending:
        _, arity, _ = nodes[start] or (None, 0, None)
        pending += arity - 1
        start += 1
    return start
