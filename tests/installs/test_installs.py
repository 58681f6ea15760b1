"""The README's example runs after each way to install, in a fresh environment."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize(("source", "engine"), [("wheel", "python"), ("git", "c")])
def test_install(source, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if engine == "python":
        monkeypatch.setenv("CC", str(tmp_path / "no-such-compiler"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        [wheel] = tmp_path.glob("dist/*.whl")
        address = wheel.as_uri()
    else:
        address = f"git+{ROOT.as_uri()}"  # the last commit, not the working tree
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-compile", "--no-cache-dir", f"pytree-core[save] @ {address}")
    assert run(python, "-c", "import pytree; print(pytree.ENGINE)").strip() == engine
    run(python, "-m", "doctest", ROOT / "README.md")
    assert "3 leaves" in run(python.with_name("pytree"), "show", "half.safetensors")
    run(python.with_name("pytree"), "diff", "half.safetensors", "half.safetensors")
