"""Reading and writing torch's registry."""

import importlib
import sys
from collections import namedtuple
from contextlib import suppress
from typing import Any

from .._arrays.libraries import is_too_old, require_recent
from .._core import registry, spec
from .._core.keys import MappingKey, SequenceKey, label
from .._core.nodes import ConstantDef, Node, NodeDef, Nodes, Options, default_name
from .exporting import Exact, Exporter

MODULE = "torch.utils._pytree"
_CXX = "torch.utils._cxx_pytree"
# Every private name that sharing needs. Without them, classes just stay on this side.
NEEDED = (
    "SUPPORTED_NODES",
    "SUPPORTED_SERIALIZED_TYPES",
    "SERIALIZED_TYPE_TO_PYTHON_TYPE",
    "NO_SERIALIZED_TYPE_NAME_FOUND",
)

_exported: dict[type, Exporter] = {}


def _adapt(cls: Any) -> NodeDef:
    module = sys.modules[MODULE]
    theirs = module.SUPPORTED_NODES[cls]
    dumping = getattr(module, "SUPPORTED_SERIALIZED_TYPES", {}).get(cls)
    name = getattr(dumping, "serialized_type_name", None)
    if name is None or name == getattr(module, "NO_SERIALIZED_TYPE_NAME_FOUND", None):
        name = default_name(cls)
    if cls in getattr(module, "CONSTANT_NODES", ()):
        return ConstantDef(cls, Options(name))
    is_torch_tuple = issubclass(cls, tuple) and cls.__module__.startswith("torch")
    options = Options(
        name,
        getattr(dumping, "to_dumpable_context", None),
        getattr(dumping, "from_dumpable_context", None),
        _pretty_tuple if is_torch_tuple else None,
    )
    unflatten = _size if cls is sys.modules["torch"].Size else theirs.unflatten_fn
    keyed = getattr(theirs, "flatten_with_keys_fn", None)
    return NodeDef(cls, theirs.flatten_fn, unflatten, options, keyed)


def _size(children: Any, _: None) -> Any:
    """A torch.Size, which torch itself rebuilds as a tuple. It can hold only integers."""
    torch = sys.modules["torch"]
    are_sizes = all(type(child) in (int, torch.SymInt) for child in children)
    return torch.Size(children) if are_sizes else tuple(children)


def _pretty_tuple(obj: Any) -> Any:
    """torch.Size as torch writes it, and torch.return_types by field name."""
    names = getattr(obj, "__match_args__", None)
    return repr(obj) if names is None else dict(zip(names, obj, strict=False))


def _named(name: str) -> type | None:
    table = getattr(sys.modules.get(MODULE), "SERIALIZED_TYPE_TO_PYTHON_TYPE", {})
    unnamed = getattr(sys.modules.get(MODULE), "NO_SERIALIZED_TYPE_NAME_FOUND", None)
    return None if name == unnamed else table.get(name)


def _torch_key(key: Any) -> Any:
    """torch.export accepts only torch's own three key classes."""
    module = sys.modules[MODULE]
    if isinstance(key, SequenceKey):
        return module.SequenceKey(key.idx)
    if isinstance(key, MappingKey):
        return module.MappingKey(key.key)
    return module.GetAttrKey(label(key))


def _export(module: Any, cls: type, nodedef: NodeDef) -> None:
    exporter = _exported[cls] = Exporter(nodedef, _torch_key, as_lists=True)

    def dump(context: Any) -> Any:
        from .._json.specs import dump_context, dump_with_attributes  # only when they are needed

        if type(context) is Exact:
            return dump_with_attributes(nodedef, context.context)
        return dump_context(nodedef, context)

    def load(data: Any) -> Any:
        from .._json.specs import load_with_attributes

        context = load_with_attributes(nodedef, data)
        return exporter.theirs(context) if exporter.needs_exact(context) else context

    register = module.register_pytree_node
    if nodedef.type is namedtuple:  # which the C++ registry knows already, and would warn of
        register = getattr(module, "_private_register_pytree_node", register)
    register(
        cls,
        exporter.flatten,
        exporter.unflatten,
        serialized_type_name=nodedef.name,
        to_dumpable_context=dump,
        from_dumpable_context=load,
        flatten_with_keys_fn=exporter.flatten_with_keys,
    )


def _withdraw(module: Any, cls: type) -> None:
    del _exported[cls]
    module.SUPPORTED_NODES.pop(cls, None)
    # torch's C++ registry is optree's. Until that is imported, classes wait for it in a list.
    waiting = getattr(module, "_cxx_pytree_pending_imports", [])
    waiting[:] = [(arguments, options) for arguments, options in waiting if arguments[0] is not cls]
    if _CXX in sys.modules:
        with suppress(ValueError):  # it never had the class
            sys.modules["optree"].unregister_pytree_node(cls, namespace="torch")
    name = getattr(module.SUPPORTED_SERIALIZED_TYPES.pop(cls, None), "serialized_type_name", "")
    if module.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name) is cls:
        del module.SERIALIZED_TYPE_TO_PYTHON_TYPE[name]
        for older in registry.NAMES.get(name, ()):
            if older in _exported:
                module.SERIALIZED_TYPE_TO_PYTHON_TYPE[name] = older


def _listen(cls: type, nodedef: NodeDef | None) -> None:
    module: Any = sys.modules.get(MODULE)
    if not all(hasattr(module, name) for name in NEEDED) or is_too_old("torch"):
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


def _to_nodes(theirs: Any) -> Nodes:
    """The nodes of one of torch's specs."""
    constants = getattr(sys.modules[MODULE], "CONSTANT_NODES", ())
    nodes: list[Node | None] = []
    pending = [theirs]
    while pending:
        one = pending.pop()
        context = one.unflatten([]) if one.type in constants else one.context
        if one.is_leaf():
            nodes.append(None)
        elif type(context) is Exact:
            nodes.append((one.type, one.num_children, context.context))
        else:
            nodes.append(spec.make_node(one.type, context, one.num_children))
        pending += reversed(one.children() if hasattr(one, "children") else one.children_specs)
    return nodes


def _to_spec(nodes: Nodes) -> Any:
    """The inverse of `_to_nodes`."""
    module = importlib.import_module(MODULE)
    share()
    stack, leaf = [], module.tree_structure(0)
    for node in reversed(nodes):
        if node is None:
            stack.append(leaf)
            continue
        kind, arity, context = node
        if kind in getattr(module, "CONSTANT_NODES", ()):
            stack.append(module.tree_structure(context))
            continue
        exporter = _exported.get(kind)
        public = exporter.theirs(context) if exporter else registry.spec_context(node)
        stack.append(module.TreeSpec(kind, public, [stack.pop() for _ in range(arity)]))
    return stack[0]


registry.SOURCES.append(registry.Source(MODULE, "SUPPORTED_NODES", _adapt, _named))
registry.LISTENERS.append(_listen)
spec.TORCH_BRIDGE.update(to_nodes=_to_nodes, to_spec=_to_spec)
