"""The command line."""

import json
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from corpus import Layer

import pytree
from pytree.__main__ import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (("a", 1), ("same", 1), ("b", 1.5)):
        weights = {"fc.w": np.full((2, 3), value, ml_dtypes.bfloat16), "fc.b": np.ones(2)}
        pytree.save({"model": weights, "layer": Layer(1), "é": 1}, name)


@pytest.fixture
def run(capsys):
    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def command(line, **options):
    return subprocess.Popen([sys.executable, "-m", "pytree", *line.split()], **options)


def test_show(run):
    assert run("show a") == (0, f"{pytree.tree_summary(pytree.load_lazy('a'))}\n", "")
    document = json.loads(run("show a --at model --depth 1 --json")[1])
    assert document["num_bytes"] == 28
    assert [(row["name"], row["leaves"]) for row in document["rows"]] == [("fc", 2)]


def test_diff(run):
    assert run("diff a same") == (0, "No differences\n", "")
    status, text, errors = run("diff a b")
    assert (status, errors) == (1, "") and "6 of 6, largest difference 0.5" in text
    for options in ("--atol 0.5", "--rtol 0.4", "--at model.fc.b"):
        assert run(f"diff a b {options}")[0] == 0
    [row] = json.loads(run("diff a b --json")[1])["differences"]
    assert (row["name"], row["kind"], row["count"], row["largest"]) == (
        "model.fc.w",
        "value",
        6,
        0.5,
    )


def test_diff_sees_the_static_data_that_a_lazy_tree_lacks(run):
    pytree.save([Layer(1)], "relu"), pytree.save([Layer(1, act="gelu")], "gelu")
    status, text, _ = run("diff relu gelu")
    assert status == 1 and "[0]['act']  value  'relu'  'gelu'" in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("show absent", "absent: No such file"),
        ("diff a b --at modle", "a: The tree has nothing at 'modle'. Did you mean 'model'"),
        ("diff a b --atol -1", "negative"),
        ("show .", "no safetensors file"),
        ("diff a damaged", "'model.fc.w' fails its checksum"),
        ("diff a", "required: B"),
        ("", "required"),
    ],
)
def test_trouble_is_one_line(line, cause, run, tmp_path):
    (tmp_path / "damaged").write_bytes((tmp_path / "a").read_bytes()[:-1] + b"\0")
    status, text, errors = run(line)
    assert (status, text) == (2, "") and cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize("name", ["show", "diff"])
def test_help_has_examples(name, run):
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
    for line, status, part in (("show a", 0, b"\\xe9"), ("diff a b", 1, b"bf16[2,3]")):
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
