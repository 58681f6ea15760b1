"""Faults planted in a tiny site that has the real site's configuration must fail its build."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

CONF = f"""
import pytree

__file__ = {str(ROOT / "docs" / "conf.py")!r}
exec(open(__file__, encoding="utf-8").read())
html_static_path, html_favicon = [], None
pytree.__all__ = ["tree_leaves"]
"""
FRONT = "---\nfile_format: mystnb\nkernelspec: {name: python3}\n---\n"
PAGE = f"""{FRONT}
# Page

```{{py:function}} pytree.tree_leaves()
:no-typesetting:
```

See {{func}}`pytree.tree_leaves`.

```{{code-cell}}
import library, pytree
pytree.tree_leaves(library.TREE)
```

```{{code-cell}}
:tags: [raises-exception]

library.refuse()
```

```{{code-cell}}
:tags: [remove-cell]

hidden = True
```
"""
# It gives notices in each way that libraries have, and none of them may fail the build.
LIBRARY = """
import logging, os, sys, warnings
logging.getLogger("library").warning("A GPU may be present")
warnings.warn("The driver is old")
print("Building a cache", file=sys.stderr)
os.write(2, b"A line from C++")

assert os.environ["CUDA_VISIBLE_DEVICES"] == "" and "JAX_ENABLE_X64" not in os.environ
TREE = [1, 2]
def refuse():
    raise ValueError('no')
"""


def build(site, *options):
    command = [sys.executable, "-m", "sphinx", "-E", "-W", "-q", *options, ".", "_build/html"]
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path, "PYTREE_DOCS_URL": "https://docs.example/v1"}
    env |= {"CUDA_VISIBLE_DEVICES": "0", "JAX_ENABLE_X64": "1"}
    result = subprocess.run(command, cwd=site, env=env, capture_output=True, text=True)
    return result.returncode, result.stderr.replace("A line from C++", "")  # the kernel echoes it


@pytest.fixture(scope="module")
def sound_site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, text in {"conf.py": CONF, "index.md": PAGE, "library.py": LIBRARY}.items():
        (site / name).write_text(text, encoding="utf-8")
    assert build(site, "-Daccept_outputs=1") == (0, "")
    return site


def test_a_sound_site_passes_and_offers_a_notebook(sound_site):
    assert build(sound_site) == (0, "")
    notebook = (sound_site / "_build/html/notebooks/index.ipynb").read_text(encoding="utf-8")
    assert "(https://docs.example/v1/index.html#pytree.tree_leaves)" in notebook
    assert "hidden = True" in notebook
    assert (sound_site / "_build/html/.nojekyll").exists()


CELL = "```{code-cell}\n1\n```\n"
WITHOUT = "f = pytree.tree_leaves\nf.__doc__ = f.__doc__.replace({!r}, '')\npytree.__all__ ="
FAULTS = {
    "a cell raises": ("library.py", "TREE", "BUSH", "has no attribute 'TREE'"),
    "the library changes": ("library.py", "[1, 2]", "[1, 3]", "-[1, 2]\n+[1, 3]"),
    "an error goes away": ("library.py", "raise ", "", "-ValueError: no"),
    "a warning": (
        "index.md",
        "import lib",
        "import warnings; warnings.warn('x')\nimport lib",
        "stderr was found",
    ),
    "no front matter": ("index.md", FRONT, "", "Found an unexpected `code-cell`"),
    "a nested cell": ("index.md", "See", f"````{{note}}\n{CELL}````\n", "unexpected `code-cell`"),
    "a broken reference": ("index.md", "leaves`", "leafs`", "reference target not found"),
    "a limit that is gone": ("index.md", "See", "{limit}`MAX_GONE`", "no single constant MAX_GONE"),
    "a skipped cell": ("index.md", "remove-cell", "skip-execution", "Every cell must run"),
    "a hidden cell to edit": (
        "index.md",
        "kernel",
        "edit_and_run: true\nkernel",
        "shown or folded",
    ),
    "a missing entry": ("conf.py", '"tree_leaves"', '"save"', "save is public but has no entry"),
    "an undocumented parameter": (
        "conf.py",
        "pytree.__all__ =",
        WITHOUT.format("is_leaf:"),
        "lacks its parameter is_leaf",
    ),
    "an undocumented result": (
        "conf.py",
        "pytree.__all__ =",
        WITHOUT.format("Returns:"),
        "lacks a section Returns",
    ),
    "an unused name": ("index.md", "pytree.tree_leaves(lib", "list(lib", "no executed page uses"),
}


@pytest.mark.parametrize(("name", "old", "new", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_fails_the_next_build(name, old, new, message, sound_site, tmp_path):
    site = shutil.copytree(sound_site, tmp_path / "site", ignore=lambda *_: ["__pycache__"])
    text = (site / name).read_text(encoding="utf-8")
    assert old in text
    (site / name).write_text(text.replace(old, new), encoding="utf-8")
    code, errors = build(site)
    assert code and message in errors


TWICE = "pytree.register_dataclass(pytree.register_dataclass(make_dataclass('A', ['x'])))"
OWN_STDERR = {
    "a cell's print": "import sys; print('x', file=sys.stderr)",
    "a warning that blames a cell": "import numpy; numpy.core.multiarray",
    "the package's warning, whoever it blames": "import pytree\n"
    f"from dataclasses import make_dataclass\nexec(compile({TWICE!r}, 'library.py', 'exec'))",
    "a shell command": "%%bash\necho x >&2",
}


def run_page(docs, cell, *options):
    """Run a page of one cell, in a copy of the docs' tools."""
    shutil.copytree(ROOT / "docs/_ext", docs / "_ext", dirs_exist_ok=True)
    (docs / "page.md").write_text(f"{FRONT}```{{code-cell}}\n{cell}\n```\n", encoding="utf-8")
    command = [sys.executable, "_ext/run_page.py", *options, "page.md"]
    result = subprocess.run(command, cwd=docs, capture_output=True, text=True)
    return result.returncode, result.stdout


@pytest.mark.parametrize("cell", OWN_STDERR.values(), ids=OWN_STDERR)
def test_a_pages_own_stderr_is_a_fault(cell, tmp_path):
    code, report = run_page(tmp_path, cell, "--accept")
    assert code and "stderr was found" in report


def test_one_page_is_accepted_and_then_compared(tmp_path):
    assert run_page(tmp_path, "1", "--accept")[0] == 0
    assert run_page(tmp_path, "1") == (0, "page.md: ok\n")
    code, report = run_page(tmp_path, "2")
    assert code and "-1\n" in report and "+2\n" in report
