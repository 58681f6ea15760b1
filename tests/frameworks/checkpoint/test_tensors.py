"""Saving and loading torch and JAX arrays."""

import threading
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch
from corpus import Pair
from helpers import ROOT, again, run_python
from torch._subclasses.fake_tensor import FakeTensorMode

import pytree
from frameworks.models import DTYPES


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_torch_dtype(dtype, file):
    with warnings.catch_warnings(action="ignore"):
        raw = (torch.arange(6 * dtype.itemsize) % 2).byte()
        tensors = [raw.view(dtype).view(2, 3), raw.view(dtype)[1], torch.empty(0, 2, dtype=dtype)]
        loaded = again(tensors, file)
    assert [(t.dtype, t.shape) for t in loaded] == [(t.dtype, t.shape) for t in tensors]
    assert loaded[0].view(torch.uint8).flatten().tolist() == raw.tolist()


def test_views_parameters_and_values(file):
    z = torch.arange(6).reshape(2, 3) * (1 + 2j)
    tree = [
        z,
        z.T,
        z[:, 1],
        z.conj(),
        z.conj().imag,
        z.imag,
        z[0, 0].expand(4),
        z.real.clone().requires_grad_(),
    ]
    tree += [torch.nn.Parameter(torch.ones(1), flag) for flag in (True, False)]
    loaded = again(tree, file)
    assert not pytree.tree_diff(loaded, tree)
    assert [(type(t), t.requires_grad) for t in loaded] == [
        (type(t), t.requires_grad) for t in tree
    ]
    assert loaded[0].resize_(100).numel() == 100
    values = [torch.Size([1]), torch.bfloat16, torch.device("cuda:1"), torch.ones(1).sort()]
    assert repr(again(values, file)) == repr(values)


def test_three_libraries_in_one_file(file):
    tree = [
        torch.ones(2),
        np.ones(2, jnp.bfloat16),
        jnp.ones(2, "float8_e4m3fn"),
        jnp.ones(2, "int4"),
        jax.random.key(7),
    ]
    loaded = again(tree, file)
    assert list(map(type, loaded)) == list(map(type, tree)) and not pytree.tree_diff(loaded, tree)
    program = (
        "import sys, pytree; print(pytree.load(sys.argv[1], at='1').dtype, 'torch' in sys.modules)"
    )
    assert run_python(program, file) == "bfloat16 False"


def test_jax_is_not_left_to_narrow_an_array(file):
    with jax.enable_x64():
        assert again(jnp.ones(1, "float64"), file).dtype == "float64"
    with pytest.raises(ValueError, match="jax_enable_x64"):
        pytree.load(file)


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (torch.ones(1, device="meta"), "no data"),
        (torch.ones(1).to_sparse(), "to_dense"),
        (torch.ones(1).as_subclass(type("Mine", (torch.Tensor,), {})), "subclass"),
    ],
    ids=["meta", "sparse", "subclass"],
)
def test_tensors_that_cannot_be_stored(tensor, cause, file):
    with pytest.raises(TypeError, match=rf"At \['t'\]: .*{cause}"):
        pytree.save({"t": tensor}, file)


def test_tensors_in_a_checkpoint_of_version_1():
    state, twins, packed, key = pytree.load(ROOT / "tests/samples/checkpoint-1-tensors.safetensors")
    assert state["0.weight"] is state["2.weight"] and state._metadata["1"] == {"version": 2}
    assert type(twins[0]) is torch.nn.Parameter and twins[0] is twins[1]
    assert packed.dtype == torch.float4_e2m1fn_x2 and packed.view(torch.uint8).tolist() == [[1, 2]]
    assert key == jax.random.key(7)


def in_fake_mode(function):
    def run(x):
        with FakeTensorMode(allow_non_fake_inputs=True):
            return function(x)

    return run


TRANSFORMS = [torch.func.functionalize, torch.func.grad, torch.func.vmap, in_fake_mode]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_saving_and_loading_under_a_transform(transform, file):
    def save(x):
        pytree.save({"t": x * 2}, file)
        return x.sum()

    def load(x):
        loaded.append(pytree.load(file))
        return x.sum()

    pytree.save({"t": torch.ones(2)}, file)
    with pytest.raises(TypeError, match=r"At \['t'\]: .*outside"):
        transform(save)(torch.ones(2))
    loaded = []
    if transform is torch.func.vmap:  # which leaves new tensors alone
        transform(load)(torch.ones(2))
        assert loaded[0]["t"].tolist() == [1, 1]
    else:
        with pytest.raises(ValueError, match=r"at \['t'\]: .*outside"):
            transform(load)(torch.ones(2))


def test_attributes_and_objects_of_tensors_come_back(file):
    w = torch.ones(2)
    a, b, buffer = torch.nn.Parameter(w), torch.nn.Parameter(w), torch.nn.Buffer(torch.ones(1))
    a.no_decay, a.main_grad, a.partner, b.partner, b.hook = True, torch.zeros(2), b, a, abs
    with pytest.warns(UserWarning, match=r"\[1\]\.hook") as caught:
        x, y, same, plain, loaded = again([a, b, a, w, buffer], file)
    assert len(caught) == 1 and x is same and len({id(x), id(y), id(plain)}) == 3
    assert x.data_ptr() == y.data_ptr() == plain.data_ptr() and vars(plain) == {}
    assert x.no_decay and x.main_grad.tolist() == [0, 0] and not hasattr(y, "no_decay")
    assert y.partner is x and isinstance(loaded, torch.nn.Buffer)


def test_other_tools_see_float4_as_that(file):
    tensor = torch.arange(6).byte().view(2, 3).view(torch.float4_e2m1fn_x2)
    pytree.save({"w": tensor}, file)
    assert not pytree.tree_diff(safetensors.torch.load_file(file), {"w": tensor})


def test_what_device_takes(file):
    pytree.save(torch.ones(1), file)
    for device, kind in (("gpu", RuntimeError), (object(), TypeError)):
        with pytest.raises(kind, match="device"):
            pytree.load(file, device=device)


def test_an_unflatten_function_changes_no_tensor(file):
    class Halved(Pair):
        def __init__(self, a, b=None, aux=None):
            super().__init__(torch.nn.Parameter(a.detach().div_(2)), b, aux)
            self.lock = threading.Lock()

    class Scaled(Pair):
        def __init__(self, a, b=None, aux=None):
            super().__init__(a / 2, b, aux)

    halved = Halved(torch.ones(1))
    with pytest.raises(ValueError, match="Halved writes into an array"):
        pytree.save(halved, file)
    assert halved.a == 0.5
    with pytest.raises(ValueError, match="Scaled changes its array"):
        again(Scaled(torch.ones(1)), file)
