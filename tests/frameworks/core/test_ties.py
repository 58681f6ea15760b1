"""Tied tensors in maps, on real models."""

import numpy as np
import pytest
import torch
from helpers import run_python

import pytree
from frameworks.gpt2 import tiny_model
from pytree._arrays import sharing


def calls(tree, *rests):
    found = []
    pytree.tree_map_(lambda x, *_: found.append(x.mul_(1)), tree, *rests)
    return len(found)


def test_a_moving_average_moves_the_tied_embedding_once():
    mean, new = tiny_model(0).state_dict(), tiny_model(1).state_dict()
    pytree.tree_map_(torch.zero_, mean)
    pytree.tree_map_(lambda x: x.fill_(1), new)
    pytree.tree_map_(lambda m, x: m.lerp_(x, 0.1), mean, new)
    assert all(torch.equal(x, torch.full_like(x, 0.1)) for x in mean.values())
    assert calls(mean) == len(mean) - 1
    pytree.tree_map_(lambda x: x.add_(1), mean, keep_ties=False)
    assert mean["lm_head.weight"][0, 0].item() == pytest.approx(2.1)


def test_another_tree_that_is_not_tied_is_refused_before_any_change():
    mean = tiny_model().state_dict()
    untied = pytree.tree_map(torch.clone, mean)
    both = r"\['transformer.wte.weight'\] and \['lm_head.weight'\] are tied.*tree 2"
    with pytest.raises(ValueError, match=both):
        pytree.tree_map_(torch.Tensor.add_, mean, untied)
    assert all(torch.equal(mean[name], untied[name]) for name in mean)


def test_what_counts_as_the_same_thing_in_another_tree():
    w, g = torch.ones(2, 2), torch.rand(2, 2)
    nan, scale = float("nan"), torch.ones(())
    for same in ([g, g.T], [0.5, 0.5], [nan, -nan], [None, None], [[1], [1]], [scale, scale[...]]):
        assert calls([w, w.T], same) == 1
    assert calls([w, w.view(-1)], [g, g.view(-1)]) == 1
    for different in ([g, g], [g, g.T.clone()], [0.0, -0.0], [1, True], [g, None]):
        with pytest.raises(ValueError, match=r"\[0\] and \[1\] are tied"):
            calls([w, w.T], different)


def test_a_new_tree_ties_only_what_no_function_could_tell_apart():
    p = torch.ones(2, requires_grad=True)
    frozen, live = pytree.tree_map(torch.neg, [p.detach(), p], keep_ties=True)
    assert (frozen.requires_grad, live.requires_grad) == (False, True)
    signs = pytree.tree_map(torch.copysign, [p, p], [0.0, -0.0], keep_ties=True)
    assert [x[0].item() for x in signs] == [1, -1]
    named = pytree.tree_map_with_path(
        lambda path, _: [path[0].key], {"a": p, "b": p}, keep_ties=True
    )
    assert named["a"] is named["b"] and named["a"] == ["a"]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_only_true_ties(device):
    blocks = [torch.empty(256, dtype=torch.uint8, device=device) for _ in range(20)]
    chunks = [chunk for block in blocks for chunk in block.chunk(16)]
    assert calls(chunks) == len(chunks) == calls([*chunks, chunks[3][:]])
    assert calls([torch.empty(0), torch.empty(0), torch.eye(2).to_sparse(), torch.ones(1)]) == 4


def test_a_tensor_and_the_numpy_array_on_its_memory():
    w = torch.ones(2)
    pytree.tree_map_(lambda x: x.__imul__(0.5), [w, w.numpy()])
    assert w.tolist() == [0.5, 0.5]


