"""treespec_dumps and treespec_loads."""

import collections
import enum
import json
import pathlib
import sys

import pytest
from corpus import Box, Color, Layer, Pair, Point, trees
from helpers import nested
from hypothesis import given
from hypothesis import strategies as st

import pytree
from pytree import tree_structure, treespec_dumps, treespec_loads
from pytree._core import registry
from pytree._json import specs


class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2


def node(kind, context, children=()):
    return json.dumps([1, {"type": kind, "context": context, "children_spec": list(children)}])


@given(trees)
def test_any_spec_comes_back(tree):
    assert treespec_loads(treespec_dumps(tree_structure(tree))) == tree_structure(tree)


def test_keys_of_every_plain_type():
    keys = [(0, (1,)), b"k", None, 2.5, -0.0, True, 7, 1j, frozenset({1}), Color.RED, Level.HIGH]
    keys += [
        Level(3),
        Point(1, 2),
        pathlib.PurePosixPath("a"),
        range(3),
        ...,
        "__pytree__",
        "\ud800",
    ]
    for tree in (dict.fromkeys(keys), collections.defaultdict(None, dict.fromkeys(keys))):
        loaded = treespec_loads(treespec_dumps(tree_structure(tree)))
        assert repr(loaded.unflatten(tree.values())) == repr(tree)


@pytest.mark.parametrize(
    "context", [{"__enum__": 1}, {"__pytree__": "set"}, {1: (2,)}, [Layer(1)], [2**20000]]
)
def test_contexts(context):
    assert treespec_loads(treespec_dumps(tree_structure(Box([], context)))).context == context


def test_context_hooks():
    class Tagged(
        Pair, to_dumpable_context=lambda f: f.__name__, from_dumpable_context={"len": len}.get
    ):
        pass

    text = treespec_dumps(tree_structure(Tagged(1, 2, len)))
    assert '"context": "len"' in text and treespec_loads(text).context is len


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        (collections.defaultdict(lambda: 0), "default_factory"),
        (Box([], object()), "context of Box"),
        ({object(): 1}, "register_leaf"),
        (collections.namedtuple("Local", "x")(1), "top level"),
        (Box([], nested(60)), "at most 50"),
    ],
)
def test_what_cannot_be_loaded_fails_when_dumped(tree, cause):
    with pytest.raises(TypeError, match=rf"At \['k'\]\[0\]: .*{cause}"):
        treespec_dumps(tree_structure({"k": [tree]}))


def test_the_nesting_limit():
    spec = tree_structure(nested(348, lambda x: {"k": x}))
    assert treespec_loads(treespec_dumps(spec)) == spec
    with pytest.raises(ValueError, match="700 deep"):
        treespec_dumps(pytree.treespec_tuple([spec]))


@pytest.mark.parametrize(
    "text",
    [
        node("this.Thing", "null"),
        node("os.system", '"true"'),
        node("collections.namedtuple", "this.Point"),
        node("builtins.dict", json.dumps([{"__enum__": True, "fqn": "this:E", "name": "A"}])),
        node(
            "builtins.dict", json.dumps([{"__enum__": True, "fqn": "os:environ", "name": "HOME"}])
        ),
        node(
            "collections.defaultdict",
            {"default_factory_module": "sys", "default_factory_name": "exit", "dict_context": []},
        ),
    ],
)
def test_loading_imports_and_calls_nothing(text):
    with pytest.raises(ValueError, match=r"not registered|not a built-in"):
        treespec_loads(text)
    assert "this" not in sys.modules


def test_a_lazy_module_is_not_woken(monkeypatch):
    module, asked = type(sys)("lazy"), []
    module.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "lazy", module)
    with pytest.raises(ValueError, match="probably 'lazy'"):
        treespec_loads(node("lazy.Thing", "null"))
    assert asked == []


def test_damage_is_placed():
    text = treespec_dumps(tree_structure({"a": [1, (2,)]})).replace("builtins.tuple", "gone.Type")
    with pytest.raises(ValueError, match=r"at \['a'\]\[1\]: the type 'gone.Type'"):
        treespec_loads(text)


def outline(spec):
    return None if spec.is_leaf() else [outline(child) for child in spec.children()]


def outline_of_json(entry):
    if entry["type"] is None:
        return None
    return [outline_of_json(child) for child in entry["children_spec"]]


@given(trees, st.data())
def test_damaged_text_gives_a_spec_or_a_short_value_error(tree, data):
    text = treespec_dumps(tree_structure(tree))
    start = data.draw(st.integers(0, len(text) - 1))
    patch = data.draw(st.sampled_from(["", "1", "null", "[]", '"', "{}", "x"]))
    damaged = text[:start] + patch + text[start + data.draw(st.integers(0, 6)) :]
    try:
        spec = treespec_loads(damaged)
    except ValueError as error:
        assert len(str(error)) < 500
    else:
        assert treespec_loads(treespec_dumps(spec)) == spec
        assert outline(spec) == outline_of_json(json.loads(damaged)[1])


def test_text_as_editors_save_it():
    spec = tree_structure({"é": [1]})
    text = json.dumps(json.loads(treespec_dumps(spec)), indent=2, sort_keys=True)
    text = "\ufeff" + text.replace("\n", "\r\n") + "\r\n"
    assert treespec_loads(text) == treespec_loads(text.encode()) == spec


def test_a_dict_spec_with_an_enum_for_its_keys_is_taken_as_torch_takes_it():
    from corpus import Color

    spec = pytree.TreeSpec(dict, Color.RED, [pytree.treespec_leaf()])
    assert spec.context is Color.RED and pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec
    with pytest.raises(TypeError):
        spec.unflatten([1])


def test_keys_that_json_would_merge():
    keys = ["\ud83d\ude00", "\U0001f600", float("nan"), float("nan")]
    spec = pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure(dict.fromkeys(keys))))
    assert ascii(spec.context) == ascii(keys)


def test_a_sound_spec_of_another_protocol_is_refused():
    text = pytree.treespec_dumps(pytree.tree_structure([0]))
    with pytest.raises(ValueError, match="Unknown protocol 2"):
        pytree.treespec_loads(text.replace("[1,", "[2,", 1))


def test_a_dataclass_s_attributes_can_be_dumped_for_torch():
    layer = Layer(1, act=("a", 1))
    vars(layer)["scale"] = (0.5, None)
    nodedef = registry.require(Layer)
    children, context = nodedef.flatten(layer)
    data = json.loads(json.dumps(specs.dump_with_attributes(nodedef, context)))
    assert vars(nodedef.unflatten(children, specs.load_with_attributes(nodedef, data))) == vars(
        layer
    )
