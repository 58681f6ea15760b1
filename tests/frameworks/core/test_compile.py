"""torch.compile traces the package whole, and once."""

import collections

import pytest
import torch
from corpus import Batch, Point
from helpers import run_python
from ways import CLASSES, Options

import pytree
from pytree._core.engine.compiling import tracing


def standard():
    t = torch.randn
    deep = [[[{"k": [{"k": (t(2), [t(2)])}, {"k": [t(2)]}]}]]]
    return {
        "a": [t(2), (t(2), t(2))],
        "b": collections.OrderedDict(x=t(2), y=Point(t(2), t(2)), z=[]),
        "c": [collections.deque([t(2)]), collections.defaultdict(list, k=t(2)), Batch(t(2))],
        "d": deep,
    }


def through_a_spec(tree):
    leaves, spec = pytree.tree_flatten(tree)
    return pytree.tree_unflatten([leaf + spec.num_leaves for leaf in leaves], spec)


def by_paths(tree):
    pairs, spec = pytree.tree_flatten_with_path(tree)
    return spec.unflatten([pytree.key_get(tree, path) * len(path) for path, _ in pairs])


def in_place(tree):
    copy = pytree.tree_map(torch.clone, tree)
    return pytree.tree_map_only_(torch.Tensor, torch.relu_, pytree.tree_map_(torch.add, copy, tree))


FUNCTIONS = {
    "flatten": through_a_spec,
    "paths": by_paths,
    "in place": in_place,
    "leaves": lambda tree: sum(pytree.tree_leaves(tree)),
    "map": lambda tree: pytree.tree_map(torch.sin, tree),
    "map two": lambda tree: pytree.tree_map(torch.add, tree, pytree.tree_map(torch.cos, tree)),
    "map only": lambda tree: pytree.tree_map_only(torch.Tensor, torch.sin, [tree, "text", 1]),
    "map with path": lambda tree: pytree.tree_map_with_path(
        lambda p, x: x * len(pytree.keystr(p)), tree
    ),
    "is_leaf": lambda tree: pytree.tree_map(
        lambda x: x[0] + 1, tree["a"][1:], is_leaf=lambda x: isinstance(x, tuple)
    ),
    "any": lambda tree: tree["a"][0] + pytree.tree_any_only(str, bool, [tree, "text"]),
    "reduce": lambda tree: pytree.tree_reduce(torch.add, tree),
    "transpose map": lambda tree: pytree.tree_transpose_map(lambda x: (x + 1, -x), tree),
    "broadcast": lambda tree: pytree.tree_broadcast(torch.ones(1), tree),
    "names": lambda tree: pytree.tree_update(
        tree, {k: -v for k, v in pytree.tree_to_dict(tree).items()}
    ),
}


def check(function, make):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(
        function, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for _ in range(3):
        tree = make()
        assert not pytree.tree_diff(compiled(tree), function(tree))
    assert len(graphs) == 1


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function(name):
    check(FUNCTIONS[name], standard)


@pytest.mark.parametrize("cls", CLASSES)
def test_each_way_to_register(cls):
    def function(tree):
        return by_paths(through_a_spec(FUNCTIONS["map two"](tree))), tree[0].a.sum(tree[0].dims)

    check(function, lambda: [cls(torch.randn(2), [torch.randn(2)]), Options(1)])


def test_torch_types_and_a_spec_from_outside():
    spec = pytree.tree_structure({"a": 0, "b": [0]})

    def function(x):
        return pytree.tree_unflatten(pytree.tree_leaves(pytree.tree_map(torch.neg, x.sort())), spec)

    check(function, lambda: torch.randn(3))


def test_the_private_attribute_that_tells_tracing_from_running():
    compiled = torch.compile(lambda x: x + tracing(), fullgraph=True, backend="eager")
    assert (compiled(torch.zeros(())).item(), tracing()) == (1, False)


def test_a_tool_that_is_first_used_inside_a_trace():
    program = """
        import torch, pytree
        def function(tree):
            tree = pytree.tree_map_only(torch.Tensor, torch.neg, tree, keep_ties=True)
            pytree.tree_map_(torch.abs_, tree)
            return pytree.key_get(pytree.tree_stack([tree, tree]), "a")
        run = torch.compile(function, fullgraph=True, backend="eager")
        print(run({"a": torch.ones(()), "b": torch.ones(())}).tolist())
    """
    assert run_python(program) == "[1.0, 1.0]"
