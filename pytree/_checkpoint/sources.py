"""Finding the files of a model in a Hugging Face folder, or from the index of its shards."""

import errno
import json
import os
import re

from .._core.objects import describe
from .._json.parse import wrap_load_errors
from .._text import listed, printable
from .file import TensorFile, foreign_kind

_INDEX = ".safetensors.index.json"
_SHARD = re.compile(r"(.*)-\d{5}-of-\d{5}\.safetensors")


def _absent(path: str, reason: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, printable(reason), path)


def is_index(name: str) -> bool:
    """Whether a file is named as an index is. That of a variant is `*.index.fp16.json`."""
    return bool(re.search(r"\.index(\.\w+)?\.json$", name))


def model_in(folder: str) -> str:
    """The one safetensors file, or the one index, in a folder."""
    names = sorted([name for name in os.listdir(folder) if not name.startswith(".")])
    indexes = [name for name in names if is_index(name) and "safetensors" in name]
    shards = {s for name in indexes for s in weight_map(os.path.join(folder, name)).values()}
    files = [name for name in names if name.endswith(".safetensors") and name not in shards]
    whole = [name for name in files if not _SHARD.fullmatch(name)]
    if len(indexes + whole) > 1:
        raise ValueError(f"it holds several models: {listed(indexes + whole, 6)}. Give one of them")
    if indexes or whole:
        return os.path.join(folder, *indexes, *whole)
    if files:
        index = _SHARD.sub(r"\1" + _INDEX, files[0])
        raise _absent(folder, f"The folder has shards, but their index, {index}, is missing")
    pickles = [name for name in names if name.endswith((".bin", ".pt", ".pth", ".ckpt"))]
    inner = [name for name in names if os.path.isdir(os.path.join(folder, name))]
    hint = (
        f" For {listed(pickles, 6)}, call torch.load(path, weights_only=True)." if pickles else ""
    )
    hint += f" Try one of its folders: {listed(inner, 6)}." if inner else ""
    state = "has no safetensors file" if names else "is empty: it has no safetensors file"
    raise _absent(folder, f"The folder {state}.{hint}".rstrip("."))


def weight_map(index: str) -> dict[str, str]:
    """The shard that an index gives for each tensor."""
    with wrap_load_errors(index):
        with open(index, "rb") as file:
            data = file.read()
        if data.startswith(b"version "):
            raise ValueError(foreign_kind(data))
        document = json.loads(data)
        places = document.get("weight_map") if isinstance(document, dict) else None
        if not (places and isinstance(places, dict)):
            raise ValueError('it is not an index of shards, as it has no "weight_map"')
        for name, shard in places.items():
            if not isinstance(shard, str) or not re.fullmatch(r"(\./)?(?!\.\.?$)[^/\\:\0]+", shard):
                raise ValueError(
                    f"it puts {describe(name)} in {describe(shard)}, which is outside its folder. "
                    "Shards must lie beside their index"
                )
        return {name: shard.removeprefix("./") for name, shard in places.items()}


def shards_of(index: str) -> list[TensorFile]:
    """The files of an index, closed, and checked against it."""
    wanted: dict[str, set[str]] = {}
    for name, shard in weight_map(index).items():
        wanted.setdefault(shard, set()).add(name)
    files = []
    for shard, names in sorted(wanted.items()):
        path = os.path.join(os.path.dirname(index), shard)
        if not os.path.exists(path):
            raise _absent(path, f"A shard that {os.path.basename(index)} names is missing")
        with wrap_load_errors(path):
            file = TensorFile(path)
        for odd, fault in (
            (names - set(file.tensors), "puts {} in {}, which lacks it"),
            (set(file.tensors) - names, "does not put {} in {}, which has it"),
        ):
            if odd:
                raise ValueError(
                    f"it disagrees with its shards: it {fault.format(describe(min(odd)), shard)}"
                )
        files.append(file)
    return files
