"""Which files a path stands for, by the rules of Hugging Face's libraries.

`load` reads the one model that transformers, diffusers or peft would load from a folder. The
command reads every model in a folder and under it, which is where sentence-transformers keeps its
modules, diffusers its components and peft its further adapters.
"""

import errno
import json
import os
import re
from typing import Any, NamedTuple

from .._core.describe import describe
from .._json.parse import wrap_load_errors
from .._text import listed, printable
from .file import TensorFile, foreign_kind

# Each library takes the first of its names that it finds.
_PREFERRED = {
    "model": (  # transformers and sentence-transformers
        "model.safetensors",
        "model.safetensors.index.json",
        "pytorch_model.bin",
        "pytorch_model.bin.index.json",
    ),
    "diffusion_pytorch_model": (  # diffusers looks for an index first
        "diffusion_pytorch_model.safetensors.index.json",
        "diffusion_pytorch_model.safetensors",
        "diffusion_pytorch_model.bin.index.json",
        "diffusion_pytorch_model.bin",
    ),
    "adapter_model": ("adapter_model.safetensors", "adapter_model.bin"),  # peft
}
_RANKS = {name: rank for names in _PREFERRED.values() for rank, name in enumerate(names)}
_WEIGHT_SUFFIXES = (".safetensors", ".npz", ".npy", ".bin", ".pt", ".pth", ".ckpt")
_SHARD = re.compile(r".*-\d{5}-of-\d{5}(\.\w+)?\.safetensors")
# A variant, such as "fp16", stands before the last suffix: model.safetensors.index.fp16.json.
_INDEX = re.compile(r"(.*)\.index(\.[^.]+)?\.json")
_SHARD_NAME = re.compile(r"(?!\.\.?$)[^/\\:\0]+")
# Files that are neither text nor weights: tokenizers, TensorBoard's logs, pictures and bytecode.
_NOT_WEIGHTS = re.compile(
    r".*(spiece|sentencepiece|spm|tokenizer).*\.model(\.v\w+)?|events\.out\.tfevents\..*"
    r"|.*\.(spm|png|jpe?g|gif|webp|pdf|pyc)"
)
# What git, DVC, the Hub's client, Jupyter, macOS, NFS and an unfinished `save` leave in a folder.
_TOOLS_OWN = re.compile(r"\.(git|dvc|cache|ipynb_checkpoints|DS_Store|_.*|nfs\w+|pytree-.*)")
_TEXT_SAMPLE = 8000  # a file with no NUL in this many bytes is text, as git reckons


class Index(NamedTuple):
    """The index of a model in shards."""

    path: str
    weight_map: dict[str, str]  # the name of each tensor's shard
    metadata: dict[str, Any]

    def shards(self) -> list[str]:
        """The path of each shard. transformers reads them in this order, and a later one wins."""
        folder = os.path.dirname(self.path)
        return [os.path.join(folder, name) for name in sorted(set(self.weight_map.values()))]

    def require_shards(self) -> list[str]:
        """`shards`, all of which are there."""
        for path in self.shards():
            if not os.path.exists(path):
                raise _absent(path, f"A shard that {os.path.basename(self.path)} names is missing")
        return self.shards()

    def require_tensors(self, names: Any) -> None:
        """Refuse shards whose names lack one that the index promises."""
        with wrap_load_errors(self.path):
            for name, shard in self.weight_map.items():
                if name not in names:
                    raise ValueError(f"it puts {describe(name)} in {shard}, but no shard has it")


class Folder(NamedTuple):
    """What a folder and those under it hold, as names from there with forward slashes."""

    weights: list[str]  # indexes, and the files that may hold arrays and are not their shards
    others: list[str]  # such as config.json, a tokenizer, and an index that is stale


def _absent(path: str, reason: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, printable(reason), path)


def is_index(name: str) -> bool:
    """Whether a file is named as an index is."""
    return bool(_INDEX.fullmatch(name))


def _read_json(path: str) -> Any:
    with wrap_load_errors(path):
        if not os.path.isfile(path) and os.path.exists(path):  # opening a pipe would wait for ever
            raise ValueError("it is not a regular file")
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(b"version "):
            raise ValueError(foreign_kind(data))
        return json.loads(data)


def read_index(path: str) -> Index:
    """An index, whose shards lie beside it."""
    document = _read_json(path)
    with wrap_load_errors(path):
        places = document.get("weight_map") if isinstance(document, dict) else None
        if not (places and isinstance(places, dict)):
            raise ValueError('it is not an index of shards, as it has no "weight_map"')
        weight_map = {}
        for name, shard in places.items():
            if not (isinstance(shard, str) and _SHARD_NAME.fullmatch(shard.removeprefix("./"))):
                raise ValueError(
                    f"it puts {describe(name)} in {describe(shard)}, which is outside its folder. "
                    "Shards must lie beside their index"
                )
            weight_map[name] = shard.removeprefix("./")
    metadata = document.get("metadata")
    return Index(path, weight_map, metadata if isinstance(metadata, dict) else {})


def model_of(name: str) -> str:
    """What a file's name has in common with those of the same model in other formats.

    `unet/model.fp16.safetensors` and `unet/pytorch_model.bin.index.fp16.json` both give
    `unet/model.fp16`.
    """
    folder, slash, name = name.rpartition("/")
    name = _INDEX.sub(r"\1\2", name)
    stem, *suffixes = name.split(".")
    variant = [suffix for suffix in suffixes if f".{suffix}" not in _WEIGHT_SUFFIXES]
    return folder + slash + ".".join(["model" if stem == "pytorch_model" else stem, *variant])


