"""A torch that cannot trace the package whole breaks the graph, and the result is still right."""

import pytest
import torch

import pytree
from frameworks.core.test_compile import FUNCTIONS, standard
from frameworks.old_torch import IS_OLD

pytestmark = pytest.mark.skipif(not IS_OLD, reason="test_compile.py asks this torch for one graph")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function(name):
    torch._dynamo.reset()
    compiled = torch.compile(FUNCTIONS[name], backend="eager")
    for tree in (standard(), standard()):
        assert not pytree.tree_diff(compiled(tree), FUNCTIONS[name](tree))
