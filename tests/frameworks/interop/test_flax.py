"""Flax's classes, once they are shared."""

from helpers import run_python


def test_flax(file):
    program = """
        import re, sys, warnings, flax, jax, optax, pytree
        from flax.training.train_state import TrainState
        warnings.simplefilter("error", UserWarning)
        model, x = flax.linen.Dense(2), jax.numpy.ones(3)
        def create(seed):
            params = flax.core.freeze(model.init(jax.random.key(seed), x))
            return TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(0.1))
        state = jax.jit(lambda state: state.apply_gradients(grads=state.params))(create(0))
        [line] = set(re.findall("Call (.*)[.]$", str(pytree.tree_summary(state)), re.MULTILINE))
        exec(line)
        pytree.save(state.params, sys.argv[1])
        assert not pytree.tree_diff(pytree.load(sys.argv[1]), state.params)
        pytree.save(pytree.tree_to_dict(state), sys.argv[1])
        restored = pytree.load(sys.argv[1], like=create(1))
        assert not pytree.tree_diff(*map(pytree.tree_to_dict, (restored, state)))
        plain = pytree.load(state.params, like=flax.core.unfreeze(create(1).params))
        assert not pytree.tree_diff(plain, flax.core.unfreeze(state.params))
        from flax import nnx
        saved, like = [nnx.state(nnx.Linear(2, 2, rngs=nnx.Rngs(seed))) for seed in (0, 1)]
        pytree.save(saved, sys.argv[1])
        assert not pytree.tree_diff(pytree.load(sys.argv[1], like=like), saved)
        print(line, restored.apply_gradients(grads=restored.params).step)
    """
    assert run_python(program, file) == 'pytree.share_with("jax") 2'
