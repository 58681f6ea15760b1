"""The package as a whole: its names, its layers and its import."""

import ast
import inspect
import pickle
from typing import Any

import pytest
from helpers import ROOT, run_python

import pytree


def test_the_public_names_are_the_promised_ones():
    promised = (ROOT / "tests/samples/public-names.txt").read_text().split()
    assert sorted(pytree.__all__) == promised
    assert sorted(name for name in dir(pytree) if not name.startswith("_")) == promised


DEFINED_HERE = [
    name
    for name in pytree.__all__
    if inspect.isfunction(value := getattr(pytree, name))
    or (inspect.isclass(value) and value is not Any)
]


@pytest.mark.parametrize("name", DEFINED_HERE)
def test_a_public_name_pickles_under_that_name(name):
    value = getattr(pytree, name)
    assert pickle.dumps(value, 0).startswith(f"cpytree\n{value.__name__}\n".encode())


def test_results_pickle_under_public_names():
    diff, spec = pytree.tree_diff({"a": 1}, {"a": 2}), pytree.tree_structure([1])
    keys = [pytree.SequenceKey(0), pytree.MappingKey("a"), pytree.GetAttrKey("b")]
    for value in (diff, diff[0], spec, pytree.tree_summary([1]), *keys):
        for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
            loaded = pickle.loads(pickle.dumps(value, protocol))
            assert type(loaded) is type(value) and str(loaded) == str(value)
        assert f"cpytree\n{type(value).__name__}\n".encode() in pickle.dumps(value, 2)


@pytest.mark.parametrize("name", DEFINED_HERE)
def test_inspect_finds_the_source(name):
    value = getattr(pytree, name)
    definition = ast.parse(inspect.getsource(value)).body[0]
    assert definition.name == value.__name__


def calls_of(name):
    """A function; or a class's constructor and the public methods that the package gives it."""
    value = getattr(pytree, name)
    calls = {name: value}
    if inspect.isclass(value):
        for attribute, method in inspect.getmembers(value, inspect.isroutine):
            module = getattr(method, "__module__", None) or ""
            if module.startswith("pytree") and not attribute.startswith("_"):
                calls[f"{name}.{attribute}"] = method
    return calls


CALLS = {label: call for name in DEFINED_HERE for label, call in calls_of(name).items()}
del CALLS["KeyEntry"]  # a protocol has no constructor


@pytest.mark.parametrize("name", CALLS)
def test_every_keyword_is_in_the_signature(name):
    parameters = inspect.signature(CALLS[name]).parameters.values()
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    assert is_open == (name in ("arg_tree_leaves", "treespec_dict"))  # these take users' own


def test_no_framework_and_no_import_hook_is_loaded():
    program = """
        import sys
        hooks = list(sys.meta_path)
        import pytree
        tree = {"a": [1, object()]}
        pytree.tree_map(str, tree), pytree.tree_pformat(tree), pytree.tree_summary(tree)
        pytree.tree_diff(tree, {"a": [2, 3]}), pytree.treespec_dumps(pytree.tree_structure(tree))
        print(hooks == sys.meta_path, {"torch", "jax", "numpy", "safetensors"} & set(sys.modules))
    """
    assert run_python(program) == "True set()"


def test_the_tools_load_on_first_use():
    program = """
        import pickle, sys, pytree
        def folders():
            return sorted({name.split(".")[1] for name in sys.modules if "pytree." in name})
        tree = {"a": [1, 2]}
        pytree.tree_map(str, tree), pytree.tree_map_only(int, str, tree), pytree.tree_flatten(tree)
        print(*folders(), "tree_diff" in dir(pytree), hasattr(pytree, "tree_other"))
        print(b"cpytree\\nDiff" in pickle.dumps(pytree.tree_diff(1, 2), 2), "_diff" in folders())
    """
    first, second = run_python(program).splitlines()
    assert first == "_arrays _core _interop _objects _public _text True False"
    assert second == "True True"


def test_type_checkers_see_the_names_that_load_on_first_use():
    module = ast.parse((ROOT / "pytree/__init__.py").read_text())
    [block] = [node for node in module.body if isinstance(node, ast.If)]
    imported = {(line.module, alias.name) for line in block.body for alias in line.names}
    assert imported == {(home, name) for home, names in pytree._TOOLS.items() for name in names}
