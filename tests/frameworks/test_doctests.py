import collections
import dataclasses
import doctest
import sys
import types

import numpy as np
import pytest
import torch

import pytree


def documented():
    """Each public docstring. A method's example may use what its class's has defined."""
    for name in [*pytree.__all__, "_broadcast_to_and_flatten"]:
        value = getattr(pytree, name)
        if ">>>" not in (value.__doc__ or "") or name == "PyTreeSpec":
            continue
        members = [key for key in vars(value) if key[0] != "_"] if isinstance(value, type) else []
        texts = [getattr(value, key).__doc__ or "" for key in members]
        yield pytest.param("\n\n".join([value.__doc__, *[t for t in texts if ">>>" in t]]), id=name)


@pytest.mark.parametrize("docstring", list(documented()))
def test_example(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    names = {module.__name__: module for module in (collections, dataclasses, pytree, torch)}
    names.update(np=np, __name__="example")
    test = doctest.DocTestParser().get_doctest(docstring, names, "example", None, 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted and not result.failed
