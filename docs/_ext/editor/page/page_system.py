"""What lies outside Pyodide's memory, which is all that worker.js saves and restores."""

import ctypes
import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np

HOME = Path.cwd()
MAX_FILES = 4096  # Emscripten's limit on open files


def prepare():
    """Do what must come before the memory is saved."""
    # A library is linked once, partly outside the memory. One that was linked after the memory
    # was saved would lose its data when that is restored.
    for library in Path(np.__file__).parent.rglob("*.so"):
        ctypes.CDLL(str(library))
    # Every run imports anew what is not loaded by now, so keep it compiled.
    sys.dont_write_bytecode = False


def reset_outside():
    """Remove the files that cells made, and draw new random numbers as a new Python would."""
    os.closerange(3, MAX_FILES)
    HOME.mkdir(exist_ok=True)
    os.chdir(HOME)
    for path in [*HOME.iterdir(), *Path("/tmp").iterdir()]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    random.seed()
