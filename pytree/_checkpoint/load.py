"""Loading a file or a tree, as it was saved or into a template."""

import os
from typing import Any, TypeVar, overload

from .._arrays.buffers import check_device
from .._arrays.stored import keep_open
from .._core.classify import is_array
from .._core.describe import describe
from .._core.keys import KeyPath
from .._core.nodes import PyTree
from .._objects.level import can_open
from .file import file_name, require
from .fill import fill
from .reader import Reader
from .records import open_checkpoint
from .save import as_checkpoint

T = TypeVar("T")
_USAGE = "call load(path), or load(tree, like=template) for a tree of arrays"


@overload
def load(
    path: str | os.PathLike[str] | PyTree,
    *,
    at: str | KeyPath | None = None,
    device: Any = None,
    like: None = None,
    verify: bool = True,
) -> PyTree: ...
@overload
def load(
    path: str | os.PathLike[str] | PyTree,
    *,
    at: str | KeyPath | None = None,
    device: Any = None,
    like: T,
    verify: bool = True,
) -> T: ...
def load(
    path: str | os.PathLike[str] | PyTree,
    *,
    at: str | KeyPath | None = None,
    device: Any = None,
    like: PyTree = None,
    verify: bool = True,
) -> PyTree:
    """Read the tree that :func:`save` wrote. Any other safetensors checkpoint gives a flat dict.

    Nothing is unpickled, and nothing that the file names is imported or called: your own classes
    must be registered first. The arrays own their memory, so the file may change afterwards.

    A template gives libraries, devices, classes, and what no file can hold, such as functions.
    All else is what was saved, or the load fails and lists why. Parts are matched by dotted name,
    so a flat checkpoint fills a nested template. One of nothing but arrays, as other tools write,
    leaves the template's plain values as they are.

    Args:
        path: A file, a Hugging Face folder with or without shards, or its ``*.index.json``. Or a
            tree of arrays or :class:`StoredArray` objects, which is read as its file would be.
        at: One place, named as for :func:`key_get`. Only its arrays are read, and only its
            classes need to be registered.
        device: A torch device for torch tensors, or a JAX device or sharding for JAX arrays. By
            default tensors are on the CPU, or where those of ``like`` are.
        like: A template, which is not changed. Its arrays must have the saved shapes, and may be
            shapes alone, such as meta tensors. A dtype is widened to the template's if no value
            can change. Tensors that it ties must be equal in the checkpoint, or be there only once.
        verify: Check what is read against its checksums, if the file has them.

    Returns:
        The tree, or the subtree at ``at``.

    Raises:
        ValueError: The checkpoint is damaged, foreign or of a newer format, holds a class that
            is not registered, or does not fit ``like``. The message lists every mismatch.
        FileNotFoundError: There is no such file, a shard is missing, or a folder has no model.
        KeyError: There is nothing at ``at``. The message offers near matches.
        TypeError: ``path`` or ``device`` is of the wrong kind.
        ImportError: The ``[save]`` extra is not installed, or the library of an array.

    Example:
        >>> pytree.save({"model": {"w": np.ones(2)}, "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors", at="model")
        {'w': array([1., 1.])}
        >>> template = {"model.w": np.zeros(2), "step": 0, "activation": abs}
        >>> pytree.load("state.safetensors", like=template)
        {'model.w': array([1., 1.]), 'step': 3, 'activation': <built-in function abs>}
        >>> stored = pytree.load_lazy("state.safetensors")
        >>> pytree.load({"weight": stored["model"]["w"]}, like={"weight": np.zeros(2)})
        {'weight': array([1., 1.])}

    See Also:
        :func:`load_lazy` reads only the headers.
    """
    require("numpy")
    check_device(device)
    with keep_open():
        if not isinstance(path, os.PathLike) and (can_open(type(path)) or is_array(path)):
            checkpoint = as_checkpoint(path, verify)
            source_text = "tree" if at is None else f"pytree.key_get(tree, {at!r})"
            if like is None and not checkpoint.tensors:  # such as a list of paths
                raise TypeError(f"{describe(path)} is not a path, and has no arrays: {_USAGE}.")
        else:
            name = file_name(path, _USAGE)
            checkpoint = open_checkpoint(name, verify=verify, device=device)
            source_text = f"pytree.load_lazy({name!r}{'' if at is None else f', at={at!r}'})"
        reader, start = Reader(checkpoint, device), checkpoint.find(at)
        return reader.load(start) if like is None else fill(reader, start, like, source_text)
