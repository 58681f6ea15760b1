"""What tests need in order to run on the oldest torch too. On the pinned one nothing is skipped."""

import pytest
import torch
import torch.utils._pytree as theirs

IS_OLD = torch.__version__ < (2, 13)


def lacks(name, module=theirs):
    return IS_OLD and not hasattr(module, name)


def needs(name, module=theirs):
    """Skip a test on an old torch that does not have this name."""
    return pytest.mark.skipif(lacks(name, module), reason=f"this torch has no {name}")
