"""The files that each path stands for, and the names that --at, --include and --exclude leave."""

import errno
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .._checkpoint import sources
from .._checkpoint.file import file_name, require
from .._names.dotted import select_names
from .._names.places import near_matches
from .._text import count, listed, printable
from .contents import Contents, Item, read_all


class Selection(NamedTuple):
    """The options that choose what to look at."""

    at: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()


@dataclass
class Side:
    """What one path on the command line stands for.

    Attributes:
        path: The path.
        is_folder: Whether it is a folder.
        names: Its files that may hold arrays, from the folder on, in the order to show them.
        others: The other files of a folder.
        contents: What each of `names` holds.
    """

    path: str
    is_folder: bool
    names: list[str]
    others: list[str] = field(default_factory=list)
    contents: dict[str, Contents] = field(default_factory=dict)

    def path_of(self, name: str) -> str:
        """The path of one of the files."""
        return os.path.join(self.path, name) if self.is_folder else self.path


def heading(contents: Contents, label: str = "") -> str:
    """The lines that name the files that were read."""
    first, *shards = [printable(path) for path in contents.files]
    if not shards:
        return label + first
    names = [os.path.basename(shard) for shard in shards]
    if len(names) > 2:
        names[1:-1] = ["..."]
    return f"{label}{first}\n{' ' * len(label)}{count(len(shards), 'shard')}: {' '.join(names)}"


def split_path(path: Sequence[Any], depth: int) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A path, cut after so many parts of its dotted name. That may be inside a key."""
    for position, key in enumerate(path):
        if depth == 0:
            return tuple(path[:position]), tuple(path[position:])
        parts = str(key).split(".")
        if len(parts) > depth:
            head = (*path[:position], ".".join(parts[:depth]))
            return head, (".".join(parts[depth:]), *path[position + 1 :])
        depth -= len(parts)
    return tuple(path), ()


def _find_files(path: str) -> Side:
    path = file_name(path, "")
    if not os.path.isdir(path):
        return Side(path, False, [os.path.basename(path)])
    weights, others = sources.list_folder(path)
    if not weights:
        reason = "The folder has no safetensors file, nor any other that could hold arrays"
        raise FileNotFoundError(errno.ENOENT, reason, path)
    return Side(path, True, weights, others)


def _names_file(pattern: str, name: str) -> bool:
    """Whether a pattern means a file. "model.*" means tensors, even beside model.safetensors."""
    suffix = os.path.splitext(name)[1]
    if "/" not in pattern and pattern != name and not (suffix and pattern.endswith(suffix)):
        return False
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern.rstrip('/')}/*")


def _select_files(sides: list[Side], selection: Selection) -> Selection:
    """Apply the patterns that mean files, before any is opened. Return the other options."""
    folders = [side for side in sides if side.is_folder]
    names = [name for side in folders for name in side.names]

    def files(patterns: Sequence[str]) -> set[str]:
        return {name for name in names if any(_names_file(pattern, name) for pattern in patterns)}

    included = files(selection.include)
    excluded = files(selection.exclude)
    for side in folders:
        if included:
            side.names = [name for name in side.names if name in included]
        side.names = [name for name in side.names if name not in excluded]
    include = [pattern for pattern in selection.include if not files([pattern])]
    exclude = [pattern for pattern in selection.exclude if not files([pattern])]
    return Selection(selection.at, include, exclude)


def open_sides(paths: Sequence[str], selection: Selection) -> tuple[list[Side], Selection]:
    """Read the headers under some paths. Return those, and the options that are left to apply."""
    require("numpy")
    sides = [_find_files(path) for path in paths]
    selection = _select_files(sides, selection)
    if not any(side.names for side in sides):
        raise ValueError("--include and --exclude leave no file.")
    wanted = [(side.path_of(name), side.is_folder) for side in sides for name in side.names]
    found = read_all(wanted)
    for side in sides:
        # Copies, since a selection replaces their items, and both sides may be one file.
        side.contents = {name: replace(found[side.path_of(name)]) for name in side.names}
    return sides, selection


def under(contents: Contents, at: str) -> dict[str, Item]:
    """The items at a dotted name and below it, named from there."""
    depth = at.count(".") + 1
    found = Contents(contents.files)
    for item in contents.items.values():
        if f"{item.name}.".startswith(f"{at}."):
            _, rest = split_path(item.path, depth)
            found.add(item._replace(path=rest))
    return found.items


def _subfolder_hint(names: Sequence[str], sides: list[Side], option: str) -> str:
    for name in names:
        if any(file.startswith(f"{name}/") for side in sides for file in side.names):
            return f" For the folder of that name, write {option} {name}/"
    return ""


def resolve_at(at: str, sides: list[Side]) -> str:
    """The dotted name for --at, which may also be written as a path, such as "['layers'][0]"."""
    every = [contents for side in sides for contents in side.contents.values()]
    parts = re.findall(r"\['?(.*?)'?\]|\.(\w+)", at) if at.startswith(("[", ".")) else []
    for name in (at, ".".join([key or attribute for key, attribute in parts]) or at):
        if any(under(contents, name) for contents in every):
            return name
    names = {item.name for contents in every for item in contents.items.values()}
    for name in list(names):
        while "." in name:
            name = name.rpartition(".")[0]
            names.add(name)
    paths = listed([side.path for side in sides], 2)
    hint = _subfolder_hint([at], sides, "--include") or near_matches(at, names)
    raise ValueError(f"{paths}: The tree has nothing at {at!r}.{hint}")


def select(sides: list[Side], selection: Selection) -> None:
    """Keep the items that --include and --exclude choose. A pattern may match in any file."""
    every = [contents for side in sides for contents in side.contents.values()]
    if not (selection.include or selection.exclude):
        return
    names = list({item.name: None for contents in every for item in contents.items.values()})
    try:
        chosen = set(select_names(names, selection.include or None, selection.exclude or None))
    except KeyError as error:
        hint = _subfolder_hint(selection.include, sides, "--include")
        hint += _subfolder_hint(selection.exclude, sides, "--exclude")
        raise ValueError(error.args[0] + hint) from None
    for contents in every:
        contents.items = {key: item for key, item in contents.items.items() if item.name in chosen}
    roles = {item.role for contents in every for item in contents.items.values()}
    if not roles & {"value", "empty", "metadata"}:
        raise ValueError("--include and --exclude leave nothing.")
