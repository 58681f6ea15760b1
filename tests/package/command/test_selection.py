"""--at, --include, --exclude, --sort and --depth."""

import numpy as np
import pytest
import safetensors.numpy
from command_line import differences, document, run, shown

import pytree

RNG = np.random.default_rng(0)
NAMES = [f"h.{layer}.{name}" for layer in range(3) for name in ("bias", "weight")]
BEFORE = {name: RNG.normal(size=200_000 if "weight" in name else 4) for name in NAMES}
STEPS = {"h.0.weight": 0.01, "h.1.bias": 0.5, "h.2.bias": 0.02, "h.2.weight": 0.1}
AFTER = {name: array * (1 + STEPS.get(name, 0)) for name, array in BEFORE.items()}


@pytest.fixture(autouse=True, params=["flat", "nested"])
def files(request, _in_a_folder_of_its_own):
    for name, state in (("a", BEFORE), ("b", AFTER)):
        if request.param == "flat":
            safetensors.numpy.save_file(state, name)
        else:
            pytree.save(pytree.tree_from_dict(state), name)


def names(line):
    return [name for name, _ in differences(line)]


def test_at():
    assert names("a b --at h.2") == names("a b --at \"['h']['2']\"") == ["bias", "weight"]
    assert names("a b --at h.0.weight") == [""] and names("a b --at h.0.bias") == []
    assert shown("a --at h.2") == ["bias", "weight"]


def test_include_and_exclude():
    assert names("a b --include '*.bias'") == ["h.1.bias", "h.2.bias"]
    assert names("a b --include h.0 --include h.2 --exclude '*.bias'") == NAMES[1::4]
    assert names("a b --at h --exclude 0 --exclude 2") == ["1.bias"]
    assert shown("a --exclude h.0 --exclude '*.weight'") == ["h.1.bias", "h.2.bias"]


def test_sort():
    order = sorted(STEPS, key=STEPS.get, reverse=True)
    assert names("a b --sort") == order
    lines = run("diff a b --sort")[1].splitlines()[4:8]
    assert [float(line.split()[-1]) for line in lines] == [STEPS[name] for name in order]


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_depth_gives_the_joint_relative_of_all_below(depth):
    expected = {}
    for head in {".".join(name.split(".")[:depth]) for name in STEPS}:
        below = [name for name in NAMES if name.startswith(head)]
        left, right = (np.concatenate([side[name] for name in below]) for side in (BEFORE, AFTER))
        expected[head] = np.linalg.norm(left - right) / np.linalg.norm(left)
    rows = document(f"diff a b --depth {depth} --sort")["differences"]
    assert {row["name"]: row["relative"] for row in rows} == pytest.approx(expected)
    assert [row["name"] for row in rows] == sorted(expected, key=expected.get, reverse=True)


def test_a_group_tells_of_its_structure_and_is_not_swamped_by_a_count():
    pytree.save({"bn": {"w": np.ones(4), "steps": np.array(1), "old": 1}, "x": {"y": "a"}}, "a")
    pytree.save({"bn": {"w": np.full(4, 1.5), "steps": np.array(999)}, "x": {"y": "b"}}, "b")
    rows = document("diff a b --depth 1")["differences"]
    assert [(row["name"], row["kind"], row["relative"]) for row in rows] == [
        ("bn", "missing", 0.5),
        ("x", "value", None),
    ]
    assert rows[0]["detail"].startswith("2 value, 1 missing")


@pytest.mark.parametrize("option", ["--at a.b", "--include a.b", "--at 1", "--include 1"])
def test_a_name_chooses_every_place_that_has_it(option):
    for file, value in (("one", 1), ("two", 2)):
        pytree.save({"a": {"b": 0}, "a.b": value, 1: [0], "1": [value]}, file)
    assert run(f"diff one two {option}")[0] == 1


def test_a_part_that_is_gone_is_not_taken_for_bare_weights():
    pytree.save({"w": 1, "ema": {"w": 1}}, "one")
    pytree.save({"w": 1}, "two")
    assert differences("one two --at ema") == [("w", "missing")]


def test_a_group_counts_its_equal_leaves_and_ranks_by_what_changed():
    for file, step in (("a", 2), ("b", 3)):
        pytree.save({"run": {"w": np.full(4, 100.0), "step": step, "name": "x"}}, file)
    [row] = document("diff a b --depth 1")["differences"]
    assert (row["relative"], row["detail"]) == (0.5, "1 of 3 leaves: 1 of 5, largest difference 1")
