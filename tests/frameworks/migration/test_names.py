"""Each name and option of the other libraries has a row, and each name in a row exists."""

import ast
import collections
import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import re
import types
from pathlib import Path

import jax
import jax.flatten_util
import optree
import pytest

import pytree
from frameworks.migration.page import (
    ABSENT,
    CALLS,
    LIBRARIES,
    NAMES,
    SAME,
    TABS,
    code_in,
    is_name,
    scope,
    setup_in,
)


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
    theirs = eval(name, scope(LIBRARIES[tab]))
    ours = eval(our_name, scope(pytree, like_jax=lambda t: t) if tab == "torch" else scope(pytree))
    if inspect.isroutine(theirs) and tab == "torch":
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
        used = [code_in(right)[0], setup_in(right)]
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


def listed_names(tab):
    return {n for t, left, _ in NAMES if t == tab for code in left for n in dotted_names(code)}


@pytest.mark.parametrize("tab", ["torch", "JAX", "optree"])
def test_every_public_name_has_a_row(tab):
    assert len(public_names(tab)) > 50
    assert public_names(tab) - listed_names(tab) == set()


def test_the_private_names_that_transformers_uses_have_rows():
    folder = Path(importlib.util.find_spec("transformers").origin).parent
    files = [*folder.glob("utils/*.py"), *folder.glob("integrations/*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    used = set(re.findall(r"pytree\.(_\w+)", source))
    assert "_dict_flatten" in used
    assert used - listed_names("torch") == set()
