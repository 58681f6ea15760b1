"""TreeSpec: a thin class around one flat tuple of nodes."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .classify import loaded
from .describe import describe
from .engine import errors
from .engine.choice import engine, python
from .engine.compiling import traced_as, tracing
from .engine.spec_text import structure_text
from .nodes import DICTS, Context, Node, Nodes, PyTree, WithAttributes, dict_keys, subtree_end
from .registry import definition_of, lookup, spec_context
from .tuples import structseq

# The one place where the core reaches up: `_interop.torch` puts here its two functions that convert
# between our nodes and torch's specs.
TORCH_BRIDGE: dict[str, Callable[[Any], Any]] = {}
_LEAF = (None, 0, None)


def _hashed(node: Node) -> tuple[Any, Any]:
    # A custom node's context need not be hashable, so only dict keys take part.
    kind, arity, _ = node
    return kind, dict_keys(node) if kind in DICTS else arity


class TreeSpec:
    """The structure of a tree: everything but its leaves.

    Specs come from :func:`tree_flatten` and :func:`tree_structure`. They are immutable, and can be
    compared, hashed, copied and pickled. Two specs are equal when their containers have the same
    classes, sizes and contexts, so the order of a dict's keys counts. A spec also equals torch's
    spec of the same tree.

    Args:
        type: The class of the root, ``collections.namedtuple`` for any namedtuple, or ``None``
            for a leaf.
        context: What the root needs besides its children: see :attr:`context`.
        children_specs: The spec of each child.

    Raises:
        TypeError: A child is not a spec.
        ValueError: The context does not suit the type or the number of children.

    Example:
        >>> leaf = pytree.treespec_leaf()
        >>> spec = pytree.TreeSpec(dict, ["w", "b"], [leaf, leaf])
        >>> spec
        TreeSpec({'w': *, 'b': *})
        >>> spec == pytree.tree_structure({"w": 1, "b": 2})
        True

    See Also:
        :func:`treespec_dumps` writes one as text, and :func:`tree_diagram` draws one.
    """

    __slots__ = ("__weakref__", "_bounds", "_nodes", "_num_leaves")
    _nodes: Nodes
    _num_leaves: int
    _bounds: list[int]  # where each child starts, and the end; found on first use

    def __init__(self, type: Any, context: Context, children_specs: Iterable["TreeSpec"]) -> None:
        children = [as_spec(child) for child in children_specs]
        if type is None and (children or context is not None):
            raise ValueError("A leaf spec, whose type is None, has no context and no children.")
        nodes = [None if type is None else make_node(type, context, len(children))]
        for child in children:
            nodes += child._nodes
        self._nodes = tuple(nodes)
        self._num_leaves = 1 if type is None else sum([child._num_leaves for child in children])

    @property
    def type(self) -> Any:
        """The class of the root, ``collections.namedtuple`` for a namedtuple, or ``None``.

        Returns:
            What to pass as ``type`` to the constructor. It is ``None`` for a leaf.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).type
            <class 'dict'>

        See Also:
            :attr:`context` and :meth:`children` are the rest of the root.
        """
        kind, _, _ = self._nodes[0] or _LEAF
        return kind

    @property
    def context(self) -> Context:
        """What the root needs besides its children to be rebuilt.

        That is a dict's keys, ``[default_factory, keys]`` for a defaultdict, a deque's ``maxlen``,
        a namedtuple's class, a dataclass's field names, a constant itself, or whatever a flatten
        function returned. For the built-in nodes and dataclasses you get a copy.

        Returns:
            What to pass as ``context`` to the constructor.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).context
            ['w', 'b']

        See Also:
            :attr:`type` says which of these it is.
        """
        root = self._nodes[0]
        return None if root is None else spec_context(root)

    @property
    def num_leaves(self) -> int:
        """The number of leaves.

        Returns:
            How many values :meth:`unflatten` takes.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).num_leaves
            3

        See Also:
            :attr:`num_nodes` counts the containers too.
        """
        return self._num_leaves

    @property
    def num_nodes(self) -> int:
        """The number of containers and leaves together.

        Returns:
            At least 1, for the root.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).num_nodes
            5

        See Also:
            :attr:`num_leaves` counts the leaves alone.
        """
        return len(self._nodes)

    @property
    def num_children(self) -> int:
        """The number of children of the root.

        Returns:
            0 for a leaf or an empty container.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).num_children
            2

        See Also:
            :meth:`child` returns one of them.
        """
        _, arity, _ = self._nodes[0] or _LEAF
        return arity

    @property
    def children_specs(self) -> list["TreeSpec"]:
        """The same as :meth:`children`.

        Returns:
            A new list.

        Example:
            >>> pytree.tree_structure({"w": 1, "b": [2, 3]}).children_specs
            [TreeSpec(*), TreeSpec([*, *])]

        See Also:
            :meth:`child` returns one alone.
        """
        return self.children()

    def is_leaf(self) -> bool:
        """Return whether this is the spec of a single leaf.

        Returns:
            False for every container, even an empty one.

        Example:
            >>> pytree.tree_structure(1).is_leaf(), pytree.tree_structure([1]).is_leaf()
            (True, False)

        See Also:
            :func:`tree_is_leaf` asks the same of a value.
        """
        return self._nodes[0] is None

    def children(self) -> list["TreeSpec"]:
        """Return the specs of the root's children, in a new list.

        Returns:
            One spec for each child, from left to right.

        Example:
            >>> pytree.tree_structure(([1, 2], 3)).children()
            [TreeSpec([*, *]), TreeSpec(*)]

        See Also:
            :meth:`child` returns one alone.
        """
        return [self.child(index) for index in range(self.num_children)]

    def child(self, index: int) -> "TreeSpec":
        """Return the spec of one child of the root. A negative index counts from the end.

        Args:
            index: The position of the child.

        Returns:
            The structure of that child.

        Raises:
            IndexError: The root has no such child.

        Example:
            >>> pytree.tree_structure(([1, 2], 3)).child(0)
            TreeSpec([*, *])

        See Also:
            :meth:`children` returns all of them.
        """
        count = self.num_children
        if not -count <= index < count:
            raise IndexError(f"There is no child {index}: the root of this spec has {count}.")
        if not hasattr(self, "_bounds"):
            bounds = [1]
            for _ in range(count - 1):
                bounds.append(subtree_end(self._nodes, bounds[-1]))
            self._bounds = [*bounds, len(self._nodes)]
        index %= count
        return from_nodes(self._nodes[self._bounds[index] : self._bounds[index + 1]])

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """Return the subtrees of ``tree`` that stand where this spec has leaves.

        Dicts, OrderedDicts and defaultdicts match one another by key, in any order.

        Args:
            tree: A tree that begins with this structure, and may go deeper.

        Returns:
            A new list, in the order of this spec's leaves.

        Raises:
            ValueError: ``tree`` does not begin with this structure. The message has the path.

        Example:
            >>> pytree.tree_structure({"a": 0, "b": 0}).flatten_up_to({"b": [1, 2], "a": 3})
            [3, [1, 2]]

        See Also:
            :meth:`unflatten` is the inverse.
        """
        return (python if tracing() else engine).flatten_up_to(
            self._nodes, tree, errors.AGAINST_SPEC
        )

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """Return a tree with this structure and the given leaves.

        Args:
            leaves: One value for each leaf, from left to right.

        Returns:
            New containers around those very values.

        Raises:
            ValueError: The number of leaves is not :attr:`num_leaves`.
            KeyError: A class in the spec is no longer registered.

        Example:
            >>> pytree.tree_structure({"a": 0, "b": [0]}).unflatten("xy")
            {'a': 'x', 'b': ['y']}

        See Also:
            :func:`tree_unflatten` is the same as a function.
        """
        return (python if tracing() else engine).unflatten(self._nodes, leaves, self._num_leaves)

    def to_torch(self) -> Any:
        """Return the same structure as a ``torch.utils._pytree.TreeSpec``.

        This calls :func:`share_with` for torch, so torch can use every class in the spec.

        Returns:
            A spec that torch's own functions accept.

        Raises:
            ImportError: torch is not installed.
            RuntimeError: torch is too old.

        Example:
            >>> spec = pytree.tree_structure({"a": 0}).to_torch()
            >>> torch.utils._pytree.tree_unflatten([1], spec)
            {'a': 1}

        See Also:
            :func:`tree_unflatten` and the other functions take torch's specs as they are.
        """
        return TORCH_BRIDGE["to_spec"](self._nodes)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return self == as_spec(other) if is_torch_spec(other) else NotImplemented
        if self._num_leaves != other._num_leaves:
            return False
        try:
            return engine.equal(self._nodes, other._nodes, self._num_leaves)
        except Exception as error:
            errors.failed_compare(error, self._nodes, other._nodes)
            raise

    def __hash__(self) -> int:
        return hash(tuple([node and _hashed(node) for node in self._nodes]))

    def __repr__(self) -> str:
        return f"TreeSpec({structure_text(self._nodes)})"

    def __reduce__(self) -> tuple[Any, ...]:
        rows = [node and _pickled_row(node) for node in self._nodes]
        version = 2 if any(row and len(row) > 3 for row in rows) else 1
        return TreeSpec, (None, None, ()), (version, rows)

    def __setstate__(self, state: Any) -> None:
        try:
            version, rows = state
            if version not in (1, 2):
                raise ValueError(f"it has format {version!r}, which needs a newer pytree.")
            nodes = tuple([None if row is None else _unpickled_node(*row) for row in rows])
            if subtree_end(nodes, 0) != len(nodes):
                raise ValueError("it holds more than one tree.")
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(f"The pickled TreeSpec is damaged: {error}") from error
        self._nodes, self._num_leaves = nodes, nodes.count(None)


PyTreeSpec = TreeSpec


def _traced_equal(left: TreeSpec, right: object) -> bool:
    is_spec = isinstance(right, TreeSpec) or is_torch_spec(right)
    return is_spec and left._nodes == as_spec(right)._nodes


# On a small spec even a call to tracing() shows, so __eq__ does without it.
traced_as(TreeSpec.__eq__, _traced_equal)


class _LeafSpecType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TreeSpec) and instance.is_leaf()


class LeafSpec(TreeSpec, metaclass=_LeafSpecType):
    """The spec of a single leaf. Every such spec counts as an instance.

    Example:
        >>> isinstance(pytree.tree_structure(1), pytree.LeafSpec)
        True

    See Also:
        :func:`treespec_leaf` returns one.
    """

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, None, ())


def from_nodes(nodes: Nodes) -> TreeSpec:
    """The spec around nodes that are known to be sound."""
    spec = object.__new__(TreeSpec)
    spec._nodes = tuple(nodes)
    spec._num_leaves = nodes.count(None)
    return spec


def as_spec(spec: Any) -> TreeSpec:
    """One of our specs or torch's, as ours."""
    if isinstance(spec, TreeSpec):
        return spec
    if not is_torch_spec(spec):
        raise TypeError(
            f"Expected a TreeSpec, as tree_structure returns, but got {describe(spec)}."
        )
    return from_nodes(TORCH_BRIDGE["to_nodes"](spec))


