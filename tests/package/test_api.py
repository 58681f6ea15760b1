"""The package as a whole: its names, its layers and its import."""

import inspect
import pickle
from typing import Any

import pytest
from helpers import ROOT, run_python

import pytree


def test_the_public_names_are_the_promised_ones():
    promised = (ROOT / "tests/samples/public-names.txt").read_text().split()
    assert sorted(pytree.__all__) == promised
    assert sorted(name for name in vars(pytree) if not name.startswith("_")) == promised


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


@pytest.mark.parametrize("name", DEFINED_HERE)
def test_every_keyword_is_in_the_signature(name):
    value = getattr(pytree, name)
    parameters = inspect.signature(value).parameters.values() if inspect.isfunction(value) else ()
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
