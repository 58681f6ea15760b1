"""Each recipe runs alone after the page's first cell, and gives the right values."""

import argparse
import copy
import re

import pytest
import torch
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
    assert found == ["['norm.bias']", "['tokens']"]
    assert capsys.readouterr().out == "False\n"


def test_a_vector_does_not_depend_on_the_order_of_keys(names):
    run("Flatten parameters into one vector", names)
    grads, ravel = names["grads"], names["ravel"]
    assert torch.equal(ravel(dict(reversed(grads.items()))), ravel(grads))
    assert torch.equal(names["unravel"](ravel(grads))["norm.bias"], grads["norm.bias"])
