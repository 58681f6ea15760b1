"""What load reads, and what it needs."""

import collections
import dataclasses
import sys

import numpy as np
import pytest
import safetensors.numpy
from corpus import Layer, Pair, Point
from helpers import run_python

import pytree


def test_a_plain_file_is_a_flat_dict(file):
    arrays = {"a.w": np.ones((2, 3), "f2"), "b": np.array(True)}
    safetensors.numpy.save_file(arrays, file, {"format": "np"})
    assert not pytree.tree_diff(pytree.load(file), arrays)
    assert pytree.load(file, at="a.w").shape == (2, 3)


def test_at_reads_one_subtree_and_needs_only_its_classes(file):
    Gone = type("Gone", (Pair,), {})
    pytree.save({"gone": Gone(1, Point(2, 3)), 5: [Layer({"x.y": np.ones(1)})]}, file)
    pytree.unregister_pytree_node(Gone)
    assert pytree.load(file, at="5.0.w.x.y").tolist() == [1]
    assert pytree.load(file, at="gone.1") == Point(2, 3)
    assert type(pytree.load(file, at=(pytree.MappingKey(5), pytree.SequenceKey(0)))) is Layer
    with pytest.raises(KeyError, match=r"Did you mean 'gone'"):
        pytree.load(file, at="goen")
    with pytest.raises(
        ValueError, match=r"tree.safetensors at \['gone'\]: .*Gone.* Import the module"
    ):
        pytree.load(file)


def test_a_class_whose_fields_changed_is_refused(file):
    def define(*fields):
        return pytree.dataclass(dataclasses.make_dataclass("Changing", fields))

    pytree.save([define("a")(1)], file)
    define("a", "b")
    with pytest.raises(
        ValueError, match=r"at \[0\]: Changing has the fields \['a', 'b'\], not \['a'\]"
    ):
        pytree.load(file)


@pytest.mark.parametrize("value", [3, None, np.ones(2), pytree.field(static=True, default=3)])
def test_a_field_that_the_class_lost_does_not_become_an_attribute(value, file):
    def define(*fields):
        return pytree.dataclass(dataclasses.make_dataclass("Shrinking", fields))

    is_static = isinstance(value, dataclasses.Field)
    old = define("a", ("b", int, value))(1) if is_static else define("a", "b")(1, value)
    old.mask = np.ones(3)
    holder = collections.OrderedDict()
    holder.inner = old
    pytree.save([old, holder], file)
    new = define("a")(0)
    for at in ("0", "1"):
        with pytest.raises(ValueError, match=r"has the fields \['a'\], not \['a', 'b'\]"):
            pytree.load(file, at=at)
    with pytest.raises(ValueError, match=r"1 extra in the file:\n  'b'"):
        pytree.load(file, at="0", like=new)


def test_a_loaded_tree_outlives_its_file(file):
    pytree.save(np.arange(5000), file)
    live = pytree.load(file)
    pytree.save(-live, file)
    file.write_bytes(bytes(50_000))
    assert live.tolist() == list(range(5000))


def test_a_missing_extra_says_how_to_get_it(file, monkeypatch):
    pytree.save(1, file)
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(ImportError, match=r"needs numpy.*pip install"):
        pytree.load(file)


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="counts open files in /proc")
def test_an_interrupt_leaves_nothing_behind(file):
    program = """
        import os, signal, sys, threading, numpy, pytree
        pytree.save([numpy.ones(10**6) for _ in range(4)], sys.argv[1])
        pytree.load(sys.argv[1])
        files = len(os.listdir("/proc/self/fd"))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for turn in range(100):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001 * (turn + 1))
                while True:
                    pytree.load(sys.argv[1])
            except KeyboardInterrupt:
                pass
        print(threading.active_count(), len(os.listdir("/proc/self/fd")) - files)
    """
    assert run_python(program, file) == "1 0"


def test_numpy_alone_is_enough(file):
    program = """
        import sys, threading
        sys.modules.update(dict.fromkeys(["isal", "safetensors", "ml_dtypes", "tqdm", "torch"]))
        threading.Thread = None
        import numpy, pytree
        pytree.save({"w": numpy.arange(10**5)}, sys.argv[1])
        lazy = pytree.load_lazy(sys.argv[1])
        print(pytree.load(lazy, like={"w": numpy.zeros(10**5, int)})["w"][-1])
    """
    assert run_python(program, file) == "99999"
    assert pytree.load(file)["w"][-1] == safetensors.numpy.load_file(file)["w"][-1] == 99999
