"""Loading into a template, with like=."""

import collections
import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest
from corpus import Batch, Box, Config, Items, Layer, Pair, Point
from helpers import again, nested
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pytree
from package.checkpoint.fingerprint import fingerprint
from package.checkpoint.shards import STATE

pytestmark = pytest.mark.filterwarnings("error")
W = np.arange(2.0)
ZEROS = np.zeros(2)


@pytree.dataclass
class Run:
    state: object


@pytree.register_dataclass
@dataclasses.dataclass
class Halved:
    x: object

    def __post_init__(self):
        if isinstance(self.x, (float, np.ndarray)):
            self.x = self.x / 2


def having(obj, **attributes):
    vars(obj).update(attributes)
    return obj


def mismatch(source, like, **options):
    """The lines of the error after its first."""
    with pytest.raises(ValueError, match="does not fit the template") as caught:
        pytree.load(source, like=like, **options)
    return str(caught.value).splitlines()[1:]


scalars = st.integers(0, 3) | st.sampled_from([None, 0.5, "text", {1}, Config(1), Config(2)])
names = st.sampled_from(["a", "b", "c.d", 0, None])
plain = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
static = st.sampled_from(["relu", "gelu", (1, 2)])
extras = st.dictionaries(st.sampled_from(["position", "note"]), plain)
# Each makes a container around one child. All else in it is drawn anew for the template.
WRAPPERS = [
    lambda draw, x: [x, *draw(st.lists(plain, max_size=2))],
    lambda draw, x: (draw(plain), x),
    lambda draw, x: {**draw(st.dictionaries(names, plain, max_size=2)), "x": x, "end": [0]},
    lambda draw, x: having(collections.OrderedDict(x=x), **draw(extras)),
    lambda draw, x: collections.deque([x], draw(st.sampled_from([None, 1, 5]))),
    lambda draw, x: collections.defaultdict(draw(st.sampled_from([int, list])), x=x),
    lambda draw, x: Point(x, draw(plain)),
    lambda draw, x: Layer(x, draw(plain), draw(static)),
    lambda draw, x: Batch(x, draw(scalars)),
    lambda draw, x: having(Run(x), **draw(extras)),
    lambda draw, x: having(Run(draw(plain)), held=x),
    lambda draw, x: having(Items(x=x), **draw(extras)),
    lambda draw, x: having(Items(), held=x),
    lambda draw, x: having(Pair(x, draw(plain), draw(static)), **draw(extras)),
    lambda draw, x: Box([x, *draw(st.lists(scalars, max_size=2))], draw(static)),
    lambda draw, x: Halved(x),
]


@st.composite
def trees_with_templates(draw):
    shape = draw(st.sampled_from([(), (2,), (0, 3)]))
    tree = np.full(shape, 3.0)
    like = np.zeros(shape)
    for wrap in draw(st.lists(st.sampled_from(WRAPPERS), max_size=4)):
        tree = wrap(draw, tree)
        like = wrap(draw, like)
    return tree, like


@settings(suppress_health_check=list(HealthCheck), max_examples=200, derandomize=True)
@given(pair=trees_with_templates())
def test_a_load_into_any_template_of_the_right_shapes_equals_a_plain_load(pair, file):
    tree, like = pair
    before = fingerprint(like)
    expected = fingerprint(again(tree, file))
    assert expected == fingerprint(tree)
    assert fingerprint(pytree.load(file, like=like)) == expected
    assert fingerprint(like) == before


@pytest.mark.parametrize(
    ("saved", "template"),
    [
        ([10], [30, 60, 90]),
        ([], [30, 60, 90]),
        ([1, 2, 3], [0]),
        ({"a": 1}, {"b": 2}),
        ([W, W + 1], []),
        ({0: {"step": W}}, {}),
        (W, 0),
        (None, [1]),
        (Batch(W, None), Batch(ZEROS, 5)),
        (Batch(W, W + 1), Batch(ZEROS)),
        (Layer(W, act="gelu"), Layer(ZEROS, act=abs)),
        (Halved(W), Halved(ZEROS)),
        (having(Items(w=W), position=7, mask=W + 1), having(Items(w=ZEROS), position=0)),
    ],
)
def test_what_was_saved_wins(saved, template, file):
    loaded = again({"w": W, "x": saved}, file, like={"w": ZEROS, "x": template})
    assert fingerprint(loaded["x"]) == fingerprint(saved)


