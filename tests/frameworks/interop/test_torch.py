"""Our classes in torch, and torch's here."""

import dataclasses
import inspect
import io

import pytest
import torch
import torch.utils._pytree as theirs
from helpers import run_python
from ways import CLASSES, Frozen, Options

import pytree
from frameworks.old_torch import IS_OLD, lacks, needs
from pytree._interop import torch as torch_registry

pytree.share_with("torch")
each_way = pytest.mark.parametrize("cls", CLASSES)


def loss(x):
    return (x.a * x.b).sum(x.dims)


@each_way
def test_grad_and_vmap(cls):
    x = cls(torch.tensor([1.0, 2.0]), torch.tensor([3.0, 4.0]))
    assert not pytree.tree_diff(torch.func.grad(loss)(x), cls(x.b, x.a))
    batch = pytree.tree_map(lambda t: torch.stack([t, 2 * t]), x)
    assert torch.func.vmap(loss)(batch).tolist() == [11, 44]
    assert not pytree.tree_diff(torch.func.vmap(lambda y: y)(batch), batch)


class Model(torch.nn.Module):
    def forward(self, x, options):
        return type(x)(loss(x) * options.scale, x.b + 1, x.dims)


@needs("safe_globals", torch.serialization)
@each_way
def test_export_with_save_and_load(cls):
    arguments = cls(torch.ones(2, 3), torch.ones(2, 3), (0, 1)), Options(2)
    buffer = io.BytesIO()
    torch.export.save(torch.export.export(Model(), arguments), buffer)
    buffer.seek(0)
    with torch.serialization.safe_globals([cls, Options]):
        module = torch.export.load(buffer).module()
    assert not pytree.tree_diff(module(*arguments), Model()(*arguments))
    with pytest.raises(ValueError, match="tree spec"):
        module(cls(torch.ones(2, 3), torch.ones(2, 3), (1,)), Options(2))


@each_way
def test_both_sides_dump_the_same_text(cls):
    tree = [cls(1, 2), Options(3)]
    text = pytree.treespec_dumps(pytree.tree_structure(tree))
    assert theirs.treespec_dumps(theirs.tree_structure(tree)) == text
    assert theirs.treespec_loads(text) == pytree.tree_structure(tree).to_torch()


@pytest.mark.skipif(IS_OLD, reason="transformers needs a newer torch")
def test_a_hugging_face_output(file):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=4, vocab_size=8, use_cache=False)
    model = transformers.GPT2LMHeadModel(config)
    output = model(torch.tensor([[1, 2]]), labels=torch.tensor([[1, 2]]))
    assert list(pytree.tree_to_dict(output)) == ["loss", "logits"]
    assert type(pytree.tree_map(torch.Tensor.detach, output)) is type(output)
    assert len(pytree.tree_pformat(model.state_dict())) < 1500
    assert pytree.tree_summary(model.state_dict()).num_elements == model.num_parameters()
    pytree.save([output, model.state_dict()], file)
    assert not pytree.tree_diff(pytree.load(file), [output, model.state_dict()])


@needs("register_dataclass")
def test_a_type_that_torch_learns_later():
    Late = dataclasses.make_dataclass("Late", ["x", "y"])
    assert pytree.tree_is_leaf(Late(1, None))
    theirs.register_dataclass(Late)
    pairs, spec = pytree.tree_flatten_with_path(Late(1, None))
    assert pairs == [((pytree.GetAttrKey("x"),), 1)] and spec.unflatten([2]) == Late(2, None)


@needs("register_constant")
def test_a_constant_that_torch_registered():
    Fixed = dataclasses.make_dataclass("Fixed", ["x"], frozen=True)
    theirs.register_constant(Fixed)
    spec = pytree.tree_structure([Fixed(1)])
    assert pytree.is_constant_class(Fixed) and spec.to_torch() == theirs.tree_structure([Fixed(1)])
    assert pytree.tree_unflatten([], spec.to_torch()) == [Fixed(1)]


