"""Puts in the site what "Edit and run" downloads: Python, its packages, and the editor."""

import hashlib
import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import install
from IPython.lib import pretty
from sphinx.errors import ExtensionError
from sphinx.util import logging

logger = logging.getLogger(__name__)

HERE = Path(__file__).parent
DOCS = HERE.parents[1]
PINS = HERE / "pyodide-wheels.txt"
NPM = DOCS / "node_modules"
PYODIDE = NPM / "pyodide"
LIBRARY = "python_stdlib.zip"
# The worker imports the first kind, and fetches the second, which it counts for the progress bar.
MODULES = ["pyodide.mjs", "pyodide.asm.mjs"]
DATA = ["pyodide.asm.wasm", LIBRARY, "pyodide-lock.json"]


def _fetch_wheels():
    """The pinned wheels, from the cache or else through pip. There are none if that fails."""
    folder = DOCS / ".cache" / hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]
    if not any(folder.glob("*.whl")):
        info = json.loads((PYODIDE / "pyodide-lock.json").read_bytes())["info"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += [f"--platform=pyemscripten_{info['abi_version']}_{info['arch']}"]
        command += [f"--python-version={info['python']}", "--retries=1", "-r", PINS, "-d", folder]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            logger.info("Edit and run is off, because pip failed:\n%s", result.stderr)
    return sorted(folder.glob("*.whl"))


def _standard_library():
    """Pyodide's with bytecode, from the cache, or as it came if Node is too old to run Pyodide."""
    script, plain = HERE / "bytecode.mjs", PYODIDE / LIBRARY
    digest = hashlib.sha256(script.read_bytes() + plain.read_bytes()).hexdigest()[:12]
    file = DOCS / ".cache" / digest / LIBRARY
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        result = subprocess.run(["node", script, file], capture_output=True, text=True)
        if result.returncode:
            logger.info("Python will start slowly, because Node failed:\n%s", result.stderr[-500:])
            return plain
    return file


def pack_shell(file):
    """Our cell runner, with the printer of the IPython that wrote the built outputs."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for module in sorted(HERE.glob("page/*.py")):
            archive.write(module, module.name)
        archive.write(pretty.__file__, "ipython_pretty.py")
        licence = importlib.metadata.distribution("ipython").read_text("licenses/LICENSE")
        archive.writestr("ipython_pretty.LICENSE", licence or "BSD 3-Clause, from IPython")


def _bundle(esbuild, file):
    """Make one file of the editor's libraries, with their licences beside it."""
    inputs = file.with_name("inputs.json")
    command = [esbuild, HERE / "libraries.js", "--bundle", "--minify", "--format=esm"]
    command += [f"--outfile={file}", f"--metafile={inputs}"]
    result = subprocess.run(command, cwd=DOCS, capture_output=True, text=True)
    if result.returncode:
        raise ExtensionError(f"The editor did not bundle:\n{result.stderr}")
    sources = " ".join(json.loads(inputs.read_bytes())["inputs"])
    inputs.unlink()
    packages = sorted(set(re.findall(r"node_modules/((?:@[^/]+/)?[^/]+)/", sources)))
    licences = [
        f"{package}\n\n{licence.read_text(encoding='utf-8')}"
        for package in packages
        for licence in sorted((NPM / package).glob("LICENSE*"))
    ]
    file.with_suffix(".LICENSE.txt").write_text("\n\n".join(licences), encoding="utf-8")


def _fill(folder, site):
    """Fill the folder, and return what the page needs to know of it."""
    esbuild = shutil.which("esbuild", path=NPM / ".bin")
    if not (esbuild and PYODIDE.exists()):
        logger.info("Edit and run is off, because npm has not installed docs/package.json.")
        return {"missing": "Pyodide, which needs npm"}
    wheels = _fetch_wheels()
    if not wheels:
        return {"missing": "NumPy's wheel for Pyodide"}
    for file in [*wheels, install.wheel(site), *(PYODIDE / name for name in MODULES + DATA)]:
        shutil.copy(file, folder)
    shutil.copy(_standard_library(), folder)
    pack_shell(folder / "shell.zip")
    _bundle(esbuild, folder / "libraries.js")
    archives = [*sorted(file.name for file in folder.glob("*.whl")), "shell.zip"]
    return {
        "archives": archives,
        "bytes": sum((folder / name).stat().st_size for name in archives + DATA),
        "digest": hashlib.sha256((folder / "libraries.js").read_bytes()).hexdigest()[:12],
    }


def write(site):
    folder = Path(site, "_static", "editor", "fetched")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "contents.json").write_text(json.dumps(_fill(folder, site)))