@pytest.mark.parametrize(
    ("saved", "template", "expected"),
    [
        ([W, 1, 2], (ZEROS, 0), (W, 1, 2)),
        ({"w": W, "b": 1, "act": "gelu"}, Layer(ZEROS), Layer(W, 1, "gelu")),
        (Layer(W, 1, "gelu"), {"w": ZEROS}, {"w": W, "b": 1, "act": "gelu"}),
        ({"x": W, "y": 2}, Point(ZEROS, 0), Point(W, 2)),
        (having(Items(w=W), n=7), collections.OrderedDict(w=ZEROS), None),
        ({"w": W, "n": 7}, having(Items(w=ZEROS), n=0), having(Items(w=W), n=7)),
    ],
)
def test_a_template_gives_the_class(saved, template, expected, file):
    expected = expected or having(collections.OrderedDict(w=W), n=7)
    assert fingerprint(again(saved, file, like=template)) == fingerprint(expected)


@pytest.mark.parametrize(
    ("saved", "template", "lines"),
    [
        ({"w": W}, Layer(ZEROS, 0), ["1 missing from the file:", "  'b'"]),
        ({"x": W, "y": 1, "z": 2}, Point(ZEROS, 0), ["1 extra in the file:", "  'z'"]),
        (having(Items(w=W), n=7), {"w": ZEROS}, ["1 extra in the file:", "  'n'"]),
        ([Layer(W)], {"0.w": ZEROS, "0.b": None}, ["1 extra in the file:", "  '0.act'"]),
        (Box([W], "tag"), [ZEROS], ["2 extra in the file:", "  'tag'", "  'context'"]),
        ({"l.w": W}, {"l": {"w": ZEROS}, "step": 0}, ["1 missing from the file:", "  'step'"]),
        ([W], [ZEROS, 1, abs], ["1 missing from the file:", "  '1'"]),
        ([W, W + 1], [ZEROS], ["1 extra in the file:", "  '1'"]),
        (Batch(W), Batch(ZEROS, W), ["1 different:"]),
        ([W], [ZEROS] * 2, ["1 missing from the file:", "  '1'"]),
        ([{"w": W}], [{"w": ZEROS}] * 2, ["1 missing from the file:", "  '1'"]),
    ],
)
def test_what_cannot_come_from_the_file_is_named(saved, template, lines, file):
    pytree.save(saved, file)
    assert mismatch(file, template)[: len(lines)] == lines


def test_a_deque_that_is_too_short_drops_nothing(file):
    with pytest.raises(ValueError, match="'0': 2 items in the file, for maxlen=1"):
        again([[1, 2]], file, like=[collections.deque(maxlen=1)])


def test_a_template_needs_none_of_the_saved_classes(file):
    Gone = pytree.dataclass(dataclasses.make_dataclass("Gone", ["state"]))
    pytree.save(Gone(W), file)
    pytree.unregister_pytree_node(Gone)
    assert fingerprint(pytree.load(file, like=Run(ZEROS))) == fingerprint(Run(W))


def test_a_template_gives_the_code_that_save_left_out(file):
    @pytree.register_container
    class Buffer(dict):
        def __init__(self, w, position):
            super().__init__(w=w)
            self.position = position
            self.hook = abs
            self.where = self._where
            self.log = [position]
            self.record = self.log.append

        def _where(self):
            return self.position

    with pytest.warns(UserWarning, match=r"3 attributes.*\.hook, \.record, \.where"):
        pytree.save(Buffer(W, 7), file)
    loaded = pytree.load(file, like=Buffer(ZEROS, 0))
    loaded.record(8)
    assert loaded.hook is abs and loaded.where() == 7 and loaded.log == [7, 8]


