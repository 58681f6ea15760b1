"""The files that each path stands for, and the names that --at, --include and --exclude leave."""

import errno
import os
import re
from argparse import Namespace
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._checkpoint import foreign, sources
from .._checkpoint.file import file_name, require
from .._names.dotted import select_names
from .._names.places import near_matches
from .._text import listed
from .contents import Contents, Item, Keys, read


class Side(NamedTuple):
    """What one path on the command line stands for. Names of files start from the folder."""

    path: str
    is_folder: bool
    weights: list[str]  # the files that may hold arrays, in the order to show them
    others: list[str]
    contents: dict[str, Contents]  # of the weights that the options choose


def split_keys(keys: Keys, depth: int) -> tuple[Keys, Keys]:
    """A path, cut after so many parts of its dotted name. That may be inside a key."""
    for position, key in enumerate(keys):
        if depth == 0:
            return keys[:position], keys[position:]
        parts = str(key).split(".")
        if len(parts) > depth:
            head = (*keys[:position], ".".join(parts[:depth]))
            return head, (".".join(parts[depth:]), *keys[position + 1 :])
        depth -= len(parts)
    return keys, ()


def _find_files(path: str) -> Side:
    path = file_name(path, "")
    if not os.path.isdir(path):
        return Side(path, False, [os.path.basename(path)], [], {})
    weights, others = sources.list_folder(path)
    if not weights:
        reason = "The folder has no safetensors file, nor any other that could hold arrays"
        raise FileNotFoundError(errno.ENOENT, reason, path)
    return Side(path, True, weights, others, {})


def _files_named(sides: list[Side], *patterns: str) -> set[str]:
    """The files that some patterns mean. "model.*" means tensors, even beside model.safetensors."""
    found = set()
    for name in [name for side in sides if side.is_folder for name in side.weights]:
        suffix = os.path.splitext(name)[1]
        for pattern in patterns:
            is_for_files = (
                "/" in pattern or pattern == name or (suffix and pattern.endswith(suffix))
            )
            below = f"{pattern.rstrip('/')}/*"
            if is_for_files and (fnmatchcase(name, pattern) or fnmatchcase(name, below)):
                found.add(name)
    return found


def open_sides(paths: Sequence[str], options: Namespace) -> list[Side]:
    """Read the headers under some paths, but for the files that the patterns leave out."""
    require("numpy")
    sides = [_find_files(path) for path in paths]
    included = _files_named(sides, *options.include)
    excluded = _files_named(sides, *options.exclude)
    wanted = [
        (side, name, os.path.join(side.path, name) if side.is_folder else side.path)
        for side in sides
        for name in side.weights
        if not side.is_folder or (name in (included or [name]) and name not in excluded)
    ]
    if not wanted:
        raise ValueError("--include and --exclude leave no file.")
    # A saved dtype is text until torch is imported, so the files that import it come first.
    first = {path: read(path, False) for _, _, path in wanted if foreign.needs_torch(path)}
    for side, name, path in wanted:
        side.contents[name] = first.pop(path) if path in first else read(path, side.is_folder)
    return sides


def under(contents: Contents, at: str) -> list[Item]:
    """The items at a dotted name and below it, named from there."""
    below = [item for item in contents.items if f"{item.name}.".startswith(f"{at}.")]
    return [item._replace(keys=split_keys(item.keys, at.count(".") + 1)[1]) for item in below]


def resolve_at(at: str, sides: list[Side]) -> str:
    """The dotted name for --at, which may also be written as a path, such as "['layers'][0]"."""
    names = {item.name for side in sides for own in side.contents.values() for item in own.items}
    names |= {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    parts = re.findall(r"\['?(.*?)'?\]|\.(\w+)", at) if at.startswith(("[", ".")) else []
    for name in (at, ".".join([key or attribute for key, attribute in parts]) or at):
        if name in names:
            return name
    paths = listed([side.path for side in sides], 2)
    raise ValueError(f"{paths}: The tree has nothing at {at!r}.{near_matches(at, names)}")


def select(sides: list[Side], options: Namespace) -> bool:
    """Keep the items that the patterns for names choose, in any file. Say if there were such."""
    include = [pattern for pattern in options.include if not _files_named(sides, pattern)]
    exclude = [pattern for pattern in options.exclude if not _files_named(sides, pattern)]
    if not (include or exclude):
        return False
    every = [contents.items for side in sides for contents in side.contents.values()]
    names = {item.name: None for items in every for item in items}
    chosen = set(select_names(names, include or None, exclude))
    for items in every:
        items[:] = [item for item in items if item.name in chosen]
    if all(item.role in ("container", "bookkeeping") for items in every for item in items):
        raise ValueError("--include and --exclude leave nothing.")
    return True
