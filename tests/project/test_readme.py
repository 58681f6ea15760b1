"""The README: its example, its commands, its figures and its links."""

import doctest
import json
import re
import subprocess
import sys

import pytest
from helpers import ROOT

from pytree._arrays.libraries import OLDEST

README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(ROOT / "README.md"), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed
    [(line, output)] = re.findall(r"```console\n\$ (.*)\n([^`]*)```", README)
    run = subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, text=True)
    assert run.stdout == output


def test_the_figures_are_the_recorded_ones():
    results = json.loads((ROOT / "docs/explanation/benchmark.json").read_text())
    recorded = {measure: f"{figure:.2f}" for measure, figure in results["leads"].items()}
    quoted = dict(
        re.findall(r"^\| (.+) \| ([\d.]+)\N{MULTIPLICATION SIGN} \|$", README, re.MULTILINE)
    )
    assert quoted and quoted.items() <= recorded.items()


@pytest.mark.parametrize("version", [(3, 9, 6), (3, 15, 0)])
def test_an_unsupported_python_gets_one_line(version):
    program = f"import runpy, sys; sys.version_info = {version}; runpy.run_path('noxfile.py')"
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    [line] = run.stderr.splitlines()
    assert run.returncode and "Python 3.11 to 3.14" in line


def test_the_table_has_every_page():
    pages = {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/[!_n]*/*.md")}
    assert set(re.findall(r"\((docs/.+?)\)", README)) == {
        *pages,
        "docs/playground.md",
        "docs/reference/api/index.md",
    }


def test_the_oldest_libraries_that_the_docs_promise_are_the_tested_ones():
    pins = (ROOT / "noxfile.py").read_text() + (ROOT / "pyproject.toml").read_text()
    for name, oldest in OLDEST.items():
        version = ".".join(map(str, oldest))
        assert f'"{name}=={version}' in pins or f'"py{name}={version}.0=' in pins
