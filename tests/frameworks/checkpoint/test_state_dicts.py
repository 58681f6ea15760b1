"""Saving and loading the state of models, optimizers and schedulers."""

import collections

import pytest
import safetensors.torch
import torch
from helpers import again

import pytree
from frameworks.models import tied_model


def test_a_state_dict_keeps_its_ties_and_metadata(file):
    state = tied_model().state_dict()
    loaded, parameter = again([state, torch.nn.Parameter(state["0.weight"])], file)
    assert type(loaded) is collections.OrderedDict and loaded._metadata == state._metadata
    assert loaded["0.weight"].data_ptr() == loaded["2.weight"].data_ptr() == parameter.data_ptr()
    assert not loaded["0.weight"].requires_grad
    assert len(safetensors.torch.load_file(file)) == len(state) - 1
    assert pytree.load(file, at="0", device="meta")["2.bias"].is_meta


def test_adam_resumes_bit_for_bit(file):
    def start():
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1)
        return model, torch.optim.Adam(model.parameters())

    def train(model, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.ones(3)).square().backward()
            optimizer.step()
        return [model.state_dict(), optimizer.state_dict()]

    first, second = start(), start()
    for part, state in zip(second, again(train(*first), file), strict=True):
        part.load_state_dict(state)
    assert not pytree.tree_diff(train(*first), train(*second))


def test_a_scheduler_that_holds_a_counter(file):
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)])
    state = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4, 4]).state_dict()
    loaded = again(state, file)
    assert loaded == state and type(loaded["milestones"]) is type(state["milestones"])


def test_a_model_or_an_optimizer_is_pointed_to_its_state_dict(file):
    model = torch.nn.Linear(1, 1)
    for leaf in (model, torch.optim.SGD(model.parameters())):
        with pytest.raises(TypeError, match=r"\['part'\].*\.state_dict\(\)"):
            pytree.save({"part": leaf}, file)
        assert ".state_dict()" in str(pytree.tree_summary({"part": leaf}))
