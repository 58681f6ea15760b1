"""A kernel's stdout and stderr, which decide what reaches a page's outputs.

Anything on stderr fails the build. What other libraries write there depends on the machine: JAX
remarks on a GPU, torch on a Mac, and Matplotlib on a new font cache. So theirs is left out.
"""

import importlib.util
import inspect
import os
import sys

from ipykernel.compiler import get_tmp_directory
from ipykernel.iostream import OutStream
from IPython.core.magics import script

OURS = (
    get_tmp_directory(),  # the cells
    os.getcwd(),  # the files that they write
    script.__file__,  # their shell commands
    os.path.join(*importlib.util.find_spec("pytree").submodule_search_locations, ""),
)


def _only_passes_it_on(frame):
    module = frame.f_globals.get("__name__", "")
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return is_standard or module in (__name__, "IPython.core.interactiveshell")


def _author():
    """The file of the code that is writing, whether by `print`, `warnings` or `logging`."""
    frame = inspect.currentframe()
    while frame.f_back and _only_passes_it_on(frame):
        frame = frame.f_back
    return frame.f_code.co_filename


class Stream(OutStream):
    flush_interval = 3600  # a cell's text goes in one piece, so that timing cannot split a line

    def write(self, text):
        # A warning begins with the file that it blames, as when a cell calls something deprecated.
        if self.name == "stdout" or text.startswith(OURS) or _author().startswith(OURS):
            return super().write(text)
        return len(text)
