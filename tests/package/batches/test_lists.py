"""How a batch's lists are read, whatever their lengths, and `columns=`."""

import collections
import dataclasses

import numpy as np
import pytest
from helpers import nested

import pytree
from pytree import assert_close, tree_index, tree_stack, tree_unstack


@dataclasses.dataclass
class Target:
    size: object


Pair = collections.namedtuple("Pair", "size")


def test_a_list_with_no_array_is_read_along_its_outer_axis():
    batch = {"x": np.arange(2), "words": [["a", "b"], ["c", "d"]], "by": [{"w": ["e", "f"]}, {}]}
    assert tree_index(batch, 0) == {"x": 0, "words": ["a", "b"], "by": {"w": ["e", "f"]}}
    assert tree_index(batch | {"words": tuple(batch["words"])}, 0)["words"] == ("a", "c")


@pytest.mark.parametrize("make", [dict, Target, Pair])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_as_many_records_as_rows_are_refused_until_the_call_says_which(make, rows):
    labels = [make(size=np.arange(rows) + 10 * row) for row in range(rows)]
    batch = {"labels": labels, "x": np.arange(rows)}
    for call in (tree_unstack, lambda batch: tree_index(batch, 0)):
        with pytest.raises(ValueError, match=r"\['labels'\].*two ways.*columns='labels'"):
            call(batch)
    assert tree_index(batch, -1, columns="labels")["labels"] is labels[-1]
    opened = [make(size=10 * row) for row in range(rows)]
    assert tree_index(batch, 0, columns=[])["labels"] == opened
    assert tree_index(batch | {"labels": tuple(labels)}, 0)["labels"] == tuple(opened)
    assert tree_index(batch | {"labels": labels * 2}, 0)["labels"] == opened * 2


def test_naming_one_list_settles_no_other():
    batch = {"a": [{"x": np.ones(2)}, None], "b": [np.ones(1), np.ones(3)]}
    with pytest.raises(ValueError, match="columns='a'"):
        tree_index(batch, 0, columns="b")


def test_the_root_can_be_a_column():
    rows = [{"x": np.ones(2)}, {"x": np.zeros(2)}]
    with pytest.raises(ValueError, match="columns=''"):
        tree_index(rows, 1)
    assert tree_index(rows, 1, columns="") is rows[1]


def test_a_list_of_as_many_arrays_or_pairs_as_rows_is_opened():
    x = np.arange(2)
    assert tree_index([x, x + 10], 1) == [1, 11]
    assert tree_index([(x, x), (x, x + 10)], 1) == [(1, 1), (1, 11)]
    assert tree_index([("a", "b"), {"x": x}], 1) == ["b", {"x": 1}]


def test_lists_of_numbers_become_one_array():
    rows = [{"x": np.ones(1), "ids": [n, np.int8(2), 3], "box": [[n, 0.5]]} for n in (1, 4)]
    batch = tree_stack(rows)
    assert_close(batch["ids"], np.array([[1, 2, 3], [4, 2, 3]]))
    assert_close(batch["box"], np.array([[[1, 0.5]], [[4, 0.5]]]))


@pytest.mark.parametrize(
    "values",
    [
        ([], []),
        (["a"], []),
        ([1, "a"], [2, "b"]),
        ([1, None], [2, 3]),
        ([1], None),
        ([(0, 1)], [(0, 2)]),
        ([{"n": 1}], [{"m": 2}]),
        (collections.deque([1]), collections.deque([2])),
        (nested(5000), nested(5000)),
        (abs, max),
    ],
)
def test_any_other_list_is_one_item_of_a_column(values):
    batch = tree_stack([{"x": np.ones(1), "v": value} for value in values])
    for column in (batch["v"], [row["v"] for row in tree_unstack(batch)]):
        assert all(ours is given for ours, given in zip(column, values, strict=True))


def test_a_list_of_nothing_inside_a_list_with_arrays():
    rows = [{"turns": [["hi", np.full(2, n)], [None, None]]} for n in range(2)]
    assert_close(tree_unstack(tree_stack(rows)), rows)


def test_a_function_that_all_share_is_kept():
    batch = tree_stack([{"w": np.ones(1), "act": np.tanh, "layers": [np.ones(1), abs]}] * 2)
    assert batch["act"] is tree_index(batch, 0)["act"] is np.tanh and batch["layers"][1] is abs


