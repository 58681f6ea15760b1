"""The one error that lists how a checkpoint does not fit a template, and shows the way on."""

import glob
import os
import re
from fnmatch import fnmatchcase

from ..._core.keys import MappingKey, dotted, shortened
from ..._core.objects import describe
from ..._diff.prefixes import renamed
from ..._show.advice import advice, hides
from ..._text import class_name, printable
from ..records import Checkpoint
from .match import Matching
from .parts import Part, Role, Saved, Wanted

_LISTED = 10  # of each kind of misfit, and of patterns


def _name(part: Part) -> str:
    return dotted(shortened(part.path()))


def _quoted(name: str) -> str:
    return describe(name) if name else "the root"


def _section(title: str, lines: list[str]) -> list[str]:
    if not lines:
        return []
    more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
    return [f"{len(lines):,} {title}:", *[f"  {line}" for line in lines[:_LISTED] + more]]


class Misfits:
    """Collects them. It is true if there are any."""

    def __init__(self, checkpoint: Checkpoint, source_text: str) -> None:
        self.checkpoint = checkpoint
        self.source_text = source_text
        self.extra: list[Saved] = []
        self.different: list[str] = []
        self.missing: list[Wanted] = []

    def __bool__(self) -> bool:
        return bool(self.extra or self.different or self.missing)

    def add_extra(self, saved: Saved) -> None:
        """Note the leaves of a part for which the template has no place."""
        leaves = [part for part in saved.subtree() if not part.parts and "node" not in part.record]
        children = [part for part in leaves if part.role is Role.CHILD]
        self.extra += children or [saved]

    def add_different(self, wanted: Wanted, detail: str) -> None:
        """Note a part that both have, but not alike."""
        self.different.append(f"{_quoted(_name(wanted))}: {detail}")

    def add_missing(self, wanted: Wanted) -> None:
        """Note a part that the checkpoint lacks."""
        self.missing.append(wanted)

    def error(self, matching: Matching) -> ValueError:
        """The error."""
        extra = [_name(part) for part in self.extra]
        missing = [_name(part) for part in self.missing]
        name = self.checkpoint.name if self.checkpoint.files else "The source tree"
        lines = [
            f"{name} does not fit the template.",
            *_section("extra in the file", [_quoted(name) for name in extra]),
            *_section("different", self.different),
            *_section("missing from the file", [_quoted(name) for name in missing]),
            *self._ways_on(matching, extra, missing),
        ]
        return ValueError("\n".join([printable(line) for line in lines]))

    def _ways_on(self, matching: Matching, extra: list[str], missing: list[str]) -> list[str]:
        for wanted in self.missing:
            if wanted.nodedef is None and hides(wanted.obj, {}):
                place = _quoted(_name(wanted))
                return [f"{class_name(wanted.obj)} at {place} hides arrays. {advice(wanted.obj)}"]
        lines = []
        if any(part.role is not Role.CHILD and part.has_data() for part in matching.saved):
            lines += [
                "The source below has no static fields or attributes, so the template's stay."
            ]
        if extra and not missing and not self.different:
            return lines + self._leaving_out(matching)
        lines += _prefix_line(missing, extra)
        folder = os.path.dirname(self.checkpoint.files[0].name) if self.checkpoint.files else None
        if missing and folder is not None and os.path.exists(os.path.join(folder, "config.json")):
            lines += [
                "transformers renames and merges some weights as it saves and loads. Let it read "
                "the folder:",
                f"  source = type(model).from_pretrained({folder or os.curdir!r}).state_dict()",
                "  pytree.load(source, like=template)",
            ]
        return [
            *lines,
            "To rename, add, leave out or convert entries, change this dict and load from it:",
            f"  source = pytree.tree_to_dict({self.source_text})",
            "  pytree.load(source, like=template)",
        ]

    def _leaving_out(self, matching: Matching) -> list[str]:
        """The code that loads all but what is extra."""
        # A lazy tree has only children, so no pattern is needed for anything else.
        names = [_name(part) for part in self.extra if part.number is not None]
        used = [_name(part) for part in matching.saved if part.owner and not part.parts]
        patterns = _patterns(names, used)
        shown = repr(patterns) if len(patterns) <= _LISTED else "[...]"
        arguments = f"{self.source_text}, exclude={shown}" if patterns else self.source_text
        return [
            "To leave out what is extra:",
            f"  source = pytree.tree_to_dict({arguments})",
            "  pytree.load(source, like=template)",
        ]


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


def _prefix_line(missing: list[str], extra: list[str]) -> list[str]:
    _, line = renamed([*map(MappingKey, missing)], [*map(MappingKey, extra)], ())
    line = line.replace(" on the left", " in the template").replace(" on the right", " in the file")
    return [f"{line}."] if line else []