def treespec_leaf() -> TreeSpec:
    """Return the spec of a single leaf.

    Returns:
        The spec that prints as ``*``.

    Example:
        >>> pytree.treespec_leaf()
        TreeSpec(*)

    See Also:
        :func:`treespec_tuple` and :func:`treespec_dict` build on it.
    """
    return from_nodes((None,))


def treespec_tuple(iterable: Iterable[TreeSpec] = (), /) -> TreeSpec:
    """Return the spec of a tuple whose items have the given specs.

    Args:
        iterable: The spec of each item.

    Returns:
        A spec whose root is a tuple.

    Raises:
        ValueError: An item is not a spec.

    Example:
        >>> pytree.treespec_tuple([pytree.treespec_leaf(), pytree.tree_structure([1, 2])])
        TreeSpec((*, [*, *]))

    See Also:
        :func:`treespec_dict` builds a dict, and :class:`TreeSpec` any container.
    """
    return TreeSpec(tuple, None, _specs(dict(enumerate(iterable))))


def treespec_dict(
    mapping: Mapping[Any, TreeSpec] | Iterable[tuple[Any, TreeSpec]] = (), /, **kwargs: TreeSpec
) -> TreeSpec:
    """Return the spec of a dict whose values have the given specs. Arguments are as for ``dict``.

    Args:
        mapping: The spec under each key, as a mapping or as pairs.
        **kwargs: More specs, under string keys.

    Returns:
        A spec whose root is a dict, with its keys in the order given.

    Raises:
        ValueError: A value is not a spec.

    Example:
        >>> pytree.treespec_dict(w=pytree.treespec_leaf())
        TreeSpec({'w': *})

    See Also:
        :func:`treespec_tuple` builds a tuple, and :class:`TreeSpec` any container.
    """
    children = dict(mapping, **kwargs)
    return TreeSpec(dict, list(children), _specs(children))


