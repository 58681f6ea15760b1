"""The storage functions. Each imports its code on first use, to keep `import pytree` quick."""

import os
from typing import Any

from .._core.keys import KeyPath
from .._core.nodes import PyTree
from .._core.spec import TreeSpec


def save(tree: PyTree, path: str | os.PathLike[str]) -> None:
    """Write a whole tree to one safetensors file, without pickle.

    The tree may mix torch, NumPy and JAX arrays with plain values and registered classes. Arrays
    are stored under their dotted names, so other tools can read them, and tied ones only once.

    The file is replaced in one step and synced to disk: after an error or a crash, the old file
    or the new one is whole. A symlink is followed, and an existing file keeps its permissions.
    This needs the ``[save]`` extra.

    Raises:
        TypeError: Something cannot be stored. The message has its path and the fix, and the disk
            has not been touched.
        ValueError: The structure and the plain values need more than 100 MB.
        OSError: The file cannot be written.

    Example:
        >>> pytree.save({"w": torch.ones(2), "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors")
        {'w': tensor([1., 1.]), 'step': 3}
    """
    from .writer import write

    write(tree, path)


def load(
    path: str | os.PathLike[str], *, at: str | KeyPath | None = None, device: Any = None
) -> PyTree:
    """Read the tree that :func:`save` wrote. Any other safetensors file gives a flat dict.

    Nothing is unpickled, and nothing that the file names is imported or called: your own classes
    must be registered first. The arrays own their memory, so the file may change afterwards.

    Args:
        path: The file.
        at: The dotted name or key path of one subtree. Only its arrays are read, and only its
            classes need to be registered.
        device: Where to put torch tensors. By default they are on the CPU.

    Raises:
        ValueError: The file is damaged, foreign or of a newer format, or it holds a class that is
            not registered.
        KeyError: The file has nothing at ``at``. The message offers near matches.

    Example:
        >>> pytree.save({"model": {"w": torch.ones(2)}, "step": 3}, "state.safetensors")
        >>> pytree.load("state.safetensors", at="model")
        {'w': tensor([1., 1.])}
    """
    from .reader import read

    return read(path, at, device)


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """Return a spec as JSON text, which :func:`treespec_loads` reads.

    Wherever torch can dump and load the same spec, the text is exactly torch's.

    Args:
        treespec: One of this package's specs, or one of torch's.
        protocol: The format's version. There is only 1.

    Raises:
        TypeError: A key, context or class could not be loaded again. The message has the path.
        ValueError: The spec is more than 348 containers deep.

    Example:
        >>> pytree.treespec_dumps(pytree.tree_structure([]))
        '[1, {"type": "builtins.list", "context": "null", "children_spec": []}]'
    """
    from .spec_json import dumps

    return dumps(treespec, protocol)


def treespec_loads(serialized: str | bytes) -> TreeSpec:
    """Return the spec that :func:`treespec_dumps`, or torch's, wrote as text.

    It never imports or calls what the text names. Classes must be registered already; namedtuples
    and enums may also come from modules that are already imported.

    Raises:
        ValueError: The text is damaged, or names a type that is not registered.

    Example:
        >>> text = pytree.treespec_dumps(pytree.tree_structure({(0, 1): 1, None: [2]}))
        >>> pytree.treespec_loads(text)
        TreeSpec({(0, 1): *, None: [*]})
    """
    from .spec_json import loads

    return loads(serialized)
