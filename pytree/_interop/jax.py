"""Reading and writing JAX's registry, once a program has asked for that."""

import sys
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

from .._arrays.libraries import require_recent
from .._core import registry
from .._core.classify import jax_knows
from .._core.keys import GetAttrKey, MappingKey, SequenceKey
from .._core.nodes import NodeDef
from .._objects.level import jax_definition
from .exporting import Exporter

MODULE = "jax.tree_util"

# JAX cannot forget or replace a class, so each exporter is given the latest definition.
_exported: dict[type, Exporter] = {}


class _JaxTypes:
    def __contains__(self, cls: type) -> bool:
        return cls not in _exported and jax_knows(cls)


TYPES = _JaxTypes()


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
        registry.SOURCES.append(registry.Source(__name__, "TYPES", jax_definition, lambda _: None))
