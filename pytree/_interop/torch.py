"""Reading and writing torch's registry."""

import sys
from collections.abc import Iterable
from typing import Any

from .._arrays.libraries import is_too_old, require_recent
from .._core import registry, spec
from .._core.engine.children import child_keys, split
from .._core.keys import MappingKey, SequenceKey, label
from .._core.nodes import NodeDef, public_context

MODULE = spec.TORCH
# Every private name that sharing needs. Without them, classes just stay on this side.
NEEDED = (
    "SUPPORTED_NODES",
    "SUPPORTED_SERIALIZED_TYPES",
    "SERIALIZED_TYPE_TO_PYTHON_TYPE",
    "NO_SERIALIZED_TYPE_NAME_FOUND",
    "_private_register_pytree_node",
)

_exported: set[type] = set()


def _loaded() -> Any:
    """Torch's module, if it is imported and has what sharing needs."""
    module = sys.modules.get(MODULE)
    has_all = all(hasattr(module, name) for name in NEEDED)
    return module if has_all and not is_too_old("torch") else None


def _adapt(cls: Any) -> NodeDef:
    module = sys.modules[MODULE]
    theirs = module.SUPPORTED_NODES[cls]
    dumping = getattr(module, "SUPPORTED_SERIALIZED_TYPES", {}).get(cls)
    name = getattr(dumping, "serialized_type_name", None)
    if name is None or name == getattr(module, "NO_SERIALIZED_TYPE_NAME_FOUND", None):
        name = registry.default_name(cls)
    if cls in getattr(module, "CONSTANT_NODES", ()):
        return NodeDef(cls, lambda obj: ([], obj), lambda _, obj: obj, name=name, constant=True)
    return NodeDef(
        cls,
        theirs.flatten_fn,
        theirs.unflatten_fn,
        None,
        getattr(theirs, "flatten_with_keys_fn", None),
        name,
        getattr(dumping, "to_dumpable_context", None),
        getattr(dumping, "from_dumpable_context", None),
        _pretty_tuple if issubclass(cls, tuple) and cls.__module__.startswith("torch") else None,
    )


def _pretty_tuple(obj: Any) -> Any:
    """torch.Size as torch writes it, and torch.return_types by field name."""
    names = getattr(obj, "__match_args__", None)
    return repr(obj) if names is None else dict(zip(names, obj, strict=False))


def _named(name: str) -> type | None:
    table = getattr(sys.modules.get(MODULE), "SERIALIZED_TYPE_TO_PYTHON_TYPE", {})
    unnamed = getattr(sys.modules.get(MODULE), "NO_SERIALIZED_TYPE_NAME_FOUND", None)
    return None if name == unnamed else table.get(name)


def _torch_key(module: Any, key: Any) -> Any:
    """torch.export accepts only torch's own three key classes."""
    if isinstance(key, SequenceKey):
        return module.SequenceKey(key.idx)
    if isinstance(key, MappingKey):
        return module.MappingKey(key.key)
    return module.GetAttrKey(label(key))


def _export(module: Any, cls: type, nodedef: NodeDef) -> None:
    from .._json.specs import (
        dump_context,  # late, for a quick import
        load_context,  # late, for a quick import
    )

    def flatten(obj: Any) -> tuple[list[Any], Any]:
        (_, _, context), children = split(obj, nodedef)
        return children, public_context(cls, context, nodedef)

    def flatten_with_keys(obj: Any) -> tuple[list[Any], Any]:
        children, context = flatten(obj)
        keys = child_keys(obj, (cls, len(children), context), nodedef)
        return [(_torch_key(module, k), c) for k, c in zip(keys, children, strict=True)], context

    def unflatten(children: Iterable[Any], context: Any) -> Any:
        return nodedef.unflatten(list(children), context)

    # The public function would also register with optree, which cannot be undone from here.
    _exported.add(cls)
    module._private_register_pytree_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=nodedef.name,
        to_dumpable_context=lambda context: dump_context(nodedef, context),
        from_dumpable_context=lambda data: load_context(nodedef, data),
        flatten_with_keys_fn=flatten_with_keys,
    )


def _withdraw(module: Any, cls: type) -> None:
    _exported.discard(cls)
    module.SUPPORTED_NODES.pop(cls, None)
    name = getattr(module.SUPPORTED_SERIALIZED_TYPES.pop(cls, None), "serialized_type_name", "")
    if module.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name) is cls:
        del module.SERIALIZED_TYPE_TO_PYTHON_TYPE[name]
        for older in registry.NAMES.get(name, ()):
            if older in _exported:
                module.SERIALIZED_TYPE_TO_PYTHON_TYPE[name] = older


def _listen(cls: type, nodedef: NodeDef | None) -> None:
    module = _loaded()
    if module is None:
        return
    if cls in _exported:
        _withdraw(module, cls)
    if nodedef is not None and cls not in module.SUPPORTED_NODES:
        _export(module, cls, nodedef)


def share() -> None:
    """Give torch every class registered so far."""
    module = sys.modules[MODULE]
    require_recent("torch", "Sharing")
    missing = [name for name in NEEDED if not hasattr(module, name)]
    if missing:
        raise RuntimeError(f"Cannot share with this torch: {MODULE} has no {missing[0]}.")
    with registry.LOCK:
        for cls, nodedef in registry.own_nodes():
            if cls not in module.SUPPORTED_NODES:
                _export(module, cls, nodedef)


registry.SOURCES.append(registry.Source(MODULE, "SUPPORTED_NODES", _adapt, _named))
registry.LISTENERS.append(_listen)
spec.share_classes = share
