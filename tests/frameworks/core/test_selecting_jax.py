"""Selectors inside the objects that only JAX's registry knows, with no share_with."""

from helpers import run_python

PROGRAM = """
    import equinox as eqx, jax, jax.numpy as jnp, pytree
    from flax import nnx

    def is_finite(x):
        return jnp.isfinite(x).all()

    model = nnx.Linear(2, 3, rngs=nnx.Rngs(0))
    for tree in (nnx.state(model), model, eqx.nn.MLP(2, 3, 4, 1, key=jax.random.key(0))):
        broken = pytree.tree_map_only(jax.Array, lambda x: x * jnp.nan, {"model": tree})["model"]
        arrays = [x for x in jax.tree.leaves(broken) if isinstance(x, jax.Array)]
        assert type(broken) is type(tree) and arrays and all(jnp.isnan(x).all() for x in arrays)
        assert not pytree.is_registered(type(tree))
        print(*[pytree.tree_all_only(jax.Array, is_finite, x) for x in (tree, broken)], end=" ")
"""


def test_a_nan_check_sees_every_weight():
    assert run_python(PROGRAM).split() == ["True", "False"] * 3
