"""What was saved comes back, or one warning says what did not."""

import collections
import dataclasses
import datetime
import functools
import math
import threading
import types

import numpy as np
import pytest
from corpus import Box, Color, Config, Items, Layer, Pair, Point
from helpers import again, nested, run_python
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pytree
from package.checkpoint.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("error")


class Noted(Point):
    pass


@pytree.dataclass
class Run:
    step: object

    @functools.cached_property
    def lock(self):
        return threading.Lock()


class WithSlot:
    __slots__ = ("note",)


@pytree.dataclass(slots=True)
class Slotted(WithSlot):
    step: object


@pytree.register_dataclass
@dataclasses.dataclass
class Counting:
    scale: float

    def __post_init__(self):
        self.scale /= 2
        self.note = 0


OWNERS = {
    "OrderedDict": lambda: collections.OrderedDict(a=1),
    "Counter": lambda: collections.Counter("aab"),
    "namedtuple": lambda: Noted(1, 2),
    "dataclass": lambda: Run(5),
    "slots": lambda: Slotted(5),
    "constructor": lambda: Counting(8.0),
    "constant": lambda: Config(5),
    "methods": lambda: Pair(5, [6], 5),
    "functions": lambda: Box([5, 6], "tag"),
    "container": lambda: Items(a=1),
}


def noted(make, note):
    obj = make()
    object.__setattr__(obj, "note", note)
    return obj


@pytest.mark.parametrize("make", OWNERS.values(), ids=OWNERS)
@pytest.mark.parametrize("note", [5, {"best": [0.5, None]}, np.arange(3)], ids=type)
def test_an_attribute_beside_the_children_comes_back(make, note, file):
    [loaded] = again([noted(make, note)], file)
    assert repr(loaded.note) == repr(note)
    object.__delattr__(loaded, "note")
    assert loaded == make()


def test_one_warning_lists_all_the_code_that_is_left_out(file):
    tree = {name: noted(make, {0: abs, 1: lambda x: x}) for name, make in OWNERS.items()}
    tree["dataclass"].itself = tree["dataclass"]
    with pytest.warns(UserWarning) as caught:
        pytree.save(tree, file)
    [warning] = caught
    assert warning.filename == __file__ and "['dataclass'].itself" in str(warning.message)
    assert all(f"[{name!r}].note" in str(warning.message) for name in OWNERS)
    assert pytree.load(file) == {name: make() for name, make in OWNERS.items()}


class Counted:
    def __init__(self):
        self.calls = 3

    def __call__(self):
        self.calls += 1


@pytest.mark.parametrize("make", OWNERS.values(), ids=OWNERS)
@pytest.mark.parametrize(
    "note",
    [
        types.SimpleNamespace(ema=np.ones(2)),
        {"rate": 0.1, "hook": abs},
        functools.partial(np.add, np.ones(2)),
        Counted(),
        datetime.date(2020, 1, 2),
    ],
    ids=type,
)
def test_an_attribute_with_data_is_never_left_out(make, note, file):
    with pytest.raises(TypeError, match=r"At \[0\]\.note.*cannot be stored"):
        pytree.save([noted(make, note)], file)


def test_what_a_flatten_function_passes_over_is_kept(file):
    class Buffer(pytree.PyTreeNode):
        def __init__(self, x, position=0):
            self.x = x
            self.position = position

        def tree_flatten(self):
            return [self.x], len(self.x)

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children)

    buffer = Buffer(np.ones(3), position=3)
    buffer.extra = {"a": np.zeros(1), "b": buffer.x}
    buffer.alias = [buffer.x]
    loaded = again(buffer, file)
    assert loaded.position == 3
    assert loaded.extra["a"].tolist() == [0] and loaded.extra["b"] is loaded.alias[0] is loaded.x


def test_what_a_constructor_would_make_otherwise_is_refused(file):
    class Noisy(Pair):
        def __init__(self, a, b, aux=None):
            super().__init__(a, b, aux)
            self.seen = types.SimpleNamespace(count=0)
            self.lock = threading.Lock()

    noisy = Noisy(1, 2)
    assert again(noisy, file).seen.count == 0
    noisy.seen.count = 5
    with pytest.raises(TypeError, match=r"\.seen: .*SimpleNamespace"):
        pytree.save(noisy, file)


def double_(x):
    return x.__imul__(2)


def converting(convert):
    """A class whose constructor, and so its unflatten function, converts its first child."""

    class Converting(Pair):
        def __init__(self, a, b=None, aux=None):
            super().__init__(convert(a), b, aux)

    return Converting


@pytest.mark.parametrize("with_template", [False, True])
@pytest.mark.parametrize("convert", [lambda x: x / 255, lambda x: x[None], lambda x: [x], double_])
def test_an_unflatten_function_that_changes_an_array_is_refused(file, convert, with_template):
    image = converting(convert)(np.ones(2))
    holder = Pair(1, 2)
    holder.last = image
    for tree in ({"image": image}, {"image": holder}):
        pytree.save(tree, file)
        with pytest.raises(ValueError, match=r"\['image'\].*Converting (changes|writes into)"):
            pytree.load(file, like=tree if with_template else None)
    type(image).__init__ = Pair.__init__
    assert not pytree.tree_diff(pytree.load(file), tree)


