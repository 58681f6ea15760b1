"""The kernels that run the pages, set up so that no output depends on the machine or its user."""

import os
from pathlib import Path

import nbclient

# Variables that begin so are the builder's own settings, such as JAX_ENABLE_X64 or TORCH_LOGS.
PERSONAL = ("JAX_", "XLA_", "FLAX_", "EQX_", "TORCH", "PYTORCH_", "TRANSFORMERS_", "JUPYTER_")
PERSONAL += ("MPLBACKEND", "PYTHONWARNINGS", "COLUMNS", "LINES", "FORCE_COLOR")
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",  # the order of a sum follows the number of threads
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "JUPYTER_PREFER_ENV_PATH": "1",  # the builder may have another kernel named python3
    "PYTHONUTF8": "1",
}
PROFILE = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
c.IPKernelApp.outstream_class = "notebooks.streams.Stream"
c.IPKernelApp.log_level = "ERROR"
c.InteractiveShell.xmode = "Minimal"  # no build paths in tracebacks
c.HistoryManager.enabled = False
"""


def prepare(scratch):
    """Set up this process and the kernels that it will start, with their profile in a folder."""
    for name in [name for name in os.environ if name.startswith(PERSONAL)]:
        del os.environ[name]
    folder = Path(scratch, "ipython", "profile_default")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ipython_config.py").write_text(PROFILE, encoding="utf-8")
    os.environ.update(ENVIRONMENT, IPYTHONDIR=str(folder.parent))
    # A kernel that is asked to stop often takes longer over it than its page took to run.
    nbclient.NotebookClient.shutdown_kernel.default_value = "immediate"
    nbclient.NotebookClient.coalesce_streams = True  # %%bash prints in pieces