WRITES = {
    "method": lambda x: x.add_(1),
    "operator": lambda x: x.__iadd__(1),
    "data": lambda x: x.data.add_(1),
    "view": lambda x: x.view(-1)[:].__setitem__(..., x.view(-1) + 1),
    "out": lambda x: torch.add(x, 1, out=x),
    "foreach": lambda x: torch._foreach_add_([x], 1),
    "aten": lambda x: torch.ops.aten.add_.Scalar(x, 1),
    "numpy": lambda x: x.numpy().__iadd__(1),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_each_way_to_write(write, mode):
    with mode():
        w = torch.zeros(4)
        pytree.tree_map_(write, [w, w.detach(), w.view(2, 2), w])
        assert w.tolist() == [1] * 4
        with pytest.raises(
            ValueError, match=r"\['a'\] and \['b'\] have only some.*keep_ties=False"
        ):
            pytree.tree_map_(write, {"a": w[2:], "b": w})
        assert w.tolist() == [1] * 4


def test_a_function_that_writes_no_values_reaches_every_distinct_tensor():
    h = torch.ones(2, 2, requires_grad=True) * 2
    tree = pytree.tree_map_(torch.Tensor.retain_grad, {"h": h, "flat": h.flatten(), "row": h[0]})
    assert all(x.retains_grad for x in tree.values())
    state = pytree.tree_map_(torch.Tensor.requires_grad_, tiny_model().state_dict())
    assert all(x.requires_grad for x in state.values())
    w, total = torch.ones(2), torch.zeros(())
    pytree.tree_map_(lambda x: total.add_(x.data.sum()), [w, w.detach(), w, w[1:]])
    assert total == 5
    pair = pytree.tree_map_(lambda x: x.unsqueeze_(0), [w, w.detach()])
    assert [x.shape for x in pair] == [(1, 2), (1, 2)]


@pytest.mark.parametrize("xp", [torch, np])
def test_views_with_no_element_in_common(xp, monkeypatch):
    def add(x, y):
        x += y

    flat = xp.zeros(8)
    pytree.tree_map_(add, [flat[::2], flat[1::4], flat[3::4]], [1, 2, 3])
    assert flat.tolist() == [1, 2, 1, 3] * 2
    monkeypatch.delattr(sharing, "overlap")  # the usual ones need no mask
    cube = xp.zeros((4, 6, 8))
    tiles = [cube[a : a + 2, :, b : b + 4] for a in (0, 2) for b in (0, 4)]
    for views in (tiles, [cube[:, n] for n in range(6)], [cube[..., n] for n in range(8)]):
        pytree.tree_map_(add, views, [1] * len(views))
    assert (cube == 3).all()


def test_a_sharded_tensor_is_a_leaf_like_any_other(tmp_path):
    program = """
        import sys, torch, pytree
        from torch.distributed._shard import sharded_tensor, sharding_spec
        torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=0, world_size=1)
        x = sharded_tensor.ones(sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu"]), 2, 3)
        tree = {"a": x, "b": x, "c": torch.ones(1)}
        pytree.tree_map_(lambda x: print(type(x).__name__, end=" "), tree)
        print(pytree.tree_pformat([x]), pytree.tree_summary(tree).num_elements)
        torch.distributed.destroy_process_group()
    """
    printed = run_python(program, tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"})
    assert printed == "ShardedTensor Tensor [f32[2,3] (ShardedTensor)] 7"


SHARDED = """
    import sys, torch, pytree
    from torch.distributed.fsdp import fully_shard
    rank = int(sys.argv[1])
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=1)
    model = torch.nn.Sequential(torch.nn.Embedding(4, 2), torch.nn.Linear(2, 4))
    model[1].weight = model[0].weight
    state = fully_shard(model).state_dict()
    pytree.tree_map_(lambda x: x.fill_(1), state)
    pytree.tree_map_(lambda x, y: x.sub_(y, alpha=0.5), state, model.state_dict())
    print({x.full_tensor().mean().item() for x in state.values()})
    torch.distributed.destroy_process_group()
"""


def test_after_fully_shard(tmp_path):
    assert run_python(SHARDED, 0, tmp_path / "store", env={"GLOO_SOCKET_IFNAME": "lo"}) == "{0.5}"


@pytest.mark.parametrize("convert", [torch.from_numpy, np.asarray])
def test_views_that_overlap_can_be_read_but_not_written(convert):
    data, sums = np.ones(4), []
    views = [convert(data[n : n + 3]) for n in (0, 1)]
    pytree.tree_map_(lambda x: sums.append(x.sum()), views)
    with pytest.raises(ValueError, match=r"\[0\] and \[1\] have only some elements in common"):
        pytree.tree_map_(lambda x: x.__imul__(0.5), views)
    assert sums == [3, 3] and data.tolist() == [1] * 4
    pytree.tree_map_(lambda x: x.__imul__(2), views, keep_ties=False)
    assert data.tolist() == [2, 4, 4, 2]
