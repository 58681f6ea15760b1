"""Every task of the project. `nox` runs the default ones, and `nox -l` lists them all.

`python3 noxfile.py` takes the same arguments, and first installs nox in a folder of its own.
"""

import contextlib
import functools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

# The package asks only for 3.11, but the pinned libraries have no wheels for a later Python.
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit(
        f"This needs Python 3.11 to 3.14, not {platform.python_version()}."
        " Name one, as in: python3.13 noxfile.py"
    )

if __name__ == "__main__":
    # A system's own Python refuses `pip install`, so nox goes in a virtual environment.
    home = Path(__file__).resolve().parent / ".nox" / "nox"
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    run_nox = [programs / "nox", "--noxfile", __file__, *sys.argv[1:]]
    sys.exit(
        subprocess.call([sys.executable, "-m", "venv", home])
        or subprocess.call([programs / "python", "-m", "pip", "install", "--quiet", "nox"])
        or subprocess.call(run_nox)
    )

import nox

nox.needs_version = ">=2025.2.9"
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent.resolve()
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
TESTS = ROOT / "tests"
SITE = ROOT / "docs" / "_build" / "html"
SPHINX = ("-W", "--keep-going", "-d", "docs/_build/doctrees", "docs", str(SITE))
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# The tests of the drop-in and of sharing, which need no other framework.
ANY_TORCH = ("core/test_torch_oracle", "core/test_tensors", "core/test_old_torch")
ANY_TORCH += ("interop/test_torch",)
FUZZED = ("spec", "load", "engine")
WATCHED = {
    "ASAN_OPTIONS": "detect_leaks=0",  # CPython keeps much until exit; tests count references
    "PYTHONMALLOC": "malloc",
    "PYTREE_ENGINE": "c",
}

# Compiling all of torch and JAX takes longer than the tests, so each module is compiled on use.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# torch takes gigabytes, so these sessions share an environment. nox has no setting for that.
if os.name == "posix":
    (ROOT / ".nox").mkdir(exist_ok=True)
    for name in ("tests", "project", "docs", "page", "serve", "lab", "downloads", "bench"):
        with contextlib.suppress(FileExistsError):
            (ROOT / ".nox" / name).symlink_to("shared")


def require_machine(session: nox.Session) -> None:
    """Stop with one line where pip, or a page, would fail with many."""
    if sys.platform == "win32":
        session.error("Some pages and tests need bash and Unix. On Windows, run this in WSL.")
    macos, _, processor = platform.mac_ver()
    if macos and (processor != "arm64" or int(macos.partition(".")[0]) < 14):
        session.error("On a Mac, the pinned torch needs Apple silicon and macOS 14 or newer.")


def tools(session: nox.Session, *groups: str, without: str = "") -> None:
    """Install dependency groups from pyproject.toml. The last pin of a package counts."""
    pins = {pin.partition("==")[0]: pin for pin in nox.project.dependency_groups(PROJECT, *groups)}
    if "torch" in pins:
        require_machine(session)
    session.install("--no-compile", *[pin for name, pin in pins.items() if name != without])


@functools.cache
def dist() -> Path:
    """An empty folder, the first time, for the sdist that this run's sessions share."""
    folder = ROOT / ".nox" / "dist"
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def package(session: nox.Session, env: dict[str, str] | None = None) -> None:
    """Install the package through its sdist, so that no stale build can get in."""
    if not dist().exists():
        tools(session, "package")
        session.run("pyproject-build", "--sdist", "--outdir", dist(), ROOT, silent=True)
    [sdist] = dist().glob("*.tar.gz")
    session.install("--force-reinstall", "--no-deps", "--no-cache-dir", sdist, env=env)


def python(session: nox.Session, *arguments: str | Path, **env: str) -> None:
    """Run Python away from the checkout, so that it imports the installed package."""
    with session.chdir(session.create_tmp()):
        session.run("python", *arguments, env={"PYTHONPATH": str(TESTS), **env})


