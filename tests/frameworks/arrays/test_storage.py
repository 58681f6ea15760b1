"""Tensors whose storage is absent, freed or sharded: never a crash or a raw error."""

import numpy as np
import pytest
import torch
from helpers import again, run_python

import pytree


def kinds(left, right, **options):
    return [row.kind for row in pytree.tree_diff(left, right, **options)]


def test_a_zero_tensor_with_no_memory(file):
    x = torch.randn(3, requires_grad=True)
    [zero] = torch.autograd.grad(torch.sgn(x).sum(), x)
    assert [t.tolist() for t in again([zero, zero[1:]], file)] == [[0, 0, 0], [0, 0]]
    assert (kinds(zero, torch.zeros(3)), kinds(torch.ones(3), zero)) == ([], ["value"])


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
    assert kinds(left, right) == ["unchecked", "unchecked"]
    assert kinds(left, torch.nn.Linear(3, 2).state_dict()) == ["shape", "shape"]
    with pytest.raises(TypeError, match=r"At \['weight'\]: .*not yet initialised"):
        pytree.save(left, file)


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
    assert alike.startswith("<1 difference: unchecked at ['w']") and alike.endswith("> 1")
    assert whole == "<0 differences>" and len(errors) == 2
    assert all(text.startswith("At ['w']") and ".full_tensor()" in text for text in errors)
