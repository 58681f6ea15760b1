"""The code that readers copy from the guides gives the right values, on other inputs too."""

import argparse
import collections
import copy
import math
import re

import pytest
import safetensors.torch
import torch
import transformers
from helpers import ROOT
from transformers import BatchEncoding

import pytree

PAGE = (ROOT / "docs/guides/recipes.md").read_text(encoding="utf-8")
INTRODUCTION, *SECTIONS = PAGE.split("\n## ")


def code_of(section):
    return "".join(re.findall(r"^```\{code-cell\}\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))


RECIPES = {section.partition("\n")[0]: code_of(section) for section in SECTIONS}


@pytest.fixture
def names(tmp_path, monkeypatch):
    """What the first cell defines, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    defined = {}
    exec(code_of(INTRODUCTION), defined)
    yield defined
    if pytree.is_registered(argparse.Namespace):
        pytree.unregister_pytree_node(argparse.Namespace)


def run(title, names):
    exec(RECIPES[title], names)


@pytest.mark.parametrize("tokens_class", [None, BatchEncoding], ids=["page", "tokenizer"])
@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_runs_alone(title, tokens_class, names):
    assert "pytree." in RECIPES[title]
    if tokens_class:
        names["batch"]["tokens"] = tokens_class(dict(names["batch"]["tokens"]))
    run(title, names)


def test_every_tensor_is_moved(names):
    names["batch"]["tokens"] = BatchEncoding(dict(names["batch"]["tokens"]))
    exec(RECIPES["Move tensors to GPU"].replace('"cpu"', '"meta"').replace('cuda"', 'meta"'), names)
    moved = names["moved"]
    assert moved["tokens"]["ids"].is_meta and moved["labels"].is_meta
    assert moved["text"] == names["batch"]["text"]


def test_the_moving_average_moves_each_tensor_once_and_builds_no_graph(names):
    run("Keep an exponential moving average (EMA)", names)
    model, ema = names["model"], names["ema"]
    before = copy.deepcopy(ema.state_dict())
    for tensor in [*model.parameters(), *model.buffers()]:
        tensor.detach().add_(1)
    pytree.tree_map_(names["follow"], ema.state_dict(keep_vars=True), model.state_dict())
    for name, tensor in ema.state_dict(keep_vars=True).items():
        step = 0.1 if tensor.is_floating_point() else 1
        torch.testing.assert_close(tensor, before[name] + step)
        assert tensor.grad_fn is None


def test_clipping_agrees_with_torch(names):
    expected = names["make_model"]()
    for name, parameter in expected.named_parameters():
        parameter.grad = copy.deepcopy(names["grads"][name])
    assert torch.nn.utils.clip_grad_norm_(expected.parameters(), 1.0) > 1
    run("Clip gradients by their global norm", names)
    for ours, theirs in zip(names["model"].parameters(), expected.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


def test_the_average_of_models_is_their_mean(names):
    run("Average the weights of several models", names)
    soup, states = names["soup"], names["states"]
    torch.testing.assert_close(soup["head.weight"], sum(s["head.weight"] for s in states) / 3)
    assert soup["norm.num_batches_tracked"].dtype == torch.int64


def test_a_nan_is_found_beside_none_and_inside_a_tokenizers_batch(names, capsys):
    names["grads"]["tokens"] = BatchEncoding({"x": torch.tensor([torch.nan])})
    *setup, last_line = RECIPES["Find NaN or inf"].splitlines()
    exec("\n".join(setup), names)
    found = [pytree.keystr(row.path) for row in eval(last_line, names)]
    assert found == ["['norm.bias']", "['tokens']['x']"]
    assert capsys.readouterr().out == "False\n"


def test_a_vector_does_not_depend_on_the_order_of_keys(names):
    run("Flatten parameters into one vector", names)
    grads, ravel = names["grads"], names["ravel"]
    assert torch.equal(ravel(dict(reversed(grads.items()))), ravel(grads))
    assert torch.equal(names["unravel"](ravel(grads))["norm.bias"], grads["norm.bias"])


def test_clipping_passes_over_a_tree_with_no_gradient(names):
    names["model"].zero_grad()
    run("Clip gradients by their global norm", names)
    assert names["norm"] == 0


def copied(page, function, **names):
    """One function of a guide, as a reader would copy it."""
    text = (ROOT / "docs/guides" / page).read_text(encoding="utf-8")
    [definition] = re.findall(rf"^def {function}\(.*\n(?:(?: .*)?\n)+", text, re.MULTILINE)
    names |= {"pytree": pytree, "torch": torch}
    exec(definition, names)
    return names[function]


@pytest.mark.parametrize("rows", [1, 15, 32, 100])
def test_batches_give_each_row_once_and_resume_at_any_step(rows):
    names = {"data": torch.arange(rows), "math": math, "DataLoader": torch.utils.data.DataLoader}
    batches = copied("checkpoints.md", "batches", **names)
    config = argparse.Namespace(seed=0, batch_size=16)
    step = 0
    for _ in range(2):
        epoch = [batch.tolist() for batch in batches(config, step)]
        assert sorted(row for batch in epoch for row in batch) == list(range(rows))
        for done in range(len(epoch)):
            assert [batch.tolist() for batch in batches(config, step + done)] == epoch[done:]
        step += len(epoch)


def test_averaging_refuses_a_leaf_that_hides_gradients():
    average = copied("distributed.md", "average", defaultdict=collections.defaultdict)
    with pytest.raises(TypeError, match="inner hides tensors"):
        average({"inner": collections.UserDict(w=torch.ones(2))})


def small_t5():
    sizes = {"d_model": 6, "d_kv": 2, "d_ff": 10, "num_layers": 1, "num_heads": 2}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, vocab_size=11))


def write_like_flan_t5(folder):
    """The config ties lm_head to the embedding, and the file has two different tensors."""
    model = small_t5()
    model.save_pretrained(folder)
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load_file(file) | {"lm_head.weight": torch.randn(11, 6)}
    safetensors.torch.save_file(tensors, file, {"format": "pt"})
    return tensors


def test_a_folder_that_unties_its_head_loads_as_from_pretrained_does(tmp_path):
    tensors = write_like_flan_t5(tmp_path)
    model = small_t5()
    with pytest.raises(ValueError, match=r"(?s)(?=.*shared.weight)(?=.*lm_head.weight)"):
        pytree.load(tmp_path, like=model.state_dict())

    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    model.load_state_dict(pytree.load(tmp_path, like=model.state_dict()))
    built = copied("huggingface.md", "load_pretrained")(tmp_path, type(model))
    torch.testing.assert_close(model.state_dict(), built.state_dict(), rtol=0, atol=0)
    assert all(torch.equal(built.state_dict()[name], x) for name, x in tensors.items())


@pytest.mark.parametrize(
    "lost",
    [["encoder.final_layer_norm.weight"], ["shared.weight", "lm_head.weight"]],
    ids=["a weight", "both ends of a tie"],
)
def test_no_weight_is_left_at_its_random_start(lost, tmp_path):
    tensors = {name: x for name, x in write_like_flan_t5(tmp_path).items() if name not in lost}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    load_pretrained = copied("huggingface.md", "load_pretrained")
    with pytest.raises(ValueError, match=f"no weights for .*{lost[0]}"):
        load_pretrained(tmp_path, transformers.T5ForConditionalGeneration)
