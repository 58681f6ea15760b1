"""The command line, on torch's files."""

import argparse
import subprocess
import sys

import pytest
import torch

import pytree


def test_the_command_runs_nothing_that_a_pickle_names(tmp_path):
    torch.save({"args": argparse.Namespace()}, tmp_path / "run.pt")
    command = [sys.executable, "-m", "pytree", "show", tmp_path / "run.pt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.endswith("would run argparse.Namespace\n")
    with pytest.raises(ValueError, match=r"torch\.load\(path, weights_only=True\)"):
        pytree.load(tmp_path / "run.pt")
