"""Reading and writing JAX's registry, once a program has asked for that."""

import sys
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

from .._arrays.libraries import jax_knows, require_recent
from .._core import registry
from .._core.carried import Carried
from .._core.engine.children import child_keys, split
from .._core.keys import GetAttrKey, MappingKey, SequenceKey
from .._core.nodes import NodeDef
from .._core.objects import describe

MODULE = "jax.tree_util"

# JAX cannot forget or replace a class, so its functions look here for the latest definition.
_exported: dict[type, NodeDef] = {}


class _JaxTypes:
    def __contains__(self, cls: type) -> bool:
        if cls is type(None) or cls in _exported:
            return False
        return jax_knows(cls)


TYPES = _JaxTypes()


def _adapt(cls: type) -> NodeDef:
    jax = sys.modules[MODULE]
    table, name = jax.default_registry, "from_node_data_and_children"
    build = getattr(jax.PyTreeDef, name, None) or getattr(jax.PyTreeDef, f"make_{name}")  # older

    def unflatten(children: list[Any], aux: Any) -> Any:
        leaves = [jax.tree_structure(0)] * len(children)
        return build(table, (cls, aux), leaves).unflatten(children)

    name = registry.default_name(cls)
    return NodeDef(
        cls, table.flatten_one_level, unflatten, None, table.flatten_one_level_with_keys, name
    )


class _Exact:
    """A `Carried` whose attributes count, since jit would otherwise answer with a former call's."""

    def __init__(self, carried: Carried) -> None:
        self.carried = carried

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Exact):
            return False
        try:
            return vars(self.carried) == vars(other.carried)
        except (ValueError, RuntimeError):  # two arrays, which are not the same object
            return False

    def __hash__(self) -> int:
        return hash(self.carried)

    def __repr__(self) -> str:
        return f"{self.carried!r} with {describe(self.carried.attributes)}"


def _jax_key(jax: Any, key: Any) -> Any:
    if isinstance(key, SequenceKey):
        return jax.SequenceKey(key.idx)
    if isinstance(key, MappingKey):
        return jax.DictKey(key.key)
    return jax.GetAttrKey(key.name) if isinstance(key, GetAttrKey) else key


def _listen(cls: type, nodedef: NodeDef | None) -> None:
    jax = sys.modules[MODULE]
    if nodedef is None or nodedef.type is namedtuple:
        return
    if cls in _exported:
        _exported[cls] = nodedef
        return

    def flatten(obj: Any) -> tuple[list[Any], Any]:
        (_, _, context), children = split(obj, _exported[cls])
        return children, _Exact(context) if type(context) is Carried else context

    def flatten_with_keys(obj: Any) -> tuple[list[Any], Any]:
        children, context = flatten(obj)
        keys = child_keys(obj, (cls, len(children), None), _exported[cls])
        return [(_jax_key(jax, k), c) for k, c in zip(keys, children, strict=True)], context

    def unflatten(aux: Any, children: Iterable[Any]) -> Any:
        return _exported[cls].unflatten(list(children), aux.carried if type(aux) is _Exact else aux)

    try:
        jax.register_pytree_node(cls, flatten, unflatten, flatten_with_keys)
    except ValueError:
        if not jax_knows(cls):
            raise
    else:
        _exported[cls] = nodedef


def share() -> None:
    """Give JAX every class registered now or later, and start reading its registry."""
    require_recent("jax", "Sharing")
    if _listen not in registry.LISTENERS:
        for cls, nodedef in registry.own_nodes():
            _listen(cls, nodedef)
        registry.LISTENERS.append(_listen)
        registry.SOURCES.append(registry.Source(__name__, "TYPES", _adapt, lambda _: None))
