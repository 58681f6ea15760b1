"""Each row of the tables of differences, on both libraries."""

import collections
import contextlib
import dataclasses
import json
import re
import sys
import time
import types

import optree
import pytest
import torch
import torch.utils._pytree as torch_pytree
import tree as dm_tree
from helpers import nested, notes
from transformers import BatchEncoding

import pytree
from frameworks.migration.page import COPIED, LIBRARIES, Block, Point, new_class, rows


def outcome(call, *arguments):
    """A result, or an error as text."""
    try:
        return call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error} {notes(error)}"


def leaves(library, tree):
    return (dm_tree.flatten if library is dm_tree else library.tree_leaves)(tree)


def map_two(library, left, right):
    return (dm_tree.map_structure if library is dm_tree else library.tree_map)(first, left, right)


def first(a, _):
    return a


def first_path(library):
    if library is pytree:
        return pytree.tree_leaves_with_path({"a": [1]})[0][0]
    paths = optree.tree_paths if library is optree else lambda t: dm_tree.flatten_with_path(t)[0]
    return paths({"a": [1]})[0]


def node(library, flatten=lambda c: ([c.x], c.y), **options):
    cls = new_class()
    library.register_pytree_node(cls, flatten, lambda xs, y: cls(*xs, y), **options)
    return cls


def reloaded(library, tree):
    spec = library.treespec_loads(library.treespec_dumps(library.tree_structure(tree)))
    return spec.context


def stop(_):
    raise StopIteration


def cycle():
    tree = {"kids": []}
    tree["kids"].append(tree)
    return tree


def changed_context(library):
    spec = library.tree_structure({"a": 1, "b": 2})
    spec.context.reverse()
    return spec.context


def compare_arrays(library):
    cls = node(library)
    return library.tree_structure(cls(1, torch.ones(2))) == library.tree_structure(
        cls(1, torch.ones(2))
    )


def dataclass_leaves(library, metadata=None, **options):
    cls = dataclasses.make_dataclass("D", ["x", ("y", int, dataclasses.field(metadata=metadata))])
    library.register_dataclass(cls, **options)
    return library.tree_leaves(cls(1, 2))


def constant_context(library):
    cls = new_class()
    library.register_constant(cls)
    return type(library.tree_structure(cls(1)).context).__name__


def after_failure(library):
    cls = new_class()
    with contextlib.suppress(ValueError):
        library.register_pytree_node(cls, lambda _: ([], None), cls, to_dumpable_context=str)
    return len(library.tree_leaves(cls(1)))


def known_to_torch(library):
    cls = node(torch_pytree)
    library.register_pytree_node(cls, lambda c: ([c.y], None), cls)
    return library.tree_leaves(cls(1)), torch_pytree.tree_leaves(cls(1))


def where_it_fails(library):
    spec = library.tree_structure(collections.defaultdict(lambda: 0))
    text = outcome(library.treespec_dumps, spec)
    if not text.startswith("[1, "):
        return "dumping"
    return "loading" if isinstance(outcome(library.treespec_loads, text), str) else "nowhere"


def imports_on_loading(library):
    context = {"default_factory_module": "colorsys", "default_factory_name": "rgb_to_hls"}
    entry = {"type": "collections.defaultdict", "context": {**context, "dict_context": []}}
    sys.modules.pop("colorsys", None)
    outcome(library.treespec_loads, json.dumps([1, {**entry, "children_spec": []}]))
    return "colorsys" in sys.modules


def unregistered(tensor):
    record = dataclasses.make_dataclass("Record", ["x"], frozen=True)
    return [BatchEncoding({"x": tensor}), collections.UserList([tensor]), record(tensor)]


def moved_in_unregistered(library):
    tree, kind = unregistered(torch.ones(1)), torch.Tensor
    results = [
        library.tree_map_only(kind, to_meta, tree),
        library.tree_map(library.map_only(kind)(to_meta), tree),
        library.tree_map_only(kind, to_meta, tree, is_leaf=lambda x: x is not tree),
    ]
    return [{batch.x.is_meta, row[0].is_meta, record.x.is_meta} for batch, row, record in results]


