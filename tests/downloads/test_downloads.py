"""Each notebook that the site offers reads cleanly, and runs with only what it says it needs."""

import os
import re

import nbclient
import nbformat
import pytest
from helpers import ROOT, SITE

EXTRAS = {"torch", "numpy", "jax", "equinox", "matplotlib", "safetensors", "transformers"}
SITE_URL = os.environ.get("PYTREE_DOCS_URL", "")
OUTPUTS = ROOT / "docs" / "_outputs"
PAGES = sorted(
    file.relative_to(OUTPUTS).with_suffix("").as_posix() for file in OUTPUTS.rglob("*.txt")
)


pytestmark = pytest.mark.parametrize("name", PAGES)


@pytest.fixture
def book(name):
    return nbformat.read(SITE / "notebooks" / f"{name}.ipynb", 4)


def test_it_is_plain_markdown_with_links_that_lead_somewhere(book):
    nbformat.validate(book)
    text = "\n".join(cell.source for cell in book.cells if cell.cell_type == "markdown")
    assert not re.search(r"\{\w+\}`|```\{|:::|^\(\S+\)=", text, re.MULTILINE)
    assert re.search(r"It needs pytree-core(,? \w+)*\.", text)
    assert re.search(r"%pip install .*pytree_core-.*\.tar\.gz", text)
    for link in re.findall(r"\]\((\S+?)\)", text):
        if SITE_URL and link.startswith(SITE_URL):
            page, _, anchor = link.removeprefix(SITE_URL).lstrip("/").partition("#")
            content = (SITE / page).read_bytes()
            assert not anchor or f'id="{anchor}"'.encode() in content, link
        else:
            assert link.startswith("https://"), link


def printed_words(cell):
    """What stays on the screen, where a progress bar has been wiped with a carriage return."""
    text = "".join(output.get("text", "") for output in cell.get("outputs", ()))
    return re.sub(r".*\r(?!\n)", "", text).split()


def test_it_runs_in_an_empty_folder(book, tmp_path, monkeypatch):
    # Jupyter is often started from another environment than its kernel's.
    for program in ("python", "pytree"):
        (tmp_path / program).write_text("#!/bin/sh\necho the wrong Python\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    folder = tmp_path / "empty"
    folder.mkdir()
    unstated = sorted(EXTRAS - set(book.metadata.needs))
    hide = f"import sys; sys.modules.update(dict.fromkeys({unstated}))"
    book.cells.insert(0, nbformat.v4.new_code_cell(hide))
    built = [printed_words(cell) for cell in book.cells]
    nbclient.execute(book, cwd=folder, timeout=300, shutdown_kernel="immediate")
    for cell, words in zip(book.cells, built, strict=True):
        raised = any(output.output_type == "error" for output in cell.get("outputs", ()))
        assert raised == ("# This cell is meant to fail" in cell.source), cell.source
        if "\n!" in cell.source:  # a shell line raises nothing when it fails
            assert printed_words(cell) == words, cell.source
