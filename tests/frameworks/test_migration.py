"""Every row of the migration page's tables, against the real libraries."""

import ast
import collections
import contextlib
import dataclasses
import functools
import inspect
import json
import re
import sys
import time
import types
from collections.abc import Iterator

import jax
import jax.flatten_util
import numpy as np
import optree
import optree.integrations.numpy
import pytest
import torch
import torch.utils._pytree as torch_pytree
import tree as dm_tree
from helpers import ROOT, nested, notes

import pytree

PAGE = (ROOT / "docs/reference/migration.md").read_text(encoding="utf-8")
TABS = dict(re.findall(r"^````\{tab-item\} (\S+)\n(.*?)^````$", PAGE, re.MULTILINE | re.DOTALL))
LIBRARIES = {"torch": torch_pytree, "JAX": jax.tree_util, "optree": optree, "dm-tree": dm_tree}
Point = collections.namedtuple("Point", "x y")


def rows(of_differences):
    """(tab, cells) for each row of the tables of differences, or of the others."""
    return [
        (tab, [cell.strip() for cell in line.split("|")[1:-1]])
        for tab, text in TABS.items()
        for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)
        if table.startswith("| Difference") == of_differences
        for line in table.splitlines()[2:]
    ]


def code_in(cell):
    return [code.removeprefix("~") for code in re.findall(r"`(.+?)`", cell)]


def is_name(code):
    return re.fullmatch(r"[\w.]+", code)


NAMES = [(tab, code_in(left), right) for tab, (left, right) in rows(False)]
SAME = [(t, n, right) for t, left, right in NAMES if right.startswith("The same") for n in left]
ABSENT = [(t, n) for t, left, right in NAMES if right.startswith("Not offered") for n in left]
# A bare name after a call stands for the same call under that name.
CALLS = [
    (tab, re.sub(r"^[\w.]+", code, left[0]) if is_name(code) else code, right)
    for tab, left, right in NAMES
    if not right.startswith(("The same", "Not offered"))
    for code in left
]


def new_class(library=pytree, static=False):
    @dataclasses.dataclass(frozen=True)
    class C:
        x: object
        y: object = pytree.field(static=static, default=2)

        def tree_flatten(self):
            return (self.x,), self.y

        def tree_flatten_with_keys(self):
            return [(library.GetAttrKey("x"), self.x)], self.y

        @classmethod
        def tree_unflatten(cls, aux, children):
            return cls(*children, aux)

    return C


def scope(library, static=False):
    """The names that a cell may use. Calls of `f`, `g` and `h` are kept in `calls`."""
    t, prefix, cls, calls = {"a": [1, 2], "b": 3}, {"a": 7, "b": 8}, new_class(library, static), []

    def f(*arguments):
        calls.append(neutral(arguments))
        return str(calls[-1])

    names = {
        **({} if library is pytree else vars(library)),
        **{name: getattr(collections, name) for name in collections.__all__},
        **{module.__name__: module for module in (jax, optree, dm_tree, pytree, time)},
        "np": np,
        "jnp": jax.numpy,
        "Point": Point,
        "C": cls,
        "calls": calls,
        "f": f,
        "g": f,
        "h": lambda a, b: (f(a), f(b)),
        "registry": jax.tree_util.default_registry,
        "t": t,
        "u": {"a": [4, 5], "b": 6},
        "prefix": prefix,
        "nested": {"a": [(1, 2), (3, 4)], "b": (5, 6)},
        "arrays": {"a": [np.eye(2), np.array([2.0])], "b": np.array(3.0)},
        "leaves": [1, 2, 3],
        "flatten": cls.tree_flatten,
        "unflatten": cls.tree_unflatten,
        "with_keys": cls.tree_flatten_with_keys,
    }
    if library is optree:
        names["path"] = optree.tree_accessors(t)[0]
    elif library is not dm_tree:
        names["path"] = library.tree_leaves_with_path(t)[0][0]
    if library is not dm_tree:
        names |= {"spec": library.tree_structure(t), "top": library.tree_structure(prefix)}
    return names


def neutral(value):
    """A result in terms that do not depend on the library."""
    if hasattr(value, "num_leaves"):
        return "spec", repr(value.unflatten(range(value.num_leaves)))
    if isinstance(value, optree.PyTreeEntry):
        return value.entry
    if type(value).__name__.endswith("Key"):
        return next(getattr(value, name) for name in ("key", "idx", "name") if hasattr(value, name))
    if isinstance(value, dataclasses.Field):
        marks = value.metadata
        return value.default, marks.get("static", not marks.get("pytree_node", True))
    if isinstance(value, (np.ndarray, jax.Array)):
        return "array", value.tolist()
    if isinstance(value, dict):
        return {key: neutral(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, Iterator)):
        return (tuple if isinstance(value, tuple) else list)(neutral(item) for item in value)
    return value


def evaluate(code, library, before="", static=False, with_paths=False):
    """What an expression gives and calls, or what a map does to the class that it registers."""
    names = scope(library, static)
    exec(before, names)
    result = eval(code, names)
    if "register_" not in code:
        return neutral(result), names["calls"]
    obj, options = names["C"](1, 5), {"namespace": "n"} if library is optree else {}
    paths = with_paths and [library.keystr(p) for p, _ in library.tree_leaves_with_path(obj)]
    return vars(library.tree_map(lambda x: x + 10, obj, **options)), paths