def to_meta(tensor):
    return tensor.to("meta")


def nan_is_seen(library):
    trees = unregistered(torch.tensor(torch.nan))
    return {not library.tree_all_only(torch.Tensor, torch.isfinite, tree) for tree in trees} | {
        library.tree_any_only(torch.Tensor, torch.isnan, tree) for tree in trees
    }


def map_with_a_closure(library):
    record = types.SimpleNamespace(x=torch.ones(1))
    record.get = lambda: record.x
    assert library.tree_map_only(str, str.upper, record) is record
    return library.tree_map_only(torch.Tensor, to_meta, record) is record


def halve(tensor):
    tensor.mul_(0.5)


def halved_ties(library):
    trees = [dict.fromkeys("ab", torch.ones(())) for _ in range(3)]
    library.tree_map_(halve, trees[0])
    library.tree_map_only_(torch.Tensor, halve, trees[1])
    library.tree_map_(halve, trees[2], **({"keep_ties": False} if library is pytree else {}))
    return [tree["a"].item() for tree in trees]


def flags_on_ties(library):
    weight = torch.ones(2)
    twins = library.tree_map_(torch.Tensor.requires_grad_, [weight.detach(), weight.detach()])
    return [twin.requires_grad for twin in twins]


def halved_overlap(library):
    whole = torch.ones(3)
    result = outcome(library.tree_map_, halve, {"a": whole[:2], "b": whole[1:]})
    return whole.tolist(), result


def add_to_ties(library):
    tied = dict.fromkeys("ab", torch.zeros(()))
    result = outcome(library.tree_map_, torch.Tensor.add_, tied, {"a": 1, "b": 2})
    return tied["a"].item(), result


def rebuilt(library, tree):
    return library.tree_map(lambda x: x, tree)


def kept_attributes(library):
    point = type("Labelled", (Point,), {})(1, 2)
    point.label = "a"
    state, point = rebuilt(library, [torch.nn.BatchNorm1d(1).state_dict(), point])
    return hasattr(state, "_metadata"), hasattr(point, "label")


def image_class():
    @dataclasses.dataclass
    class Image:
        pixels: float

        def __post_init__(self):
            self.pixels /= 2

    return Image


def rebuilt_image(library, register):
    cls = image_class()
    register(cls)
    return rebuilt(library, cls(8)).pixels


def rebuilt_in_place(library):
    cls, pixels = image_class(), torch.tensor(8.0)
    library.register_dataclass(cls)
    result = outcome(rebuilt, library, cls(pixels))
    return pixels.item(), result


class Halved(Point):
    def __new__(cls, x, y):
        return super().__new__(cls, x / 2, y)


