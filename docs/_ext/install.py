"""The package as the site serves it: an sdist for pip, and a wheel for the reader's browser."""

import functools
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from docutils import nodes
from sphinx.errors import ExtensionError
from sphinx.util.docutils import SphinxDirective
from sphinx.util.osutil import relative_uri

import pytree

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
STEM = f"dist/{PROJECT['name'].replace('-', '_')}-{pytree.__version__}"
SDIST = f"{STEM}.tar.gz"
WHEEL = f"{STEM}-py3-none-any.whl"

# The browser cannot load a C engine that was built for this machine.
WITHOUT_C = """
from setuptools import Distribution, setup
setup(distclass=type("Pure", (Distribution,), {"has_ext_modules": lambda self: False}))
"""


def _build(kind, source, folder):
    command = [sys.executable, "-m", "build", f"--{kind}", "--no-isolation", "--outdir", folder]
    result = subprocess.run(command, cwd=source, capture_output=True, text=True)
    if result.returncode:
        raise ExtensionError(f"The {kind} did not build:\n{result.stdout}{result.stderr}")


@functools.cache
def wheel(site):
    """Build both files into the site, once a run, and return the wheel's path."""
    folder = Path(site, "dist")
    shutil.rmtree(folder, ignore_errors=True)
    _build("sdist", ROOT, folder)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(Path(site, SDIST), scratch)
        [source] = Path(scratch).iterdir()
        (source / "setup.py").write_text(WITHOUT_C)
        _build("wheel", source, folder)
    return Path(site, WHEEL)


def requirement(site_url):
    """What to give pip. With no address for the site, it names a file that has been downloaded."""
    if site_url:
        return f'"{PROJECT["name"]}[save] @ {site_url.rstrip("/")}/{SDIST}"'
    return f'"./{Path(SDIST).name}[save]"'


class Install(SphinxDirective):
    """The command to copy, and a link to its file. site.js writes the link into the command."""

    def run(self):
        self.env.metadata[self.env.docname]["installs"] = True
        text = f"pip install {requirement(self.config.html_baseurl)}"
        target = relative_uri(f"{self.env.docname}.html", SDIST)
        link = nodes.reference("", Path(SDIST).name, refuri=target)
        block = nodes.literal_block(text, text, language="sh")
        line = nodes.paragraph("", "The file: ", link)
        return [nodes.container("", block, line, classes=["install"])]


def serve(app, error):
    wanted = any(page.get("installs") for page in app.env.metadata.values())
    if wanted and not error and app.builder.format == "html":
        wheel(app.outdir)


def setup(app):
    app.add_directive("install", Install)
    app.connect("build-finished", serve)
    return {"parallel_read_safe": True}
