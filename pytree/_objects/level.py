"""One level of any object: its children by key, its attributes, and a way to rebuild it."""

import sys
from collections.abc import Sequence
from typing import Any

from .._core.classify import is_container_class, jax_knows
from .._core.engine.children import child_keys, split
from .._core.keys import GetAttrKey
from .._core.nodes import Context, IsLeaf, Node, NodeDef, Options
from .._core.registry import LEAVES, lookup
from .._text import SCALARS
from .containers import ContainerDef, by_key
from .containers import Memo as Memo
from .containers import can_open as can_open
from .containers import has_array as has_array

_UNNAMED = Options("")


class Level:
    """An opened object.

    Attributes:
        is_registered: Whether `tree_flatten` opens it too.
        children: Its items or fields, and then its other attributes that hold arrays.
    """

    def __init__(
        self, obj: Any, nodedef: NodeDef, is_registered: bool, memo: Memo | None = None
    ) -> None:
        self.obj = obj
        self.nodedef = nodedef
        self.is_registered = is_registered
        self.children: list[Any]
        self.node: Node
        self._keys: Sequence[Any] | None = None
        if not is_registered and isinstance(nodedef, ContainerDef):
            self.children, context = nodedef.parts(obj, may_be_lazy=True, memo=memo)
            self.node = nodedef.type, len(self.children), context
        else:
            self.node, self.children = split(obj, nodedef)

    @property
    def context(self) -> Context:
        """What it needs besides its children to be rebuilt."""
        _, _, context = self.node
        return context

    @property
    def keys(self) -> Sequence[Any]:
        """The key of each child."""
        if self._keys is None:
            self._keys = child_keys(self.obj, self.node, self.nodedef)
        return self._keys

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes that are not children."""
        return self.nodedef.attributes(self.context)

    @property
    def static(self) -> dict[str, Any]:
        """What two containers must have alike besides their keys: static fields, or a context."""
        return self.nodedef.static_items(self.context)

    def fields(self) -> tuple[Sequence[Any], list[Any]]:
        """The keys and values that people see. A dataclass has its static and None fields too."""
        _, keys, values = self.nodedef.entries(self.node, self.keys, self.children)
        names = () if self.is_registered else getattr(type(self.obj), "__match_args__", ())
        declared = [GetAttrKey(name) for name in names]
        if declared and {*declared} == {*keys}:  # slots come sorted
            return declared, [values[keys.index(key)] for key in declared]
        return keys, values

    def matching(self, other: Any) -> list[Any] | None:
        """The children of another container, of any class, under these keys. None if it differs."""
        theirs = one_level(other)
        if theirs is None:
            return None
        if list(theirs.keys) == list(self.keys):
            return theirs.children
        return by_key(self.keys, theirs.keys, theirs.children, {}, theirs.attributes)

    def rebuild(
        self,
        children: Sequence[Any],
        attributes: dict[str, Any] | None = None,
        memo: Memo | None = None,
    ) -> Any:
        """A new object with these children, and with these attributes if they are given."""
        nodedef, context, new = self.nodedef, self.context, list(children)
        if attributes is not None:
            context = nodedef.with_attributes(context, attributes)
        if not self.is_registered and isinstance(nodedef, ContainerDef):
            new, context = nodedef.detached(self.obj, self.children, new, context, memo or Memo())
        return nodedef.unflatten(new, context)


def jax_definition(cls: type) -> NodeDef:
    """The definition of a class in JAX's registry."""
    jax = sys.modules["jax.tree_util"]
    table, name = jax.default_registry, "from_node_data_and_children"
    build = getattr(jax.PyTreeDef, name, None) or getattr(jax.PyTreeDef, f"make_{name}")  # older

    def unflatten(children: list[Any], aux: Any) -> Any:
        leaves = [jax.tree_structure(0)] * len(children)
        return build(table, (cls, aux), leaves).unflatten(children)

    keyed = table.flatten_one_level_with_keys
    return NodeDef(cls, table.flatten_one_level, unflatten, flatten_with_keys=keyed)


def one_level(obj: Any, is_leaf: IsLeaf = None, memo: Memo | None = None) -> Level | None:
    """Open an object by our registry, torch's or JAX's, or as a mapping, sequence or record."""
    cls = type(obj)
    if (is_leaf is not None and is_leaf(obj)) or cls in SCALARS:
        return None
    nodedef = lookup(cls)
    if nodedef is not None:
        return Level(obj, nodedef, True)
    if cls in LEAVES:
        return None
    if jax_knows(cls):
        return Level(obj, jax_definition(cls), False)
    return Level(obj, ContainerDef(cls, _UNNAMED), False, memo) if is_container_class(cls) else None