@needs("register_dataclass")
def test_unregistering_undoes_only_our_own_entry():
    def define():
        return dataclasses.make_dataclass("Again", ["x"])

    old, new, both = pytree.dataclass(define()), pytree.dataclass(define()), define()
    theirs.register_dataclass(both)
    pytree.register_dataclass(both, serialized_type_name="both")
    pytree.unregister_pytree_node(new)
    spec = theirs.treespec_loads(theirs.treespec_dumps(theirs.tree_structure(old(1))))
    assert type(spec.unflatten([1])) is old
    for cls in (old, both):
        pytree.unregister_pytree_node(cls)
    assert [theirs.tree_is_leaf(cls(1)) for cls in (old, new, both)] == [True, True, False]
    assert [pytree.is_registered(cls) for cls in (old, new, both)] == [False, False, True]


@pytest.mark.parametrize(
    ("imports", "expected"), [("torch, ways", "2 2 [2]"), ("ways, torch", "1 2 [2]")]
)
def test_both_import_orders(imports, expected):
    program = f"""
        import {imports}, pytree
        def count():
            return len(torch.utils._pytree.tree_leaves(ways.Frozen(1, 2)))
        before = count()
        pytree.share_with("torch")
        print(before, count(), pytree.tree_leaves(torch.Size([2])))
    """
    assert run_python(program) == expected


def test_specs_reach_spawned_workers():
    tree = {"k": [Frozen(1, 2), torch.Size([3])]}
    spec = pytree.tree_structure(tree)
    loader = torch.utils.data.DataLoader(
        [(4, 5, 6)],
        batch_size=None,
        collate_fn=spec.unflatten,
        num_workers=1,
        multiprocessing_context="spawn",
    )
    assert list(loader) == [{"k": [Frozen(4, 5), (6,)]}]


def test_the_private_names_that_we_use():
    """If this fails after an upgrade of torch, pytree/_interop/torch.py must follow."""
    assert all(hasattr(theirs, name) for name in torch_registry.NEEDED)
    assert hasattr(theirs, "CONSTANT_NODES") or lacks("register_constant")
    assert {"flatten_fn", "unflatten_fn", "flatten_with_keys_fn"} <= set(
        theirs.SUPPORTED_NODES[list]._fields
    )
    entry = theirs.SUPPORTED_SERIALIZED_TYPES[list]
    assert {"to_dumpable_context", "from_dumpable_context"} <= set(entry._fields)
    assert theirs.SERIALIZED_TYPE_TO_PYTHON_TYPE[entry.serialized_type_name] is list
    unnamed = theirs.SUPPORTED_SERIALIZED_TYPES[torch.return_types.sort].serialized_type_name
    assert unnamed == theirs.NO_SERIALIZED_TYPE_NAME_FOUND
    public, private = theirs.register_pytree_node, theirs._private_register_pytree_node
    assert (
        inspect.signature(private).parameters.keys() == inspect.signature(public).parameters.keys()
    )


def test_a_torch_without_them_leaves_the_core_working():
    program = """
        import sys, types
        sys.modules["torch.utils._pytree"] = types.ModuleType("changed")
        import pytree, ways
        tree = pytree.tree_map(abs, [ways.Frozen(-1, -2)])
        spec = pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure(tree)))
        try:
            pytree.share_with("torch")
        except RuntimeError as error:
            print(spec.flatten_up_to(tree), error)
    """
    assert run_python(program).startswith("[1, 2] Cannot share with this torch")


def test_a_torch_that_is_too_old_is_refused_and_nothing_changes():
    program = """
        import torch, torch.utils._pytree as theirs
        torch.__version__ = "1.13.1+cpu"
        import pytree, ways
        for call in (lambda: pytree.share_with("torch"), pytree.treespec_leaf().to_torch):
            try:
                call()
            except RuntimeError as error:
                print(len(theirs.tree_leaves(ways.Frozen(1, 2))), error)
    """
    first, second = run_python(program).splitlines()
    assert first == second and first.startswith("1 Sharing needs torch 2.")
