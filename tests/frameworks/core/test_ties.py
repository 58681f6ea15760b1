"""Tied tensors in maps, on real models."""

import numpy as np
import pytest
import torch
from helpers import run_python

import pytree
from frameworks.gpt2 import tiny_model


def calls(tree, *rests):
    found = []
    pytree.tree_map_(lambda *row: found.append(row), tree, *rests)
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


def test_views_that_overlap():
    tokens, p = torch.arange(4).view(1, 4), torch.nn.Parameter(torch.ones(3))
    batch = {"inputs": tokens[:, :-1], "labels": tokens[:, 1:]}
    assert calls(batch) == 2 and tokens._version == 0
    pytree.tree_map_(lambda x: x.data.add_(10), [batch, p, p[1:]])
    assert (tokens.tolist(), p.tolist()) == ([[10, 11, 12, 13]], [11, 11, 11])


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


def test_tensors_over_overlapping_parts_of_one_numpy_array():
    data = np.ones(4)
    pytree.tree_map_(lambda x: x.mul_(0.5), [torch.from_numpy(data[n : n + 3]) for n in (0, 1)])
    assert data.tolist() == [0.5] * 4


@pytest.mark.parametrize("xp", [torch, np])
def test_overlapping_views_beside_other_trees(xp):
    def add(x, y):
        x += y

    flat, steps = xp.zeros(4), xp.arange(4.0)
    for others in ([1, 5], [xp.ones(3), xp.ones(3)], [steps[:3], steps[:3]]):
        with pytest.raises(ValueError, match=r"\[0\] and \[1\]"):
            pytree.tree_map_(add, [flat[:3], flat[1:]], others)
    pytree.tree_map_(add, [flat[:3], flat[1:]], [steps[:3], steps[1:]])
    pytree.tree_map_(add, [flat[:3], flat[1:]], [1, 1])
    pytree.tree_map_(add, [flat[::2], flat[1::2]], [10, 20])
    assert flat.tolist() == [11, 22, 13, 24]


def test_passing_over_a_view_keeps_what_was_written_to_another():
    flat = torch.nn.Parameter(torch.ones(4))
    with torch.no_grad():
        pytree.tree_map_(lambda x: len(x) == 2 and x.mul_(0.5), [flat[:2], flat])
        pytree.tree_map_(lambda x: x.mul_(2), [flat, flat[:2]])
    assert flat.tolist() == [1, 1, 2, 2]