def pytest(session: nox.Session, *folders: str, **env: str) -> None:
    """Run some folders of tests, with the arguments given to nox. It fails if none is selected."""
    paths = [TESTS / folder for folder in folders]
    options = ("-q", "-n", "auto", "--maxprocesses=4", "--dist=worksteal")
    env["OMP_NUM_THREADS"] = "1"  # each core has a worker already
    with session.chdir(session.create_tmp()):
        session.run("pytest", *options, *paths, *session.posargs, env=env)


def on_both_engines(session: nox.Session, *folders: str) -> None:
    """Run tests on the Python engine, and on the C engine if it was built."""
    pytest(session, *folders, PYTREE_ENGINE="python")
    if any(Path(session.virtualenv.location).glob("**/pytree/_core/engine/native.*-*.*")):
        pytest(session, *folders, PYTREE_ENGINE="c")
    elif os.environ.get("CI"):
        session.error("The C engine was not built. `pip install -v .` shows the compiler's output.")
    else:
        session.warn("The C engine went untested: there is no working C compiler to build it.")


def sanitized(session: nox.Session) -> dict[str, str]:
    """Build the C engine with GCC's sanitizers, and return the environment that can load it."""
    flags = f"-O1 -g -Wall -Wextra -Werror {SANITIZERS}"
    package(session, {"CC": "gcc", "CFLAGS": flags, "LDFLAGS": SANITIZERS})
    libraries = [
        str(session.run("gcc", f"-print-file-name={name}", silent=True, external=True)).strip()
        for name in ("libasan.so", "libstdc++.so")  # the second lets C++ libraries throw
    ]
    return {"LD_PRELOAD": " ".join(libraries), **WATCHED}


def instrumented(session: nox.Session) -> dict[str, str]:
    """The same with Clang, so that the fuzzer also sees which branches of the C code it reaches."""
    flags = f"-O1 -g {SANITIZERS} -fsanitize=fuzzer-no-link"
    package(session, {"CC": "clang", "CFLAGS": flags, "LDSHARED": "clang -shared"})
    folder = session.run("python", "-c", "import atheris; print(atheris.path())", silent=True)
    library = Path(str(folder).strip(), "asan_with_fuzzer.so")
    brief = "detect_leaks=0:malloc_context_size=2"  # recording each allocation's stack is slow
    return {"LD_PRELOAD": str(library), **WATCHED, "ASAN_OPTIONS": brief}


