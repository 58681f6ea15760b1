"""Summaries of real models."""

import pandas as pd
import pytest
import torch

import pytree
from frameworks.gpt2 import tiny_model
from frameworks.models import tied_model


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_summary_counts_tied_weights_once(device):
    with torch.device(device):
        model = tied_model()
    expected = sum(t.numel() for t in (*model.parameters(), *model.buffers()))
    assert pytree.tree_summary(model.state_dict()).num_elements == expected


def test_summary_rows_make_a_data_frame():
    model = tiny_model()
    frame = pd.DataFrame(pytree.tree_summary(model.state_dict()).rows)
    assert frame[frame.tied_to.isna()].elements.sum() == model.num_parameters()
    assert "dict(...)" in str(pytree.tree_summary(model.named_parameters()))
