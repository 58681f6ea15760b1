"""The command line."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command_line import document, run
from corpus import Layer

import pytree


@pytest.fixture(autouse=True)
def files(_in_a_folder_of_its_own):
    for name, value in (("a", 1), ("same", 1), ("b", 1.5)):
        weights = {"fc.w": np.full((2, 3), value, ml_dtypes.bfloat16), "fc.b": np.ones(2)}
        pytree.save({"model": weights, "layer": Layer(1), "é": 1}, name)


def command(line, **options):
    return subprocess.Popen([sys.executable, "-m", "pytree", *line.split()], **options)


def test_show():
    tree = pytree.load_lazy("a")
    tree["layer"] |= {"b": None, "act": "relu"}
    assert run("show a") == (0, f"a\n{pytree.tree_summary(tree)}\n", "")
    part = document("show a --at model --depth 1")
    assert part["num_bytes"] == 28
    assert [(row["name"], row["leaves"]) for row in part["rows"]] == [("fc", 2)]


def test_diff():
    assert run("diff a same") == (0, "left:  a\nright: same\nNo differences\n", "")
    status, text, errors = run("diff a b")
    assert (status, errors) == (1, "")
    assert text.splitlines()[2:] == [
        "path               kind   left        right  unequal  largest  relative",
        "-----------------  -----  ----------  -----  -------  -------  --------",
        "['model']['fc.w']  value  1 at [0,0]  1.5        6/6      0.5       0.5",
        "1 difference: 1 value",
    ]
    for options in ("--atol 0.5", "--rtol 0.4", "--at model.fc.b"):
        assert run(f"diff a b {options}")[0] == 0
    assert document("diff a b") == {
        "equal": False,
        "files": [{"name": "a", "left": ["a"], "right": ["b"]}],
        "differences": [
            {
                "file": "a",
                "path": "['model']['fc.w']",
                "name": "model.fc.w",
                "kind": "value",
                "left": "1 at [0,0]",
                "right": "1.5",
                "detail": "6 of 6, largest difference 0.5",
                "count": 6,
                "largest": 0.5,
                "relative": 0.5,
            }
        ],
        "not_compared": [],
    }


def test_version():
    assert run("--version") == (0, f"pytree {pytree.__version__}\n", "")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("show absent", "absent: No such file"),
        ("diff a b --at modle", "b: The tree has nothing at 'modle'. Did you mean 'model'"),
        ("diff a b --atol -1", "negative"),
        ("diff a b --depth -1", "not a whole number"),
        ("diff a b --exclude '*.bias'", "No name matches '*.bias'"),
        ("show a --include fc.w", "as '*fc.w*' would"),
        ("diff a b --exclude '*'", "leave nothing"),
        ("show empty", "no safetensors file"),
        ("diff a damaged", "'model.fc.w' fails its checksum"),
        ("diff a", "required: B"),
        ("", "required"),
    ],
)
def test_trouble_is_one_line(line, cause, tmp_path):
    (tmp_path / "damaged").write_bytes((tmp_path / "a").read_bytes()[:-1] + b"\0")
    (tmp_path / "empty").mkdir()
    status, text, errors = run(line)
    assert (status, text) == (2, "") and cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize("name", ["show", "diff"])
def test_help_has_examples(name):
    status, text, _ = run(f"{name} --help")
    assert status == 0 and f"examples:\n  pytree {name} " in text


def test_a_closed_pipe_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    with command("diff a b", stdout=writer, stderr=subprocess.PIPE) as process:
        assert (process.communicate()[1], process.returncode) == (b"", 1)
    os.close(writer)


def test_it_needs_no_framework_and_no_unicode(tmp_path):
    for name in ("torch", "jax"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    for line, status, part in (("show a", 0, b"\\xe9"), ("diff a b", 1, b"6/6")):
        with command(line, stdout=subprocess.PIPE, env=env) as process:
            assert part in process.communicate()[0] and process.returncode == status


@pytest.mark.skipif(os.name != "posix", reason="opens a terminal")
def test_a_terminal_gets_a_progress_bar():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with command("diff a b", stdout=subprocess.DEVNULL, stderr=theirs):
        assert b"%|" in os.read(ours, 999)
    os.close(ours), os.close(theirs)


def test_its_page_names_every_field_of_the_json():
    page = (Path(__file__).parents[3] / "docs/reference/command.md").read_text()
    shown, compared = document("show a"), document("diff a b")
    parts = [shown, *shown["files"], compared, *compared["files"], *compared["differences"]]
    assert [field for part in parts for field in part if f"`{field}`" not in page] == []
