"""Specs as JSON text, in torch's protocol 1."""

import json
from collections import defaultdict, namedtuple
from contextlib import suppress
from typing import Any

from .._core import registry
from .._core.describe import describe
from .._core.engine import errors
from .._core.engine.errors import add_path
from .._core.keys import keystr, where
from .._core.nodes import Node, NodeDef, preorder
from .._core.spec import TreeSpec, as_spec, constructor_args, from_nodes, make_node
from .._objects.containers import ContainerDef
from .._text import error_needing_path, name_of
from . import classes, values
from .attributes import Attributes
from .classes import UnknownTypeError
from .parse import MAX_NESTING, cause, nesting, parse

_LEAF = '{"type": null, "context": null, "children_spec": ['
# Each container is two levels of JSON. The protocol and the last leaf take three more.
MAX_DUMPED_DEPTH = (MAX_NESTING - 3) // 2


def _has_hooks(nodedef: NodeDef) -> bool:
    """Whether torch would dump this type's contexts through hooks."""
    return nodedef.type in (defaultdict, namedtuple) or nodedef.to_dumpable is not None


def dump_context(nodedef: NodeDef, context: Any, left_out: list[str] | None = None) -> Any:
    """The "context" field: JSON data if the type has hooks, and otherwise JSON text in a string.

    Attributes that cannot be stored are added to `left_out`, or else get a warning here.
    """
    value = classes.dumpable(nodedef, context)
    encoder = values.Encoder(nan_tokens=True)
    data = encoder.context(nodedef, value)
    if left_out is None:
        values.warn_of(encoder.left_out, f"{name_of(nodedef.type)} was dumped", 2)
    else:
        left_out += encoder.left_out
    if not _has_hooks(nodedef):
        return json.dumps(data)
    if nodedef.from_dumpable is not None:
        # torch lets tuples become lists. Where the hook makes up for that, write what torch does.
        with suppress(Exception):
            lossy = json.loads(json.dumps(value))
            if lossy != data and nodedef.from_dumpable(lossy) == context:
                return encoder.encode(lossy)
    return data


def load_context(nodedef: NodeDef, data: Any) -> Any:
    """The inverse of `dump_context`."""
    data = data if _has_hooks(nodedef) else parse(data)
    return classes.undumpable(nodedef, values.Decoder().decode(data))


def dump_with_attributes(nodedef: NodeDef, context: Any) -> Any:
    """`dump_context` for a node's own context, with attributes that a dumped spec leaves out."""
    data = dump_context(nodedef, nodedef.public_context(context))
    attributes = Attributes(nodedef.attributes(context))
    if not attributes or isinstance(nodedef, ContainerDef):  # whose dumped context has them
        return data
    encoder = values.Encoder(nan_tokens=True)
    encoded = encoder.attributes(attributes)
    values.warn_of(encoder.left_out, f"{name_of(nodedef.type)} was dumped", 2)
    return {values.TAG: "attributes", "value": [data, encoded]}


def load_with_attributes(nodedef: NodeDef, data: Any) -> Any:
    """`load_context`, or a dataclass's own context if it was dumped with attributes."""
    match data:
        case {values.TAG: "attributes", "value": [plain, encoded]}:
            context = tuple([tuple(part) for part in load_context(nodedef, plain)])
            return nodedef.with_attributes(context, values.Decoder().decode(encoded))
    return load_context(nodedef, data)


def _check_protocol(protocol: Any) -> None:
    if type(protocol) is not int or protocol != 1:
        raise ValueError(f"Unknown protocol {describe(protocol)}: the only one is 1.")


