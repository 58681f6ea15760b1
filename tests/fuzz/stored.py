"""The samples, damaged. Loading one must give a result or a ValueError, and nothing else."""

import json
from pathlib import Path

import corpus  # noqa: F401 (registers the samples' classes)
from helpers import ROOT

import pytree

SPEC = (ROOT / "tests/samples/spec-1.json").read_text()
FILES = [ROOT / f"tests/samples/checkpoint-{version}.safetensors" for version in ("1.1", "1.2")]
SAMPLES = [(file.read_bytes(), pytree.load(file)) for file in FILES]
ODD = [None, True, -1, 0, 1, 2**31, 2**70, 1.5, "", "os.system", "null", "[]", [], {}, [[]]]


def places(data):
    """(container, key) for everything inside some JSON data."""
    if isinstance(data, (list, dict)):
        for key in range(len(data)) if isinstance(data, list) else data:
            yield data, key
            yield from places(data[key])


def damage_json(choose, data):
    """Replace or remove a few parts. Parts of the same document make likely replacements."""
    for _ in range(choose.ConsumeIntInRange(0, 3)):
        if not (found := list(places(data))):
            break
        (parent, key), (other, other_key) = (choose.PickValueInList(found) for _ in range(2))
        way = choose.ConsumeIntInRange(0, 3)
        if way == 0:
            del parent[key]
        elif way == 1 and isinstance(parent[key], str):
            parent[key] = damage_bytes(choose, parent[key].encode()).decode(errors="replace")
        else:
            new = other[other_key] if way == 2 else choose.PickValueInList(ODD)
            parent[key] = json.loads(json.dumps(new))
    return json.dumps(data)


def damage_bytes(choose, data):
    start = choose.ConsumeIntInRange(0, len(data))
    removed, added = choose.ConsumeIntInRange(0, 8), choose.ConsumeIntInRange(0, 8)
    return data[:start] + choose.ConsumeBytes(added) + data[start + removed :]


def spec(choose):
    text = damage_json(choose, json.loads(SPEC)).encode()
    try:
        found = pytree.treespec_loads(damage_bytes(choose, text) if choose.ConsumeBool() else text)
    except ValueError as error:
        assert len(str(error)) < 500
    else:
        repr(found), hash(found), found.children(), str(pytree.tree_diagram(found))


def load(choose):
    content, tree = choose.PickValueInList(SAMPLES)
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header["__metadata__"]
    metadata["pytree.tree"] = damage_json(choose, json.loads(metadata["pytree.tree"]))
    way = choose.ConsumeIntInRange(0, 5)
    text = (damage_json(choose, header) if way == 1 else json.dumps(header)).encode()
    data = len(text).to_bytes(8, "little") + text + content[start:]
    Path("fuzzed").write_bytes(damage_bytes(choose, data) if way == 2 else data)
    at = choose.PickValueInList([None, None, "1", "0.classes.1", "1.arrays.0"])
    like = tree if at is None and choose.ConsumeBool() else None
    try:
        if choose.ConsumeIntInRange(0, 9):  # the checksum would stop nearly all at the door
            pytree.load("fuzzed", at=at, like=like, verify=False)
        else:
            str(pytree.tree_summary(pytree.load_lazy("fuzzed", at=at)))
    except ValueError as error:
        assert all(len(line) < 600 for line in str(error).splitlines())
    except KeyError:
        assert at is not None