def npm(session: nox.Session) -> None:
    """Fetch Mermaid, Pyodide, the editor and axe-core, if there is an npm."""
    if command := shutil.which("npm"):
        with session.chdir(ROOT / "docs"):
            options = ("--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
            session.run_install(command, "install", *options, external=True, silent=True)
    else:
        session.warn("There is no npm, so Mermaid will load from its CDN and Edit and run is off.")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    tools(session, "lint")
    session.run("ruff", "check", *session.posargs)
    session.run("ruff", "format", "--check")
    session.run("clang-format", "--dry-run", "--Werror", "pytree/_core/engine/native.c")


@nox.session
def types(session: nox.Session) -> None:
    """Check the package's types."""
    tools(session, "types")
    session.run("mypy", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Test the installed package on both engines."""
    tools(session, "test")
    package(session)
    on_both_engines(session, "package", "frameworks")


@nox.session(default=False)
def project(session: nox.Session) -> None:
    """Check the layout, the README, users' types, and that planted faults fail a docs build."""
    tools(session, "project")
    package(session)
    pytest(session, "project")


@nox.session(default=False)
def docs(session: nox.Session) -> None:
    """Run every page and build the site. `-- --accept` records new outputs."""
    tools(session, "docs")
    package(session)
    npm(session)
    shutil.rmtree(SITE.parent, ignore_errors=True)
    # Other arguments are for the sessions that require this one.
    options = ["-Daccept_outputs=1"] if "--accept" in session.posargs else []
    # Each job loads torch or JAX, so one for each core could fill the memory.
    session.run("sphinx-build", "-E", "--jobs=2", *options, *SPHINX)
    session.run("sphinx-build", "-b", "doctest", *SPHINX[:-1], SITE.parent / "doctest", silent=True)
    server = f"python3 -m http.server -b 127.0.0.1 -d {SITE.relative_to(ROOT)}"
    session.log(f"To read the site at http://127.0.0.1:8000, run: {server}")


@nox.session(default=False)
def page(session: nox.Session) -> None:
    """Run only the pages that are named, as in `-- --accept docs/index.md`."""
    tools(session, "docs")
    package(session)
    session.run("python", "docs/_ext/run_page.py", *session.posargs)


@nox.session(default=False)
def serve(session: nox.Session) -> None:
    """Serve the site, and rebuild a page when it is edited."""
    tools(session, "serve")
    session.install("--editable", ".")
    npm(session)
    options = ("--watch=pytree", "--re-ignore=_build|__pycache__", *session.posargs)
    checkout = {"PYTHONPATH": str(ROOT)}  # even if another session installs the package meanwhile
    session.run("sphinx-autobuild", *options, *SPHINX[2:], env=checkout)


@nox.session(default=False, requires=["docs"])
def lab(session: nox.Session) -> None:
    """Open the site's notebooks in JupyterLab."""
    tools(session, "lab")
    package(session)
    folder = Path(session.create_tmp(), "notebooks")  # a copy, so the next build keeps your edits
    shutil.copytree(SITE / "notebooks", folder, dirs_exist_ok=True)
    session.run("jupyter", "lab", f"--notebook-dir={folder}", *session.posargs)


@nox.session(default=False, requires=["docs"])
def downloads(session: nox.Session) -> None:
    """Run each downloadable notebook in an empty folder."""
    tools(session, "downloads")
    package(session)
    pytest(session, "downloads")


@nox.session(default=False, requires=["docs"])
def browser(session: nox.Session) -> None:
    """Drive the built site in Chromium, and in Firefox if it has its driver. It needs npm."""
    tools(session, "browser")
    package(session)
    if not shutil.which("chromium"):
        session.run_install("playwright", "install", "chromium")
    pytest(session, "browser")


@nox.session(default=False, python=["3.11", "3.12", "3.13", "3.14", "3.14t"])
def pythons(session: nox.Session) -> None:
    """Run the tests that need no framework on each Python that is installed, on its own engine."""
    free_threaded = str(session.python).endswith("t")  # no C engine, and no wheel of safetensors
    tools(session, "test-core", without="safetensors" if free_threaded else "")
    package(session)
    pytest(session, "package", PYTREE_ENGINE="python" if free_threaded else "c")


@nox.session(default=False)
def floors(session: nox.Session) -> None:
    """Test with the oldest NumPy and JAX that are supported, and without torch."""
    tools(session, "test-core", "floors")
    package(session)
    pytest(session, "package", "frameworks/interop/test_jax.py")


@nox.session(default=False, python="3.11", venv_backend="micromamba")
def oldest_torch(session: nox.Session) -> None:
    """Test the drop-in and sharing on the oldest torch that is supported. Needs micromamba."""
    # PyPI has only its CUDA build, which is ten times the size.
    session.conda_install("pytorch=2.3.0=cpu_generic*", "numpy=1.26.4")
    tools(session, "test-core", "numpy-floor")
    package(session)
    on_both_engines(session, *[f"frameworks/{name}.py" for name in ANY_TORCH])


@nox.session(default=False)
def installs(session: nox.Session) -> None:
    """Install from a wheel and from git, with and without a compiler, and run the README."""
    tools(session, "pytest", "package")
    pytest(session, "installs")


@nox.session(default=False)
def sanitize(session: nox.Session) -> None:
    """Test the C engine under AddressSanitizer and UBSan, with warnings as errors."""
    tools(session, "test-core")
    pytest(session, "package", **sanitized(session))


@nox.session(default=False)
def fuzz(session: nox.Session) -> None:
    """Fuzz spec, load and engine, or those named. Other arguments go to libFuzzer. Needs Clang."""
    tools(session, "fuzz")
    env = instrumented(session)
    options = [word for word in session.posargs if word not in FUZZED]
    for target in [word for word in session.posargs if word in FUZZED] or FUZZED:
        python(session, "-m", "fuzz", target, "-max_total_time=60", *options, **env)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Race both engines against their peers. `-- --record` updates the performance page."""
    tools(session, "peers")
    package(session)
    python(session, "-m", "bench", *session.posargs)
