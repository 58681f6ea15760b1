"""What a node is, what the definition of its type answers for, and the built-in types.

A structure is one flat tuple in pre-order. A leaf is None and a container is
`(type, arity, context)`, so comparing, hashing, pickling and freeing never recurse.
"""

import enum
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .._text import name_of, printable
from .copying import attach, detach
from .instances import attributes
from .keys import GetAttrKey, KeyEntry, MappingKey, positions
from .tuples import is_namedtuple_class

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


class Options(NamedTuple):
    """What every way to register takes."""

    name: str | None = None
    to_dumpable: ToDumpableContextFn | None = None
    from_dumpable: FromDumpableContextFn | None = None
    pretty: PrettyFn | None = None


def default_name(cls: Any) -> str:
    """The serialized name of a class that was given none."""
    return f"{cls.__module__}.{cls.__qualname__}"


class NodeDef:
    """All that is known about a container type.

    As it stands, it serves a class that was registered with functions, whose context is opaque.
    Each kind of node whose context the package itself writes has a subclass.
    """

    constant = False  # whether an instance is its own context
    fields: Any = None  # lets the C engine read and set a dataclass's fields itself

    def __init__(
        self,
        type: Any,
        flatten: FlattenFn,
        unflatten: UnflattenFn,
        options: Options = Options(),  # noqa: B008 (it cannot change)
        flatten_with_keys: FlattenWithKeysFn | None = None,
    ) -> None:
        self.type = type  # what a spec records: the class, or the `namedtuple` function
        self.flatten = flatten
        self.unflatten = unflatten
        self.flatten_with_keys = flatten_with_keys
        self.name = default_name(type) if options.name is None else options.name
        self.to_dumpable = options.to_dumpable
        self.from_dumpable = options.from_dumpable
        self.pretty = options.pretty
        keys = None if self.__class__ is NodeDef else self.keys
        self.for_c = (type, flatten, unflatten, self.fields, flatten_with_keys, keys)

    def keys(self, node: Node) -> Sequence[Any]:
        """The keys of a node's children, as far as the node alone tells them."""
        _, arity, _ = node
        return positions(arity)

    def names(self, context: Context) -> Sequence[Any] | None:
        """What names the children, if two containers are matched by name and not by position."""
        return None

    def reordered(self, node: Node, other: Node, children: list[Any]) -> list[Any] | None:
        """The children of `other` in the order of an unequal `node`, if they match nonetheless."""
        return None

    def static_items(self, context: Context) -> dict[str, Any]:
        """What two containers must have alike besides their keys, by name."""
        return {} if context is None else {"context": context}

    def entries(self, node: Node, keys: Sequence[Any], children: list[Any]) -> tuple[Any, ...]:
        """The node, keys and values that people see in a container, given the real ones."""
        return node, keys, children

    def attributes(self, context: Context) -> dict[str, Any]:
        """The attributes that are not children. They do not make two contexts unequal."""
        return {}

    def with_attributes(self, context: Context, values: dict[str, Any]) -> Context:
        """A context with these `attributes` in place of its own."""
        return context

    def public_context(self, context: Context) -> Context:
        """A context as users and torch see it, with fresh lists where a node holds tuples."""
        return context

    def checked_context(self, public: Context, arity: int) -> Context:
        """The inverse of `public_context`, for one that may come from anywhere."""
        return public

    def unfit(self, arity: int, wanted: str) -> ValueError:
        """The error of `checked_context`."""
        return ValueError(
            f"The context of a {name_of(self.type)} of size {arity} must be {wanted}."
        )


class ConstantDef(NodeDef):
    """A class whose instances have no children."""

    constant = True

    def __init__(self, cls: type, options: Options) -> None:
        super().__init__(cls, lambda obj: ([], obj), lambda _, obj: obj, options)


class WithAttributes(tuple[Any, ...]):
    """A context that equals the plain tuple, and also holds attributes that are not children."""

    attributes: dict[str, Any]

    def restore(self, obj: Any) -> Any:
        """Give the attributes to a rebuilt object, and return that."""
        return attach(obj, self.attributes)


class _ClassWithAttributes(WithAttributes):
    """The same for a namedtuple, whose plain context is its class."""

    def __eq__(self, other: object) -> bool:
        return self[0] is _namedtuple_class(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[0])


def _namedtuple_class(context: Context) -> Any:
    return context[0] if type(context) is _ClassWithAttributes else context