def test_one_object_in_two_places_stays_one(file):
    shared = [W, 1]
    first, second = again([shared, shared], file, like=[[ZEROS, 0], [ZEROS, 0]])
    assert first is second
    first, second = pytree.load(file, like=[[ZEROS, 0], [ZEROS.astype(complex), 0]])
    assert (first[0].dtype, second[0].dtype) == (float, complex)


def test_a_deep_template(file):
    loaded = again(nested(9000, leaf=W), file, like=nested(9000, leaf=ZEROS))
    assert pytree.tree_leaves(loaded)[0].tolist() == W.tolist()


@pytest.mark.parametrize("saved", [{}, {"h": {"w": W + 1}}, {"h": None}])
def test_an_object_that_hides_arrays_is_never_kept_in_silence(saved, file):
    class Hidden:
        def __init__(self, w):
            self.w = w

        def __call__(self, x):
            return self.w @ x

    pytree.save({"w": W} | saved, file)
    assert "register_container(Hidden)" in mismatch(file, {"w": W, "h": Hidden(W)})[-1]


def test_a_record_in_a_template_need_not_be_registered(file):
    Plain = dataclasses.make_dataclass("Plain", ["w", "step"])
    loaded = again({"w": W, "step": 3}, file, like=Plain(ZEROS, 0))
    assert type(loaded) is Plain and (loaded.w.tolist(), loaded.step) == ([0, 1], 3)
    assert mismatch({"step": 3}, Plain(ZEROS, 0))[:2] == ["1 missing from the file:", "  'w'"]


@pytest.mark.parametrize("source", [lambda file: file, pytree.load, pytree.load_lazy])
def test_arrays_that_the_template_ties_must_be_equal(source, file):
    like = {"embed": ZEROS, "head": ZEROS[:]}
    pytree.save({"embed": W, "head": W.copy()}, file)
    assert pytree.load(source(file), like=like)["head"].tolist() == [0, 1]
    pytree.save({"embed": W, "head": W + 1}, file)
    _, line, fix = mismatch(source(file), like)
    assert "'head': tied to 'embed'" in line and "untie" in fix
    assert pytree.load(source(file), like=like | {"head": ZEROS.copy()})["head"].tolist() == [1, 2]


def test_a_function_wins_over_a_saved_none_and_a_value_does_not(file):
    like = {"acts": [abs, round], "layer": Layer(ZEROS, abs), "best": 0.5}
    loaded = again({"acts": [None, "gelu"], "layer": Layer(W), "best": None}, file, like=like)
    assert (loaded["acts"], loaded["layer"].b, loaded["best"]) == ([abs, "gelu"], abs, None)


@pytest.mark.parametrize("cls", [list, collections.deque])
@pytest.mark.parametrize("rows", [2, 7])
@pytest.mark.parametrize("wrap", [lambda rows: {"replay": rows}, lambda rows: rows])
def test_a_buffer_that_is_partly_filled(cls, rows, wrap, file):
    saved = wrap(cls([(W + row, row) for row in range(5)]))
    pytree.save(saved, file)
    text = "\n".join(mismatch(file, wrap(cls([(np.zeros(2), 0) for _ in range(rows)]))))
    assert f"pass an empty {cls.__name__}" in text and (cls is list or "exclude" not in text)
    assert fingerprint(pytree.load(file, like=wrap(cls()))) == fingerprint(saved)


