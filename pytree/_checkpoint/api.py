"""The storage functions. Each imports its code on first use, to keep `import pytree` quick."""

import os
from typing import Any

from .._arrays.stored import keep_open
from .._core.keys import KeyPath
from .._core.nodes import PyTree


def save(tree: PyTree, path: str | os.PathLike[str]) -> None:
    """Write a whole tree to one safetensors file, with checksums and without pickle.

    The tree may mix torch, NumPy and JAX arrays with plain values and registered classes. Arrays
    are stored under their dotted names, so other tools can read them, and tied ones only once.
    Attributes beside the children are kept. Equal trees give equal bytes.

    The file is replaced in one step and synced to disk: after an error or a crash, the old file
    or the new one is whole. This needs the ``[save]`` extra.

    Args:
        tree: What to save.
        path: The file. A symlink is followed, and ``~`` is the home folder. An existing file keeps
            its mode, and its owner and group where the system allows.

    Raises:
        TypeError: Something cannot be stored. The message has its path and the fix.
        ValueError: The structure and the plain values do not fit the file's header.
        OSError: The file cannot be written, or the path names a folder.
        RecursionError: The tree contains itself, or is too deep.
        ImportError: The extra is not installed.

    Warns:
        UserWarning: Some attributes could not be stored. One warning lists their paths.

    Example:
        >>> pytree.save({"w": torch.ones(2), "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors")
        {'w': tensor([1., 1.]), 'step': 3}

    See Also:
        :func:`load` reads it back, and :func:`register_leaf` lets it store another class.
    """
    from .save import write

    write(tree, path)


def load(
    path: str | os.PathLike[str],
    *,
    at: str | KeyPath | None = None,
    device: Any = None,
    like: PyTree = None,
    verify: bool = True,
) -> PyTree:
    """Read the tree that :func:`save` wrote. Any other safetensors checkpoint gives a flat dict.

    Nothing is unpickled, and nothing that the file names is imported or called: your own classes
    must be registered first. The arrays own their memory, so the file may change afterwards.

    Args:
        path: A file, a Hugging Face folder with or without shards, or its ``*.index.json``.
        at: One place, named as for :func:`key_get`. Only its arrays are read, and only its
            classes need to be registered.
        device: A torch device for torch tensors, or a JAX device or sharding for JAX arrays. By
            default tensors are on the CPU, or where those of ``like`` are.
        like: A template, of which a copy is filled by dotted name. Arrays take its library and
            device, and one that the file lacks is tied as it is there. Other leaves come from
            the file if it has them, and otherwise stay. Its arrays may be shapes alone, such as
            meta tensors.
        verify: Check what is read against its checksums, if the file has them.

    Returns:
        The tree, the subtree at ``at``, or the filled copy of ``like``.

    Raises:
        ValueError: The checkpoint is damaged, foreign or of a newer format, holds a class that
            is not registered, or does not fit ``like``. A misfit is found before data is read.
        FileNotFoundError: There is no such file, a shard is missing, or a folder has no model.
        KeyError: There is nothing at ``at``. The message offers near matches.
        TypeError: ``path`` or ``device`` is of the wrong kind.
        ImportError: The ``[save]`` extra is not installed, or the library of an array.

    Warns:
        UserWarning: The file has plain values for which ``like`` has no place.

    Example:
        >>> pytree.save({"model": {"w": torch.ones(2)}, "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors", at="model")
        {'w': tensor([1., 1.])}
        >>> template = {"model.w": torch.zeros(2), "step": 0, "activation": abs}
        >>> pytree.load("state.safetensors", like=template)
        {'model.w': tensor([1., 1.]), 'step': 3, 'activation': <built-in function abs>}

    See Also:
        :func:`load_lazy` reads only the headers.
    """
    from .._arrays import buffers
    from .file import file_name
    from .load import Reader
    from .records import open_checkpoint
    from .template import fill

    buffers.check_device(device)
    with keep_open():
        checkpoint = open_checkpoint(file_name(path, "call load(path)"), None, verify, device)
        found = checkpoint.find(at)
        if like is None:
            return Reader(checkpoint, device).build(found)
        return fill(checkpoint, found, like, device)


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
        >>> pytree.save({"w": torch.ones(64, 128), "step": 3}, "state.safetensors")
        >>> pytree.load_lazy("state.safetensors")
        {'w': StoredArray(f32[64,128]), 'step': 3}

    See Also:
        :func:`tree_summary` and :func:`tree_diff` take the result.
    """
    from .file import file_name
    from .lazy import open_lazy

    reader = open_lazy(file_name(path, "call load_lazy(path)"))
    return reader.build(reader.checkpoint.find(at))
