"""User code checks under strict mypy and under pyright, against the installed package."""

import subprocess
import sys

import pytest

PROGRAM = """
import dataclasses
from pathlib import Path
from typing import Any, Literal, Self, assert_type

import pytree


@pytree.dataclass(frozen=True)
class Layer:
    w: float
    name: str = pytree.field(static=True, default="")


@pytree.dataclass
class Bare:
    w: float


@pytree.register_dataclass
@dataclasses.dataclass
class Batch:
    x: int


@pytree.register_pytree_node_class(serialized_type_name="Pair")
class Pair:
    first: int = 0


class Node(pytree.PyTreeNode, serialized_type_name="Node"):
    def tree_flatten(self) -> tuple[list[int], None]:
        return [], None

    @classmethod
    def tree_unflatten(cls, aux: None, children: tuple[int, ...]) -> Self:
        return cls()


layer = Layer(1.0)
assert_type(pytree.tree_update(layer, {"w": 2.0}), Layer)
assert_type((Bare(1.0).w, Batch(1).x, Pair().first), tuple[float, int, int])
assert_type(pytree.tree_flatten(layer), tuple[list[Any], pytree.TreeSpec])
assert_type(pytree.tree_summary(layer).num_bytes, int)
assert_type([pytree.keystr(d.path) for d in pytree.tree_diff(layer, Node())], list[str])
pytree.key_get({"a": [1]}, (pytree.MappingKey("a"), pytree.SequenceKey(0)))
pytree.tree_map_only(int | float, abs, layer)
pytree.save(layer, Path("file"))
assert_type(pytree.load("file", like=layer), Layer)
assert_type(pytree.load({"w": 1.0}, like={"w": 0.0}, at="w"), dict[str, float])
assert_type(pytree.load("file"), Any)
assert_type(pytree.tree_map_(print, layer), Layer)
assert_type(pytree.tree_map_only_(float, print, layer, keep_ties=True), Layer)
pytree.tree_map_only(Path, lambda path: assert_type(path, Path), layer)
assert_type(pytree.register_container(Path), type[Path])
kinds = Literal["missing", "extra", "type", "shape", "dtype", "value", "context", "unchecked"]
assert_type(pytree.tree_diff(1, 2)[0].kind, kinds)


def upper(text: str) -> str:
    return text.upper()


# What checked before these types were narrowed.
pytree.tree_map_only(object, upper, layer)
pytree.tree_map_only(Path, upper, layer)
pytree.tree_map_only(lambda x: x.ndim > 0, lambda x: x.half(), layer)
pytree.tree_map_only((str, bytes), lambda x: x.upper(), layer)
pytree.tree_map_only(int | float, lambda x: x + 1, layer)
pytree.tree_map_only((str, bytes), upper, layer)
pytree.tree_map_only(callable, upper, layer)
pytree.tree_map(pytree.map_only(str)(upper), layer)
name: str = pytree.tree_diff(1, 2)[0].kind

# Strict mypy also reports an ignore that is not needed, so each of these must be an error.
Layer("text")  # type: ignore[arg-type]
layer.w = 2.0  # type: ignore[misc]
pytree.share_with("numpy")  # type: ignore[arg-type]
"""


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]]
)
def test_user_code(checker, tmp_path):
    (tmp_path / "user.py").write_text(PROGRAM)
    command = [sys.executable, "-m", *checker, "user.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
