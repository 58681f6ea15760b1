"""Our classes inside torch.export, local_map and JAX's transforms."""

import io

import jax
import jax.numpy as jnp
import pytest
import torch
import torch.utils._pytree as theirs
from corpus import Batch, Items, Layer
from helpers import run_python
from transformers.cache_utils import DynamicCache, DynamicLayer

import pytree
from frameworks.gpt2 import tiny_model

pytree.share_with("torch")


def test_a_model_that_returns_its_cache_exports():
    model, ids = tiny_model(), torch.tensor([[1, 2, 3]])
    pytree.register_container(DynamicCache)
    pytree.register_container(DynamicLayer)
    try:
        output = torch.export.export(model, (ids,)).module()(ids + 1)
        expected = model(ids + 1)
    finally:
        pytree.unregister_pytree_node(DynamicCache)
        pytree.unregister_pytree_node(DynamicLayer)
    torch.testing.assert_close(output.logits, expected.logits)
    ours, eager = (one.past_key_values.layers[1] for one in (output, expected))
    torch.testing.assert_close(ours.keys, eager.keys)
    assert vars(ours).keys() == vars(eager).keys()


class Scale(torch.nn.Module):
    def forward(self, inputs):
        return pytree.tree_leaves(inputs)[0] * inputs.scale


def scaled(make, scale, x):
    obj = make(w=x)
    vars(obj)["scale"] = scale
    return obj


@pytest.mark.parametrize("make", [Items, Layer])
def test_an_exported_program_never_uses_the_example_s_attribute(make):
    x = torch.ones(1)
    program, stored = torch.export.export(Scale(), (scaled(make, 2, x),)), io.BytesIO()
    program.example_inputs = None
    torch.export.save(program, stored)
    for run in (program.module(), torch.export.load(io.BytesIO(stored.getvalue())).module()):
        assert run(scaled(make, 2, 3 * x)) == 6
        with pytest.raises(ValueError, match="tree spec"):
            run(scaled(make, 5, x))
    run = torch.export.export(Scale(), (scaled(make, 2 * x, x),)).module()
    assert run(scaled(make, 5 * x, x)) == 5


@pytest.mark.parametrize("first", ["", "import torch.utils._cxx_pytree"])
def test_local_map_opens_our_classes(first, tmp_path):
    program = f"""
        import sys, torch, pytree
        {first}
        @pytree.dataclass
        class Gone:
            w: object
        @pytree.dataclass
        class Pair:
            a: object
        pytree.unregister_pytree_node(Gone)
        from torch.distributed import tensor as dt
        from torch.distributed.tensor.experimental import local_map
        torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=0, world_size=1)
        mesh = dt.init_device_mesh("cpu", (1,))
        x = dt.distribute_tensor(torch.ones(2), mesh, [dt.Shard(0)])
        local_map(lambda p: print(type(p.a).__name__) or p.a, [dt.Shard(0)])(Pair(x))
        pytree.unregister_pytree_node(Pair)
        print(torch.utils._cxx_pytree.tree_leaves([Gone(1), Pair(2)]))
        torch.distributed.destroy_process_group()
    """
    printed = run_python(program, tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert printed == "Tensor\n[Gone(w=1), Pair(a=2)]"


def test_specs_and_keys_equal_torch_s():
    tree = {"a": [Batch(1), scaled(Items, 2, 1), scaled(Layer, 2, 1), torch.Size([1])]}
    (ours, our_spec), (pairs, spec) = (m.tree_flatten_with_path(tree) for m in (pytree, theirs))
    assert ours == pairs and pairs == ours and dict(ours) == dict(pairs)
    assert our_spec == spec and spec == our_spec and our_spec.to_torch() == spec
    assert our_spec != theirs.tree_structure([1]) and pytree.MappingKey(0) != theirs.SequenceKey(0)


@pytest.mark.parametrize(
    "make",
    [
        Batch,
        lambda x: scaled(Items, x, x),
        lambda x: scaled(Layer, x, x),
        lambda x: scaled(Layer, [2], x),
    ],
)
def test_jax_transforms(make):
    pytree.share_with("jax")
    tree = make(jnp.ones((3, 2)))
    for transform in (jax.jit, jax.vmap, lambda f: jax.vmap(jax.jit(f), in_axes=(0,))):
        result = transform(lambda t: pytree.tree_map_only(jax.Array, jnp.negative, t))(tree)
        assert not pytree.tree_diff(result, pytree.tree_map_only(jax.Array, jnp.negative, tree))
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
    assert paths and set(paths) <= {".x", "['w']", ".w", ".scale"}