@dataclasses.dataclass
class Record:
    x: object

    def __post_init__(self):
        self.call = self.read

    def read(self):
        return self.x


class Items(dict):
    def __init__(self, x):
        self["x"], self.call = x, self.read

    def read(self):
        return self["x"]


@pytest.mark.parametrize("cls", [Record, Items])
def test_a_sample_s_own_method_is_bound_to_the_batch_and_then_to_each_row(cls):
    batch = tree_stack([cls(np.array([1])), cls(np.array([2]))])
    assert batch.call().tolist() == [[1], [2]]
    assert [row.call().tolist() for row in tree_unstack(batch)] == [[1], [2]]


def test_mappings_are_matched_by_key_and_records_by_class():
    one, two = np.ones(1), np.zeros(1)
    for cls in (dict, collections.OrderedDict, collections.UserDict):
        assert tree_stack([cls(a=one, b=two), cls(b=two, a=one)])["a"].all()
    assert tree_stack([{"a": one}, collections.OrderedDict(a=one)])["a"].shape == (2, 1)
    for other in (Pair(one), {"size": one}, None):
        with pytest.raises(ValueError, match=r"structures differ.*trees\[2\]"):
            tree_stack([Target(one), Target(one), other])


RAGGED = {
    "arrays": lambda n: np.ones((n, 4)),
    "numbers": lambda n: [7] * n,
    "lists of numbers": lambda n: [[1, 2, 3, 4]] * n,
    "lists of other lengths": lambda n: [[7] * n, [7]],
    "lists of arrays": lambda n: [np.ones(4)] * n,
    "tuples": lambda n: ("a",) * n,
    "an array or None": lambda n: np.ones(4) if n == 2 else None,
    "a list with an array or not": lambda n: [{"part": np.ones(4) if n == 2 else "text"}],
}


@pytest.mark.parametrize("kind", RAGGED)
@pytest.mark.parametrize("sizes", [(1, 2), (0, 2, 1)])
def test_the_error_for_a_ragged_part_shows_a_call_that_works(kind, sizes):
    rows = [{"x": np.ones(1), "to": {"boxes": RAGGED[kind](n)}} for n in sizes]
    with pytest.raises(ValueError, match=r"At \['to'\]\['boxes'\]: .*columns='to\.boxes'"):
        tree_stack(rows)
    batch = tree_stack(rows, columns="to.boxes")
    assert_close(tree_unstack(batch, columns="to.boxes"), rows)


@pytest.mark.parametrize("item", [np.ones(3), {"boxes": np.ones(3)}, [np.ones(3)], ("a",) * 3])
def test_the_error_for_a_column_that_was_not_named_shows_the_call(item):
    parts = {"x": np.ones(2), "labels": [item, item]}
    for batch in (parts, dict(reversed(parts.items()))):
        with pytest.raises(ValueError, match=r"lengths differ.*columns='labels'"):
            tree_index(batch, 1)
        assert tree_index(batch, [1], columns="labels")["labels"][0] is item


def test_columns_takes_patterns_as_include_does():
    row = {"a": {"box": np.ones(1), "x": np.ones(1)}, "b.box": np.ones(1), "c": (np.ones(1),)}
    for columns in ("*.box", "b", ["a.x", "c.0"], "*", "a.*"):
        batch = tree_stack([row, row], columns=columns)
        kept = pytree.tree_leaves(batch)
        stacked = [leaf for leaf in kept if leaf.shape == (2, 1)]
        assert len(stacked) == len(pytree.tree_to_dict(row, exclude=columns))
        assert_close(tree_index(batch, 1, columns=columns), row)


def test_bad_columns():
    batch = {"x": np.ones(2), "boxes": [1, 2], "split": "train"}
    for call, given in ((tree_stack, [batch]), (tree_unstack, batch)):
        with pytest.raises(KeyError, match=r"No name matches 'boxs'.*boxes"):
            call(given, columns="boxs")
        with pytest.raises(TypeError, match="Expected a pattern"):
            call(given, columns=[0])
    with pytest.raises(TypeError, match=r"At \['split'\]: columns= names a str"):
        tree_unstack(batch, columns="split")
    with pytest.raises(ValueError, match="lengths differ"):
        tree_unstack(batch | {"boxes": []}, columns="boxes")


