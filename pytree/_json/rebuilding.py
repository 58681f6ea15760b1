"""Rebuilding a stored container whose unflatten function is the user's, and may do too much.

A replay buffer may fill the memory, so no NumPy array is copied to guard it.
"""

from typing import Any

from .._arrays import buffers, info
from .._arrays.backups import undoing_writes
from .._arrays.crc import crc32
from .._core.copying import attach
from .._core.engine.children import child_keys, split
from .._core.keys import keystr, positions
from .._core.nodes import Context, NodeDef
from .._core.objects import set_attributes
from .._text import error_needing_path, name_of


def _is_numpy(value: Any) -> bool:
    return info.library(value) == "numpy" and not info.is_numpy_scalar(value)


def _checksum(value: Any) -> int | None:
    is_numbers = _is_numpy(value) and value.dtype.kind in "biufc"
    return crc32(buffers.to_bytes(value), 0) if is_numbers else None


def _unflatten(nodedef: NodeDef, children: list[Any], context: Context) -> Any:
    """Unflatten, and take back whatever is written into the children that are tensors."""
    with undoing_writes([child for child in children if info.library(child) == "torch"]):
        return nodedef.unflatten(list(children), context)


def _changes(nodedef: NodeDef, path: Any) -> Exception:
    return error_needing_path(
        f"The unflatten function of {name_of(nodedef.type)} changes its array at {keystr(path)}, "
        "so the result would not be what was saved. Make it undo the flatten function and do no "
        "more. The file is whole.",
        ValueError,
    )


def rebuild_on_trial(nodedef: NodeDef, children: list[Any], context: Context) -> Any:
    """Unflatten around children that are in use, only to see what the constructor makes."""
    guarded = list(children)
    for number, child in enumerate(children):
        if _is_numpy(child):
            guarded[number] = child.view()
            guarded[number].flags.writeable = False
    return _unflatten(nodedef, guarded, context)


def rebuild(
    nodedef: NodeDef,
    children: list[Any],
    context: Context,
    attributes: dict[str, Any] | None,
    from_template: dict[str, Any] | None = None,
) -> Any:
    """A container with the children and attributes that were just read.

    `from_template` has other attributes, as `detach` returns them.
    """
    is_users = type(nodedef) is NodeDef
    if is_users:
        built = _unflatten_unchanged(nodedef, children, context)
    else:
        built = nodedef.unflatten(children, context)
    if from_template:
        attach(built, from_template)
    if attributes:
        set_attributes(built, attributes)
    if is_users and type(built) is nodedef.type:
        _check_children(nodedef, built, children)
    return built


def _unflatten_unchanged(nodedef: NodeDef, children: list[Any], context: Context) -> Any:
    """`_unflatten`, which also refuses a write into a child that is a NumPy array."""
    checksums = list(map(_checksum, children))
    built = _unflatten(nodedef, children, context)
    for key, child, checksum in zip(positions(len(children)), children, checksums, strict=True):
        if _checksum(child) != checksum:
            raise _changes(nodedef, (key,))
    return built


def _check_children(nodedef: NodeDef, built: Any, children: list[Any]) -> None:
    """Refuse a finished object that does not have the arrays that were stored, up to rounding.

    Other values may come back in another order, as those of a set do.
    """
    node, found = split(built, nodedef)
    if set(map(id, found)) == set(map(id, children)):
        return
    from .._diff.testing import first_change  # here, as few loads need the comparison

    change = first_change(children, found)
    if change is not None:
        position, *below = change.path
        keys = dict(zip(positions(len(found)), child_keys(built, node, nodedef), strict=True))
        raise _changes(nodedef, (keys.get(position, position), *below))
