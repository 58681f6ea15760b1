"""Templates for the folders that transformers writes, some under other names than its models'."""

import peft
import pytest
import safetensors.torch
import torch
import transformers

import pytree

SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | {"vocab_size": 16}
MODELS = {
    "ViTForImageClassification": SIZES | {"image_size": 4, "patch_size": 2},
    "GPTNeoXForCausalLM": TEXT,
    "MixtralForCausalLM": TEXT | {"num_key_value_heads": 2, "num_local_experts": 2},
    "LlamaForCausalLM": TEXT | {"tie_word_embeddings": True},
    "BertForMaskedLM": TEXT,
    "GPT2LMHeadModel": {"n_layer": 2, "n_head": 2, "n_embd": 8, "vocab_size": 16},
    "T5ForConditionalGeneration": {"d_model": 8, "d_ff": 8, "num_layers": 2, "vocab_size": 16},
}


def build(name):
    cls = getattr(transformers, name)
    return cls(cls.config_class(**MODELS[name]))


@pytest.mark.parametrize("name", MODELS)
def test_a_fresh_folder(name, tmp_path):
    saved = build(name)
    saved.save_pretrained(tmp_path, max_shard_size="4KB")
    model = build(name)
    source = tmp_path
    if name.startswith(("ViT", "GPTNeoX", "Mixtral")):
        with pytest.raises(ValueError, match="missing from the file"):
            pytree.load(source, like=model.state_dict())
        source = type(model).from_pretrained(tmp_path).state_dict()
    state = pytree.load(source, like=model.state_dict())
    assert not pytree.tree_diff(state, saved.state_dict())
    assert list(state) == list(model.state_dict())


def test_a_head_that_only_the_template_ties(tmp_path):
    """As in flan-t5-small, whose class ties what its folder holds apart."""
    saved = build("T5ForConditionalGeneration")
    saved.lm_head.weight = torch.nn.Parameter(torch.randn(16, 8))
    saved.save_pretrained(tmp_path)
    model = build("T5ForConditionalGeneration")
    with pytest.raises(ValueError, match=r"(?s)'lm_head.weight': tied to 'shared.weight'.*untie"):
        pytree.load(tmp_path, like=model.state_dict())
    model.lm_head.weight = torch.nn.Parameter(torch.zeros(16, 8))
    model.load_state_dict(pytree.load(tmp_path, like=model.state_dict()))
    assert not pytree.tree_diff(model.state_dict(), saved.state_dict())


def test_a_lora_adapter(tmp_path):
    def adapted():
        config = peft.LoraConfig(r=2, init_lora_weights=False)
        return peft.get_peft_model(build("LlamaForCausalLM"), config)

    saved = adapted()
    saved.save_pretrained(tmp_path)
    state = pytree.load(tmp_path, like=peft.get_peft_model_state_dict(adapted()))
    assert state and not pytree.tree_diff(state, peft.get_peft_model_state_dict(saved))


def test_a_folder_with_leftovers(tmp_path):
    saved = build("GPT2LMHeadModel")
    saved.save_pretrained(tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    masks = {f"transformer.h.{n}.attn.bias": torch.ones(4, 4).tril() for n in range(2)}
    safetensors.torch.save_file(tensors | masks, tmp_path / "model.safetensors", {"format": "pt"})
    like = build("GPT2LMHeadModel").state_dict()
    with pytest.raises(ValueError, match=r"exclude=\['transformer.h.\*.attn.bias'\]") as caught:
        pytree.load(tmp_path, like=like)
    source = eval(str(caught.value).splitlines()[-2].partition("=")[2])
    assert not pytree.tree_diff(pytree.load(source, like=like), saved.state_dict())
