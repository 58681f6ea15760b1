"""The tensors that torch's transforms, modes and subclasses make: never a crash or a raw error."""

import copy
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import again, run_python
from test_arrays import DTYPES
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import pytree


def kinds(left, right, **options):
    return [row.kind for row in pytree.tree_diff(left, right, **options)]


def test_a_zero_tensor_with_no_memory(file):
    x = torch.randn(3, requires_grad=True)
    [zero] = torch.autograd.grad(torch.sgn(x).sum(), x)
    assert [t.tolist() for t in again([zero, zero[1:]], file)] == [[0, 0, 0], [0, 0]]
    assert (kinds(zero, torch.zeros(3)), kinds(torch.ones(3), zero)) == ([], ["value"])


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


@pytest.mark.parametrize("size", [0, 8])
@pytest.mark.parametrize("view", [lambda t: t, lambda t: t.T, lambda t: t[2]])
def test_a_tensor_whose_storage_was_freed(size, view, file):
    tensor = view(torch.ones(99, 99))
    other = tensor.clone()
    tensor.untyped_storage().resize_(size)
    for call in (lambda t: pytree.save(t, file), lambda t: pytree.tree_diff({"t": other}, t)):
        with pytest.raises(TypeError, match=r"At \['t'\]: .*freed"):
            call({"t": tensor})
    assert "f32" in str(pytree.tree_summary(tensor))


def test_saving_and_comparing_leave_a_tensor_resizable(file):
    tensor = torch.ones(2)
    pytree.save(tensor, file), pytree.tree_diff(tensor, np.ones(2, "f4"), check_library=False)
    assert tensor.resize_(99).numel() == 99


def test_a_lazy_module_that_has_not_run(file):
    left, right = (torch.nn.LazyLinear(2).state_dict() for _ in "ab")
    for shown in (pytree.tree_pformat(left), str(pytree.tree_summary(left))):
        assert "not yet initialised" in shown
    assert "Not compared" in str(pytree.tree_diff(left, right))
    assert kinds(left, torch.nn.Linear(3, 2).state_dict()) == ["shape", "shape"]
    with pytest.raises(TypeError, match=r"At \['weight'\]: .*not yet initialised"):
        pytree.save(left, file)


def test_tensors_without_values_are_said_not_to_be_compared():
    with FakeTensorMode():
        fake = torch.ones(2)
    for tensor in (fake, torch.ones(2, device="meta")):
        diff = pytree.tree_diff({"a": tensor, "b": tensor}, {"a": torch.ones(2), "b": tensor})
        assert not diff and "Not compared: the values" in str(diff) and "and 1 more" in repr(diff)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_diff_of_every_dtype(dtype, file):
    def make(flag):
        raw = torch.zeros(5, dtype.itemsize, dtype=torch.uint8)
        raw[3, -1] = flag
        return raw.view(dtype).reshape(5)

    with warnings.catch_warnings(action="ignore"):
        pytree.save(make(1), file)
        for left in (make(1), pytree.load_lazy(file)):
            assert kinds(left, make(1)) == []
            [row] = pytree.tree_diff(left, make(0))
            assert row.count == 1 and "at [3]" in repr(row)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_nested_tensors(layout):
    def make(*rows):
        return torch.nested.nested_tensor([torch.tensor(row) for row in rows], layout=layout)

    left = make([1, 2], [3])
    assert kinds(left, make([1, 2], [3])) == []
    assert kinds(left, make([1], [2, 3])) == kinds(left, make([1, 2], [3], [4])) == ["shape"]
    assert kinds(left, make([1, 2], [4])) == ["value"]


def test_sparse_tensors_stay_sparse():
    def make(places, values):
        shape = (2**30, 2**30)
        return torch.sparse_coo_tensor([places, places], values, shape, check_invariants=True)

    left = make([1, 5, 5], [1.0, 1.0, 1.0])
    assert kinds(left, make([5, 1, 7], [2.0, 1.0, 0.0])) == []
    [row] = pytree.tree_diff(left, make([1, 9], [1.0, 3.0]))
    assert (row.count, row.largest) == (2, 3)
    with warnings.catch_warnings(action="ignore"):
        assert kinds(torch.eye(3), torch.eye(3).to_sparse_csr()) == []
    assert kinds(torch.zeros(3).to_sparse(), torch.zeros(3).to_sparse()) == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: TwoTensor(t, t),
        lambda t: t.as_subclass(type("Mine", (torch.Tensor,), {})),
        lambda t: torch.quantize_per_tensor(t, 0.5, 0, torch.qint8),
        lambda t: (t * 1j).conj(),
        lambda t: t.to_mkldnn(),
        lambda t: t.expand(3, 2).T,
        lambda t: t.bool(),
        lambda t: t.long() + 2**62,
    ],
)
def test_a_diff_of_other_kinds_of_tensor(wrap):
    left, same, other = (wrap(torch.tensor([1.0, x])) for x in (2, 2, 0))
    assert (kinds(left, same), kinds(left, other)) == ([], ["value"])


def test_sharded_tensors(tmp_path):
    program = """
        import sys, torch, pytree
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor
        from torch.testing._internal.distributed.fake_pg import FakeStore
        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
        mesh = torch.distributed.init_device_mesh("cpu", (2,))
        def make(x, how=Shard(0)):
            return {"w": distribute_tensor(torch.full((4,), x), mesh, [how], src_data_rank=None)}
        print(repr(pytree.tree_diff(make(1), make(1))), len(pytree.tree_diff(make(1), make(2))))
        print(repr(pytree.tree_diff(make(1, Replicate()), {"w": torch.full((4,), 1)})))
        for call in (pytree.tree_diff, lambda tree, _: pytree.save(tree, sys.argv[1])):
            try:
                call(make(1), {"w": torch.full((4,), 1)})
            except TypeError as error:
                print(error)
    """
    alike, whole, *errors = run_python(program, tmp_path / "file").splitlines()
    assert alike == "<0 differences: Not compared: the shards on other ranks, at ['w']> 1"
    assert whole == "<0 differences>" and len(errors) == 2
    assert all(text.startswith("At ['w']") and ".full_tensor()" in text for text in errors)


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
        with pytest.raises(kind, match="device takes a torch device"):
            pytree.load(file, device=device)


def test_a_module_is_compared_by_identity_and_the_row_says_so():
    linear = torch.nn.Linear(1, 1)
    [row] = pytree.tree_diff(linear, copy.deepcopy(linear))
    assert repr(row).endswith("vs another Linear (compared by identity. Use its .state_dict().)")


def test_libraries_can_be_compared_with_each_other():
    import jax.numpy as jnp

    arrays = [
        torch.ones(2, dtype=torch.bfloat16),
        np.ones(2, jnp.bfloat16),
        jnp.ones(2, "bfloat16"),
    ]
    for left in arrays:
        assert kinds([left] * 3, arrays, check_library=False) == []
        assert kinds([left + left] * 3, arrays, check_library=False) == ["value"] * 3
        assert kinds([left] * 3, arrays) == ["type"] * 2
