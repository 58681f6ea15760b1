"""A real model's tied weights, under a map."""

import pytest
import torch

import pytree
from frameworks.gpt2 import tiny_model


def test_averages_keep_the_tied_embedding():
    mean, new = (
        pytree.tree_map(torch.clone, tiny_model().state_dict(), keep_ties=True) for _ in "ab"
    )
    pytree.tree_map_(torch.zero_, mean), pytree.tree_map_(lambda x: x.fill_(1), new)
    pytree.tree_map_(lambda m, x: m.lerp_(x, 0.1), mean, new, keep_ties=True)
    assert mean["lm_head.weight"][0, 0].item() == pytest.approx(0.1)
    a, b = tiny_model(0).state_dict(), tiny_model(1).state_dict()
    average = pytree.tree_map(lambda x, y: (x + y) / 2, a, b, keep_ties=True)
    assert pytree.tree_summary(average).num_bytes == pytree.tree_summary(a).num_bytes
