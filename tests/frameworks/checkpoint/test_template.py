"""Loading into a template of torch and JAX arrays."""

import numpy as np
import torch

import pytree


def test_a_template_gives_its_library_and_kind(file):
    import jax.numpy as jnp

    pytree.save({name: np.ones(2, "f4") for name in "abc"}, file)
    like = {"a": torch.nn.Parameter(torch.zeros(2)), "b": jnp.zeros(2), "c": np.zeros(2, "f4")}
    like["a"].no_decay = True
    filled = pytree.load(file, like=like)
    assert [(type(x), x.tolist()) for x in filled.values()] == [
        (type(x), [1, 1]) for x in like.values()
    ]
    assert filled["a"].requires_grad and filled["a"].no_decay
