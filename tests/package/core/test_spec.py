"""Building, comparing and pickling a TreeSpec."""

import collections
import copy
import pickle
import warnings

import pytest
from corpus import Batch, Box, Config, Layer, Pair, Point, trees
from hypothesis import given

import pytree
from pytree import TreeSpec, tree_structure

LEAF = pytree.treespec_leaf()


@given(trees)
def test_a_spec_is_its_type_context_and_children(tree):
    spec = tree_structure(tree)
    with warnings.catch_warnings(action="error"):
        twins = [
            TreeSpec(spec.type, spec.context, spec.children_specs),
            pickle.loads(pickle.dumps(spec)),
            copy.deepcopy(spec),
            copy.copy(spec),
        ]
    for twin in twins:
        assert (twin, hash(twin), twin.num_leaves) == (spec, hash(spec), spec.num_leaves)
        assert twin.unflatten(pytree.tree_leaves(tree)) == tree
    assert spec.num_nodes == 1 + sum(child.num_nodes for child in spec.children())
    assert isinstance(spec, pytree.LeafSpec) == spec.is_leaf() == (spec == pytree.LeafSpec())


@pytest.mark.parametrize(
    ("kind", "context", "tree", "text"),
    [
        (dict, ["a"], {"a": 1}, "{'a': *}"),
        (tuple, None, (1,), "(*,)"),
        (collections.namedtuple, Point, Point(1, 2), "Point(x=*, y=*)"),
        (collections.OrderedDict, [1], collections.OrderedDict({1: 1}), "OrderedDict({1: *})"),
        (
            collections.defaultdict,
            [int, ["a"]],
            collections.defaultdict(int, a=1),
            "defaultdict(int, {'a': *})",
        ),
        (collections.deque, 3, collections.deque([1], 3), "deque([*], maxlen=3)"),
        (Batch, [["x"], ["mask"]], Batch(1), "Batch(x=*, mask=None)"),
        (Layer, [["w", "b"], [], ["act"], ["relu"]], Layer(1), "Layer(w=*, b=*, act='relu')"),
        (Box, "t", Box([], "t"), "Box(context='t')"),
        (Pair, None, Pair(1, 2), "Pair(*, *)"),
        (Config, Config(2), Config(2), "Config(width=2)"),
    ],
)
def test_built_by_hand_and_printed(kind, context, tree, text):
    spec = tree_structure(tree)
    assert spec == TreeSpec(kind, context, [LEAF] * spec.num_children)
    assert spec.context == context
    assert (repr(spec), pytree.treespec_pprint(spec)) == (f"TreeSpec({text})", text)


@pytest.mark.parametrize("tree", [{"a": 1, "b": 2}, collections.defaultdict(int, a=1), Batch(1)])
def test_changing_a_context_cannot_change_the_spec(tree):
    spec = tree_structure(tree)
    context = spec.context
    twin = TreeSpec(spec.type, context, spec.children())
    for part in [*context, context]:
        if isinstance(part, list):
            part.clear()
    assert spec == twin == tree_structure(tree)
    with pytest.raises(AttributeError):
        spec.num_leaves = 0


def test_classes_compare_by_identity():
    first, second = (pytree.dataclass(type("Same", (), {})) for _ in range(2))
    assert tree_structure(first()) != tree_structure(second())
    with pytest.raises(ValueError, match="different class of that name"):
        pytree.tree_map(max, first(), second())


@pytest.mark.parametrize(
    ("kind", "context"),
    [
        (dict, ["a"]),
        (dict, ["a", "a"]),
        (dict, [[], []]),
        (list, 1),
        (None, None),
        (collections.deque, 1),
        (collections.defaultdict, [1, ["a", "b"]]),
        (collections.namedtuple, tuple),
        (Batch, [["x"], []]),
    ],
)
def test_a_context_that_cannot_be_is_refused(kind, context):
    with pytest.raises(ValueError, match="context"):
        TreeSpec(kind, context, [LEAF, LEAF])


def test_children_by_index():
    spec = tree_structure([[1], 2, {"a": 3}])
    assert [spec.child(i) for i in (-3, 1, -1)] == spec.children()
    with pytest.raises(IndexError, match="no child 3"):
        spec.child(3)


@pytest.mark.parametrize(
    "state",
    [
        None,
        (3, [None]),
        (1, []),
        (1, [None, None]),
        (1, [(list, None, 2), None]),
        (1, [(list, None, -1)]),
        (1, [(list, None, 2**70)]),
        (1, [(list, None, "1"), None]),
        (1, [(dict, ["a", "b"], 1), None]),
        (1, [(print, None, 0)]),
        (1, [7]),
    ],
)
def test_damaged_pickled_state_is_refused(state):
    spec = tree_structure([1])
    with pytest.raises(ValueError, match="pickled TreeSpec"):
        spec.__setstate__(state)
    assert spec == tree_structure([1])


def test_a_pickle_names_nothing_private():
    assert b"_core" not in pickle.dumps(tree_structure([Layer(1), Config(1), Point(1, 2)]))


def test_a_constant_that_was_given_children_still_prints():
    assert (
        repr(TreeSpec(Config, Config(2), [LEAF])) == "TreeSpec(Config(*, context=Config(width=2)))"
    )


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0, 0], (0, 0)),
        ([0, []], [[], 0]),
        ([0, [0]], [[0], 0]),
        ([0], [0, []]),
        ({"a": 0}, {"b": 0}),
    ],
)
def test_specs_with_as_many_leaves_can_differ(left, right):
    assert pytree.tree_structure(left) != pytree.tree_structure(right)
