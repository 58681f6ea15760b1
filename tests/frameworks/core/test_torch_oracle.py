"""torch.utils._pytree is the oracle: same names, parameters, results and exception classes."""

import collections
import dataclasses
import inspect
import time

import corpus
import pytest
import torch
import torch.utils._pytree as oracle
from hypothesis import given
from hypothesis import strategies as st

import pytree
from frameworks.old_torch import IS_OLD, lacks, needs

EXTRA = [
    *("register_dataclass", "register_constant", "is_constant_class", "map_only"),
    *("arg_tree_leaves", "treespec_leaf", "treespec_tuple", "treespec_dict", "structseq"),
    *("SequenceKey", "MappingKey", "GetAttrKey", "KeyEntry", "KeyPath"),
    "_broadcast_to_and_flatten",
]

# Registered in torch by torch's own functions, so that torch really is a second opinion.
Box = type("Box", (corpus.Box,), {})
Batch = dataclasses.make_dataclass("Batch", ["x", "mask"])
for library in (oracle, pytree):
    if not lacks("register_dataclass"):
        library.register_dataclass(Batch, serialized_type_name="oracle.Batch")
    library.register_pytree_node(
        Box,
        lambda box: (box.items, box.tag),
        Box,
        serialized_type_name="oracle.Box",
        to_dumpable_context=lambda tag: tag,
        from_dumpable_context=tuple,
        flatten_with_keys_fn=lambda box, key=library.SequenceKey: (
            [(key(i), item) for i, item in enumerate(box.items)],
            box.tag,
        ),
    )
for cls in (corpus.Point, corpus.Polar):
    if not lacks("_register_namedtuple"):
        oracle._register_namedtuple(cls, serialized_type_name=f"corpus.{cls.__name__}")

# Where torch has changed, we follow the newer one.
SINCE_RENAMED = ("FlattenFunc", "UnflattenFunc", "_only", "_only_")  # or their first parameter
since_changed = pytest.mark.skipif(IS_OLD, reason="torch has changed this since")

trees = st.recursive(
    corpus.leaves | st.just(torch.Size([2, 3])),
    lambda children: st.one_of(
        corpus.standard(children),
        st.builds(Box, st.lists(children, max_size=2), st.sampled_from([(), ("u", 1)])),
        st.builds(Batch, children, children),
        st.tuples(children, children).map(torch.return_types.sort),
    ),
    max_leaves=10,
)
if lacks("is_namedtuple_class"):  # it takes a subclass of a namedtuple for a leaf
    trees = trees.filter(lambda tree: corpus.Polar not in map(type, oracle.tree_leaves(tree)))
predicates = st.sampled_from([None, lambda x: isinstance(x, tuple), lambda x: isinstance(x, dict)])


def plain(value):
    """Either library's result in terms that compare."""
    if isinstance(value, (pytree.TreeSpec, oracle.TreeSpec)):
        counts = value.num_leaves, value.num_nodes, value.num_children, value.is_leaf()
        children = value.children_specs if lacks("children", value) else value.children()
        return value.type, value.context, counts, plain(children)
    if type(value) in (list, tuple, torch.Size):  # torch rebuilds a Size as a tuple, and we do not
        return type(value) is list, [plain(item) for item in value]
    structure = repr(oracle.tree_structure(value)).replace("Size", "tuple")
    return type(value).__name__, structure, repr(oracle.tree_leaves(value))


def assert_agree(call):
    try:
        expected = call(oracle)
    except Exception as error:
        if isinstance(error, AttributeError) and error.obj is oracle and lacks(error.name):
            return
        with pytest.raises(type(error)):
            call(pytree)
    else:
        assert plain(call(pytree)) == plain(expected)