def _opening(node: Node, depth: int, left_out: list[str]) -> str:
    kind, public, _ = constructor_args(node)
    nodedef = registry.require(kind)
    context = json.dumps(dump_context(nodedef, public, left_out))
    if 2 * depth + 2 + max(nesting(context), 3) > MAX_NESTING:
        raise error_needing_path(
            f"The JSON would nest more than {MAX_NESTING} deep. Use pickle.", ValueError
        )
    name = json.dumps(classes.node_name(nodedef))
    return f'{{"type": {name}, "context": {context}, "children_spec": ['


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """Return a spec as JSON text, which :func:`treespec_loads` reads.

    Wherever torch can dump and load the same spec, the text is exactly torch's.

    Args:
        treespec: One of this package's specs, or one of torch's.
        protocol: The format's version. There is only 1.

    Returns:
        One line of JSON.

    Raises:
        TypeError: A key, context or class could not be loaded again. The message has the path.
        ValueError: The spec is too deep for JSON, or the protocol is unknown.

    Warns:
        UserWarning: Some attributes that are not children could not be stored.

    Example:
        >>> pytree.treespec_dumps(pytree.tree_structure([]))
        '[1, {"type": "builtins.list", "context": "null", "children_spec": []}]'

    See Also:
        :func:`treespec_loads` is the inverse, and :func:`save` stores the leaves too.
    """
    nodes = as_spec(treespec)._nodes
    _check_protocol(1 if protocol is None else protocol)
    parts = ["[1, "]
    left_out: list[str] = []
    for step, node in zip(preorder(nodes), nodes, strict=True):
        known = len(left_out)
        try:
            text = _LEAF if node is None else _opening(node, step.depth, left_out)
        except Exception as error:
            add_path(error, errors.path_to(nodes, step.number), "dumping the node")
            raise
        left_out[known:] = [
            keystr(errors.path_to(nodes, step.number)) + n for n in left_out[known:]
        ]
        parts.append((", " if step.position else "") + text + "]}" * len(step.closed))
    values.warn_of(left_out, "The spec was dumped", 2)
    return "".join(parts) + "]"


def treespec_loads(serialized: str | bytes) -> TreeSpec:
    """Return the spec that :func:`treespec_dumps`, or torch's, wrote as text.

    It never imports or calls what the text names. Classes must be registered already; namedtuples
    and enums may also come from modules that are already imported.

    Args:
        serialized: The text, or its UTF-8 bytes.

    Returns:
        A spec equal to the one that was dumped.

    Raises:
        ValueError: The text is damaged, or names a type that is not registered.
        TypeError: The argument is not text.

    Example:
        >>> text = pytree.treespec_dumps(pytree.tree_structure({(0, 1): 1, None: [2]}))
        >>> pytree.treespec_loads(text)
        TreeSpec({(0, 1): *, None: [*]})

    See Also:
        :func:`treespec_dumps` is the inverse.
    """
    if not isinstance(serialized, (str, bytes, bytearray)):
        raise TypeError(f"Expected the text of a spec, but got {describe(serialized)}.")
    text = serialized if isinstance(serialized, str) else serialized.decode()
    try:
        document = parse(text.removeprefix("\ufeff"))
        if not (isinstance(document, list) and len(document) == 2):
            raise ValueError("it is not a list of a protocol and a structure")
    except json.JSONDecodeError as error:
        raise json.JSONDecodeError(f"The spec is not JSON: {error.msg}", text, error.pos) from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot load the spec: {cause(error)}") from None
    _check_protocol(document[0])
    nodes: list[Node | None] = []
    pending = [document[1]]
    while pending:
        entry = pending.pop()
        try:
            nodes.append(_read(entry))
        except Exception as error:
            kind = UnknownTypeError if isinstance(error, UnknownTypeError) else ValueError
            path = where(errors.path_to(nodes, len(nodes)))
            raise kind(f"Cannot load the spec at {path}: {cause(error)}") from error
        pending += reversed(entry["children_spec"])
    return from_nodes(nodes)


def _read(entry: Any) -> Node | None:
    if not (isinstance(entry, dict) and isinstance(entry.get("children_spec"), list)):
        raise ValueError("a node must be an object with a type, a context and children_spec")
    name = entry["type"]
    data = entry["context"]
    children = entry["children_spec"]
    if name is None and data is None and not children:
        return None
    nodedef = registry.require(classes.find(name, registry.lookup))
    return make_node(nodedef.type, load_context(nodedef, data), len(children))
