"""On PYTHONPATH, this shows JAX an NVIDIA GPU and torch a Mac, and each then writes a notice."""

import os
import sys
from importlib.machinery import PathFinder

GPU_DEVICES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")
ASKS_FOR_THE_PLATFORM = "torch.distributed.elastic.multiprocessing.redirects"


def _exists(path, really_exists=os.path.exists):
    return path in GPU_DEVICES or really_exists(path)


class ImportAsOnAMac:
    """Only one module is told so, because the others would load the wrong libraries."""

    def find_spec(self, name, path, target=None):
        """That module's spec, or None for the usual search."""
        if name != ASKS_FOR_THE_PLATFORM:
            return None
        from unittest import mock  # not in every process, as it is slow to import

        spec = PathFinder.find_spec(name, path)
        spec.loader.exec_module = mock.patch("sys.platform", "darwin")(spec.loader.exec_module)
        return spec


os.path.exists = _exists
sys.meta_path.insert(0, ImportAsOnAMac())