@pytest.mark.filterwarnings("ignore:.* is deprecated:FutureWarning")
@pytest.mark.parametrize(("tab", "theirs", "right"), CALLS, ids=[f"{t} {c}" for t, c, _ in CALLS])
def test_calls_agree(tab, theirs, right):
    before = "".join(re.findall(r"` after `(.+?)`", right))
    static = "declares `y: int = pytree.field(static=True)`" in right
    with_paths = tab == "JAX" and ("keys" in theirs or "dataclass" in theirs)
    ours = evaluate(code_in(right)[0], pytree, before, static, with_paths)
    assert evaluate(theirs, LIBRARIES[tab], with_paths=with_paths) == ours


def parameters(function):
    with contextlib.suppress(TypeError, ValueError):
        return inspect.signature(function).parameters
    return {}


def options(function):
    """The parameters that a caller may leave out, and so would give by name."""
    found = () if inspect.isclass(function) else parameters(function).values()
    return {p.name for p in found if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY}


@pytest.mark.parametrize(("tab", "name", "right"), SAME, ids=[f"{t} {n}" for t, n, _ in SAME])
def test_the_same(tab, name, right):
    our_name = name if name.startswith("spec.") else f"pytree.{name}"
    our_name = code_in(right)[0] if right.startswith("The same as") else our_name
    if name == "spec.children_specs":  # which warns when it is read
        name, our_name = "TreeSpec.children_specs", "pytree.TreeSpec.children_specs"
    theirs, ours = eval(name, scope(LIBRARIES[tab])), eval(our_name, scope(pytree))
    if inspect.isroutine(theirs) and tab == "torch" and "_register" not in name:
        assert [*parameters(ours)][: len(parameters(theirs))] == [*parameters(theirs)]
    elif inspect.isroutine(theirs) and tab != "torch":
        assert options(theirs) - DROPPED[tab] <= set(parameters(ours))
    elif isinstance(theirs, (int, list)):
        assert theirs == ours


@pytest.mark.parametrize(("tab", "name"), ABSENT)
def test_not_offered(tab, name):
    eval(name, scope(LIBRARIES[tab]))
    assert not hasattr(pytree.TreeSpec if name.startswith("spec.") else pytree, name.split(".")[-1])


# The keywords that the text above a tab's tables says to drop.
DROPPED = {tab: set(re.findall(r"`(\w+)=`", text.partition("|")[0])) for tab, text in TABS.items()}


def dotted_names(code):
    nodes = ast.walk(ast.parse(code))
    names = [ast.unparse(node) for node in nodes if isinstance(node, (ast.Name, ast.Attribute))]
    return {re.sub(r"^top\.", "spec.", name) for name in names if is_name(name)}


@pytest.mark.parametrize("tab", ["JAX", "optree"])
def test_every_option_is_ours_too_or_has_a_row(tab):
    theirs, covered = scope(LIBRARIES[tab]), collections.defaultdict(set)
    for _, code, right in [call for call in CALLS if call[0] == tab]:
        used = [code_in(right)[0], *re.findall(r"` after `(.+?)`", right)]
        called = [name for name in dotted_names("\n".join(used)) if name.startswith("pytree.")]
        ours = {option for name in called for option in parameters(eval(name, scope(pytree)))}
        for name in dotted_names(code) & public_names(tab):
            covered[name] |= ours | set(re.findall(r"(\w+)=", code + right))
    wanted = {name: options(eval(name, theirs)) - DROPPED[tab] for name in covered}
    assert {name: left for name in covered if (left := wanted[name] - covered[name])} == {}


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def defined_in(module):
    """The names that a module's own source binds, since its `__all__` lacks some that are used."""
    for node in ast.parse(inspect.getsource(module)).body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        for name in [getattr(node, "name", None), *[getattr(t, "id", None) for t in targets]]:
            if name and name[0] != "_" and type(getattr(module, name)).__name__ != "TypeVar":
                yield name


@functools.cache
def public_names(tab):
    """Each public name of a library's tree modules and of its specs, as the page spells it."""
    library = LIBRARIES[tab]
    names = {f"spec.{name}" for name in public(library.tree_structure([0]))}
    if tab == "torch":
        return names | {*library.__all__, *defined_in(library)} - {"log", "Py_TPFLAGS_BASETYPE"}
    names |= {n for n in public(library) if not isinstance(getattr(library, n), types.ModuleType)}
    if tab == "JAX":
        return names | {
            f"{m.__name__}.{n}" for m in (jax.tree, jax.flatten_util) for n in public(m)
        }
    short = {optree.pytree: "tree_", optree.treespec: "treespec_"}
    for module in (*short, optree.functools, optree.dataclasses):
        for name in module.__all__:
            again = [getattr(optree, short.get(module, "") + name, None)]
            again += [getattr(optree, name, None), getattr(dataclasses, name, None)]
            if not any(getattr(module, name) is other for other in again):
                names.add(f"{module.__name__}.{name}")
    return names


@pytest.mark.parametrize("tab", ["torch", "JAX", "optree"])
def test_every_public_name_has_a_row(tab):
    listed = {n for t, left, _ in NAMES if t == tab for code in left for n in dotted_names(code)}
    assert len(public_names(tab)) > 50
    assert public_names(tab) - listed == set()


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


# For each difference: what to run, and a pattern for the other library's outcome and for ours.
DIFFERENCES = {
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
        r".*test_migration\.new_class\.<locals>\.C",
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
    "A path": (first_path, r"\('a', 0\)", r"\(MappingKey\(key='a'\), SequenceKey\(idx=0\)\)"),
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


def test_no_difference_is_left_off_the_page():
    assert {cells[0] for _, cells in rows(True)} == set(DIFFERENCES)
