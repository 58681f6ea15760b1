"""A small model, and how its folder of shards is laid out."""

import json

import numpy as np

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
STATE = {"fc.bias": np.arange(2.0), "fc.weight": np.ones((2, 3), "f4"), "head": np.arange(3)}
PLACES = {"fc.bias": FIRST, "fc.weight": SECOND, "head": SECOND}


def write_index(folder, places, encoding="utf-8"):
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}), encoding)
