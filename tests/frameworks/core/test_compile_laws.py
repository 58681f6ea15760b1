"""Attributes, selectors and ties give the eager result under torch.compile, in one graph."""

import dataclasses
import functools

import pytest
import torch

import pytree
from frameworks.core.real_classes import (
    OURS,
    REGISTERED,
    UNREGISTERED,
    all_arrays,
    assert_copy,
)
from pytree._objects import traced_ties


def compiled(function, backend=None):
    graphs = []
    torch.compiler.reset()

    def count(graph, inputs):
        graphs.append(graph)
        return graph if backend is None else torch._dynamo.lookup_backend(backend)(graph, inputs)

    return torch.compile(function, fullgraph=True, backend=count), graphs


def assert_equal(left, right):
    assert torch.equal(left, right)


# torch can make neither a SimpleNamespace nor a bound method for a graph to return.
BEYOND_TORCH = ("Simple", "Sorted", "Bound")


def named(makers, traceable=True):
    return [
        pytest.param(make, id=cls.__name__)
        for cls, make in makers.items()
        if (cls.__name__ not in BEYOND_TORCH) == traceable
    ]


@pytest.mark.parametrize("make", named(UNREGISTERED, traceable=False))
def test_what_torch_cannot_make_fails_loudly(make):
    run, _ = compiled(lambda tree: pytree.tree_map_only(torch.Tensor, torch.neg, tree))
    with pytest.raises(torch._dynamo.exc.TorchDynamoException):
        run(make(torch.rand(2), torch.rand(2)))


@pytest.mark.parametrize("make", [*OURS, *named(REGISTERED), *named(UNREGISTERED)])
def test_a_selector(make):
    def function(tree):
        return pytree.tree_map_only(torch.Tensor, torch.neg, tree)

    run, graphs = compiled(function)
    for _ in range(2):
        tree = make(torch.rand(2), torch.rand(2))
        assert_copy(run(tree), function(tree), assert_equal, lambda obj: not all_arrays(obj))
    assert len(graphs) == 1


def test_what_cannot_be_copied_is_refused():
    class Cached(dict):
        def total(self):
            return self["w"]

    obj = pytree.register_container(Cached)(w=torch.ones(1))
    obj.run = functools.lru_cache(obj.total)
    run, _ = compiled(lambda tree: pytree.tree_map(torch.neg, tree))
    with pytest.raises(Exception, match="leads back"):
        run(obj)


def test_patterns():
    run, graphs = compiled(lambda tree: pytree.tree_to_dict(tree, include="a", exclude="*.b"))
    x = torch.ones(1)
    assert list(run({"a": {"w": x, "b": x}, "c": x})) == ["a.w"] and len(graphs) <= 1


TIES = {
    "none": lambda w: torch.ones(2, 2),
    "object": lambda w: w,
    "memory": lambda w: w.detach(),
    "transposed": lambda w: w.T,
}


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("order", [list(TIES), list(TIES)[::-1]], ids=["untied", "tied"])
def test_in_place_means_once_whatever_the_graph_was_traced_with(order, backend):
    run, graphs = compiled(lambda tree: pytree.tree_map_(lambda x: x.mul_(0.5), tree), backend)
    for name in order * 2:
        w = torch.ones(2, 2)
        tree = {"embed": w, "head": TIES[name](w), "other": torch.ones(1)}
        run(tree)
        assert [x.mean().item() for x in tree.values()] == [0.5] * 3, name
    assert len(graphs) == len(order)


def test_a_write_to_views_that_overlap_is_refused():
    w = torch.ones(2, 2)
    run = torch.compile(lambda tree: pytree.tree_map_(lambda x: x.mul_(2), tree), backend="eager")
    with pytest.raises(ValueError, match="only some elements in common"):
        run([w, w[1]])
    assert w.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("missing", ["version", "name", "comptime"])
def test_without_torch_s_private_names_the_graph_breaks(missing, monkeypatch):
    import torch._dynamo.comptime

    if missing == "version":
        monkeypatch.setattr(traced_ties, "_OLDEST", (99,))
    elif missing == "name":
        monkeypatch.delattr(torch._dynamo.comptime.ComptimeContext, "get_local")
    else:
        monkeypatch.setattr(traced_ties, "_dynamo", lambda name: None)
    torch.compiler.reset()
    run = torch.compile(lambda tree: pytree.tree_map_(lambda x: x.mul_(0.5), tree), backend="eager")
    for tie in [*TIES.values(), TIES["none"]]:
        w = torch.ones(2, 2)
        assert [x.mean().item() for x in run([w, tie(w)])] == [0.5, 0.5]


def test_a_model_s_own_state_inside_the_graph():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight

    def halve(x):
        state = [layer.weight.detach() for layer in model]
        pytree.tree_map_(lambda w: w.mul_(0.5), state)
        return pytree.tree_map(lambda w: w * x, state, keep_ties=True)

    before = model[0].weight.clone()
    first, second = compiled(halve)[0](torch.ones(()))
    assert first is second and torch.equal(first, before / 2)


def test_a_new_attribute_makes_a_new_graph():
    class Items(dict):
        pass

    run, _ = compiled(lambda tree: pytree.tree_map_only(torch.Tensor, torch.neg, tree))
    batch = Items(a=torch.ones(1))
    run(batch)
    batch.mask = torch.ones(1)
    assert run(batch).mask == -1


def test_a_constructor_changes_no_field():
    @pytree.register_dataclass
    @dataclasses.dataclass
    class Halved:
        xs: list

        def __post_init__(self):
            self.xs[0] /= 2

    run, _ = compiled(lambda tree: pytree.tree_map(lambda x: x, tree).xs[0] + 0)
    assert run(Halved([torch.ones(1)])) == 0.5


def test_a_list_s_own_methods_never_run():
    class Backwards(list):
        def __iter__(self):
            return reversed(self)

    run, _ = compiled(lambda tree: pytree.tree_map_only(torch.Tensor, torch.neg, tree))
    with pytest.raises(torch._dynamo.exc.TorchDynamoException):
        run(Backwards([torch.ones(1), torch.zeros(1)]))


def test_batches():
    def function(rows):
        batch = pytree.tree_stack(rows)
        return pytree.tree_index(batch, slice(1, None)), pytree.tree_unstack(batch)

    rows = [{"x": torch.rand(2), "id": name, "n": 1} for name in "abc"]
    run, _ = compiled(function)
    pytree.assert_close(run(rows), function(rows))
