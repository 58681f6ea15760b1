"""Loading into a template of torch and JAX arrays."""

import argparse

import numpy as np
import pytest
import torch
from helpers import again, run_python
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pytree
from frameworks.core.real_classes import OURS, REGISTERED, assert_copy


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


class Marked(torch.nn.Parameter):
    pass


def test_a_parameter_s_attributes(file):
    saved = torch.nn.Parameter(torch.ones(2), requires_grad=False)
    saved.scale = torch.full((1,), 3.0)
    saved.hook = abs
    with pytest.warns(UserWarning, match=r"\[0\]\.hook"):
        pytree.save([saved], file)
    like = torch.nn.Parameter(torch.zeros(2))
    vars(like).update(scale=torch.zeros(1, dtype=torch.float64), hook=round, stale=1)
    [loaded] = pytree.load(file, like=[like])
    assert (loaded.requires_grad, loaded.hook, sorted(vars(loaded))) == (
        False,
        round,
        ["hook", "scale"],
    )
    assert (loaded.scale.item(), loaded.scale.dtype) == (3, torch.float64)
    [loaded] = pytree.load(file, like=[Marked(torch.zeros(2))])
    assert type(loaded) is Marked and loaded.tolist() == [1, 1]

    saved.state = argparse.Namespace(ema=torch.ones(2))
    with pytest.raises(TypeError, match=r"At \[0\]\.state: .*register_container\(Namespace\)"):
        pytree.save([saved], file)


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
def test_a_gradient_hook_is_left_out_with_a_warning(register, file):
    parameter = torch.nn.Parameter(torch.ones(1))
    getattr(parameter, register)(lambda _: None)
    with pytest.warns(UserWarning, match=r"\[0\]\._\w+_hooks"):
        pytree.save([parameter], file)


# A SortedDict is refused, as it keeps its order in an object of another class.
MAKERS = OURS + [make for cls, make in REGISTERED.items() if cls.__name__ != "Sorted"]
plain = st.none() | st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=3)


@st.composite
def trees_with_templates(draw):
    """Two trees of the same classes, whose arrays have one shape and whose other values differ."""
    library = draw(st.sampled_from([torch, np]))
    tree = library.ones(2)
    like = library.zeros(2)
    for make in draw(st.lists(st.sampled_from(MAKERS), max_size=3)):
        step = draw(st.sampled_from([1, -1]))
        tree = make(*[tree, draw(plain)][::step])
        like = make(*[like, draw(plain)][::step])
    return tree, like


def assert_equal_arrays(loaded, saved):
    assert loaded.dtype == saved.dtype and loaded.tolist() == saved.tolist()


@pytest.mark.filterwarnings("ignore:.*was saved without")  # methods, which the template gives back
@settings(suppress_health_check=list(HealthCheck), max_examples=150, derandomize=True)
@given(pair=trees_with_templates())
def test_real_classes_load_into_any_template_as_they_were_saved(pair, file):
    tree, like = pair
    assert_copy(again(tree, file, like=like), tree, assert_equal_arrays)


def test_a_fresh_optimizer_and_scheduler_as_the_template(file):
    def start(milestones):
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.Adam(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones)

    model, optimizer, scheduler = parts = start([1])
    model(torch.ones(2)).backward()
    optimizer.step()
    scheduler.step()
    state = [part.state_dict() for part in parts]
    like = [part.state_dict() for part in start([30, 60, 90])]
    assert not pytree.tree_diff(again(state, file, like=like), state)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn])
def test_weights_are_widened_and_ported(dtype):
    import jax.numpy as jnp

    weight = torch.tensor([[0.3, -2.0, 1e-3]]).to(dtype)
    like = {"torch": torch.zeros(3, 1), "jax": jnp.zeros((3, 1))}
    loaded = pytree.load(dict.fromkeys(like, weight.T), like=like)
    for name, array in loaded.items():
        assert type(array) is type(like[name]) and array.tolist() == weight.float().T.tolist()


def test_a_distributed_template(file):
    program = """
        import sys, torch, pytree
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
        from torch.testing._internal.distributed.fake_pg import FakeStore
        torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
        mesh = init_device_mesh("cpu", (2,))
        def template(size, placement):
            return DTensor.from_local(torch.zeros(size), mesh, [placement], run_check=False)
        pytree.save(torch.arange(4.0), sys.argv[1])
        for like in (template(4, Replicate()), torch.nn.Parameter(template(2, Shard(0)))):
            loaded = pytree.load(sys.argv[1], like=like)
            assert (type(loaded), loaded.placements) == (DTensor, like.placements)
            print(loaded.to_local().tolist(), isinstance(loaded, torch.nn.Parameter))
        def refusal(like, **options):
            try:
                pytree.load(sys.argv[1], like=like, **options)
            except ValueError as error:
                return str(error)
        assert "partial sums" in refusal(template(4, Partial()))
        like = template(2, Shard(0))
        assert "device='meta'" in refusal(like, device="meta") and not refusal(like, device="cpu")

        def as_in_2_8(whole, mesh, placements, *, src_data_rank=0):  # which gives a view
            return DTensor.from_local(whole[2:], mesh, placements, run_check=False)
        torch.distributed.tensor.distribute_tensor = as_in_2_8
        print(pytree.load(sys.argv[1], like=like).to_local().untyped_storage().nbytes())
        torch.distributed.tensor.distribute_tensor = lambda whole, mesh, placements: None
        assert "torch 2.7 or newer" in refusal(like)
    """
    assert run_python(program, file) == "[0.0, 1.0, 2.0, 3.0] False\n[2.0, 3.0] True\n8"


def test_shapes_of_sharded_jax_arrays_as_the_template(file):
    program = """
        import sys, jax, pytree
        mesh = jax.make_mesh((2,), ("x",))
        sharding = jax.NamedSharding(mesh, jax.P("x"))
        tree = {"w": jax.device_put(jax.numpy.arange(4.0), sharding), "key": jax.random.key(1)}
        pytree.save(tree, sys.argv[1])
        like = jax.eval_shape(lambda tree: tree, tree)
        with jax.set_mesh(mesh):
            loaded = pytree.load(sys.argv[1], like=like)
        print(loaded["w"].tolist(), loaded["w"].sharding == sharding, loaded["key"].dtype)
        try:
            pytree.load(sys.argv[1], like=like)
        except ValueError as error:
            print("jax.set_mesh" in str(error))
    """
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert run_python(program, file, env=env) == "[0.0, 1.0, 2.0, 3.0] True key<fry>\nTrue"


def test_running_out_of_memory_is_no_damage(file, monkeypatch):
    pytree.save(torch.ones(2), file)
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *_, **__: empty(2**60, dtype=torch.uint8))
    for call in (lambda: pytree.load(file), pytree.load_lazy(file).read):
        with pytest.raises(RuntimeError, match="can't allocate memory"):
            call()
