"""Reading and writing JAX's registry, once a program has asked for that."""

import sys
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

from .._arrays.libraries import jax_knows, require_recent
from .._core import registry
from .._core.keys import GetAttrKey, MappingKey, SequenceKey
from .._core.nodes import NodeDef
from .exporting import Exporter

MODULE = "jax.tree_util"

# JAX cannot forget or replace a class, so each exporter is given the latest definition.
_exported: dict[type, Exporter] = {}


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

    keyed = table.flatten_one_level_with_keys
    return NodeDef(cls, table.flatten_one_level, unflatten, flatten_with_keys=keyed)


def _jax_key(key: Any) -> Any:
    jax = sys.modules[MODULE]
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
        _exported[cls].nodedef = nodedef
        return
    exporter = Exporter(nodedef, _jax_key, as_lists=False)

    def unflatten(aux: Any, children: Iterable[Any]) -> Any:
        return exporter.unflatten(children, aux)

    try:
        jax.register_pytree_node(cls, exporter.flatten, unflatten, exporter.flatten_with_keys)
    except ValueError:
        if not jax_knows(cls):
            raise
    else:
        _exported[cls] = exporter


def share() -> None:
    """Give JAX every class registered now or later, and start reading its registry."""
    require_recent("jax", "Sharing")
    if _listen not in registry.LISTENERS:
        for cls, nodedef in registry.own_nodes():
            _listen(cls, nodedef)
        registry.LISTENERS.append(_listen)
        registry.SOURCES.append(registry.Source(__name__, "TYPES", _adapt, lambda _: None))
