"""Arrays that share memory, under a map."""

import numpy as np

import pytree


def test_keep_ties():
    def average(mean, value):
        mean += 0.1 * (value - mean)

    w, new = np.zeros(2), np.ones(2)
    tree = {"embed": w, "head": w[:], "other": np.zeros(2), "n": [1, 1]}
    calls = []
    result = pytree.tree_map(lambda x: calls.append(x) or x + 1, tree, keep_ties=True)
    assert result["embed"] is result["head"] is not result["other"] and len(calls) == 4
    pytree.tree_map_(average, [w, w[:]], [new, new[:]], keep_ties=True)
    assert w.tolist() == [0.1, 0.1]
    pytree.tree_map_only_(np.ndarray, lambda x: x.__iadd__(1), tree, keep_ties=True)
    assert w.tolist() == [1.1, 1.1]
    half = pytree.tree_map_only(np.ndarray, np.float16, tree, keep_ties=True)
    assert half["embed"] is half["head"] and half["n"] == [1, 1]
    assert pytree.tree_map(lambda x: x, tree, keep_ties=True)["head"] is tree["head"]


def test_arrays_that_are_not_tied_and_arguments_that_differ():
    w = np.eye(2)
    views = [w, w.T, w[0], w[1], w.view("i8")]
    assert len({id(x) for x in pytree.tree_map(np.copy, views, keep_ties=True)}) == 5
    scaled = pytree.tree_map(np.multiply, [w, w, w], [2, 3, 2], keep_ties=True)
    assert [x[0, 0] for x in scaled] == [2, 3, 2] and scaled[0] is scaled[2]