class KeepsAttributes(NodeDef):
    """A type whose context is `WithAttributes` for an instance that has any."""

    def static_items(self, context: Context) -> dict[str, Any]:
        """None, unless a subclass has some."""
        return {}

    def attributes(self, context: Context) -> dict[str, Any]:
        """The attributes that the context carries. A plain tuple has none."""
        return context.attributes if isinstance(context, WithAttributes) else {}

    def with_attributes(self, context: Context, values: dict[str, Any]) -> Context:
        """An equal context that carries these attributes."""
        if not values:
            return tuple(context)
        result = WithAttributes(context)
        result.attributes = values
        return result


def add_attributes(obj: Any, context: Context) -> Context:
    """The context of an OrderedDict or a namedtuple, with any attributes that the object has."""
    own = attributes(obj)
    if not own:
        return context
    # Copying the many small dicts in a state_dict's _metadata can wait for a rebuild.
    others = {name: value for name, value in own.items() if name != "_metadata"}
    nodedef = NAMEDTUPLE if isinstance(obj, tuple) else BUILTINS[OrderedDict]
    return nodedef.with_attributes(context, own | detach(obj, others, []))


def is_sequence(value: Any, length: int | None = None) -> bool:
    """Whether a value is a list or a tuple, and of that length if one is given."""
    return isinstance(value, (list, tuple)) and length in (None, len(value))


def are_keys(keys: Any, count: int) -> bool:
    """Whether a value is a sequence of so many distinct, hashable keys."""
    try:
        return is_sequence(keys, count) and len(set(keys)) == count
    except TypeError:
        return False


class SequenceDef(NodeDef):
    """A list or a tuple."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls, lambda obj: (list(obj), None), lambda children, _: cls(children))

    def checked_context(self, public: Context, arity: int) -> Context:
        """It has none."""
        if public is not None:
            raise self.unfit(arity, "None")


class DequeDef(NodeDef):
    """A deque, whose context is its maxlen."""

    def __init__(self) -> None:
        super().__init__(deque, lambda obj: (list(obj), obj.maxlen), deque)

    def reordered(self, node: Node, other: Node, children: list[Any]) -> list[Any] | None:
        """As in torch, a match ignores the maxlen."""
        _, arity, _ = node
        return children if len(children) == arity else None

    def static_items(self, context: Context) -> dict[str, Any]:
        """None, as the maxlen need not match."""
        return {}

    def checked_context(self, public: Context, arity: int) -> Context:
        """A maxlen."""
        if public is not None and not (type(public) is int and arity <= public < 2**63):
            raise self.unfit(arity, "None or a maxlen that holds the children")
        return public


@dataclass
class NoKey:
    """Each key of a dict's spec that was given an enum for its keys, as torch allows.

    Such a spec compares and dumps. As in torch it builds no dict, for this cannot be hashed.
    """

    context: Any


class DictDef(KeepsAttributes):
    """A dict or an OrderedDict, whose context is its keys."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls, self._flatten, self._unflatten)

    def _flatten(self, obj: Any) -> tuple[list[Any], Context]:
        if type(obj) is OrderedDict:  # whose methods an attribute can hide
            keys = tuple(obj)
            return [obj[key] for key in keys], add_attributes(obj, keys)
        copy = obj.copy()  # so that no other thread can come between the keys and the values
        return list(copy.values()), tuple(copy)

    def _unflatten(self, children: Iterable[Any], keys: Context) -> Any:
        built = self.type(zip(keys, children, strict=True))
        return keys.restore(built) if type(keys) is WithAttributes else built

    def keys(self, node: Node) -> Sequence[Any]:
        """A MappingKey for each."""
        return [MappingKey(key) for key in dict_keys(node)]

    def names(self, context: Context) -> Sequence[Any]:
        """The keys themselves."""
        return tuple(context)

    def public_context(self, context: Context) -> Context:
        """A list of the keys."""
        return context[0].context if context and type(context[0]) is NoKey else list(context)

    def checked_context(self, public: Context, arity: int) -> Context:
        """A tuple of the keys."""
        if arity and isinstance(public, enum.Enum):
            return (NoKey(public),) * arity
        if not are_keys(public, arity):
            raise self.unfit(arity, "a list with one distinct key for each child")
        return tuple(public)