@pytest.mark.parametrize("convert", [np.copy, lambda x: np.exp(np.log(x))])
def test_an_unflatten_function_may_copy_or_round(file, convert):
    image = converting(convert)(np.linspace(1, 9, 50, dtype="float32"))
    before = image.a.copy()
    for like in (None, image):
        np.testing.assert_allclose(again(image, file, like=like).a, before, rtol=1e-6)


def test_a_save_changes_no_array(file):
    class Locked(converting(double_)):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.lock = threading.Lock()

    locked = Locked(np.ones(1))
    with pytest.raises(ValueError, match="Locked writes into an array"):
        pytree.save(locked, file)
    assert locked.a == 2


def test_plain_children_may_come_back_in_another_order(file):
    assert sorted(again(converting(lambda x: x[::-1])(["a", "b"]), file).a) == ["a", "b"]


def test_what_a_class_makes_again_gets_no_warning(file):
    class Dated(pytree.PyTreeNode):
        def __init__(self, day):
            self.day, self.act = day, math.tanh

        def tree_flatten(self):
            return [], self.day.isoformat()

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(datetime.date.fromisoformat(aux))

    run = Run(1)
    assert run.lock
    assert again([Dated(datetime.date(2020, 1, 2)), run], file)[0].day.day == 2


def test_which_objects_are_the_same(file):
    log, seen, run = [1], {2}, Run([])
    loaded = again({"a": [log, seen, run], "b": [log, seen, run], "c": [[1], {2}, Run([])]}, file)
    for a, b, c in zip(*loaded.values(), strict=True):
        assert a is b and a is not c and a == c
    assert pytree.load(file, at="b") == [log, seen, run]


def test_a_class_that_cannot_be_rebuilt_loses_no_data(file):
    @pytree.register_dataclass
    @dataclasses.dataclass
    class Seeded:
        w: int
        seed: dataclasses.InitVar[int]

    class OneWay(Pair, to_dumpable_context=str, from_dumpable_context=int):
        pass

    for obj, data in ((Seeded(1, 2), {"w": 1}), (OneWay(1, 2, "text"), [1, 2])):
        pytree.save([obj], file)
        with pytest.raises(ValueError, match=r"at \[0\]: "):
            pytree.load(file)
        assert pytree.load_lazy(file) == [data]


def test_text_and_dtypes(file):
    values = [{"\ud83d\ude00": 1, "\U0001f600": 2}, np.str_("a\0"), np.bytes_(b"a\0"), np.bytes_()]
    values += [np.float32, np.bool_, np.longlong, np.str_, float, Layer]
    if hasattr(np.dtypes, "StringDType"):
        values += [np.array([["a\0", None]], np.dtypes.StringDType(na_object=None))]
    loaded = again(values, file)
    assert ascii(loaded) == ascii(values) and [len(text) for text in loaded[:4]] == [2, 2, 2, 0]
    assert not pytree.tree_diff(loaded, values)


def test_a_deep_tree_of_arrays_makes_a_file_of_linear_size(file):
    tree = nested(9000, lambda x: [np.ones(1), x])
    assert len(pytree.tree_leaves(again(tree, file))) == 9001
    assert file.stat().st_size < 9000 * 1000


def test_equal_trees_give_equal_bytes(file):
    program = """
        import hashlib, sys, numpy, pytree
        for _ in range(10):
            long = [bytes(bytearray(2000)) for _ in "ab"]
            long = long[:1] * 2 if int(sys.argv[2]) else long
            tree = {name: numpy.ones(2, "g") / 3 for name in "abc"}, {*"abcdef"}, long
            pytree.save(tree, sys.argv[1])
            print(hashlib.sha256(open(sys.argv[1], "rb").read()).hexdigest())
    """
    runs = [run_python(program, file, seed, env={"PYTHONHASHSEED": seed}) for seed in "01"]
    assert len({line for run in runs for line in run.splitlines()}) == 1


texts = st.text(st.sampled_from('a.#\0"\\\ud83d\ude00\U0001f600é'), max_size=4)
texts |= st.sampled_from(["__metadata__", "__pytree__", "__enum__", "tensor"])
scalars = st.one_of(
    texts,
    texts.map(np.str_),
    st.integers() | st.floats() | st.complex_numbers() | st.binary(max_size=3),
    st.sampled_from([None, True, ..., Color.RED, range(3), 2**70, b"long" * 300]),
)
keys = scalars | st.tuples(scalars, scalars) | st.frozensets(scalars, max_size=2)
dtypes = arrays.scalar_dtypes() | arrays.byte_string_dtypes() | arrays.unicode_string_dtypes()
data = arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
leaves = keys | data | data.map(np.transpose) | data.filter(np.size).map(lambda a: a.flat[0])


def containers(children):
    lists, dicts = st.lists(children, max_size=3), st.dictionaries(keys, children, max_size=3)
    plain = lists | lists.map(tuple) | dicts | st.builds(collections.deque, lists, st.just(5))
    owners = dicts.map(collections.OrderedDict) | dicts.map(Items) | st.builds(Run, children)
    owners |= st.builds(Pair, children, children, keys) | st.builds(Noted, children, children)
    return plain | owners | st.builds(lambda obj, note: noted(lambda: obj, note), owners, leaves)


@settings(suppress_health_check=list(HealthCheck), max_examples=300)
@given(tree=st.recursive(leaves, containers, max_leaves=8))
def test_awkward_trees_come_back_exactly(tree, file):
    assert fingerprint(again(tree, file)) == fingerprint(tree)
