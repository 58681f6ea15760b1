"""torch and JAX arrays: printed, compared, saved and loaded."""

import collections
import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch
from corpus import Pair
from helpers import ROOT, again, run_python
from torch.utils._python_dispatch import TorchDispatchMode

import pytree

DTYPES = sorted(
    {d for d in vars(torch).values() if isinstance(d, torch.dtype) and "q" not in str(d)}, key=str
)


def tied_model():
    model = torch.nn.Sequential(
        torch.nn.Embedding(5, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 5)
    )
    model[2].weight = model[0].weight
    return model


def test_printing_reads_no_data():
    class NoOperations(TorchDispatchMode):
        def __torch_dispatch__(self, function, *_, **__):
            seen.append(function)

    hiding = dataclasses.make_dataclass("Hiding", ["w"])(torch.ones(2))
    tree = [
        torch.ones(2, 3, device="meta", dtype=torch.bfloat16),
        torch.nn.Parameter(torch.ones(1)),
        hiding,
    ]
    seen = []
    with NoOperations():
        text = pytree.tree_pformat(tree)
        shown = str(pytree.tree_summary(tree)), str(pytree.tree_diagram(tree))
    assert seen == [] and all("bf16" in source for source in shown)
    assert text == "[bf16[2,3] (meta), f32[1] (requires_grad), <Hiding(w=f32[2])>]"


def test_printing_inside_transforms():
    def show(x):
        seen.append((pytree.tree_pformat([x]), pytree.tree_summary(x).num_elements))
        return x.sum()

    seen = []
    torch.func.vmap(show)(torch.ones(4, 2)), jax.jit(show)(jnp.ones(2)), show(jnp.ones(2))
    assert seen == [("[f32[2]]", 2)] * 3
    assert pytree.tree_pformat([torch.Size([2]), torch.ones(1).max(0)]) == (
        "[torch.Size([2]), max(values=f32[], indices=i64[])]"
    )


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_summary_counts_tied_weights_once(device):
    with torch.device(device):
        model = tied_model()
    expected = sum(t.numel() for t in (*model.parameters(), *model.buffers()))
    assert pytree.tree_summary(model.state_dict()).num_elements == expected


@pytest.mark.parametrize(
    "convert",
    [
        *(
            lambda t, d=d: t.to(d)
            for d in (torch.bfloat16, torch.float8_e4m3fn, torch.uint8, torch.uint64, torch.cdouble)
        ),
        torch.Tensor.to_sparse,
        torch.nn.Parameter,
        lambda t: jnp.array(t.numpy(), "bfloat16"),
    ],
)
def test_diff_of_values(convert):
    left, same, other = (convert(torch.tensor([1.0, x])) for x in (2, 2, 6))
    assert not pytree.tree_diff(left, same) and not pytree.tree_diff(left, other, atol=4)
    assert "1 of 2, largest difference 4" in str(pytree.tree_diff(left, other))


def test_diff_across_libraries_and_without_data():
    assert [d.kind for d in pytree.tree_diff(torch.ones(1), np.ones(1, "f4"))] == ["type"]
    assert not pytree.tree_diff(torch.ones(2), torch.ones(2, device="meta"))
    assert pytree.tree_diff(jax.random.key(0), jax.random.key(1))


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


@pytest.mark.parametrize("tensor", [torch.tensor(1.0), torch.ones(2)])
def test_a_flatten_function_that_returns_two_tensors(tensor):
    cls = type("Wrong", (Pair,), {"tree_flatten": lambda x: (x.a, x.b)})
    with pytest.raises(TypeError, match=r"Wrong must return \(children, context\)"):
        pytree.tree_leaves(cls(tensor, tensor))


@pytest.mark.parametrize("shape", [(), (2,)])
def test_tensors_as_keys_match_by_identity(shape):
    a, b = torch.ones(shape), torch.ones(shape)  # as in an optimizer's state
    assert pytree.tree_structure({a: 0, b: 0}).flatten_up_to({b: 2, a: 1}) == [1, 2]
    with pytest.raises(ZeroDivisionError) as caught:
        pytree.tree_map(lambda x: 1 / x, {a: 1, b: 0})
    assert caught.value.__notes__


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


@pytest.mark.parametrize("library", [torch, jnp])
@pytest.mark.parametrize("other", ["float32", "float16", "float8_e4m3fn"])
def test_a_cast_does_not_hide_a_change_of_value(library, other):
    left = library.ones(2, dtype=library.bfloat16)
    for value, detail in ((1.0, ""), (3.0, " (2 of 2, largest difference 2)")):
        [found] = pytree.tree_diff(
            left, library.asarray([value] * 2, dtype=getattr(library, other))
        )
        assert found.kind == "dtype" and repr(found).endswith("[2]" + detail)


def test_tensors_in_a_checkpoint_of_version_1():
    state, twins, packed, key = pytree.load(ROOT / "tests/samples/checkpoint-1-tensors.safetensors")
    assert state["0.weight"] is state["2.weight"] and state._metadata["1"] == {"version": 2}
    assert type(twins[0]) is torch.nn.Parameter and twins[0] is twins[1]
    assert packed.dtype == torch.float4_e2m1fn_x2 and packed.view(torch.uint8).tolist() == [[1, 2]]
    assert key == jax.random.key(7)