class DefaultDictDef(DictDef):
    """A defaultdict, whose context is its factory and its keys."""

    def _flatten(self, obj: Any) -> tuple[list[Any], Context]:
        children, keys = super()._flatten(obj)
        return children, (obj.default_factory, keys)

    def _unflatten(self, children: Iterable[Any], context: Context) -> Any:
        factory, keys = context
        # A dict first, as torch 2.9 cannot keep a strict zip across a graph break.
        return defaultdict(factory, dict(zip(keys, children, strict=True)))

    def names(self, context: Context) -> Sequence[Any]:
        """The keys alone."""
        _, keys = context
        return tuple(keys)

    def public_context(self, context: Context) -> Context:
        """The factory and a list of the keys."""
        factory, keys = context
        return [factory, list(keys)]

    def checked_context(self, public: Context, arity: int) -> Context:
        """The factory and a tuple of the keys."""
        factory, keys = public if is_sequence(public, 2) else (None, None)
        if not (are_keys(keys, arity) and (factory is None or callable(factory))):
            raise self.unfit(arity, "[default_factory, keys], with one distinct key for each child")
        return factory, tuple(keys or ())


class NamedTupleDef(KeepsAttributes):
    """Any namedtuple, whose context is its class. A `__new__` of its own does not run again."""

    def __init__(self, options: Options) -> None:
        super().__init__(namedtuple, self._flatten, self._unflatten, options)

    def _flatten(self, obj: Any) -> tuple[list[Any], Context]:
        cls = type(obj)
        return list(obj), add_attributes(obj, cls) if cls.__dictoffset__ else cls

    def _unflatten(self, children: Iterable[Any], context: Context) -> Any:
        built = tuple.__new__(_namedtuple_class(context), children)
        return context.restore(built) if type(context) is _ClassWithAttributes else built

    def keys(self, node: Node) -> Sequence[Any]:
        """Its fields, unless an instance has more or fewer items."""
        _, arity, context = node
        names = _namedtuple_class(context)._fields
        return [GetAttrKey(name) for name in names] if len(names) == arity else positions(arity)

    def with_attributes(self, context: Context, values: dict[str, Any]) -> Context:
        """A context that equals the class."""
        if not values:
            return _namedtuple_class(context)
        result = _ClassWithAttributes((_namedtuple_class(context),))
        result.attributes = values
        return result

    def public_context(self, context: Context) -> Context:
        """The class."""
        return _namedtuple_class(context)

    def checked_context(self, public: Context, arity: int) -> Context:
        """The class."""
        if not (is_namedtuple_class(public) and len(public._fields) == arity):
            raise self.unfit(arity, "a namedtuple class with one field for each child")
        return public


NAMEDTUPLE = NamedTupleDef(Options())
BUILTINS: dict[Any, NodeDef] = {
    list: SequenceDef(list),
    tuple: SequenceDef(tuple),
    dict: DictDef(dict),
    OrderedDict: DictDef(OrderedDict),
    defaultdict: DefaultDictDef(defaultdict),
    deque: DequeDef(),
    namedtuple: NAMEDTUPLE,
}


def dict_keys(node: Node) -> Sequence[Any]:
    """The keys of a node that is one of the three dicts."""
    kind, _, context = node
    _, keys = context if kind is defaultdict else (None, context)
    return keys  # type: ignore[no-any-return]


def node_class(node: Node) -> Any:
    """The class that a node rebuilds."""
    kind, _, context = node
    return _namedtuple_class(context) if kind is namedtuple else kind


def type_name(node: Node) -> str:
    """The name of the class that a node rebuilds."""
    cls = node_class(node)
    return printable(str(getattr(cls, "__name__", cls)))


def fixed_fields(context: Context) -> dict[str, Any]:
    """The fields that the context of a dataclass holds: those that are None, and static ones."""
    _, absent, *static = context
    return dict.fromkeys(absent) | dict(zip(*static, strict=True))


class Step(NamedTuple):
    """Where one entry of the list stands in the tree."""

    number: int
    parent: int  # -1 for the root
    position: int  # among its siblings
    depth: int
    closed: list[int]  # the entries whose subtrees end with this one, innermost first


def preorder(nodes: Nodes) -> Iterator[Step]:
    """A step for each node and leaf."""
    parent, size, position = -1, 0, 0
    above: list[tuple[int, int, int]] = []
    for number, node in enumerate(nodes):
        step = tuple.__new__(Step, (number, parent, position, len(above), []))  # twice as quick
        above.append((parent, size, position + 1))
        parent, size, position = number, node[1] if node else 0, 0
        while position == size:
            step.closed.append(parent)
            parent, size, position = above.pop()
        yield step


def subtree_end(nodes: Nodes, start: int) -> int:
    """The index just past the subtree that begins at `start`."""
    pending = 1
    while pending:
        _, arity, _ = nodes[start] or (None, 0, None)
        pending += arity - 1
        start += 1
    return start
