"""The storage functions. Each imports its code on first use, to keep `import pytree` quick."""

import os
from typing import Any

from .._arrays import info
from .._arrays.stored import keep_open
from .._core.keys import KeyPath
from .._core.nodes import PyTree
from .._core.objects import describe, is_container_like
from .._core.registry import lookup


def save(tree: PyTree, path: str | os.PathLike[str]) -> None:
    """Write a whole tree to one safetensors file, with checksums and without pickle.

    The tree may mix torch, NumPy and JAX arrays with plain values and registered classes. Arrays
    are stored under their dotted names, so other tools can read them, and tied ones only once.
    All data is stored, attributes included, or the tree is refused. Equal trees give equal bytes.

    The file is replaced in one step and synced to disk: after an error or a crash, the old file
    or the new one is whole. This needs the ``[save]`` extra.

    Args:
        tree: What to save.
        path: The file. A symlink is followed, and ``~`` is the home folder. An existing file keeps
            its mode, and its owner and group where the system allows.

    Raises:
        TypeError: Something cannot be stored. The message has a path and a fix for each kind.
        ValueError: The structure and the plain values do not fit the file's header.
        OSError: The file cannot be written, or the path names a folder.
        RecursionError: The tree contains itself, or is too deep.
        ImportError: The extra is not installed.

    Warns:
        UserWarning: Some attributes are only code, such as hooks, and were left out.

    Example:
        >>> pytree.save({"w": np.ones(2), "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors")
        {'w': array([1., 1.]), 'step': 3}

    See Also:
        :func:`load` reads it back, and :func:`register_leaf` lets it store another class.
    """
    from .save import write

    write(tree, path)


def _is_tree(source: Any) -> bool:
    if isinstance(source, (str, os.PathLike)):
        return False
    return is_container_like(source) or bool(lookup(type(source)) or info.library(source))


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
            can change. An array that the checkpoint lacks is tied as it is in the template.
        verify: Check what is read against its checksums, if the file has them.

    Returns:
        The tree, or the subtree at ``at``.

    Raises:
        ValueError: The checkpoint is damaged, foreign or of a newer format, holds a class that
            is not registered, or does not fit ``like``. A misfit is found before data is read.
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
    from .._arrays import buffers
    from .file import file_name
    from .load import Reader
    from .records import open_checkpoint
    from .save import as_checkpoint
    from .template.plan import load_like

    usage = "call load(path), or load(tree, like=template) for a tree of arrays"
    buffers.check_device(device)
    with keep_open():
        if _is_tree(path):
            checkpoint = as_checkpoint(path, verify)
            source_text = "tree" if at is None else f"pytree.key_get(tree, {at!r})"
            if like is None and not checkpoint.tensors:  # such as a list of paths
                raise TypeError(f"{describe(path)} is not a path, and has no arrays: {usage}.")
        else:
            name = file_name(path, usage)
            checkpoint = open_checkpoint(name, verify=verify, device=device)
            place = "" if at is None else f", at={at!r}"
            source_text = f"pytree.load_lazy({name!r}{place})"
        found = checkpoint.find(at)
        if like is None:
            return Reader(checkpoint, device).build(found)
        return load_like(checkpoint, found, like, device, source_text)


def load_lazy(path: str | os.PathLike[str], *, at: str | KeyPath | None = None) -> PyTree:
    """Return a checkpoint's tree without reading its arrays, to list, count or compare it.

    This needs neither torch nor any saved class. Classes come as plain dicts, lists and tuples
    under the same names, without their static data. A value whose class or library is not
    imported, such as an enum's member, comes as text.

    Args:
        path: A file, a folder or an index, as for :func:`load`.
        at: One place, named as for :func:`key_get`.

    Returns:
        A tree with a :class:`StoredArray` for each array.

    Raises:
        ValueError: The checkpoint's headers are damaged, foreign or of a newer format.
        FileNotFoundError: There is no such file, a shard is missing, or a folder has no model.
        KeyError: There is nothing at ``at``. The message offers near matches.
        ImportError: The ``[save]`` extra is not installed.

    Example:
        >>> pytree.save({"w": np.ones((64, 128), np.float32), "step": 3}, "state.safetensors")
        >>> pytree.load_lazy("state.safetensors")
        {'w': StoredArray(f32[64,128]), 'step': 3}

    See Also:
        :func:`tree_summary` and :func:`tree_diff` take the result.
    """
    from .file import file_name
    from .lazy import open_lazy

    reader = open_lazy(file_name(path, "call load_lazy(path)"))
    return reader.build(reader.checkpoint.find(at))
