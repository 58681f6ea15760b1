"""Deep, endless and cyclic trees."""

import pickle

import pytest
from corpus import Batch, Pair
from helpers import nested, run_python

import pytree
from package.core.engine.walks import WALKS


class Incomparable:
    def __eq__(self, other):
        raise ZeroDivisionError


def at_and_past_the_limit(wrap, file):
    """Returns what it made, so that a thread can leave the freeing to the main one."""
    tree = nested(10_000, wrap)
    results = [walk(tree) for walk in WALKS]
    spec = pytree.tree_structure(tree)
    twin = pickle.loads(pickle.dumps(spec))
    assert twin == spec and hash(twin) == hash(spec) and spec.child(0).num_leaves == 1
    assert repr(spec).count("*") == 1
    assert "1" in pytree.tree_pformat(tree, max_depth=None)
    pytree.save(tree, file)
    results += [pytree.load(file, like=tree), pytree.load(file)]
    assert pytree.tree_structure(results[-1]) == spec
    results.append(other := nested(10_000, wrap, 2))
    assert len(pytree.tree_diff(tree, other)[0].path) == 10_000
    ends = [nested(10_000, wrap, Incomparable()) for _ in range(2)]
    with pytest.raises(ZeroDivisionError):
        pytree.tree_diff(*ends)
    deeper = wrap(tree)
    whole = [lambda t: pytree.save(t, file), lambda t: pytree.tree_pformat(t, max_depth=None)]
    for walk in WALKS + whole:
        with pytest.raises(RecursionError, match="limit of 10,000") as caught:
            walk(deeper)
        assert len(str(caught.value)) < 500
    return results, ends, deeper


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"k": x}, Batch])
def test_depth(wrap, file):
    at_and_past_the_limit(wrap, file)


def test_depth_on_a_small_stack_with_a_raised_recursion_limit(file):
    program = """
        import sys, threading, numpy, safetensors, pytree
        from helpers import nested
        from package.core.engine.test_depth import at_and_past_the_limit

        def work():
            kept.append(at_and_past_the_limit(lambda x: [x], sys.argv[1]))
            assert pytree.treespec_loads(text).num_nodes == 349
            try:
                pytree.treespec_loads("[" * 100_000)
            except ValueError:
                print("done")

        kept, text = [], pytree.treespec_dumps(pytree.tree_structure(nested(348)))
        sys.setrecursionlimit(10**6)
        threading.stack_size(128 * 1024)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    assert run_python(program, file) == "done"


@pytest.mark.parametrize("walk", WALKS)
def test_a_wide_list_that_holds_itself(walk):
    tree = [0] * 100_000
    tree.append(tree)
    with pytest.raises(RecursionError, match=r"cycle.*\[100000\]"):
        walk(tree)


def test_a_cycle_is_refused_within_a_few_turns():
    tree, seen = [0] * 1000, []
    tree.append(tree)
    with pytest.raises(RecursionError):
        pytree.tree_leaves(tree, seen.append)
    assert len(seen) < 5000


@pytest.mark.parametrize("walk", WALKS)
def test_a_node_that_yields_new_children_for_ever(walk):
    class Endless(Pair):
        def tree_flatten(self):
            return [Endless(0, 0)], None

    with pytest.raises(RecursionError, match="limit"):
        walk(Endless(0, 0))
