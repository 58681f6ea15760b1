"""Folders that Hugging Face's libraries write, read as those libraries read them."""

import json
import shutil
from pathlib import Path

import diffusers
import peft
import safetensors.torch
import sentence_transformers
import torch
import transformers
from command_line import differences, document
from sentence_transformers.sentence_transformer import modules

import pytree
from frameworks.gpt2 import tiny_model


def changed_files(line):
    return sorted({row["file"] for row in document(f"diff {line}")["differences"]})


def assert_loads_as(folder, model):
    loaded = pytree.load(folder)
    state = model.state_dict()
    assert len(loaded) >= len(state) - 1  # a tied tensor is stored once
    assert not pytree.tree_diff(loaded, {name: state[name] for name in loaded})


def test_transformers_saves_over_its_shards():
    tiny_model(0).save_pretrained("a", max_shard_size="2KB")
    shutil.copytree("a", "old")
    tiny_model(1).save_pretrained("a")
    tiny_model(1).save_pretrained("b", max_shard_size="3KB")
    assert_loads_as("a", transformers.GPT2LMHeadModel.from_pretrained("a"))
    assert differences("a b") == []
    shutil.copytree("old", "a", dirs_exist_ok=True)
    assert_loads_as("a", transformers.GPT2LMHeadModel.from_pretrained("a"))
    assert changed_files("a b") == ["model.safetensors.index.json"]


def test_transformers_reads_shards_that_disagree_with_their_index():
    tiny_model().save_pretrained("a", max_shard_size="2KB")
    index = Path("a/model.safetensors.index.json")
    content = json.loads(index.read_text())
    del content["weight_map"]["transformer.ln_f.bias"]
    index.write_text(json.dumps(content))
    for number, shard in enumerate(sorted(Path("a").glob("*.safetensors"))):
        tensors = safetensors.torch.load(shard.read_bytes())
        tensors["transformer.ln_f.weight"] = torch.full((8,), float(number))
        safetensors.torch.save_file(tensors, shard, {"format": "pt"})
    assert_loads_as("a", transformers.GPT2LMHeadModel.from_pretrained("a"))


def unet(seed):
    torch.manual_seed(seed)
    return diffusers.UNet2DModel(
        block_out_channels=[4],
        down_block_types=["DownBlock2D"],
        up_block_types=["UpBlock2D"],
        layers_per_block=1,
        norm_num_groups=2,
        add_attention=False,
    )


def test_a_diffusers_pipeline_with_a_variant():
    for folder, shard_size in (("a", "1GB"), ("b", "4KB")):
        pipeline = diffusers.DDPMPipeline(unet(0), diffusers.DDPMScheduler())
        pipeline.save_pretrained(folder, max_shard_size=shard_size)
        unet(0).half().save_pretrained(f"{folder}/unet", variant="fp16", max_shard_size=shard_size)
    assert differences("a b") == [] and len(document("diff a b")["files"]) == 2
    unet(1).half().save_pretrained("b/unet", variant="fp16", max_shard_size="4KB")
    assert changed_files("a b") == ["unet/diffusion_pytorch_model.fp16.safetensors"]
    unet(0).save_pretrained("bin", safe_serialization=False, max_shard_size="4KB")
    assert differences("bin a/unet/diffusion_pytorch_model.safetensors") == []


def test_diffusers_prefers_an_index_to_one_file():
    unet(0).save_pretrained("a", max_shard_size="4KB")
    unet(1).save_pretrained("b")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert_loads_as("a", diffusers.UNet2DModel.from_pretrained("a"))


def test_peft_adapters_beside_a_model():
    config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    model = peft.get_peft_model(tiny_model(), config)
    model.add_adapter("second", config)
    model.save_pretrained("a")
    model.save_pretrained("b", safe_serialization=False)
    assert not pytree.tree_diff(pytree.load("a"), peft.load_peft_weights("a", device="cpu"))
    assert differences("a b") == [] and len(document("diff a b")["files"]) == 2
    for seed, folder in enumerate("ab"):
        torch.save(tiny_model(seed).state_dict(), f"{folder}/pytorch_model.bin")
    assert changed_files("a b") == ["pytorch_model.bin"]


def test_sentence_transformers_keeps_modules_in_folders():
    for seed, folder in enumerate("ab"):
        torch.manual_seed(0)
        first = modules.Dense(4, 4)
        torch.manual_seed(seed)
        parts = [first, modules.Dense(4, 4), modules.Dense(4, 2)]
        parts[1].load_state_dict(first.state_dict())
        model = sentence_transformers.SentenceTransformer(modules=parts, device="cpu")
        model.save(folder, create_model_card=False)
    assert changed_files("a b") == ["2_Dense/model.safetensors"]


def test_a_trainer_s_checkpoint():
    rows = [{"input_ids": torch.tensor([1, 2, 3]), "labels": torch.tensor([1, 2, 3])}] * 2
    arguments = transformers.TrainingArguments(
        "run", max_steps=2, save_steps=1, use_cpu=True, report_to=[], disable_tqdm=True
    )
    transformers.Trainer(tiny_model(), arguments, train_dataset=rows).train()
    shutil.copytree("run/checkpoint-1", "copy")
    assert differences("run/checkpoint-1 copy") == []
    assert changed_files("run/checkpoint-1 run/checkpoint-2") == [
        "model.safetensors",
        "optimizer.pt",
        "rng_state.pth",
        "scheduler.pt",
    ]
