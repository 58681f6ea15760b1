"""Under an old torch.compile, the result is right or the error names the version."""

import re

import pytest
import torch

import pytree
from frameworks.core.test_compile import FUNCTIONS, standard
from frameworks.old_torch import IS_OLD

pytestmark = pytest.mark.skipif(not IS_OLD, reason="test_compile.py asks this torch for one graph")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function(name):
    tree = standard()
    expected = FUNCTIONS[name](tree)
    torch._dynamo.reset()
    compiled = torch.compile(FUNCTIONS[name], backend="eager")
    if torch.__version__ < (2, 5):
        with pytest.raises(RuntimeError, match=f"but this is {re.escape(torch.__version__)}"):
            compiled(tree)
    else:
        assert not pytree.tree_diff(compiled(tree), expected)
