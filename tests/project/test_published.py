"""The real front page, built for an address and served there, installs the package."""

import functools
import http.server
import os
import re
import shlex
import subprocess
import sys
import threading
import venv
from urllib.request import urlopen

import nbformat
import pytest
from bs4 import BeautifulSoup
from helpers import ROOT


def fetch(address):
    with urlopen(address) as response:
        return response.read().decode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The site's address, which has a prefix, as it does on Read the Docs."""
    folder = tmp_path_factory.mktemp("published")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/en/latest/"
        build = [sys.executable, "-m", "sphinx", "-Q", "-Dinclude_patterns=index.md"]
        build += ["-d", folder / "doctrees", ROOT / "docs", folder / "en" / "latest"]
        subprocess.run(build, env={**os.environ, "PYTREE_DOCS_URL": address}, check=True)
        yield address
        server.shutdown()


@pytest.fixture(scope="module")
def page(site):
    return BeautifulSoup(fetch(site), "html.parser")


@pytest.mark.parametrize("engine", ["c", "python"])
def test_the_one_command_gives_the_best_engine(engine, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("PYTHONPATH", "PYTREE_ENGINE"):
        monkeypatch.delenv(name, raising=False)
    if engine == "python":
        monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    install, show_engine = [shlex.split(block.text) for block in page.select("#install pre")]
    venv.create("env")
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = [sys.executable, "-m", install[0], "--python", python]
    subprocess.run([*pip, *install[1:], "--no-compile", "--no-cache-dir"], check=True)
    shown = subprocess.check_output([python, *show_engine[1:]], text=True, cwd=ROOT)
    assert shown.strip() == engine  # even in a clone, whose folder has the package's name

    # The page's example, followed as it is written.
    saves = page.select_one(".highlight-pycon pre").text.replace(">>> ", "")
    subprocess.run([python, "-c", page.select_one(".cell_input pre").text + saves], check=True)
    line, _, output = page.select_one(".highlight-console pre").text.partition("\n")
    _, program, *arguments = line.split()
    run = subprocess.run([python.with_name(program), *arguments], capture_output=True, text=True)
    assert run.stdout == output


def test_a_downloaded_notebook_has_the_same_command(site, page):
    book = nbformat.reads(fetch(f"{site}notebooks/index.ipynb"), 4)
    assert f"%{page.select_one('.install pre').text.strip()} numpy" in book.cells[0].source


def test_the_sitemap_and_llms_txt_lead_to_the_pages(site):
    assert re.findall("<loc>(.*?)</loc>", fetch(f"{site}sitemap.xml")) == [f"{site}index.html"]
    links = re.findall(r"\]\((.*?)\)", fetch(f"{site}llms.txt"))
    assert links == [f"{site}llms-full.txt", f"{site}index.html"]


def test_the_text_for_language_models_is_the_page_as_it_is_read(site):
    text = fetch(f"{site}llms-full.txt")
    assert "```python\nimport numpy as np" in text and "```output\nValueError: The struc" in text
    assert "$ pytree diff" in text and "## Install" in text
    assert not re.search(r"```\{|\{\w+\}`|:::", text)
