"""Names lead into other libraries' objects, with nothing registered or shared."""

import warnings

import equinox
import jax
import jax.numpy as jnp
import pytest
import torch
import transformers
from flax import nnx
from helpers import run_python

import pytree
from pytree._core.keys import from_foreign_key


def test_a_tokenizers_batch():
    batch = transformers.BatchEncoding({"input_ids": torch.ones(2, 3), "mask": torch.zeros(2, 3)})
    tree = {"b": batch}
    assert pytree.key_get(tree, "b.input_ids") is batch["input_ids"]
    new = pytree.tree_update(tree, {"b.input_ids": torch.zeros(1)})["b"]
    assert type(new) is transformers.BatchEncoding and new.input_ids.shape == (1,)
    assert new["mask"] is batch["mask"] and batch.input_ids.shape == (2, 3)


def test_torchs_own_key_paths():
    tree = {"a": [torch.ones(2).max(0), (1, 2)]}
    for path, leaf in torch.utils._pytree.tree_leaves_with_path(tree):
        assert pytree.key_get(tree, path) is leaf


def equinox_and_nnx_need_no_sharing():
    warnings.simplefilter("error")  # nnx warns of a Param's .value, which is its child's name
    mlp = equinox.nn.MLP(2, 1, 3, 1, key=jax.random.key(0))
    linear = nnx.Linear(2, 3, rngs=nnx.Rngs(0))
    for tree in (mlp, linear, nnx.state(linear), nnx.Sequential(linear, nnx.relu)):
        assert not pytree.is_registered(type(tree))
        for path, leaf in jax.tree.leaves_with_path(tree):
            ours = tuple(map(from_foreign_key, path))
            for name in (path, ours, pytree.keystr(path, simple=True, separator=".")):
                assert pytree.key_get(tree, name) is leaf
                new = pytree.tree_update(tree, {name: 7})
                assert jax.tree.structure(new) == jax.tree.structure(tree)
                assert (pytree.key_get(new, name), pytree.key_get(tree, name) is leaf) == (7, True)
    silent = pytree.tree_update(mlp, {"layers.1.weight": jnp.zeros((1, 3))})
    assert silent(jnp.ones(2)) == mlp.layers[1].bias != mlp(jnp.ones(2))
    assert "<MLP(" in pytree.tree_pformat(mlp) and "weight=f32[3,2]" in pytree.tree_pformat(mlp)
    assert [pytree.tree_summary(tree).num_elements for tree in (mlp, linear)] == [13, 9]
    assert "hides" not in str(pytree.tree_summary(linear))
    with pytest.raises(TypeError, match="share_with"):
        pytree.tree_to_dict(mlp)


def test_equinox_and_nnx_need_no_sharing():
    # Sharing cannot be undone, and other tests of this process turn it on.
    name = "equinox_and_nnx_need_no_sharing"
    assert run_python(f"from {__name__} import {name}; {name}(); print('done')") == "done"


@pytest.mark.parametrize("size", [0, 40])
def test_every_kind_of_name_compiles_into_one_graph(size):
    def swap(tree):
        layer = pytree.key_get(tree, "state.fc")
        updates = {"state.fc": {"w": layer["b"], "b": pytree.key_get(tree, "['xs'][1]") + 1}}
        return pytree.tree_update(tree, updates | {(pytree.MappingKey("xs"),): layer["w"]})

    tree = {"state": {"fc.w": torch.rand(2), "fc.b": torch.rand(3)}, "xs": [0, torch.rand(4)]}
    tree["xs"] += range(size)
    tree["state"] |= {f"h.{n}": n for n in range(size)}
    torch.compiler.reset()
    compiled = torch.compile(swap, fullgraph=True, backend="eager")
    assert not pytree.tree_diff(compiled(tree), swap(tree))
