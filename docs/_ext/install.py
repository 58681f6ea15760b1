"""The package's wheel and sdist, served by the site, and the commands that install them."""

import functools
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from docutils import nodes
from docutils.parsers.rst import directives
from sphinx.errors import ExtensionError
from sphinx.util.docutils import SphinxDirective
from sphinx.util.osutil import relative_uri

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
STEM = f"dist/{PROJECT['name'].replace('-', '_')}-{PROJECT['version']}"
FILES = {"wheel": f"{STEM}-py3-none-any.whl", "sdist": f"{STEM}.tar.gz"}

# A wheel with the C engine in it would suit only the machine that built it.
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
        shutil.unpack_archive(Path(site, FILES["sdist"]), scratch)
        [source] = Path(scratch).iterdir()
        (source / "setup.py").write_text(WITHOUT_C)
        _build("wheel", source, folder)
    return Path(site, FILES["wheel"])


def command(kind, site_url):
    """With no address for the site, it is the command for a file that has been downloaded."""
    if site_url:
        return f'pip install "{PROJECT["name"]}[save] @ {site_url.rstrip("/")}/{FILES[kind]}"'
    return f'pip install "./{Path(FILES[kind]).name}[save]"'


class Install(SphinxDirective):
    """A command to copy, and a link to its file. site.js writes the link into the command."""

    required_arguments = 1

    def run(self):
        kind = directives.choice(self.arguments[0], list(FILES))
        self.env.metadata[self.env.docname]["installs"] = True
        text = command(kind, self.config.site_url)
        target = relative_uri(f"{self.env.docname}.html", FILES[kind])
        link = nodes.reference("", Path(FILES[kind]).name, refuri=target)
        block = nodes.literal_block(text, text, language="sh")
        line = nodes.paragraph("", "The file: ", link)
        return [nodes.container("", block, line, classes=["install"])]


def serve(app, error):
    wanted = any(page.get("installs") for page in app.env.metadata.values())
    if wanted and not error and app.builder.format == "html":
        wheel(app.outdir)


def setup(app):
    app.add_config_value("site_url", "", "env")
    app.add_directive("install", Install)
    app.connect("build-finished", serve)
    return {"parallel_read_safe": True}
