"""Threads and signals during a walk."""

import collections
import signal
import sys
import sysconfig
import threading

import pytest
from helpers import run_python, start_python

import pytree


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
