"""Loading into a template, with like=."""

import numpy as np
import pytest
from corpus import Layer

import pytree
from package.checkpoint.shards import STATE


def test_a_template_keeps_what_the_file_lacks(folder):
    zeros = pytree.tree_map(np.zeros_like, STATE)
    like = {"fc": pytree.tree_from_dict(zeros)["fc"], "head": zeros["head"], "act": abs}
    like["tied"] = like["head"][:]
    filled = pytree.load(folder, like=like)
    assert filled["act"] is abs and filled.pop("tied") is filled["head"]
    assert not pytree.tree_diff(pytree.tree_to_dict(filled, exclude="act"), STATE)
    assert not like["head"].any()
    assert pytree.load(folder, at="fc", like=like["fc"])["bias"].tolist() == [0, 1]


def test_plain_values_fill_a_template(file):
    pytree.save({"l.w": np.ones(1), "l.b": 3, "losses": [0.5, 0.25], "log": [1, 2]}, file)
    like = {"l": Layer(np.zeros(1), act=abs), "losses": [], "log": [0]}
    with pytest.warns(UserWarning, match=r"no place for 1 plain value.*'log.1'"):
        filled = pytree.load(file, like=like)
    assert filled == {"l": Layer(np.ones(1), 3, abs), "losses": [0.5, 0.25], "log": [1]}


def test_every_misfit_is_listed_before_any_data_is_read(file):
    pytree.save(
        {"extra": np.ones(1), "shape": np.ones(2), "dtype": np.ones(1), "n": 1, "z": np.ones(1)},
        file,
    )
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    like = {name: np.ones(1) for name in ("z", "missing", "shape", "n")} | {
        "dtype": np.ones(1, "f4")
    }
    with pytest.raises(ValueError, match="does not fit the template") as caught:
        pytree.load(file, like=like)
    assert str(caught.value).splitlines()[1:] == [
        "1 extra in the file:",
        "  'extra'",
        "3 different:",
        "  'shape': float64[1] in the template, float64[2] in the file",
        "  'dtype': float32[1] in the template, float64[1] in the file",
        "  'n': an array in the template, but not in the file",
        "1 missing from the file:",
        "  'missing'",
    ]
