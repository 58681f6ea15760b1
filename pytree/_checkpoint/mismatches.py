"""The one error that lists how a checkpoint does not fit a template, with hints for each cause."""

import glob
import re
from collections import deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from .._core.describe import describe
from .._core.keys import MappingKey, dotted, shortened
from .._names.prefixes import renamed
from .._text import class_name, printable
from .parts import Part

_LISTED = 10  # of each kind of mismatch, and of patterns
_MAX_CODE = 500  # characters of patterns
_EDIT = "To rename, add, leave out or convert entries, change this {} and load from it:"
_NO_STATIC = "The source below has no static fields or attributes, so the template's stay."


def _name(path: Sequence[Any]) -> str:
    return dotted(shortened(path))


def _quoted(name: str) -> str:
    return describe(name) if name else "the root"


def _section(title: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
    shown = [f"  {line}" for line in lines[:_LISTED] + more]
    return [f"{len(lines):,} {title}:", *shown] if lines else []


class Mismatches:
    """Collects those that the template's side shows. It is true if there are any."""

    def __init__(self) -> None:
        self.different: list[str] = []
        self.missing: list[str] = []
        self.fixes: list[str] = []  # for a cause that is certain. The first replaces all hints
        self.list_hint: list[str] = []
        self.empty: list[tuple[Any, ...]] = []  # the template's containers that have no entries

    def __bool__(self) -> bool:
        return bool(self.different or self.missing)

    def differ(self, path: Sequence[Any], detail: str) -> None:
        """Note a part that both have, but not alike."""
        self.different.append(f"{_quoted(_name(path))}: {detail}")

    def miss(self, path: Sequence[Any]) -> None:
        """Note a part that the checkpoint lacks."""
        self.missing.append(_name(path))

    def hide(self, path: Sequence[Any], obj: Any, advice: str) -> None:
        """Note an object whose arrays cannot be reached."""
        self.miss(path)
        self.fixes.append(f"{class_name(obj)} at {_quoted(_name(path))} hides arrays. {advice}")

    def untie(self, path: Sequence[Any], other: Sequence[Any]) -> None:
        """Note two places that are one array in the template, and two in the checkpoint."""
        first = _quoted(_name(other))
        self.differ(path, f"tied to {first} in the template, but with other values in the file")
        self.fixes.append(
            f"Give the template two arrays for {first} and {_quoted(_name(path))}: untie them in "
            "the model, or it would keep only one. In transformers, from_pretrained builds the "
            "model as its folder has it. If the template uses one state_dict twice, deepcopy it."
        )

    def resize(self, path: Sequence[Any], sequence: Any) -> None:
        """Note a sequence of arrays whose length is not the saved one. That may be no fault."""
        hint = (
            f"If {_quoted(_name(path))} is a buffer, pass an empty {class_name(sequence)} in the "
            "template. That takes all the saved rows."
        )
        (self.fixes if type(sequence) is deque else self.list_hint).append(hint)

    def message(self, root: Part, source_text: str) -> str:
        """The error's text, or nothing if all fits."""
        extra = [_name(part.path()) for part in root.unused()]
        if not (self or extra):
            return ""
        name = root.checkpoint.name if root.checkpoint.files else "The source tree"
        lines = [
            f"{name} does not fit the template.",
            *_section("extra in the file", [_quoted(name) for name in extra]),
            *_section("different", self.different),
            *_section("missing from the file", [_quoted(name) for name in self.missing]),
            *(self.fixes[:1] or self._hints(root, extra, source_text)),
        ]
        return "\n".join(map(printable, lines))

    def _hints(self, root: Part, extra: list[str], source: str) -> list[str]:
        for name in map(_name, self.empty):
            if any(other.startswith(f"{name}.") for other in extra):
                return [
                    f"{_quoted(name)} is empty in the template, and dotted names do not say what "
                    "containers it had. Give the template those entries, as an optimizer's first "
                    "step does, or load from the nested tree."
                ]
        lines, used = self.list_hint[:1], [part for part in root.subtree() if part.use == "whole"]
        _, line = renamed([*map(MappingKey, self.missing)], [*map(MappingKey, extra)], ())
        line = line.replace("on the left", "in the template")
        lines += [line.replace("on the right", "in the file") + "."] if line else []
        if root.checkpoint.files and any(part.number is None and part.is_data() for part in used):
            lines += [_NO_STATIC]
        if any(part.record.get("size") for part in used):  # as a flat dict, it would not fit
            lines += [_EDIT.format("tree")]
        elif self:
            lines += [_EDIT.format("dict")]
            source = f"pytree.tree_to_dict({source})"
        else:
            # A lazy tree has only children, so no pattern is needed for anything else.
            names = [_name(part.path()) for part in root.unused() if part.number is not None]
            if names:
                patterns = repr(_patterns(names, [_name(part.path()) for part in used]))
                source += f", exclude={patterns if len(patterns) < _MAX_CODE else '[...]'}"
            lines += ["To leave out what is extra:"]
            source = f"pytree.tree_to_dict({source})"
        return [*lines, f"  source = {source}", "  pytree.load(source, like=template)"]


def _patterns(names: list[str], used: list[str]) -> list[str]:
    """Patterns that match some names and none of the others. A layer's number becomes a star."""
    groups: dict[str, list[str]] = {}
    for name in map(glob.escape, names):
        groups.setdefault(re.sub(r"(?<![^.])\d+(?![^.])", "*", name), []).append(name)
    if len(groups) > _LISTED:
        return names
    patterns = []
    for pattern, group in groups.items():
        is_too_wide = any(fnmatchcase(n, pattern) or fnmatchcase(n, f"{pattern}.*") for n in used)
        patterns += group if is_too_wide or len(group) == 1 else [pattern]
    return patterns