def _specs(children: dict[Any, Any]) -> list[TreeSpec]:
    specs = []
    for key, child in children.items():
        try:
            specs.append(as_spec(child))
        except TypeError as error:
            raise ValueError(f"At [{describe(key)}]: {error}") from None
    return specs


def treespec_pprint(treespec: TreeSpec) -> str:
    """Return a structure as text, with ``*`` for each leaf. No constructor runs.

    Args:
        treespec: One of this package's specs, or one of torch's.

    Returns:
        One line of text. As in torch, nothing is printed.

    Raises:
        TypeError: ``treespec`` is not a spec.

    Example:
        >>> pytree.treespec_pprint(pytree.tree_structure({"a": 1, "b": [2, 3]}))
        "{'a': *, 'b': [*, *]}"

    See Also:
        :func:`tree_pformat` shows a tree with its leaves.
    """
    return structure_text(as_spec(treespec)._nodes)


def constructor_args(node: Node) -> tuple[Any, Context, int]:
    """The arguments from which `make_node` gives this node."""
    kind, arity, _ = node
    return kind, spec_context(node), arity


def make_node(kind: Any, context: Context, arity: int) -> Node:
    """A node from a type, a public context and a number of children, all of them checked."""
    if kind is structseq:
        kind, context = context, None
    if not isinstance(kind, type) and kind is not namedtuple:
        raise TypeError(f"The type of a node must be a class, not {describe(kind)}.")
    if type(arity) is not int or arity < 0:
        raise ValueError(f"A node cannot have {describe(arity)} children.")
    nodedef = lookup(kind)
    return kind, arity, context if nodedef is None else nodedef.checked_context(context, arity)


def is_torch_spec(spec: Any) -> bool:
    """Whether a value is one of torch's specs."""
    return isinstance(spec, loaded("torch.utils._pytree", "TreeSpec"))


def _pickled_row(node: Node) -> tuple[Any, ...]:
    """The constructor's own terms, so that the layout of nodes is free to change."""
    _, _, context = node
    if isinstance(context, WithAttributes):
        return *constructor_args(node), context.attributes
    return constructor_args(node)


def _unpickled_node(kind: Any, public: Context, arity: int, attributes: Any = None) -> Node:
    node = kind, arity, context = make_node(kind, public, arity)
    if attributes is None:
        return node
    return kind, arity, definition_of(node).with_attributes(context, dict(attributes))
