"""Map, print, compare, save and load nested containers of tensors.

``import pytree`` replaces ``import torch.utils._pytree as pytree``.
"""

import typing as _typing

from . import _public
from ._core.engine.choice import ENGINE
from ._core.flatten import (
    arg_tree_leaves,
    tree_flatten,
    tree_flatten_with_path,
    tree_is_leaf,
    tree_iter,
    tree_leaves,
    tree_leaves_with_path,
    tree_structure,
    tree_unflatten,
)
from ._core.keys import GetAttrKey, KeyEntry, KeyPath, MappingKey, SequenceKey, keystr
from ._core.nodes import (
    Context,
    DumpableContext,
    FlattenFn,
    FromDumpableContextFn,
    PyTree,
    ToDumpableContextFn,
    UnflattenFn,
)
from ._core.registry import (
    is_constant_class,
    is_registered,
    register_constant,
    register_leaf,
    register_pytree_node,
    unregister_pytree_node,
)
from ._core.spec import (
    LeafSpec,
    PyTreeSpec,
    TreeSpec,
    treespec_dict,
    treespec_leaf,
    treespec_pprint,
    treespec_tuple,
)
from ._core.tuples import (
    is_namedtuple,
    is_namedtuple_class,
    is_namedtuple_instance,
    is_structseq,
    is_structseq_class,
    is_structseq_instance,
    structseq,
)
from ._interop import torch as _torch  # noqa: F401 (it joins torch's registry to ours)
from ._objects.map import map_only, tree_map, tree_map_only, tree_map_with_path

if _typing.TYPE_CHECKING:
    from ._arrays.stored import StoredArray
    from ._batches.indexing import tree_index, tree_unstack
    from ._batches.stacking import tree_stack
    from ._checkpoint.lazy import load_lazy
    from ._checkpoint.load import load
    from ._checkpoint.save import save
    from ._classes.containers import register_container
    from ._classes.dataclasses import dataclass, field, register_dataclass
    from ._classes.methods import PyTreeNode, register_pytree_node_class
    from ._diff.api import assert_close, tree_diff
    from ._diff.result import Diff, Difference
    from ._interop.sharing import share_with
    from ._json.specs import treespec_dumps, treespec_loads
    from ._names.dotted import tree_from_dict, tree_to_dict
    from ._names.get import key_get
    from ._names.update import tree_update
    from ._objects.in_place import tree_map_, tree_map_only_
    from ._objects.reduce import tree_all, tree_all_only, tree_any, tree_any_only, tree_reduce
    from ._objects.reshape import _broadcast_to_and_flatten as _broadcast_to_and_flatten
    from ._objects.reshape import tree_broadcast, tree_transpose, tree_transpose_map
    from ._show.diagram import tree_diagram
    from ._show.printer import tree_pformat, tree_pprint
    from ._show.summary import Summary, tree_summary

# The same names, each of which is imported when it is first used.
_TOOLS = {
    "_arrays.stored": ["StoredArray"],
    "_batches.indexing": ["tree_index", "tree_unstack"],
    "_batches.stacking": ["tree_stack"],
    "_checkpoint.lazy": ["load_lazy"],
    "_checkpoint.load": ["load"],
    "_checkpoint.save": ["save"],
    "_classes.containers": ["register_container"],
    "_classes.dataclasses": ["dataclass", "field", "register_dataclass"],
    "_classes.methods": ["PyTreeNode", "register_pytree_node_class"],
    "_diff.api": ["assert_close", "tree_diff"],
    "_diff.result": ["Diff", "Difference"],
    "_interop.sharing": ["share_with"],
    "_json.specs": ["treespec_dumps", "treespec_loads"],
    "_names.dotted": ["tree_from_dict", "tree_to_dict"],
    "_names.get": ["key_get"],
    "_names.update": ["tree_update"],
    "_objects.in_place": ["tree_map_", "tree_map_only_"],
    "_objects.reduce": ["tree_all", "tree_all_only", "tree_any", "tree_any_only", "tree_reduce"],
    "_objects.reshape": [
        "_broadcast_to_and_flatten",
        "tree_broadcast",
        "tree_transpose",
        "tree_transpose_map",
    ],
    "_show.diagram": ["tree_diagram"],
    "_show.printer": ["tree_pformat", "tree_pprint"],
    "_show.summary": ["Summary", "tree_summary"],
}

__all__ = [
    "ENGINE",
    "Context",
    "Diff",
    "Difference",
    "DumpableContext",
    "FlattenFn",
    "FromDumpableContextFn",
    "GetAttrKey",
    "KeyEntry",
    "KeyPath",
    "LeafSpec",
    "MappingKey",
    "PyTree",
    "PyTreeNode",
    "PyTreeSpec",
    "SequenceKey",
    "StoredArray",
    "Summary",
    "ToDumpableContextFn",
    "TreeSpec",
    "UnflattenFn",
    "arg_tree_leaves",
    "assert_close",
    "dataclass",
    "field",
    "is_constant_class",
    "is_namedtuple",
    "is_namedtuple_class",
    "is_namedtuple_instance",
    "is_registered",
    "is_structseq",
    "is_structseq_class",
    "is_structseq_instance",
    "key_get",
    "keystr",
    "load",
    "load_lazy",
    "map_only",
    "register_constant",
    "register_container",
    "register_dataclass",
    "register_leaf",
    "register_pytree_node",
    "register_pytree_node_class",
    "save",
    "share_with",
    "structseq",
    "tree_all",
    "tree_all_only",
    "tree_any",
    "tree_any_only",
    "tree_broadcast",
    "tree_diagram",
    "tree_diff",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_from_dict",
    "tree_index",
    "tree_is_leaf",
    "tree_iter",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_map_only_",
    "tree_map_with_path",
    "tree_pformat",
    "tree_pprint",
    "tree_reduce",
    "tree_stack",
    "tree_structure",
    "tree_summary",
    "tree_to_dict",
    "tree_transpose",
    "tree_transpose_map",
    "tree_unflatten",
    "tree_unstack",
    "tree_update",
    "treespec_dict",
    "treespec_dumps",
    "treespec_leaf",
    "treespec_loads",
    "treespec_pprint",
    "treespec_tuple",
    "unregister_pytree_node",
]

__version__ = "3.0.0"

_public.publish(globals(), _TOOLS)