def test_a_tree_as_the_source(folder):
    like = pytree.tree_from_dict(pytree.tree_map(np.zeros_like, STATE)) | {"eps": 1e-5}
    lazy = pytree.load_lazy(folder)
    source = {
        "fc.bias": lazy["fc.bias"],
        "fc": {"weight": STATE["fc.weight"]},
        "head": lazy["head"],
    }
    loaded = pytree.load(source, like=like)
    assert not pytree.tree_diff(pytree.tree_to_dict(loaded), STATE | {"eps": 1e-5})
    assert not np.shares_memory(loaded["fc"]["weight"], STATE["fc.weight"])
    assert pytree.load(source | {"eps": 0.1}, like=like)["eps"] == 0.1
    assert not pytree.tree_diff(pytree.load(lazy), STATE)
    assert mismatch(source, like | {"head": W})[0] == "1 different:"
    np.savez(folder / "state.npz", **STATE)
    with np.load(folder / "state.npz") as archive:
        assert not pytree.tree_diff(pytree.load([archive], like=[like]), [loaded])
    for wrong in (3, [str(folder)]):
        with pytest.raises(TypeError, match=r"load\(tree, like=template\)"):
            pytree.load(wrong)


def test_stored_arrays_in_a_source_are_checked_unless_told_otherwise(file):
    pytree.save([np.zeros(1, "u1")], file)
    file.write_bytes(file.read_bytes()[:-1] + b"\7")
    source = pytree.load_lazy(file)
    with pytest.raises(ValueError, match="checksum"):
        pytree.load(source)
    assert pytree.load(source, verify=False) == [7]


def test_arrays_in_an_attribute_follow_the_template_s_in_any_order(file):
    saved = having(collections.OrderedDict(), cache={"k": np.ones(1), "v": W})
    like = having(collections.OrderedDict(), cache={"v": ZEROS.astype(complex), "k": np.zeros(1)})
    cache = again(saved, file, like=like).cache
    assert (cache["k"].dtype, cache["v"].dtype) == (float, complex)


def test_the_error_s_own_code_leaves_out_what_is_extra(file):
    state = {f"h.{n}.{name}": W + n for n in range(12) for name in ("w", "bias", "c[0].bias")}
    pytree.save({"model": state}, file)
    template = {name: np.zeros(2) for name in state if not name.endswith("bias")}
    *_, first, second = mismatch(file, template, at="model")
    assert "'h.*.bias'" in first
    names = {"pytree": pytree, "template": template}
    exec(first.strip(), names)
    assert list(eval(second.strip(), names)) == list(template)


def test_a_prefix_is_pointed_out(file):
    pytree.save({"module.a": W, "module.b": W + 1}, file)
    lines = mismatch(file, {"a": ZEROS, "b": W})
    assert "2 names differ by a prefix: none in the template, 'module.' in the file." in lines


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        *[("f2", "f4"), ("f4", ">f8"), ("f4", "c8"), ("i4", "i8"), ("u1", "i2"), ("i4", "f8")],
        *[("?", "u1"), ("i1", "bfloat16"), ("bfloat16", "f4"), ("float8_e4m3fn", "bfloat16")],
        *[("float8_e5m2", "f2"), ("U2", "U3")],
    ],
)
def test_a_dtype_is_widened_and_never_narrowed(narrow, wide, file):
    values = np.array([1, 0]).astype(narrow)
    loaded = again(values, file, like=np.zeros(2, wide))
    assert loaded.dtype == np.dtype(wide) and loaded.tolist() == values.tolist()
    assert mismatch(loaded, values)[0] == "1 different:"


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [("i8", "f8"), ("i4", "f4"), ("i1", "u8"), ("f2", ml_dtypes.bfloat16), ("bfloat16", "f2")],
)
def test_a_dtype_that_could_change_a_value_is_refused(saved, wanted):
    [_, line, *_] = mismatch(np.ones(2, saved), np.ones(2, wanted))
    assert re.search(f"{np.dtype(wanted)}.* in the template, {np.dtype(saved)}", line)


