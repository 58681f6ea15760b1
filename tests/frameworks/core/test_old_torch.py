"""Under an old torch.compile, the result is right or the error names the version."""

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
    try:
        result = torch.compile(FUNCTIONS[name], backend="eager")(tree)
    except RuntimeError as error:
        assert torch.__version__ < (2, 5) and f"but this is {torch.__version__}" in str(error)
    else:
        assert not pytree.tree_diff(result, expected)
