"""Each library's public functions for the same seven operations."""

import dataclasses
import importlib
import operator
import os
import sys
from functools import partial

import jax.tree_util
import optree
import optree.dataclasses
import torch.utils._pytree
import tree as dm_tree

from .shapes import WITH_CLASSES, Block, Layer, Linear, Quantized

OPERATIONS = ["flatten", "leaves", "unflatten", "map", "map two", "paths", "spec equality"]


def _import_pytree(engine):
    """A copy of the package for one engine, so that both can race in one process."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "pytree"]:
        del sys.modules[name]
    os.environ["PYTREE_ENGINE"] = engine
    module = importlib.import_module("pytree")
    for name in module.__all__:  # or the tools would load later, from the other copy
        getattr(module, name)
    del os.environ["PYTREE_ENGINE"]
    return module


ENGINES = {"python": _import_pytree("python"), "c": _import_pytree("c")}


def _register_with_torch(cls, children, context):
    """torch's dataclasses have no static fields, and its paths need a function for the keys."""
    library = torch.utils._pytree
    read, static = operator.attrgetter(*children), operator.attrgetter(context)
    keys = [library.GetAttrKey(name) for name in children]
    library.register_pytree_node(
        cls,
        lambda obj: (read(obj), static(obj)),
        lambda values, context: cls(*values, context),
        flatten_with_keys_fn=lambda obj: (list(zip(keys, read(obj), strict=True)), static(obj)),
    )


def _flatten(obj):
    return (obj.data, obj.scale), obj.bits


def _register():
    torch.utils._pytree.register_dataclass(Layer)
    _register_with_torch(Quantized, ["data", "scale"], "bits")
    for cls in (Linear, Block):
        *children, static = (field.name for field in dataclasses.fields(cls))
        _register_with_torch(cls, children, static)
    for cls in (Layer, Linear, Block):
        optree.dataclasses.register_node(cls, namespace="bench")
        for library in (jax.tree_util, *ENGINES.values()):
            library.register_dataclass(cls)
    for library in ENGINES.values():
        library.register_pytree_node(Quantized, _flatten, lambda pair, bits: Quantized(*pair, bits))
    functions = (Quantized, _flatten, lambda bits, pair: Quantized(*pair, bits))
    jax.tree_util.register_pytree_node(*functions)
    optree.register_pytree_node(*functions, namespace="bench")


_register()


def same(x):
    return x


def first(x, _):
    return x


def _operations(library, tree, other, *, spec_first=False, **options):
    leaves, spec = library.tree_flatten(tree, **options)
    other_spec = library.tree_structure(other, **options)
    arguments = (spec, leaves) if spec_first else (leaves, spec)
    calls = [
        partial(library.tree_flatten, tree, **options),
        partial(library.tree_leaves, tree, **options),
        partial(library.tree_unflatten, *arguments),
        partial(library.tree_map, same, tree, **options),
        partial(library.tree_map, first, tree, other, **options),
        partial(library.tree_flatten_with_path, tree, **options),
        partial(operator.eq, spec, other_spec),
    ]
    return dict(zip(OPERATIONS, calls, strict=True))


def _dm_tree(tree, other):
    """It has no specs, so flatten and spec equality have no counterpart."""
    return {
        "leaves": partial(dm_tree.flatten, tree),
        "unflatten": partial(dm_tree.unflatten_as, tree, dm_tree.flatten(tree)),
        "map": partial(dm_tree.map_structure, same, tree),
        "map two": partial(dm_tree.map_structure, first, tree, other),
        "paths": partial(dm_tree.flatten_with_path, tree),
    }


def contenders(make, leaf, scale=1, slow_peers=True):
    """A tree, and {library: {operation: call}} for it and a second one that was made separately."""
    tree, other = make(leaf, scale), make(leaf, scale)
    namespace = {"namespace": "bench"} if make in WITH_CLASSES else {}
    found = {name: _operations(module, tree, other) for name, module in ENGINES.items()}
    found["optree"] = _operations(optree, tree, other, spec_first=True, **namespace)
    found["jax"] = _operations(jax.tree_util, tree, other, spec_first=True)
    if slow_peers:
        found["torch"] = _operations(torch.utils._pytree, tree, other)
    if slow_peers and make not in WITH_CLASSES:  # which dm-tree cannot be taught
        found["dm-tree"] = _dm_tree(tree, other)
    return tree, found


def check_same_work(found, tree):
    """Every contender must find the very same leaves and rebuild the very same tree."""
    oracle = torch.utils._pytree

    def places(tree):
        return {path: id(leaf) for path, leaf in oracle.tree_leaves_with_path(tree)}

    expected = sorted(places(tree).values())
    for name, calls in found.items():
        paths = calls["paths"]()
        pairs = paths if name == "dm-tree" else paths[0]
        pairs = zip(*paths[:2], strict=True) if name == "optree" else pairs
        lists = [calls["leaves"](), list(dict(pairs).values())]
        if "flatten" in calls:
            lists.append(calls["flatten"]()[0])
            assert calls["spec equality"]() is True, name
        for leaves in lists:
            assert sorted(map(id, leaves)) == expected, name
        for operation in ("unflatten", "map", "map two"):
            rebuilt = calls[operation]()
            assert rebuilt is not tree and places(rebuilt) == places(tree), (name, operation)