@pytest.mark.parametrize("name", [*oracle.__all__, *EXTRA])
def test_names_and_parameters(name):
    if lacks(name) or (IS_OLD and name.endswith(SINCE_RENAMED)):
        pytest.skip("torch has added or renamed it since")
    theirs, ours = getattr(oracle, name), getattr(pytree, name)
    if inspect.isfunction(inspect.unwrap(theirs)) or name == "TreeSpec":
        wanted, offered = (
            [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for f in (theirs, ours)
        )
        assert offered[: len(wanted)] == wanted


@given(trees, predicates)
def test_one_tree(tree, is_leaf):
    for call in (
        lambda m: m.tree_flatten(tree, is_leaf),
        lambda m: m.tree_unflatten(*m.tree_flatten(tree, is_leaf)),
        lambda m: (m.tree_leaves(tree, is_leaf), list(m.tree_iter(tree, is_leaf))),
        lambda m: (m.tree_is_leaf(tree, is_leaf), m.arg_tree_leaves(tree, key=tree)),
        lambda m: m.tree_flatten_with_path(tree, is_leaf),
        lambda m: [m.key_get(tree, path) for path, _ in m.tree_leaves_with_path(tree, is_leaf)],
        lambda m: m.tree_map_with_path(lambda path, _: m.keystr(path), tree, is_leaf=is_leaf),
        lambda m: m.tree_map(abs, tree, is_leaf=is_leaf),
        lambda m: m.tree_map_only(int | float, str, tree, is_leaf),
        lambda m: m.tree_map_only_(callable, str, tree, is_leaf) is tree,
        lambda m: (m.tree_all(bool, tree, is_leaf), m.tree_any(bool, tree, is_leaf)),
        lambda m: (m.tree_all_only(int, bool, tree), m.tree_any_only((str, bytes), bool, tree)),
        lambda m: m.treespec_dict(a=m.treespec_tuple([m.tree_structure(tree), m.treespec_leaf()])),
    ):
        assert_agree(call)


@given(trees, trees, predicates)
def test_two_trees(tree, other, is_leaf):
    deeper = oracle.tree_map(lambda _: other, tree)
    for second in (other, deeper):
        for call in (
            lambda m, b: m.tree_map(lambda *row: row, tree, b, is_leaf=is_leaf),
            lambda m, b: m.tree_structure(tree, is_leaf).flatten_up_to(b),
            lambda m, b: m.tree_structure(tree) == m.tree_structure(b),
            lambda m, b: m.tree_unflatten(m.tree_leaves(b), m.tree_structure(tree)),
        ):
            assert_agree(lambda m, call=call, second=second: call(m, second))
    assert_agree(lambda m: m._broadcast_to_and_flatten(tree, m.tree_structure(deeper)))
    assert_agree(lambda m: m._broadcast_to_and_flatten([tree, 0], m.tree_structure([0])))


@given(trees)
def test_specs_convert_and_dump_byte_for_byte(tree):
    ours, theirs = pytree.tree_structure(tree), oracle.tree_structure(tree)
    assert ours.to_torch() == theirs == ours
    assert plain(pytree.tree_unflatten(oracle.tree_leaves(tree), theirs)) == plain(
        theirs.unflatten(oracle.tree_leaves(tree))
    )
    text = pytree.treespec_dumps(ours)
    assert text == pytree.treespec_dumps(theirs) and pytree.treespec_loads(text) == ours
    if IS_OLD and ("namedtuple" in text or "__enum__" in text):  # it has since learnt to name them
        return
    try:
        expected = oracle.treespec_dumps(theirs)
    except NotImplementedError:  # torch has no name for its return types
        return
    assert text == expected or oracle.treespec_loads(expected) != theirs


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.tree_unflatten([1], 1),
        pytest.param(lambda m: m.tree_unflatten(m.tree_structure([1]), [1]), marks=since_changed),
        lambda m: m.tree_map_only([int], str, [1]),
        lambda m: m.tree_all_only(callable, bool, [1]),
        pytest.param(lambda m: m.map_only(int)(str).__name__, marks=since_changed),
        lambda m: m.treespec_tuple([1]),
        lambda m: m.treespec_dumps(1),
        lambda m: m.treespec_dumps(m.treespec_leaf(), 2),
        lambda m: m.treespec_dumps(m.tree_structure({float("inf"): 1})),
        pytest.param(
            lambda m: m.treespec_dumps(m.tree_structure(collections.namedtuple("Local", "x")(1))),
            marks=since_changed,
        ),
        lambda m: m.treespec_loads("x"),
        lambda m: m.treespec_loads("[2, {}]"),
        lambda m: m.treespec_loads('[1, {"type": "a.b", "context": "null", "children_spec": []}]'),
        lambda m: m.TreeSpec(set, None, []).unflatten([]),
        lambda m: m.register_pytree_node(list, print, print),
        lambda m: m.register_dataclass(type("Plain", (), {})),
        lambda m: m.register_constant(type("Plain", (), {})),
        lambda m: setattr(m.SequenceKey(1), "idx", 2),
        lambda m: m.structseq([1]),
        lambda m: m.tree_leaves(time.gmtime(0)),
    ],
)
def test_edges(call):
    assert_agree(call)


@needs("is_namedtuple")
def test_tuple_predicates():
    values = [corpus.Polar(1), time.gmtime(0), torch.sort(torch.ones(1)), torch.Size(), (), 1]
    values += [type(value) for value in values]
    names = [name for name in oracle.__all__ if name.startswith("is_")]
    assert_agree(lambda m: [getattr(m, name)(value) for name in names for value in values])


def test_a_registered_namedtuple_stays_a_namedtuple():
    def call(library):
        cls = collections.namedtuple("Pair", "a b")
        library.register_pytree_node(cls, lambda p: ([p.a], p.b), print)
        return library.tree_leaves(cls(1, 2)), library.tree_map(str, cls(1, 2)).b

    assert_agree(call)


def test_return_types_by_hand():
    spec, leaves = pytree.tree_structure(torch.sort(torch.ones(1))), [pytree.LeafSpec()] * 2
    assert spec == pytree.TreeSpec(torch.return_types.sort, None, leaves)
    assert spec == pytree.TreeSpec(pytree.structseq, torch.return_types.sort, leaves)
