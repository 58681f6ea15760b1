"""Callbacks and finalizers that change a tree, or start a walk, during a walk."""

import collections
import gc

import pytest
from corpus import Pair, same
from helpers import run_python

import pytree


@pytest.mark.parametrize("use", [same, iter, lambda items: items.append(0), list.clear])
def test_an_unflatten_function_may_keep_or_change_its_list(use):
    cls, kept = type("Keeper", (), {"__init__": lambda self, n: setattr(self, "n", n)}), []

    def unflatten(children, _):
        copy = children[:]
        kept.append(use(children))
        return copy

    pytree.register_pytree_node(cls, lambda obj: (range(10 * obj.n, 11 * obj.n), None), unflatten)
    sizes = [2, 2, 3, 0, 0, 3, 3]
    expected = [[leaf + n for leaf in range(10 * size, 11 * size)] for n, size in enumerate(sizes)]
    spec = pytree.tree_structure([cls(size) for size in sizes])
    assert spec.unflatten(pytree.tree_leaves(expected)) == expected
    if use in (same, iter):
        assert [list(children) for children in kept] == expected


def test_maps_inside_maps():
    def nested(depth):
        return pytree.tree_map(lambda x: nested(depth - 1) if x else x, {"a": [0], "b": depth})

    expected = {"a": [0], "b": 0}
    for depth in range(1, 12):
        expected = {"a": [0], "b": expected}
        assert nested(depth) == expected


@pytest.mark.parametrize(
    "make",
    [
        list,
        collections.deque,
        lambda items: dict(enumerate(items)),
        lambda items: collections.OrderedDict(enumerate(items)),
        lambda items: collections.defaultdict(int, enumerate(items)),
    ],
)
def test_callbacks_that_empty_the_container(make):
    tree = make([[object()] for _ in range(100)])
    leaves, spec = pytree.tree_flatten(tree, lambda x: x is not tree and tree.clear())
    assert len(leaves) == spec.num_leaves == 100
    tree, other = (make([object() for _ in range(100)]) for _ in range(2))
    assert len(pytree.tree_map(lambda *_: (tree.clear(), other.clear()), tree, other)) == 100


def test_an_unflatten_function_that_empties_the_leaves():
    class Greedy(Pair):
        @classmethod
        def tree_unflatten(cls, aux, children):
            leaves.clear()
            return children

    leaves, spec = pytree.tree_flatten([Greedy(str(i), -i) for i in range(50)])
    assert pytree.tree_unflatten(leaves, spec) == [(str(i), -i) for i in range(50)]


def test_a_key_that_empties_the_dict_when_it_is_hashed():
    class Key:
        def __hash__(self):
            other.clear()
            return 1

    other = {}
    tree = {Key(): 1, "b": 2}
    other.update(a=1, b=2)
    with pytest.raises(ValueError, match="differ"):
        pytree.tree_map(max, tree, other)


def test_a_finalizer_that_makes_paths_while_paths_are_made():
    class Litter:
        def __del__(self):
            pytree.tree_leaves_with_path(dict.fromkeys(names))

    names = [f"name{i}" for i in range(2000)]
    thresholds = gc.get_threshold()
    gc.set_threshold(50)
    try:
        for turn in range(50):
            tree = {f"{turn}.{i}": i for i in range(300)}
            litter = Litter()
            litter.cycle = litter
            del litter
            assert [path[0].key for path, _ in pytree.tree_leaves_with_path(tree)] == list(tree)
    finally:
        gc.set_threshold(*thresholds)


def test_a_finalizer_that_makes_the_first_positions_while_they_are_made():
    program = """
        import gc, pytree

        class Litter:
            def __del__(self):
                pytree.tree_leaves_with_path([0] * 2000)

        litter, tree = Litter(), [0] * 3000
        litter.cycle = litter
        del litter
        gc.set_threshold(gc.get_count()[0] + 500)
        for _ in range(2):
            print([key.idx for (key,), _ in pytree.tree_leaves_with_path(tree)] == [*range(3000)])
    """
    assert run_python(program).split() == ["True", "True"]
