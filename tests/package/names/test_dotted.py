"""Flat dicts with dotted names."""

import collections

import pytest
from corpus import numbered

import pytree
from pytree import MappingKey


def test_names_that_collide():
    tree = {"a.b": 1, "a": {"b": 2}}
    with pytest.raises(ValueError, match=r"\['a.b'\] and \['a'\]\['b'\]"):
        pytree.tree_to_dict(tree)
    with pytest.raises(ValueError, match=r"\['a.b'\] and \['a'\]\['b'\]"):
        pytree.tree_update(tree, {"a.b": 0})
    assert pytree.tree_to_dict(tree, separator="/") == {"a.b": 1, "a/b": 2}
    assert pytree.tree_update(tree, {"a/b": 0}, separator="/") == {"a.b": 1, "a": {"b": 0}}
    assert pytree.tree_update({1: 0, "1": 0}, {(MappingKey(1),): 5}) == {1: 5, "1": 0}


@pytest.mark.parametrize("tree", [7, {"": 1}, {"": {"": 1}}, {"a.b": 1, "a": {"b": [2]}}])
def test_odd_names_find_their_leaves(tree):
    assert pytree.tree_update(numbered(tree), pytree.tree_to_dict(tree)) == tree


STATE = {"h.0.w": 1, "h.0.b": 2, "h.1.w": 3, "head.w": 4}


def test_patterns():
    assert pytree.tree_to_dict(STATE, include="h.*", exclude=["*.b", "head"]) == {
        "h.0.w": 1,
        "h.1.w": 3,
    }
    assert list(pytree.tree_to_dict(STATE, include=iter(["head*", "*.b"]))) == ["h.0.b", "head.w"]
    assert pytree.tree_to_dict(STATE, exclude="*") == {}
    with pytest.raises(KeyError, match=r"'haed.w'.*Did you mean 'head.w'"):
        pytree.tree_to_dict(STATE, include=["*.b", "haed.w"])
    with pytest.raises(KeyError, match=r"from its start, as '\*ead\*' would"):
        pytree.tree_to_dict(STATE, include="ead")


def test_nesting_a_flat_dict():
    tree = pytree.tree_from_dict(STATE)
    assert tree == {"h": {"0": {"w": 1, "b": 2}, "1": {"w": 3}}, "head": {"w": 4}}
    assert list(pytree.tree_to_dict(tree).items()) == list(STATE.items())
    for flat in ({"a": {}, "a.b": 1}, {"a.b": 1, "a": 2}):
        with pytest.raises(ValueError, match=r"'a' and 'a.b' cannot both"):
            pytree.tree_from_dict(flat)
    with pytest.raises(TypeError, match="one key is 1"):
        pytree.tree_from_dict({1: 2})


def test_a_name_selects_all_below_it():
    assert list(pytree.tree_to_dict(STATE, exclude="h")) == ["head.w"]
    assert list(pytree.tree_to_dict(STATE, include=["h.1", "*.0"], exclude="h.0.b")) == [
        "h.0.w",
        "h.1.w",
    ]
    assert pytree.tree_to_dict({"a[0]": {"b": 1}}, include="a[0]") == {"a[0].b": 1}
    with pytest.raises(KeyError, match=r"No name matches '\*\.LayerNorm\.\*'"):
        pytree.tree_to_dict(STATE, exclude="*.LayerNorm.*")


def test_a_root_that_hides_its_content_is_refused():
    module = type("Module", (), {"state_dict": dict})()
    with pytest.raises(TypeError, match=r"Pass its \.state_dict\(\)"):
        pytree.tree_to_dict(module)
    with pytest.raises(TypeError, match=r"register_container\(UserDict\)"):
        pytree.tree_to_dict(collections.UserDict(a=1))
    assert pytree.tree_to_dict({"model": module}) == {"model": module}


def test_names_in_a_large_tree():
    flat = {f"h.{n}.w": n for n in range(100)} | {7: "int", (1, 2): "tuple", "7.a": 0}
    tree = {"m": [*range(50), flat]}
    for path, leaf in pytree.tree_leaves_with_path(tree):
        for name in (pytree.keystr(path), pytree.keystr(path, simple=True, separator=".")):
            assert pytree.key_get(tree, name) == leaf
    assert pytree.key_get(tree, "m.50.h.3") == pytree.key_get(tree, "['m'][50]['h.3']") == {"w": 3}
    with pytest.raises(ValueError, match="names both"):
        pytree.key_get(flat | {"7": "str"}, "7")
