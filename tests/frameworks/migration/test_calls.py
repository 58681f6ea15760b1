"""Each row that gives a call, against the real library, on trees with unsorted keys and None."""

import collections

import jax
import jax.flatten_util
import optree
import pytest
import torch.utils._pytree as torch_pytree
from hypothesis import given
from hypothesis import strategies as st

import pytree
from frameworks.migration.page import (
    CALLS,
    COPIED,
    LIBRARIES,
    Point,
    State,
    classes_of_jax,
    code_in,
    dicts,
    like_jax,
    neutral,
    other_containers,
    scope,
    setup_in,
)


def map_over_instances(library, cls, with_paths):
    """What a map does to a registered class, where the second tree has None for a child."""
    options = {"namespace": "n"} if library is optree else {}
    result = library.tree_map(lambda x, y: (x, y), cls(1, 5), cls(None, 5), **options)
    pairs = library.tree_leaves_with_path(cls(1, 5)) if with_paths else []
    return vars(result), [library.keystr(path) for path, _ in pairs]


def dumped(library, tree):
    return library.treespec_dumps(library.tree_structure(tree))


def evaluate(tab, code, names, library, setup=""):
    """What an expression gives and which calls it makes, or what the class it registers does."""
    leaves = LIBRARIES[tab].flatten if tab == "dm-tree" else LIBRARIES[tab].tree_leaves
    names["leaves"] = [10 * number for number in range(len(leaves(names["t"])))]
    names["keys"] = [f"key {-leaf}" for leaf in names["leaves"]]
    if "serialized_type_name" in code:
        names["Point"] = collections.namedtuple("Point", "x y")
        eval(code, names)
        texts = [dumped(dumper, names["Point"](1, 2)) for dumper in (library, torch_pytree)]
        if library is pytree:
            pytree.unregister_pytree_node(names["Point"])
        return texts
    if "deregister" in code or "unregister" in code:
        library.register_dataclass(names["C"])
        eval(code, names)
        return len(library.tree_leaves(names["C"](1, 5)))
    exec(setup, names)
    return neutral(eval(code, names)), names["calls"]


def both_sides(tab, theirs, right, trees, **options):
    library = LIBRARIES[tab]
    static = "declares `y: int = pytree.field(static=True)`" in right
    their_names = scope(library, trees)
    our_names = scope(pytree, trees, static, **options)
    their_result = evaluate(tab, theirs, their_names, library)
    our_result = evaluate(tab, code_in(right)[0], our_names, pytree, setup_in(right))
    if "register_" not in theirs or "deregister" in theirs or "namedtuple" in theirs:
        return their_result, our_result
    if "register_static" in theirs:
        return library.tree_leaves(their_names["C"](1)), pytree.tree_leaves(our_names["C"](1))
    has_keys = "keys" in theirs or ("dataclass" in theirs and "drop_fields" not in theirs)
    with_paths = tab == "JAX" and has_keys
    return (
        map_over_instances(library, their_names["C"], with_paths),
        map_over_instances(pytree, our_names["C"], with_paths),
    )


@pytest.mark.filterwarnings("ignore:.* is (deprecated|private):FutureWarning")
@pytest.mark.parametrize("trees", [dicts, other_containers])
@pytest.mark.parametrize(("tab", "theirs", "right"), CALLS, ids=[f"{t} {c}" for t, c, _ in CALLS])
def test_calls_agree(tab, theirs, right, trees):
    if "using_proto" in theirs and trees is other_containers:
        pytest.skip("JAX cannot serialize an OrderedDict.")
    options = {"like_jax": unchanged} if tab == "torch" else {}
    their_result, our_result = both_sides(tab, theirs, right, trees, **options)
    assert our_result == their_result


@pytest.mark.parametrize(
    ("theirs", "right"),
    [row[1:] for row in CALLS if row[0] == "JAX" and "using_proto" not in row[1]],
    ids=lambda text: text[:40],
)
def test_calls_agree_on_equinox_flax_and_a_constructor_that_tests_for_none(theirs, right):
    their_result, our_result = both_sides("JAX", theirs, right, classes_of_jax)
    assert our_result == their_result


def unchanged(tree, is_leaf=None):
    return tree


@pytest.mark.parametrize("call", ["jax.tree.leaves(t)", "jax.tree.map(g, t, u)"])
def test_the_trees_need_the_copied_lines(call):
    [row] = [row for row in CALLS if row[1] == call]
    their_result, our_result = both_sides(*row, dicts, like_jax=unchanged)
    assert our_result != their_result


def containers(children):
    items = st.dictionaries(st.sampled_from("abcd"), children)
    return st.one_of(
        items,
        items.map(collections.OrderedDict),
        items.map(lambda pairs: collections.defaultdict(list, pairs)),
        st.lists(children, max_size=3),
        st.lists(children, max_size=3).map(tuple),
        st.builds(Point, children, children),
        st.builds(State, children, children),
    )


@given(st.recursive(st.none() | st.integers(), containers, max_leaves=12))
def test_like_jax_flattens_and_rebuilds_as_jax_does(tree):
    pytree.share_with("jax")
    before = repr(tree)
    for is_leaf in (None, COPIED["is_none"], lambda x: isinstance(x, list)):
        their_leaves, their_spec = jax.tree.flatten(tree, is_leaf)
        our_leaves, our_spec = pytree.tree_flatten(like_jax(tree, is_leaf), is_leaf)
        assert repr(our_leaves) == repr(their_leaves)
        assert repr(our_spec.unflatten(our_leaves)) == repr(their_spec.unflatten(their_leaves))
    assert repr(tree) == before


def test_a_tree_ravels_alike_before_and_after_jit():
    [(_, _, right)] = [row for row in CALLS if row[1].endswith("ravel_pytree(arrays)[0]")]
    names = scope(pytree)
    before = eval(code_in(right)[0], names)
    names["arrays"] = jax.jit(lambda tree: tree)(names["arrays"])
    assert eval(code_in(right)[0], names).tolist() == before.tolist()
