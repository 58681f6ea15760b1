"""Printing torch and JAX arrays."""

import dataclasses

import jax
import jax.numpy as jnp
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import pytree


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
