"""Imports run one way: between folders, between modules, and inside functions too."""

import ast
import graphlib
import re
import shutil

import pytest
from helpers import ROOT

FOLDERS = ["_core", "_arrays", "_objects", "_classes", "_names", "_show", "_batches", "_json"]
FOLDERS += ["_checkpoint", "_diff", "_interop", "_command"]


def imports(package):
    """{module: the modules of the package that it imports}, each as a tuple of names."""
    files = {
        file.relative_to(package).with_suffix("").parts: file for file in package.rglob("*.py")
    }
    graph = {}
    for module, file in files.items():
        named = []
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                named += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = ["pytree", *module][: -node.level] if node.level else []
                base += node.module.split(".") if node.module else []
                named += [[*base, alias.name] for alias in node.names]
        paths = [tuple(name[1:]) for name in named if name[0] == "pytree"]
        graph[module] = {next((m for m in (p, p[:-1]) if m in files), ("__init__",)) for p in paths}
    return graph


def check(package):
    graph = imports(package)
    rank = {folder: number for number, folder in enumerate(["_text", *FOLDERS])}
    for module, used in graph.items():
        for other in used:
            upward = rank.get(other[0], len(rank)) > rank.get(module[0], len(rank))
            assert not upward, f"{'.'.join(module)} imports {'.'.join(other)}, which is above it"
    graphlib.TopologicalSorter(graph).prepare()


def test_imports_run_one_way():
    check(ROOT / "pytree")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("from .._names import update", AssertionError),
        ("import pytree", AssertionError),
        ("from pytree._checkpoint.load import load", AssertionError),
        ("from .spec import TreeSpec", graphlib.CycleError),
        ("from . import registry", graphlib.CycleError),
    ],
)
def test_a_planted_import_is_found(line, error, tmp_path):
    package = shutil.copytree(ROOT / "pytree", tmp_path / "pytree")
    with open(package / "_core/keys.py", "a", encoding="utf-8") as file:
        file.write(f"def late():\n    {line}\n")
    with pytest.raises(error):
        check(package)


def test_the_reading_list_has_every_file_of_the_drop_in():
    page = (ROOT / "docs/explanation/how-it-works.md").read_text(encoding="utf-8")
    files = [*ROOT.glob("pytree/_core/[!_]*.py"), *ROOT.glob("pytree/_objects/[!_]*.py")]
    names = {f"{file.parent.name}/{file.name}" for file in files}
    assert set(re.findall(r"`(\w+/\w+\.py)`", page)) == names


def test_the_table_shows_the_folders_as_they_are():
    page = (ROOT / "docs/explanation/how-it-works.md").read_text(encoding="utf-8")
    assert re.findall(r"\| `(_\w+)/` \|", page) == FOLDERS[::-1]
    assert {file.parent.name for file in ROOT.glob("pytree/*/*.py")} == set(FOLDERS)
