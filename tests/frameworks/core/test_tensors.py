"""Tensors as keys and contexts, where == gives no bool."""

import pytest
import torch
from corpus import Pair

import pytree


@pytest.mark.parametrize("tensor", [torch.tensor(1.0), torch.ones(2)])
def test_a_flatten_function_that_returns_two_tensors(tensor):
    cls = type("Wrong", (Pair,), {"tree_flatten": lambda x: (x.a, x.b)})
    with pytest.raises(TypeError, match=r"Wrong must return \(children, context\)"):
        pytree.tree_leaves(cls(tensor, tensor))


@pytest.mark.parametrize("shape", [(), (2,)])
def test_tensors_as_keys_match_by_identity(shape):
    a, b = torch.ones(shape), torch.ones(shape)  # as in an optimizer's state
    assert pytree.tree_structure({a: 0, b: 0}).flatten_up_to({b: 2, a: 1}) == [1, 2]
    with pytest.raises(ZeroDivisionError) as caught:
        pytree.tree_map(lambda x: 1 / x, {a: 1, b: 0})
    assert caught.value.__notes__