def test_a_template_keeps_what_the_file_lacks(folder):
    zeros = pytree.tree_map(np.zeros_like, STATE)
    like = {"fc": pytree.tree_from_dict(zeros)["fc"], "head": zeros["head"], "act": abs}
    like["tied"] = like["head"][:]
    filled = pytree.load(folder, like=like)
    assert filled["act"] is abs and filled.pop("tied") is filled["head"]
    assert not pytree.tree_diff(pytree.tree_to_dict(filled, exclude="act"), STATE)
    assert not like["head"].any()
    assert pytree.load(folder, at="fc", like=like["fc"])["bias"].tolist() == [0, 1]


def test_plain_values_fill_a_template(file):
    pytree.save({"l.w": np.ones(1), "l.b": 3, "losses": [0.5, 0.25], "log": [1, 2]}, file)
    like = {"l": Layer(np.zeros(1), act=abs), "losses": [], "log": [0]}
    filled = pytree.load(file, like=like)
    assert filled == {"l": Layer(np.ones(1), 3, abs), "losses": [0.5, 0.25], "log": [1, 2]}
    assert pytree.load(file, like=like | {"log": [7, 8, 9]})["log"] == [1, 2]


def test_a_flat_dict_has_no_entry_for_what_is_empty(file):
    tree = {"state": (W, ()), "steps": (3, []), "log": []}
    like = {"state": (ZEROS, ()), "steps": (0, []), "log": []}
    assert fingerprint(again(pytree.tree_to_dict(tree), file, like=like)) == fingerprint(tree)
    assert mismatch(file, like | {"state": (ZEROS, 5)})[1] == "  'state.1'"


def test_every_mismatch_is_listed_before_any_data_is_read(file):
    pytree.save(
        {"extra": np.ones(1), "shape": np.ones(2), "dtype": np.ones(1), "n": 1, "z": np.ones(1)},
        file,
    )
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    like = {name: np.ones(1) for name in ("z", "missing", "shape", "n")} | {
        "dtype": np.ones(1, "f4")
    }
    with pytest.raises(ValueError, match="does not fit the template") as caught:
        pytree.load(file, like=like)
    assert str(caught.value).splitlines()[1:9] == [
        "1 extra in the file:",
        "  'extra'",
        "3 different:",
        "  'shape': float64[1] in the template, float64[2] in the file",
        "  'n': an array in the template, but 1 in the file",
        "  'dtype': float32[1] in the template, float64[1] in the file",
        "1 missing from the file:",
        "  'missing'",
    ]


@dataclasses.dataclass
class Unregistered:
    state: dict
    rate: float = 0.1


@pytest.mark.parametrize("saved", [{"a": {"state": {}, "rate": 0.5}}, {"a.rate": 0.5}])
def test_a_record_with_no_array_keeps_its_class(saved, file):
    pytree.save(saved, file)
    assert pytree.load(file, like={"a": Unregistered({})}) == {"a": Unregistered({}, 0.5)}


def test_a_saved_none_replaces_a_class_that_a_file_could_hold(file):
    pytree.save({"w": W, "dtype": None}, file)
    assert pytree.load(file, like={"w": ZEROS, "dtype": np.float16})["dtype"] is None


def test_no_advice_drops_the_state_of_an_optimizer(file):
    saved, like = {"w": W, "state": {0: {"mean": W + 1}}, "ema": W + 2}, {"w": ZEROS, "state": {}}
    pytree.save(saved, file)
    with pytest.raises(ValueError, match="change this tree") as caught:
        pytree.load(file, like=like)
    source = eval(str(caught.value).splitlines()[-2].partition("=")[2])
    del source["ema"]
    assert pytree.load(source, like=like)["state"][0]["mean"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="'state' is empty in the template") as caught:
        pytree.load(pytree.tree_to_dict(source), like=like)
    assert "exclude" not in str(caught.value)


def test_advice_says_that_a_lazy_source_lacks_static_fields(file):
    pytree.save({"layer": Layer(W, act="gelu"), "extra": W + 1}, file)
    with pytest.raises(ValueError, match="no static fields"):
        pytree.load(file, like={"layer": Layer(ZEROS)})
