"""One call for each function that walks a whole tree."""

import pytree

WALKS = [
    pytree.tree_leaves,
    pytree.tree_flatten,
    pytree.tree_flatten_with_path,
    pytree.tree_to_dict,
    pytree.tree_summary,
    lambda tree: list(pytree.tree_iter(tree)),
    lambda tree: pytree.tree_map(max, tree, tree),
    lambda tree: pytree.tree_map_with_path(lambda _, x: x, tree),
    lambda tree: pytree.tree_broadcast(tree, tree),
    lambda tree: pytree.tree_transpose_map(lambda x: (x, x), tree),
    lambda tree: pytree.tree_update(tree, {}),
    lambda tree: pytree.tree_diff(tree, tree),
]