def test_a_tuple_is_several_axes():
    grid = np.arange(6).reshape(2, 3)
    assert tree_index({"x": grid, "split": "train"}, (1, 2)) == {"x": 5, "split": "train"}
    for index in ((2, 0), (0, 3), (slice(None), [-4]), (0, [True, False]), (0, 0, 0)):
        with pytest.raises(IndexError):
            tree_index(grid, index)
    with pytest.raises(ValueError, match=r"\['x'\] has 2 by 3 rows, but \['y'\] has 2 by 2"):
        tree_index({"x": grid, "y": grid[:, :2]}, (0, 0))


@pytest.mark.parametrize("index", [(0, 1), (0,), np.ones((2, 2), bool), np.ones((2, 2), int)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_column_has_only_one_axis(index, order):
    batch = dict([("x", np.eye(2)), ("id", [["a", "b"], ["c", "d"]])][::order])
    with pytest.raises(IndexError, match=r"At \['id'\]: .*this column has only one"):
        tree_index(batch, index)


class Counting(list):
    """A list that counts the items that are read."""

    reads = 0

    def __getitem__(self, row):
        Counting.reads += 1
        return super().__getitem__(row)

    def __iter__(self):
        return (self[row] for row in range(len(self)))


@pytest.mark.parametrize(("item", "columns"), [("id", None), ({"x": np.ones(1)}, "c")])
def test_a_long_column_is_not_read_through(item, columns):
    Counting.reads = 0
    batch = {"c": Counting([item] * 100_000), "x": np.arange(100_000)}
    assert tree_index(batch, 50_000, columns=columns) == {"c": item, "x": 50_000}
    assert 0 < Counting.reads < 100


@pytest.mark.parametrize("rows", [3, 201])
@pytest.mark.parametrize("place", [0, 100, 200])
def test_an_array_is_found_anywhere_among_nones(place, rows):
    parts = [None] * 201
    parts[place] = np.arange(rows)
    assert tree_index({"x": np.arange(rows), "parts": parts}, 2)["parts"][place] == 2


def test_an_array_far_down_a_column_is_not_given_out_unless_the_column_is_named():
    batch = {"x": np.arange(201), "c": ["a"] * 100 + [np.arange(201)] + ["b"] * 100}
    for call in (tree_unstack, lambda b: tree_index(b, [100]), lambda b: tree_index(b, 100)):
        with pytest.raises(ValueError, match=r"two ways.*columns='c'"):
            call(batch)
    with pytest.raises(ValueError, match="two ways"):
        tree_index(batch | {"x": np.ones(3)}, 0)
    assert tree_index(batch, 100, columns="c")["c"] is batch["c"][100]


@pytest.mark.parametrize(
    "values",
    [
        [np.uint64(2**63 + 1), 1],
        [2**53 + 1, 0.5],
        [[np.int64(2**53 + 1)], [np.float32(1)]],
        [np.array(2**63 + 1, "uint64"), 1],
        [np.array([2**63 + 1], "uint64"), np.array([1])],
    ],
)
def test_no_integer_is_rounded(values):
    with pytest.raises((OverflowError, TypeError)) as caught:
        tree_stack([{"x": np.ones(1), "id": value} for value in values])
    assert caught.match(r"\['id'\]")


def test_numbers_of_several_classes():
    batch = tree_stack([(np.ones(1), np.uint64(2**62 + 1), True), (np.ones(1), 1, 0.5)])
    assert batch[1].tolist() == [2**62 + 1, 1] and batch[2].tolist() == [1, 0.5]


def test_a_masked_array_keeps_its_mask():
    batch = tree_stack([np.ones(2), np.ma.array([1.0, 2.0], mask=[False, True])])
    assert batch.tolist() == [[1, 1], [1, None]]


@pytest.mark.parametrize("make", [dict, lambda **parts: list(parts.values()), collections.UserDict])
def test_a_sample_that_holds_itself(make):
    sample = make(**{f"x{n}": np.ones(1) for n in range(1000)}, last=None)
    sample[-1 if type(sample) is list else "last"] = sample
    with pytest.raises(RecursionError, match="cycle"):
        tree_stack([sample, sample])


def test_a_stored_array_must_be_read_first(file):
    pytree.save({"x": np.ones(2)}, file)
    with pytest.raises(TypeError, match=r"At \['x'\].*read\(\)"):
        tree_stack([pytree.load_lazy(file)] * 2)
