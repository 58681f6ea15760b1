"""What holds for every map with no option set, over real classes."""

import argparse

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import pytree
from frameworks.core.real_classes import (
    OURS,
    REGISTERED,
    UNREGISTERED,
    Wrapping,
    all_arrays,
    assert_copy,
    is_array,
    noted,
    trees,
)

ARRAYS = (torch.Tensor, np.ndarray)
registered = trees([*OURS, *REGISTERED.values()])
mixed = trees([*OURS, *REGISTERED.values(), *UNREGISTERED.values()])


def values(tree):
    return [array.tolist() for array in all_arrays(tree)]


def assert_is(copy, original):
    assert copy is original


def assert_one_more(copy, original):
    assert copy.tolist() == (original + 1).tolist()


@given(registered)
@example(noted(1, Wrapping(None, None)))
def test_an_identity_map_changes_nothing(tree):
    before = values(tree)
    assert_copy(pytree.tree_map(lambda x: x, tree), tree, assert_is)
    assert_copy(pytree.tree_unflatten(*pytree.tree_flatten(tree)), tree, assert_is)
    assert_copy(pytree.tree_update(tree, {}), tree, assert_is)
    assert values(tree) == before


@given(registered)
def test_a_map_reaches_every_array(tree):
    assert_copy(pytree.tree_map(lambda x: x + 1 if is_array(x) else x, tree), tree, assert_one_more)


@given(mixed)
def test_a_selector_misses_no_array(tree):
    def is_unselected(obj):
        return not all_arrays(obj)

    spec = pytree.tree_structure(tree)
    for result in (
        pytree.tree_map_only(ARRAYS, lambda x: x + 1, tree),
        pytree.tree_map(pytree.map_only(is_array)(lambda x, y: y + 1), tree, tree),
    ):
        assert_copy(result, tree, assert_one_more, is_unselected)
    for array in all_arrays(tree)[-2:]:
        assert pytree.tree_any_only(ARRAYS, lambda x, array=array: x is array, tree)
        assert not pytree.tree_all_only(ARRAYS, lambda x, array=array: x is not array, tree)
    assert pytree.tree_structure(tree) == spec
    assert not any(map(pytree.is_registered, UNREGISTERED))


VIEWS = [
    lambda w: w,
    lambda w: w[...],
    lambda w: w.T,
    lambda w: w.reshape(-1),
    lambda w: w[1],
    lambda w: w[:, :2],
    lambda w: w[:, 1:],
]


@settings(max_examples=100)
@given(st.data(), st.sampled_from([torch.zeros, np.zeros]))
def test_in_place_means_once(data, zeros):
    weights = [zeros((2, 3)), zeros((2, 3))]
    views = st.builds(lambda view, w: view(w), st.sampled_from(VIEWS), st.sampled_from(weights))
    makers = [make for make in OURS if make.__name__ != "Scaled"]
    tree = data.draw(trees([*makers, *REGISTERED.values(), *UNREGISTERED.values()], views))
    before = values(tree)
    arrays = [np.asarray(array) for array in all_arrays(tree)]
    if any(np.shares_memory(a, b) and elements(a) != elements(b) for a in arrays for b in arrays):
        with pytest.raises(ValueError, match="only some elements in common"):
            pytree.tree_map_only_(ARRAYS, lambda x: x.__iadd__(1), tree)
        assert all(w.max() <= 1 for w in weights)
    else:
        assert pytree.tree_map_only_(ARRAYS, lambda x: x.__iadd__(1), tree) is tree
        assert values(tree) == [(np.array(array) + 1).tolist() for array in before]


def elements(array):
    """The address of each element."""
    return {array.ctypes.data + int(np.dot(at, array.strides)) for at in np.ndindex(array.shape)}


@settings(max_examples=300)
@given(st.data(), st.sampled_from([torch.from_numpy, np.asarray]))
def test_a_write_is_refused_only_if_views_partly_overlap(data, convert):
    bounds = st.integers(0, 5)
    slices = st.builds(lambda a, n, step: slice(a, a + n + 1, step + 1), bounds, bounds, bounds)
    axes = st.tuples(slices | bounds, slices | bounds, slices)
    base = np.zeros((6, 6, 6), "f4")
    views = [base[at] for at in data.draw(st.lists(axes, min_size=2, max_size=5))]
    sets = [elements(view) for view in views]
    tree = [convert(view) for view in views]
    if any(a & b and a != b for a in sets for b in sets):
        with pytest.raises(ValueError, match="keep_ties=False"):
            pytree.tree_map_(lambda x: x.__iadd__(1), tree)
    else:
        pytree.tree_map_(lambda x: x.__iadd__(1), tree)
        assert base.sum() == len(set().union(*sets))
    assert base.max() <= 1


@pytest.mark.parametrize("make", UNREGISTERED.values())
def test_what_a_selector_leaves_alone(make):
    def fail(x):
        raise AssertionError(x)

    obj = make(torch.ones(1), 1)
    for selector, is_leaf in ((np.ndarray, None), (int, None), (torch.Tensor, lambda x: x is obj)):
        assert pytree.tree_map_only(selector, fail, [obj], is_leaf)[0] is obj
        assert pytree.tree_map(pytree.map_only(selector)(fail), [obj], is_leaf=is_leaf)[0] is obj
    assert pytree.tree_map_only(type(obj), id, [obj]) == [id(obj)]
    assert pytree.tree_leaves([obj])[0] is obj


@pytest.mark.parametrize(
    "use",
    [
        lambda w: torch.distributions.Normal(w, torch.ones(1)),
        lambda w: torch.optim.SGD([w], lr=1.0),
        lambda w: lambda: w.sum(),
        lambda w: [w.sum],
    ],
)
def test_an_attribute_that_uses_a_child_is_refused(use):
    w = torch.ones(1)
    tree = noted({"layer": [w]}, use(w))
    with pytest.raises(TypeError, match="'b' leads back to the original"):
        pytree.tree_map(lambda x: x, tree)


def test_a_record_may_hold_a_module_beside_its_parts():
    model = torch.nn.Linear(1, 1)
    model.config = {"layers": 1}
    state = argparse.Namespace(model=model, config=model.config, weight=model.weight)
    result = pytree.tree_map_only(torch.Tensor, torch.Tensor.double, state)
    assert result.model is model and result.weight.dtype == torch.float64
