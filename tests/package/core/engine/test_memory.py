"""No walk leaks a reference or keeps an object alive."""

import collections
import gc
import sys
import weakref

import pytest
from corpus import Batch, Box, Layer, Pair, Point

import pytree
from package.core.engine.walks import WALKS


def test_a_huge_number_that_was_a_key_is_not_kept():
    key = int.from_bytes(b"\xff" * 10_000)
    before = sys.getrefcount(key)
    pytree.tree_map_with_path(lambda _, x: x, dict.fromkeys([key, *"abcdef"], 0))
    assert sys.getrefcount(key) == before


class Thing:
    pass


class Fuse:
    """Raises on its n-th use, so that each callback in turn gets to fail."""

    left = -1

    @classmethod
    def burn(cls, result):
        cls.left -= 1
        if cls.left == 0:
            raise ZeroDivisionError
        return result


class Touchy:
    def __hash__(self):
        return Fuse.burn(1)

    def __eq__(self, other):
        return Fuse.burn(True)


class Fragile(Pair):
    def tree_flatten(self):
        return Fuse.burn(super().tree_flatten())

    def tree_flatten_with_keys(self):
        return Fuse.burn(([("a", self.a), ("b", self.b)], self.aux))

    @classmethod
    def tree_unflatten(cls, aux, children):
        return Fuse.burn(cls(*children, aux))


class Checked(Batch):
    def __init__(self, x, mask):
        self.x, self.mask = Fuse.burn(x), mask

    def __getattribute__(self, name):
        return Fuse.burn(super().__getattribute__(name))


pytree.register_dataclass(Checked)


def test_no_callback_can_make_a_reference_leak():
    thing, key = Thing(), Touchy()
    left, right = (
        [
            {k: thing},
            Fragile(thing, [thing], k),
            Checked(thing, Point(thing, Layer(thing, act=len))),
        ]
        for k in (key, Touchy())
    )
    watched = [thing, key, left, right, *left, *right, Fragile, Checked, Point]

    def attempt(uses):
        Fuse.left = uses
        try:
            pytree.tree_map_with_path(
                lambda _, x, y: Fuse.burn(x), left, right, is_leaf=lambda _: Fuse.burn(False)
            )
        except ZeroDivisionError:
            return False
        finally:
            Fuse.left = -1
        return True

    attempt(1), attempt(-1), gc.collect()
    before = [sys.getrefcount(obj) for obj in watched]
    outcomes = [attempt(uses) for uses in range(1, 60)]
    gc.collect()
    assert outcomes[-1] and outcomes.count(False) > 25
    assert [sys.getrefcount(obj) for obj in watched] == before


def test_everything_is_freed_without_the_collector():
    gc.disable()
    try:
        leaf, key, is_leaf = Thing(), Thing(), lambda _: False
        references = [weakref.ref(obj) for obj in (leaf, key, is_leaf)]
        for function in (pytree.tree_flatten, pytree.tree_flatten_with_path, pytree.tree_leaves):
            function([{key: leaf}, Box([leaf], key)], is_leaf)
        del leaf, key, is_leaf
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_the_collector_finds_a_cycle_through_what_a_walk_made():
    names = [f"name{i}" for i in range(20)]
    for _ in range(3):  # the C engine's caches fill over the first two
        leaf, key = Thing(), Thing()
        tree = [dict.fromkeys(names, leaf), {key: 0}]
        leaf.pairs, leaf.copy = (
            pytree.tree_leaves_with_path(tree),
            pytree.tree_map(lambda x: x, tree),
        )
        key.path = leaf.pairs[-1][0]
        references = [weakref.ref(leaf), weakref.ref(key)]
        del leaf, key, tree
        gc.collect()
        assert [reference() for reference in references] == [None, None]


def test_short_lived_classes_are_not_kept():
    references = []
    for i in range(100):
        cls, leaf = collections.namedtuple("T", [f"f{j}" for j in range(i % 5)]), type("L", (), {})
        tree = cls(*[leaf()] * (i % 5))
        assert pytree.tree_map_with_path(lambda _, x: x, tree) == tree
        references += [weakref.ref(cls), weakref.ref(leaf)]
        del cls, leaf, tree
        gc.collect(0)
    gc.collect()
    assert [reference for reference in references if reference()] == []


def test_the_caches_keep_few_of_the_keys_that_they_meet():
    names = [f"name{i}" for i in range(40_000)]
    before = sum(map(sys.getrefcount, names))
    pytree.tree_structure([{name: 0} for name in names])
    assert sum(map(sys.getrefcount, names)) - before < 10_000


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_a_key_that_fails_halfway_through_a_dict_leaks_no_leaf(kind):
    thing = Thing()
    leaves, spec = pytree.tree_flatten(kind.fromkeys(["before", Touchy(), "after"], thing))
    before = sys.getrefcount(thing)
    Fuse.left = 1
    try:
        with pytest.raises(ZeroDivisionError):
            pytree.tree_unflatten(leaves, spec)
    finally:
        Fuse.left = -1
    gc.collect()
    assert sys.getrefcount(thing) == before


def test_walking_again_and_again_keeps_no_more_references():
    name, thing = "".join(["na", "me"]), float("1.5")
    kinds = (dict, collections.OrderedDict, lambda d: collections.defaultdict(int, d))
    tree = [thing, *[kind({name: thing, "more": [thing, (), thing]}) for kind in kinds], thing]

    def counts():
        for walk in WALKS * 20:
            walk(tree)
        with pytest.raises(ValueError, match="differ"):
            pytree.tree_map(max, tree, [*tree[:2], 0, *tree[3:]])
        gc.collect()
        return [sys.getrefcount(obj) for obj in (thing, *tree)], sys.getrefcount(name)

    (before, names_before), (after, names_after) = counts(), counts()
    assert before == after
    assert abs(names_after - names_before) < 10  # the C engine's caches hold a few
