"""share_with: the public way into the two registry bridges."""

import importlib
from typing import Literal

from .._core import registry
from .._core.describe import describe
from . import jax as jax_registry
from . import torch as torch_registry


def share_with(framework: Literal["torch", "jax"]) -> None:
    """Import a framework and make its registry and this one see each other's types from now on.

    torch needs this only for classes that were registered before torch was imported. JAX always
    needs it. A class that both sides already know keeps each side's own definition. Sharing
    cannot be switched off again, and a second call does nothing.

    Args:
        framework: ``"torch"`` or ``"jax"``.

    Raises:
        ValueError: The name is neither of those.
        ImportError: The framework is not installed.
        RuntimeError: It is too old. The message names the version needed, and nothing changes.

    Example:
        >>> @pytree.dataclass
        ... class Pair:
        ...     a: int
        ...     b: int
        >>> pytree.share_with("torch")
        >>> torch.utils._pytree.tree_leaves(Pair(1, 2))
        [1, 2]

    See Also:
        :func:`is_registered` tells what is a container now.
    """
    if framework not in ("torch", "jax"):
        raise ValueError(f'Cannot share with {describe(framework)}, only with "torch" or "jax".')
    bridge = torch_registry if framework == "torch" else jax_registry
    importlib.import_module(bridge.MODULE)  # outside the lock, as an import may register classes
    with registry.LOCK:
        bridge.share()
