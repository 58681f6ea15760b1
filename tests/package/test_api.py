"""The package as a whole: its names, its layers and its import."""

import inspect

import pytest
from helpers import ROOT, run_python

import pytree


def test_the_public_names_are_the_promised_ones():
    promised = (ROOT / "tests/samples/public-names.txt").read_text().split()
    assert sorted(pytree.__all__) == promised
    assert sorted(name for name in vars(pytree) if not name.startswith("_")) == promised


@pytest.mark.parametrize("name", pytree.__all__)
def test_functions_and_classes_are_documented(name):
    value = getattr(pytree, name)
    if inspect.isfunction(value) or getattr(value, "__module__", "").startswith("pytree"):
        assert ">>>" in value.__doc__
        assert not inspect.isclass(value) or value.__module__ == "pytree"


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


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [("", "python"), ("python", "python"), ("c", "is not built"), ("rust", "must be 'c' or")],
)
def test_engine_choice_without_the_extension(wanted, expected):
    program = """
        import sys
        sys.modules["pytree._core.native"] = None
        try:
            import pytree
            print(pytree.ENGINE)
        except ImportError as error:
            print(error)
    """
    assert expected in run_python(program, env={"PYTREE_ENGINE": wanted})
