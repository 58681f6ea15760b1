"""Nothing that a program does may crash the interpreter or leak."""

import collections
import gc
import pickle
import signal
import sys
import sysconfig
import threading
import weakref

import pytest
from corpus import Batch, Box, Layer, Pair, Point
from helpers import nested, run_python, start_python

import pytree

WALKS = [
    pytree.tree_leaves,
    pytree.tree_flatten,
    pytree.tree_flatten_with_path,
    pytree.tree_to_dict,
    pytree.tree_summary,
    lambda tree: list(pytree.tree_iter(tree)),
    lambda tree: pytree.tree_map(max, tree, tree),
    lambda tree: pytree.tree_map_with_path(lambda _, x: x, tree),
    lambda tree: pytree.tree_broadcast(tree, tree),
    lambda tree: pytree.tree_transpose_map(lambda x: (x, x), tree),
    lambda tree: pytree.tree_update(tree, {}),
    lambda tree: pytree.tree_diff(tree, tree),
]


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
    results.append(pytree.load(file))
    assert pytree.tree_structure(results[-1]) == spec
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
        from package.test_robustness import at_and_past_the_limit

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


def test_eight_threads_that_flatten_map_and_register():
    program = """
        import collections, sys, threading, pytree
        from concurrent.futures import ThreadPoolExecutor
        from corpus import Batch, Layer, Pair, Point

        def make(sign):
            parts = {"k": Point(sign, Batch(sign)), "o": collections.OrderedDict(a=sign)}
            return [Layer(sign * i, parts) for i in range(20)]

        shared, negated = make(1), make(-1)
        expected, spec = pytree.tree_flatten_with_path(shared)
        Flicker = type("Flicker", (), {})

        def work(number):
            start.wait()
            for turn in range(60):
                cls = type("Brief", (Pair,), {})
                mine = {f"{number}.{turn}.{i}": cls(i, [turn]) for i in range(8)}
                assert pytree.tree_map(lambda x: x, mine) == mine
                assert pytree.tree_leaves(mine)[:4] == [0, turn, 1, turn]
                pytree.unregister_pytree_node(cls)
                assert pytree.tree_leaves(mine) == list(mine.values())
                assert pytree.tree_flatten_with_path(shared) == (expected, spec)
                assert pytree.tree_map(lambda x, y: x - 2 * y, shared, shared) == negated
                if number == 0 and turn % 2:
                    pytree.unregister_pytree_node(Flicker)
                elif number == 0:
                    pytree.register_pytree_node(Flicker, lambda _: ([0], None), lambda *_: "node")
                flickers = [Flicker()] * 50
                found = pytree.tree_map(lambda *_: "leaf", flickers, flickers)
                assert found in (["node"] * 50, ["leaf"] * 50)
            return number

        sys.setswitchinterval(1e-5)
        start = threading.Barrier(8)
        with ThreadPoolExecutor(8) as pool:
            print(sum(pool.map(work, range(8))))
    """
    assert run_python(program) == "28"


@pytest.mark.parametrize("make", [dict, lambda items: collections.defaultdict(int, items)])
def test_a_dict_that_another_thread_reorders_keeps_its_keys_with_their_values(make):
    tree, stop = make({i: i for i in range(8)}), threading.Event()

    def reorder():
        while not stop.is_set():
            for key in range(8):
                tree[key] = tree.pop(key)

    thread = threading.Thread(target=reorder)
    thread.start()
    try:
        copies = [pytree.tree_map(abs, tree) for _ in range(5000)]
    finally:
        stop.set()
        thread.join()
    assert [copy for copy in copies if list(copy) != list(copy.values())] == []


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_a_free_threaded_python_stays_so():
    program = "import sys, pytree; print(pytree.ENGINE, sys._is_gil_enabled())"
    assert run_python(program, env={"PYTREE_ENGINE": ""}) == "python False"


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_walk():
    program = """
        import signal, threading, pytree
        from helpers import nested
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tree = nested(80, lambda x: [x, x], [])
        try:
            threading.Timer(0.2, print, ["walking"], {"flush": True}).start()
            pytree.tree_leaves(tree)
        except KeyboardInterrupt:
            print("stopped")
    """
    with start_python(program) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        assert process.stdout.readline() == "walking\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "stopped\n"
        watchdog.cancel()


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


def test_trees_that_outgrow_the_caches():
    numbers = list(range(140_000))
    dicts = [{f"{i}.{j}": f"{i}.{j}" for j in range(i % 8)} for i in range(12_000)]
    for _ in range(2):
        assert [key.idx for (key,), _ in pytree.tree_leaves_with_path(numbers)] == numbers
        assert pytree.tree_map_with_path(lambda path, _: path[-1].key, dicts) == dicts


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


def test_trees_of_one_size_do_not_get_each_other_s_paths():
    trees = [{"x": 0, "y": 0}, Point(0, 0), [0, 0], {0: 0, 1: 0}, {False: 0, True: 0}]
    expected = ["['x']['y']", ".x.y", "[0][1]", "[0][1]", "[False][True]"]
    for _ in range(2):
        pairs = [pytree.tree_leaves_with_path(tree) for tree in trees]
        assert [pytree.keystr(a + b) for (a, _), (b, _) in pairs] == expected
        assert pairs[2] != pairs[3]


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