# For each difference: what to run, and a pattern for the other library's outcome and for ours.
DIFFERENCES = {
    "`tree_map_only` or `map_only` on an unregistered mapping, sequence or record, such as a "
    "`BatchEncoding`": (
        moved_in_unregistered,
        r"\[\{False\}, \{False\}, \{False\}\]",
        r"\[\{True\}, \{True\}, \{False\}\]",
    ),
    "`tree_map_only` on a class that only JAX knows, such as an Equinox module": (
        lambda L: L.tree_map_only(torch.Tensor, to_meta, Block(torch.ones(1), None)).weight.device,
        "cpu",
        "meta",
    ),
    "`tree_all_only` or `tree_any_only` on either kind": (nan_is_seen, r"\{False\}", r"\{True\}"),
    "`tree_map_only` on an unregistered object whose copy would refer to the original": (
        map_with_a_closure,
        "True",
        "TypeError.*'get'",
    ),
    "`tree_map_` or `tree_map_only_` on tied tensors": (
        lambda L: halved_ties(L) + flags_on_ties(L),
        r"\[0.25, 0.25, 0.25, True, True\]",
        r"\[0.5, 0.5, 0.25, True, True\]",
    ),
    "A map in place that writes to views that partly overlap": (
        halved_overlap,
        r"\(\[0.5, 0.25, 0.5\]",
        r"\(\[1.0, 1.0, 1.0\], .ValueError.*\['a'\].*\['b'\].*keep_ties=False",
    ),
    "Tensors that are tied in the first tree of `tree_map_`, and differ in the second": (
        add_to_ties,
        r"\(3.0, \{",
        r"\(0.0, .ValueError.*\['a'\].*\['b'\]",
    ),
    "A `torch.Size`": (
        lambda L: (rebuilt(L, torch.Size([2])), L.tree_map(str, torch.Size([2]))),
        r"\(\(2,\), \('2',\)\)",
        r"\(torch.Size\(\[2\]\), \('2',\)\)",
    ),
    "A `state_dict`'s `_metadata`, or any attribute of an `OrderedDict` or a namedtuple": (
        kept_attributes,
        r"\(False, False\)",
        r"\(True, True\)",
    ),
    "A `__post_init__` that changes a field, after `register_dataclass`": (
        lambda L: rebuilt_image(L, L.register_dataclass),
        "2.0",
        "4.0",
    ),
    "A `__post_init__` that writes into a tensor": (
        rebuilt_in_place,
        r"\(2.0, ",
        r"\(4.0, .ValueError",
    ),
    "A namedtuple's own `__new__`": (lambda L: rebuilt(L, Halved(8, 0)).x, "2.0", "4.0"),
    "A dataclass's `__post_init__`": (
        lambda L: rebuilt_image(L, pytree.dataclass if L is pytree else L.register_dataclass),
        "2.0",
        "4.0",
    ),
    "Mismatched trees": (
        lambda L: map_two(L, {"enc": [1]}, {"enc": [1, 2]}),
        "ValueError(?!.*enc)",
        r"ValueError.*\['enc'\].*size 1.*rests\[0\].*size 2",
    ),
    "An error in a mapped function": (
        lambda L: L.tree_map(len, {"enc": 1}),
        "TypeError(?!.*enc)",
        r"TypeError.*\['enc'\]",
    ),
    "`StopIteration` in `tree_map_`": (lambda L: L.tree_map_(stop, [1]), r"\[1\]", "StopIteration"),
    "Depth": (lambda L: L.tree_flatten(nested(10_000))[0], "RecursionError", r"\[1\]"),
    "A cycle": (lambda L: L.tree_flatten(cycle()), "RecursionError(?!.*kids)", "Recursion.*kids"),
    "Printing a spec": (
        lambda L: L.tree_structure({"a": 1}),
        r"TreeSpec\(dict, \['a'\]",
        r"TreeSpec\(\{'a': \*\}\)",
    ),
    "Changing `spec.context`": (changed_context, r"\['b', 'a'\]", r"\['a', 'b'\]"),
    "Two classes of one name": (
        lambda L: L.tree_structure(node(L)(1)) == L.tree_structure(node(L)(1)),
        "True",
        "False",
    ),
    "An array in a context": (compare_arrays, "RuntimeError.*ambiguous", "ValueError.*C holds an"),
    "A wrong flatten function": (
        lambda L: L.tree_flatten(node(L, lambda c: (c.x, c.y))(1)),
        "TypeError(?!.*context)",
        r"TypeError.* C must return \(children, context\)",
    ),
    "Registering a dataclass or constant": (
        lambda L: (L.register_dataclass(new_class()), L.register_constant(new_class())),
        r"\(None, None\)",
        r"\(<class .*, <class ",
    ),
    "Static fields": (lambda L: dataclass_leaves(L, {"static": True}), r"\[1, 2\]", r"\[1\]"),
    "`drop_field_names` alone": (
        lambda L: dataclass_leaves(L, drop_field_names=["y"]),
        r"\[1, 2\]",
        r"\[1\]",
    ),
    "A constant's context": (constant_context, "ConstantNode", "C$"),
    "Paths with no keys function": (
        lambda L: L.tree_leaves_with_path(node(L)(1)),
        "ValueError",
        r".*SequenceKey\(idx=0\)",
    ),
    "A failed registration": (after_failure, "0", "1"),
    "A class that torch knows": (known_to_torch, "ValueError", r"\(\[2\], \[1\]\)"),
    "A prefix dict in another order": (
        lambda L: L._broadcast_to_and_flatten({"b": 2, "a": 1}, L.tree_structure({"a": 0, "b": 0})),
        r"\[2, 1\]",
        r"\[1, 2\]",
    ),
    "Dumping a class with no name": (
        lambda L: L.treespec_dumps(L.tree_structure(node(L)(1))),
        "NotImplementedError",
        r".*page\.new_class\.<locals>\.C",
    ),
    "Dumping tuple keys": (lambda L: reloaded(L, {(0, 1): 2}), r"\[\[0, 1\]\]", r"\[\(0, 1\)\]"),
    "Dumping what cannot be loaded": (where_it_fails, "loading", "dumping"),
    "Loading a spec": (imports_on_loading, "True", "False"),
    "Options of `keystr`": (
        lambda L: L.keystr([L.MappingKey("a")] * 2, simple=True, separator="/"),
        "TypeError",
        "a/a",
    ),
    "`None`": (lambda L: leaves(L, [None]), r"\[\]", r"\[None\]"),
    "Dict keys": (lambda L: leaves(L, {"b": 2, "a": 1}), r"\[1, 2\]", r"\[2, 1\]"),
    "Keys that cannot be sorted": (lambda L: leaves(L, {0: 1, "a": 2}), "ValueError", r"\[1, 2\]"),
    "A `deque`": (lambda L: leaves(L, collections.deque([1])), r"\[deque", r"\[1\]"),
    "A dict against an `OrderedDict`": (
        lambda L: map_two(L, {"a": 1}, collections.OrderedDict(a=2)),
        "ValueError",
        r"\{'a': 1\}",
    ),
    "`None` in the first tree of a map, and a value in the second": (
        lambda L: L.tree_map(COPIED["skip_none"](first), [None], [1]),
        "ValueError",
        r"\[None\]",
    ),
    "A path": (first_path, r"\('a', 0\)", r"\(MappingKey\(key='a'\), SequenceKey\(idx=0\)\)"),
    "A namedtuple's field in a path": (
        lambda L: L.tree_map_with_path(lambda path, _: path, Point(1, 2)).y,
        r"\(1,\)",
        r"\(GetAttrKey\(name='y'\),\)",
    ),
    "A struct sequence": (lambda L: len(leaves(L, time.gmtime(0))), "9", "1"),
    "A subclass of dict or list": (
        lambda L: leaves(L, [type("D", (dict,), {})(a=1), type("L", (list,), {})([2])]),
        r"\[1, 2\]",
        r"\[\{'a': 1\}, \[2\]\]",
    ),
    "A second tree that goes deeper": (lambda L: map_two(L, [1], [[2]]), "ValueError", r"\[1\]"),
}


@pytest.mark.parametrize(("tab", "difference"), [(tab, cells[0]) for tab, cells in rows(True)])
def test_differences(tab, difference):
    call, theirs, ours = DIFFERENCES[difference]
    assert re.match(theirs, str(outcome(call, LIBRARIES[tab])), re.DOTALL)
    assert re.match(ours, str(outcome(call, pytree)), re.DOTALL)


def test_leaves_specs_and_keys_equal_torchs():
    tree = {"b": [1, Point(None, torch.Size([2]))], "a": (collections.OrderedDict(x=3), "s")}
    our_pairs, our_spec = pytree.tree_flatten_with_path(tree)
    their_pairs, their_spec = torch_pytree.tree_flatten_with_path(tree)
    assert our_spec == their_spec and their_spec == our_spec
    assert our_pairs == their_pairs and their_pairs == our_pairs
    assert dict(our_pairs) == dict(their_pairs)  # so they hash alike


def test_no_difference_is_left_off_the_page():
    assert {cells[0] for _, cells in rows(True)} == set(DIFFERENCES)
