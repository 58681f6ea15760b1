"""Files that safetensors, torch and transformers wrote."""

import pytest
import safetensors.torch
import torch

import pytree
from frameworks.gpt2 import tiny_model
from pytree.__main__ import main


def test_files_of_other_tools(file):
    tensors = {
        "w": torch.ones(2, dtype=torch.bfloat16),
        "x": torch.ones(2, 2).byte().view(torch.float4_e2m1fn_x2),
    }
    safetensors.torch.save_file(tensors, file)
    assert pytree.tree_pformat(pytree.load(file)) == pytree.tree_pformat(tensors)
    assert pytree.load(file)["w"].tolist() == [1, 1]
    torch.save(tensors["w"], file)
    with pytest.raises(ValueError, match=r"as torch\.save"):
        pytree.load(file)


@pytest.mark.parametrize("shard", ["1GB", "2KB"])
def test_what_save_pretrained_writes(shard, tmp_path, capsys):
    model = tiny_model().bfloat16()
    model.save_pretrained(tmp_path / "model", max_shard_size=shard)
    state = model.state_dict()
    [row] = pytree.tree_diff(state, pytree.load(tmp_path / "model"))
    assert (row.kind, pytree.keystr(row.path)) == ("missing", "['lm_head.weight']")
    with torch.device("meta"):
        empty = tiny_model(1).bfloat16()
    filled = pytree.load(tmp_path / "model", like=empty.state_dict())
    assert not pytree.tree_diff(filled, state) and filled._metadata == state._metadata
    assert filled["lm_head.weight"].data_ptr() == filled["transformer.wte.weight"].data_ptr() != 0

    torch.save(pytree.tree_to_dict(state, exclude="lm_head.*"), tmp_path / "model.pt")
    assert main(["diff", str(tmp_path / "model"), str(tmp_path / "model.pt")]) == 0
    assert main(["show", str(tmp_path / "model.pt"), "--at", "transformer.h", "--depth", "1"]) == 0
    assert "['1']  12 leaves  bf16" in capsys.readouterr().out