def by_preference(name: str) -> tuple[int, bool, bool, str]:
    """The key that sorts, among the files of one model, the one that its library loads first."""
    base = name.rpartition("/")[2]
    return _RANKS.get(base, len(_RANKS)), ".safetensors" not in base, is_index(base), name


def _listed_names(folder: str) -> list[str]:
    """The names in a folder, less what tools keep there for themselves."""
    return sorted([name for name in os.listdir(folder) if not _TOOLS_OWN.fullmatch(name)])


def _named_in_config(folder: str) -> str | None:
    """The file that config.json tells transformers to load, if it does."""
    try:
        config = _read_json(os.path.join(folder, "config.json"))
    except (FileNotFoundError, ValueError):  # the weights do not depend on it otherwise
        return None
    name = config.get("transformers_weights") if isinstance(config, dict) else None
    if name is None:
        return None
    if not isinstance(name, str) or os.path.isabs(name) or ".." in re.split(r"[/\\]", name):
        raise ValueError(f"its config.json names {describe(name)}, which is outside the folder")
    return name


def _is_stale(folder: str, index: str, names: list[str]) -> bool:
    """Whether an index has lost shards, and its library would load another file in any case."""
    model = model_of(index)
    if min([name for name in names if model_of(name) == model], key=by_preference) == index:
        return False
    try:
        shards = read_index(os.path.join(folder, index)).shards()
    except ValueError:
        return True
    return not all(os.path.exists(shard) for shard in shards)


def _whole_models(folder: str, names: list[str]) -> list[str]:
    """Some files of a folder, less stale indexes and the shards of the others."""
    stale = {name for name in names if is_index(name) and _is_stale(folder, name, names)}
    shards: set[str] = set()
    for name in names:
        if is_index(name) and name not in stale:
            shards.update(read_index(os.path.join(folder, name)).weight_map.values())
    return [name for name in names if name not in stale and name not in shards]


def _is_safetensors(name: str) -> bool:
    return name.endswith(".safetensors") or (is_index(name) and ".safetensors" in name)


def _model_in(folder: str) -> str:
    """The name of the safetensors file, or of the index, that a library would load."""
    configured = _named_in_config(folder)
    if configured is not None:
        return configured
    names = [name for name in _listed_names(folder) if not name.startswith(".")]
    files = [name for name in names if _is_safetensors(name)]
    usual = []
    for preferred in _PREFERRED.values():
        usual += [name for name in preferred if name in names][:1]
    found = [name for name in usual if name in files]
    if len(usual) > 1 and found:  # such as a model and an adapter, neither of which is the whole
        found = usual
    elif not found:
        found = [name for name in _whole_models(folder, files) if not _SHARD.fullmatch(name)]
        found += usual if found else []
    if not found:
        has = listed(names, 6) or "nothing"
        if any(name.endswith((".bin", ".pt")) for name in names):
            has += ". Call torch.load(path, weights_only=True) for what torch.save wrote"
        raise _absent(folder, f"The folder has no safetensors model or index. It has {has}")
    if len(found) > 1:
        raise ValueError(f"it holds several models: {listed(found, 6)}. Give one of them")
    return found[0]


def open_model(name: str) -> list[TensorFile]:
    """The safetensors files of the one model in a file, an index or a folder. A later one wins."""
    if os.path.isdir(name):
        with wrap_load_errors(name):
            name = os.path.join(name, _model_in(name))
    if not is_index(name):
        return [TensorFile(name)]
    index = read_index(name)
    files = [TensorFile(shard) for shard in index.require_shards()]
    index.require_tensors({tensor for file in files for tensor in file.tensors})
    return files


def _may_hold_arrays(path: str) -> bool:
    """Any file may, unless it is known not to, so that no format is passed over as unknown."""
    if is_index(path):
        return any(suffix in os.path.basename(path) for suffix in _WEIGHT_SUFFIXES)
    if path.endswith(_WEIGHT_SUFFIXES):
        return True
    if _NOT_WEIGHTS.fullmatch(os.path.basename(path)):
        return False
    if os.path.exists(path) and not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_TEXT_SAMPLE)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # text in UTF-16
        return False
    return b"\0" in head or head.startswith(b"version https://git-lfs")


def list_folder(root: str) -> Folder:
    """All the files in a folder and under it. Links are followed, as the Hub's cache has them."""
    found = Folder([], [])
    pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while pending:
        prefix, above = pending.pop()
        folder = os.path.join(root, prefix)
        real = os.path.realpath(folder)
        if real in above:  # a link leads back up
            continue
        candidates = []
        for name in _listed_names(folder):
            path = os.path.join(folder, name)
            if os.path.isdir(path):
                pending.append((f"{prefix}{name}/", (*above, real)))
            elif _may_hold_arrays(path):
                candidates.append(name)
            else:
                found.others.append(prefix + name)
        models = _whole_models(folder, candidates)
        found.weights.extend([prefix + name for name in models])
        stale = [name for name in candidates if is_index(name) and name not in models]
        found.others.extend([prefix + name for name in stale])
    found.weights.sort(key=lambda name: (name.split("/")[:-1], by_preference(name)))
    found.others.sort()
    return found
