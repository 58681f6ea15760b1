"""Saving and loading the objects of Equinox, flax and tensordict."""

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
import torch
from flax import nnx
from helpers import again, run_python

import pytree


def test_equinox_and_nnx_need_no_sharing(file):
    program = """
        import sys, jax, optax, pytree, equinox as eqx
        from flax import nnx
        path, x = sys.argv[1], jax.numpy.ones(2)

        def mlp(seed):
            layers = eqx.nn.MLP(2, 3, 5, 1, key=jax.random.key(seed)), eqx.nn.Dropout(0.25)
            return eqx.nn.Sequential(layers)
        for keep in (eqx.is_array, lambda leaf: not callable(leaf)):
            pytree.save(eqx.filter(mlp(0), keep), path)
            for like in (mlp(1), eqx.filter_eval_shape(mlp, 1)):
                loaded = pytree.load(path, like=like)
                key = jax.random.key(2)
                assert loaded(x, key=key).tolist() == mlp(0)(x, key=key).tolist()
        linear = eqx.nn.Linear(2, 3, key=jax.random.key(0))
        pytree.save(linear, path)
        assert eqx.tree_equal(pytree.load(path), linear)
        try:
            pytree.load({"head": None}, like={"head": linear})
        except ValueError as error:
            print("does not fit" in str(error))

        def run(seed):
            rngs = nnx.Rngs(seed)
            layers = nnx.Linear(2, 3, rngs=rngs), nnx.BatchNorm(3, rngs=rngs)
            model = nnx.Sequential(*layers, nnx.Dropout(0.5, rngs=rngs))
            return model, nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
        @nnx.jit
        def step(model, optimizer):
            loss, grads = nnx.value_and_grad(lambda m: m(jax.numpy.eye(2))[0].sum())(model)
            optimizer.update(model, grads)
            return loss
        first = run(0)
        step(*first)
        pytree.save(nnx.state(first), path)
        expected = [step(*first), step(*first)]
        for like in (None, nnx.state(run(1)), nnx.state(nnx.eval_shape(lambda: run(1)))):
            second = run(1)
            nnx.update(second, pytree.load(path, like=like))
            assert [step(*second), step(*second)] == expected

        model, _ = run(0)
        pytree.save(nnx.state(model), path)
        loaded = pytree.load(path, like=nnx.eval_shape(lambda: run(1)[0]))
        assert loaded(jax.numpy.eye(2)).tolist() == model(jax.numpy.eye(2)).tolist()
        try:
            pytree.save(model, path)
        except TypeError as error:
            print('share_with("jax"), save pytree.tree_to_dict' in str(error))
        pytree.share_with("jax")
        pytree.save(pytree.tree_to_dict(model), path)
        loaded = pytree.load(path, like=run(1)[0])
        print(loaded(jax.numpy.eye(2)).tolist() == model(jax.numpy.eye(2)).tolist())
    """
    assert run_python(program, file) == "True\nTrue\nTrue"


def test_one_jax_array_in_two_places_of_a_template_is_no_tie(file):
    start = jnp.zeros(2)
    loaded = again(
        {"online": start + 1, "target": start + 2}, file, like={"online": start, "target": start}
    )
    assert [array.tolist() for array in loaded.values()] == [[1, 1], [2, 2]]


def test_the_advice_for_a_tensordict_works(file):
    from tensordict import TensorDict

    def make(fill):
        return {"batch": TensorDict({"obs": {"x": torch.full((3, 2), fill)}}, [3])}

    with pytest.raises(TypeError, match=r"^[^\n]*Save pytree.tree_to_dict[^\n]*$") as caught:
        pytree.save(make(1.0), file)
    assert "register" not in str(caught.value)
    loaded = again(pytree.tree_to_dict(make(1.0)), file, like=make(0.0))["batch"]
    assert loaded.batch_size == (3,) and loaded["obs", "x"].tolist() == [[1, 1]] * 3


class Tied(nnx.Module):
    def __init__(self, seed):
        self.embed, self.head = (nnx.Embed(3, 2, rngs=nnx.Rngs(seed)) for _ in range(2))
        self.head.embedding = self.embed.embedding
        self.same = self.embed


@pytest.mark.parametrize("like", [Tied(1), nnx.eval_shape(lambda: Tied(1))])
def test_what_an_nnx_template_ties_stays_tied(like, file):
    pytree.save(nnx.state(Tied(0)), file)
    model = pytree.load(file, like=like)
    assert model.head.embedding is model.embed.embedding and model.same is model.embed
    assert not pytree.tree_diff(nnx.state(model), nnx.state(Tied(0)))


def test_an_nnx_tie_is_refused_if_the_file_has_two_values(file):
    untied = Tied(0)
    untied.head.embedding = nnx.Param(jnp.zeros((3, 2)))
    pytree.save(nnx.state(untied), file)
    with pytest.raises(ValueError, match="with other values in the file"):
        pytree.load(file, like=Tied(1))


def test_plain_arrays_fill_nnx_variables(file):
    saved, like = (nnx.state(nnx.Linear(2, 3, rngs=nnx.Rngs(seed))) for seed in range(2))
    pytree.save(nnx.to_pure_dict(saved), file)
    assert not pytree.tree_diff(pytree.load(file, like=like), saved)


def test_a_jax_array_is_not_filled_from_another_name(file):
    pytree.save({"mu": jnp.ones(2)}, file)
    with pytest.raises(ValueError, match="missing from the file:\n  'nu'"):
        pytree.load(file, like=dict.fromkeys(["mu", "nu"], jnp.zeros(2)))


class Progress(eqx.Module):
    weight: jax.Array
    clip: float | None
    step: int


def test_a_none_is_loaded_into_an_equinox_module_that_was_not_filtered(file):
    pytree.save(Progress(jnp.ones(2), None, 700), file)
    loaded = pytree.load(file, like=Progress(jnp.zeros(2), 1.0, 0))
    assert (loaded.clip, loaded.step) == (None, 700)


def test_a_filtered_model_inside_a_module_that_was_not_filtered(file):
    class Run(eqx.Module):
        model: eqx.Module
        step: int

    model = eqx.nn.Dropout(0.25)
    saved = {"model": eqx.filter(model, eqx.is_array), "step": 5}
    pytree.save(saved, file)
    assert pytree.load(file, like=Run(model, 0)) == Run(model, 5)


def test_one_nnx_state_serves_as_the_template_of_two(file):
    saved = [nnx.state(nnx.Linear(2, 3, rngs=nnx.Rngs(seed))) for seed in (0, 0, 1)]
    like = nnx.state(nnx.eval_shape(lambda: nnx.Linear(2, 3, rngs=nnx.Rngs(2))))
    loaded = again(saved, file, like=[like] * 3)
    assert not pytree.tree_diff(loaded, saved) and loaded[0]["kernel"] is not loaded[1]["kernel"]
    with pytest.raises(ValueError, match="missing from the file"):
        again({"model": saved[0]}, file, like={"model": like, "ema": like})
